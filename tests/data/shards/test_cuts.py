"""Lhotse cuts and Shar, compared with what Lhotse itself loads."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from lt_tts.data.readers import read_corpus
from lt_tts.data.shards import is_sharded, read_utterance
from lt_tts.errors import UserError
from tests.data.shards.writers import RATE, index_of, make_samples, read_all


@pytest.fixture
def lhotse():
    import lhotse

    return lhotse


def make_cut(lhotse, seed, spans=((0.2, 0.5), (0.9, 0.70003)), channels=1):
    path = Path(f"c/wavs/r{seed}.flac").absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, make_samples(seed, 2, channels=channels), RATE)
    cut = lhotse.Recording.from_file(path).to_cut().with_id(f"c{seed}")
    cut.supervisions = [
        lhotse.SupervisionSegment(
            f"s{seed}-{number}", cut.recording_id, start, duration, number % channels,
            text=f"Words {seed} {number}", speaker=f"p{seed}", language="en",
        )
        for number, (start, duration) in enumerate(spans)
    ]  # fmt: skip
    return cut


def save(lhotse, cuts, path="c/cuts.jsonl.gz"):
    lhotse.CutSet.from_cuts(cuts).to_file(path)
    return path


def assert_matches(index, cuts, atol=0):
    """Compare with Lhotse's own cut for each supervision."""
    expected = [part for cut in cuts for part in cut.trim_to_supervisions(keep_overlapping=False)]
    assert index.problems == []
    assert list(index.texts) == [cut.supervisions[0].text for cut in expected]
    for row, cut in enumerate(expected):
        audio = cut.load_audio().mean(axis=0)
        np.testing.assert_allclose(index.read(row, cut.sampling_rate), audio, atol=atol, rtol=0)
        np.testing.assert_allclose(read_utterance(index[row]).samples, audio, atol=atol, rtol=0)
    assert len(set(index.checksums.tolist())) == len(set(index.ids)) == len(expected)


@pytest.mark.parametrize("name", ["cuts.jsonl.gz", "train.jsonl", "cuts.json.gz"])
def test_spans_and_channels_in_a_folder_with_wavs(lhotse, name, monkeypatch):
    monkeypatch.setattr("lt_tts.data.shards.cuts._LINES_PER_JOB", 2)
    cuts = [
        make_cut(lhotse, 0),
        make_cut(lhotse, 1, channels=2),
        make_cut(lhotse, 2).truncate(offset=0.8, preserve_id=True),
    ]
    save(lhotse, cuts, f"c/{name}")
    assert is_sharded(Path("c"))
    index = index_of("c")
    assert_matches(index, cuts)
    assert list(index.ids) == ["s0-0", "s0-1", "s1-0", "s1-1", "c2"]
    assert (index[4].where, index[4].speaker, index[4].language) == (f"{name}:c2", "p2", "en")
    assert len(read_corpus(Path("c"), cache_root=Path("cache")).utterances) == 5
    assert len(read_corpus(Path("c"), ignore_shards=True).utterances) == 3


def test_transformed_and_mixed_cuts_even_after_a_move(lhotse):
    cuts = [
        make_cut(lhotse, 0).perturb_speed(1.1),
        make_cut(lhotse, 1).resample(8000),
        make_cut(lhotse, 2).perturb_volume(0.5),
        make_cut(lhotse, 3).pad(3.0, direction="left"),
        make_cut(lhotse, 4).mix(make_cut(lhotse, 5, spans=()), snr=10),
    ]
    index = index_of(save(lhotse, cuts))
    assert_matches(index, cuts)

    audio = read_all(index)
    moved = index_of(shutil.move("c", "moved"))
    assert moved.key == index.key
    np.testing.assert_equal(read_all(moved), audio)


@pytest.mark.parametrize(
    "codec", ["flac", "wav", "mp3", pytest.param("opus", marks=pytest.mark.slow)]
)
def test_shar(lhotse, codec):
    cuts = [
        make_cut(lhotse, 0),
        make_cut(lhotse, 1).truncate(offset=0.8),
        make_cut(lhotse, 2, channels=2),
    ]
    Path("shar").mkdir()
    lhotse.CutSet.from_cuts(cuts).to_shar("shar", {"recording": codec}, shard_size=2)
    # Two lossy decodings that start from different places differ in their last bits.
    atol = 0 if codec in ("flac", "wav") else 1e-3
    assert_matches(index_of("shar"), list(lhotse.CutSet.from_shar(in_dir="shar")), atol)


def test_an_incomplete_shar_is_an_error(lhotse):
    Path("shar").mkdir()
    cuts = lhotse.CutSet.from_cuts(make_cut(lhotse, seed) for seed in range(4))
    cuts.to_shar("shar", {"recording": "flac"}, shard_size=2)
    assert len(index_of("shar")) == 8
    for name, message in (
        ("recording.000001.tar", "is missing"),
        ("cuts.000001.jsonl.gz", "are missing"),
    ):
        Path("shar", name).rename("aside")
        with pytest.raises(UserError, match=rf"recording\.000001\.tar {message}"):
            index_of("shar")
        Path("aside").rename(f"shar/{name}")

    shutil.copy("shar/recording.000000.tar", "shar/recording.000001.tar")
    with pytest.raises(UserError, match="do not have the same cuts"):
        index_of("shar")


def test_a_truncated_manifest_is_an_error(lhotse):
    content = Path(save(lhotse, [make_cut(lhotse, 0), make_cut(lhotse, 1)])).read_bytes()
    Path("cuts.jsonl.gz").write_bytes(content[:-10])
    Path("cuts.jsonl").write_bytes(gzip.decompress(content)[:-10])
    for path in ("cuts.jsonl.gz", "cuts.jsonl"):
        with pytest.raises(UserError, match="is truncated or damaged"):
            index_of(path)


def test_bad_cuts_are_named_and_fixes_are_noticed(lhotse):
    cuts = [make_cut(lhotse, seed, spans=[(0, 1)]) for seed in range(4)]
    cuts[1].recording.sources[0].type = "command"
    cuts[1].recording.sources[0].source = "touch was-run"
    cuts.append(make_cut(lhotse, 4).truncate(duration=1.0, preserve_id=True))
    cuts.append(make_cut(lhotse, 5))
    cuts[5].start = "soon"
    save(lhotse, cuts)
    Path("c/wavs/r2.flac").rename("aside")
    soundfile.write("c/wavs/r3.flac", make_samples(3, 5), RATE)

    index = index_of("c")
    assert list(index.ids) == ["c0", "s4-0"]
    reasons = {"c1": "from a command", "c2": "is missing", "c3": "5.0 seconds", "s4-1": "outside"}
    reasons["c5"] = "not a valid Lhotse cut"
    for problem, (name, reason) in zip(index.problems, reasons.items(), strict=True):
        assert problem.where == f"cuts.jsonl.gz:{name}" and reason in problem.message
    assert not Path("was-run").exists()

    Path("aside").rename("c/wavs/r2.flac")
    assert list(index_of("c").ids) == ["c0", "c2", "s4-0"]
    soundfile.write("c/wavs/r0.flac", -make_samples(0, 2), RATE)
    with pytest.raises(UserError, match=r"r0\.flac has changed"):
        index.read(0, RATE)
    assert index_of("c").checksums[0] != index.checksums[0]
