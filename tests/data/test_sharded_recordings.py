"""Tests that shards are prepared as the same utterances in a folder are, without a copy."""

import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lt_tts import UserError
from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.cache import blocks, tokens
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.voice_corpus import VoiceCorpus
from tests.data.corpora import write_file
from tests.data.sharding import spoil, write_shards
from tests.speech import speech, write
from tests.voices import tone_corpus


def prepare(path, **settings):
    return Recordings.prepare(DataConfig(path=path, cache_dir="cache", **settings))


def prepare_voice(path, **settings):
    return VoiceCorpus(DataConfig(path=path, cache_dir="cache", **settings), ModelInfo())


def describe(recordings):
    """Return the labels of each split's clips, in their order."""
    return {
        name: [(c.utterance.id, c.utterance.text, c.utterance.speaker, c.length) for c in clips]
        for name, clips in vars(recordings.split).items()
    }


def assert_same(first, second, tolerance=0):
    assert describe(first) == describe(second)
    for one, other in zip(first.clips, second.clips, strict=True):
        np.testing.assert_allclose(first.audio[one], second.audio[other], rtol=0, atol=tolerance)


@pytest.fixture
def tones():
    write_shards(tone_corpus(Path("tones"), 24), "shards")


@pytest.mark.parametrize(
    "settings",
    [{}, {"trim_db": 20, "loudness": -30}, {"test_ids": "ids.txt", "validation_size": 4}],
)
def test_shards_give_the_split_and_the_samples_of_their_folder(tones, settings):
    write_file("ids.txt", "u3\nU17.wav\n")
    sharded = prepare("shards", **settings)
    assert not list(Path("cache").rglob("*.f32"))
    assert_same(sharded, prepare("tones", **settings))
    assert len(sharded.split.test) == (2 if "test_ids" in settings else 0)


def test_folder_mixed_with_shards_equals_two_folders(caplog):
    # The corpora have the same ids, and the second names no speaker.
    tone_corpus(Path("first"), 12)
    metadata = tone_corpus(Path("files/second"), 30, ["nobody"], "abcd") / "metadata.csv"
    metadata.write_text(metadata.read_text().replace("|nobody", "").replace("|speaker", ""))
    write_shards("files/second", "shards/second")
    mixed = prepare(["first", "shards/second"])
    assert "count as one speaker each: second" in caplog.text
    assert_same(mixed, prepare(["first", "files/second"]))
    assert sorted(mixed.split.validation.corpora) == [0, 1, 1]
    assert ("second/u0", "second") in {(c.utterance.id, c.utterance.speaker) for c in mixed.clips}


def test_patterns_in_one_folder_may_use_the_same_ids_but_overlap_is_left_out(caplog):
    write_shards(tone_corpus(Path("first"), 12), "shards", 11, "one")
    write_shards(tone_corpus(Path("second"), 5, letters="abcd"), "shards", name="two")
    ids = {clip.utterance.id for clip in prepare(["shards/one-*.tar", "shards/two-*.tar"]).clips}
    assert len(ids) == 17
    assert {"one/u0", "two/u0"} <= ids

    assert len(prepare(["shards/one-*.tar", "shards/one-001.tar"]).clips) == 12
    assert "'u11' is a duplicate" in caplog.text


def test_spawned_worker_gets_the_same_examples(tones):
    corpus = prepare_voice("shards", trim_db=20)
    copy = pickle.loads(pickle.dumps(corpus))
    line, copied_line = corpus.train[3], copy.train[3]
    assert copied_line == line
    np.testing.assert_array_equal(copy.features[line.clip][0], corpus.features[line.clip][0])


def test_long_recording_is_cut_into_the_same_pieces():
    write(Path("long/talk.flac"), np.resize(speech(), 47 * 22_050))
    write(Path("long/short.flac"), speech(1))
    sharded = prepare(str(write_shards("long", "shards")))
    assert_same(sharded, prepare("long"))
    lengths = {clip.utterance.id: clip.length / 22_050 for clip in sharded.clips}
    assert [lengths[f"talk@{second}"] for second in range(0, 50, 10)] == [10, 10, 10, 10, 7]


def test_copies_of_held_out_shards_are_not_trained_on(tones):
    write_shards(tone_corpus(Path("test_tones"), 2), "shards", name="test")
    write_shards(tone_corpus(Path("dev_tones"), 3, letters="bcde"), "shards", name="validation")
    Path("copies").mkdir()
    shutil.copy("tones/wavs/u1.wav", "copies/again.wav")
    shutil.copy("tones/wavs/u5.wav", "copies/other.wav")
    shutil.copy("tones/wavs/u6.wav", "copies/third.wav")
    split = prepare(["shards", "copies"]).split
    assert len(split.test) == 2
    assert sum("validation-000" in clip.utterance.where for clip in split.validation) == 3
    held_out = {clip.checksum for clip in (*split.test, *split.validation)}
    assert len(split.train) > 20
    assert held_out.isdisjoint(clip.checksum for clip in split.train)


def test_unusable_samples_are_named_and_limited_as_files_are(caplog):
    corpus = tone_corpus(Path("tones"), 24)
    validation_id = prepare("tones").split.validation[0].utterance.id
    spoil(corpus / f"wavs/{validation_id}.wav")
    with (corpus / "metadata.csv").open("a") as metadata:
        metadata.write("broken|low|abc\nmute|low|...\n")
    write_file(corpus / "wavs/broken.wav", "not audio")
    write(corpus / "wavs/mute.wav", speech()[:8000], 8000)
    write_shards(corpus, "shards")

    with pytest.raises(UserError, match=r"3 of the 26 utterances(.|\n)*data\.max_left_out=1"):
        prepare_voice("shards")
    caplog.clear()
    sharded = prepare_voice("shards", max_left_out=0.2).recordings
    for fragment in (
        f".tar:{validation_id}: the audio holds NaN",
        ".tar:broken",
        "mute has no words",
    ):
        assert fragment in caplog.text
    assert_same(sharded, prepare_voice("tones", max_left_out=0.2).recordings)


def test_identity_follows_the_content_and_not_the_place(tones):
    identity = prepare_voice("shards").identity()
    assert prepare_voice(str(write_shards("tones", "elsewhere", 7))).identity() == identity

    metadata = Path("tones/metadata.csv")
    metadata.write_text(metadata.read_text().replace("u2|high|", "u2|high|z"))
    edited = prepare_voice(str(write_shards("tones", "shards")))
    assert edited.identity()["train"]["transcripts"] != identity["train"]["transcripts"]
    assert edited.identity()["train"]["fingerprint"] == identity["train"]["fingerprint"]
    assert "z" in edited.frontend.table.symbols
    assert (
        "z"
        not in prepare_voice("shards", test_ids=str(write_file("ids", "u2"))).frontend.table.known
    )


def test_second_start_derives_nothing_again(tones, monkeypatch):
    monkeypatch.setattr(tokens, "_TEXTS_PER_BLOCK", 5)  # Several blocks take several processes.
    first = prepare_voice("shards")
    monkeypatch.setattr(blocks, "map_in_processes", None)
    second = prepare_voice("shards")
    assert [line.tokens for line in second.train] == [c.utterance.text for c in first.train.clips]


def test_added_corpus_leaves_the_caches_of_the_others_alone(caplog):
    caplog.set_level("INFO", "lt_tts")
    tone_corpus(Path("first"), 16)
    tone_corpus(Path("second"), 6, letters="abcd")  # Its ids clash, so those of both change.
    prepare_voice("first")
    stores = {
        path: path.read_bytes()
        for path in Path("cache").rglob("*")
        if path.suffix in (".f32", ".blocks")
    }
    caplog.clear()
    both = prepare_voice(["first", "second"])

    assert "Caching 6 recordings" in caplog.text
    assert "Extracting the mels and pitch of 6 recordings" in caplog.text
    assert all(path.read_bytes() == content for path, content in stores.items())
    assert len(list(Path("cache").rglob("*.blocks"))) == 2
    stored_bytes = sum(path.stat().st_size for path in Path("cache").rglob("audio-*.f32"))
    assert stored_bytes == 4 * both.recordings.clips.lengths.sum()


def test_resumed_mixture_keeps_a_split_that_was_not_made_by_corpus():
    tone_corpus(Path("first"), 30)
    tone_corpus(Path("second"), 2, letters="abcd")
    config = DataConfig(path=["first", "second"], validation_size=2)
    assert sorted(Recordings.prepare(config).split.validation.corpora) == [0, 1]

    clips = Recordings.prepare(config).clips
    clips = clips.take(np.argsort(clips.hash_ids()))
    old = {
        "validation": clips.take(slice(2)),
        "train": clips.take(slice(2, None)),
        "test": clips.take([]),
    }
    identity = {name: {"fingerprint": own.fingerprint()} for name, own in old.items()}
    resumed = Recordings.prepare(replace(config, _resumed_split=identity))
    assert resumed.split.validation.corpora.tolist() == [0, 0]


@pytest.mark.slow
def test_run_that_began_on_loose_files_continues_on_them_beside_lhotse_cuts():
    from lhotse import CutSet, Recording

    files = [write(Path(f"corpus/wavs/{number}.wav"), speech(number)) for number in range(3)]
    identity = prepare("corpus").identity()
    cuts = CutSet.from_cuts(Recording.from_file(file.absolute()).to_cut() for file in files[:2])
    cuts.to_file("corpus/cuts.jsonl.gz")

    assert prepare("corpus", _resumed_split=identity).identity() == identity
    new = prepare("corpus")
    assert len(new.clips) == 2
    assert prepare("corpus", _resumed_split=new.identity()).identity() == new.identity()
