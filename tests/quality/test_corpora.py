"""The faults of a corpus, in `lt-tts check` and in training."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lt_tts.artifacts.models import find_model
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.sound_report import choose_sample
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError
from tests.cli.commands import command, saved_steps
from tests.cli.test_configs import compose_config
from tests.data.corpora import write_file
from tests.quality.faulty import (
    CHANGES,
    as_larger_speaker,
    with_echo,
    with_noise,
    write_corpus,
)
from tests.speech import speech, write
from tests.voices import train_voice

CLONE = DataConfig(path="me", leave_out_faults=list(CHANGES))


def check_faults(*arguments):
    report = json.loads(command("check", *arguments, "--json").out)
    assert not any(problem["left_out"] for problem in report["problems"])
    return {
        item["id"]: [fault["kind"] for fault in item["faults"]]
        for item in report["utterances"]
        if item["faults"] and not item["is_accepted"]
    }


def used_ids(recordings):
    return {clip.utterance.id for clips in vars(recordings.split).values() for clip in clips}


def test_check_names_each_clip_once():
    ids = write_corpus("me", CHANGES.values())
    assert check_faults("me") == {name: [kind] for name, kind in zip(ids, CHANGES, strict=False)}
    out = command("check", "me").out
    assert "Left out of a clone (5):" in out
    assert "No problems" not in out
    assert [out.count(f"{name} ") for name in ids] == [1] * 5 + [0] * 7
    assert ids[4] not in check_faults("me", "--audio-only")


def test_speakers_are_judged_within_each_name():
    ids = write_corpus("me", [as_larger_speaker] * 7, count=14)
    rows = [f"{name}|{'bob' if index < 6 else 'ann'}" for index, name in enumerate(ids)]
    write_file("me/metadata.csv", "\n".join(f"{row}|Some words that are spoken." for row in rows))
    assert check_faults("me", "--columns=id,speaker,text") == {ids[6]: ["speaker"]}


def test_accepted_clips_are_found_in_combined_corpora():
    ids = write_corpus("all/me", [with_noise], count=2)
    write_corpus("all/more", [with_noise], count=2)
    write_file("all/me/accepted.txt", ids[0])
    for paths in (["all"], ["all/me", "all/more"], ["all/me/metadata.csv", "all/more"]):
        assert list(check_faults(*paths)) == [f"more/{ids[0]}"]
    out = command("check", "all/me").out
    assert ids[0] not in out
    assert "Accepted  1" in out


def test_accepted_list_is_no_transcript():
    for name in ("take one", "take two"):
        write(Path(f"me/{name}.wav"), with_noise(speech()))
    write(Path("me/take.wav"), speech())
    write_file("me/accepted.txt", "take one\ntake two\n")
    result = command("check", "me", "--json")
    assert [item["text"] for item in json.loads(result.out)["utterances"]] == [None] * 3
    assert (json.loads(result.out)["problems"], result.err) == ([], "")


def test_check_says_what_it_did_not_check():
    write(Path("me/word.wav"), speech()[:20_000])
    write(Path("me/long.wav"), np.tile(speech(), 10))
    write(Path("me/sentence.wav"), speech(1))
    out = command("check", "me").out
    assert "in 1 utterances that are shorter than 1.5 seconds" in out
    assert "1 recordings after their first 30 seconds" in out
    assert "other speakers in 2 utterances" in out
    assert "No problems." not in out


def test_sample_of_a_large_corpus_compares_clips_of_many_speakers():
    utterances = [Utterance(str(n), "", "", speaker=str(n % 50)) for n in range(5000)]
    sample = choose_sample(utterances, [5.0] * 5000, 1000)
    assert sorted(np.unique([item.speaker for item in sample], return_counts=True)[1]) == [20] * 10
    assert choose_sample(utterances[::-1], [5.0] * 5000, 1000) == sample[::-1]


def test_only_the_clones_leave_out_faults():
    for recipe in ("experiment=clone", "experiment=clone_kokoro"):
        assert set(compose_config(recipe)[0]["data"]["leave_out_faults"]) == set(CHANGES)
    assert compose_config("model=vits")[0]["data"]["leave_out_faults"] is None


def test_training_lists_what_it_leaves_out(caplog):
    ids = write_corpus("me", CHANGES.values())
    # Five of twelve are far more than data.max_left_out.
    assert used_ids(Recordings.prepare(CLONE)) == set(ids[5:])
    assert [caplog.text.count(name) for name in ids[:5]] == [1] * 5
    assert used_ids(Recordings.prepare(replace(CLONE, leave_out_faults=[]))) == set(ids)
    only_echo = replace(CLONE, leave_out_faults=["echo"])
    assert used_ids(Recordings.prepare(only_echo)) == set(ids) - {ids[1]}


def test_accepted_and_held_out_clips_are_kept():
    ids = write_corpus("me", CHANGES.values())
    for file, name in zip(("me/accepted.txt", "test.txt", "validation.txt"), ids, strict=False):
        write_file(file, name)
    recordings = Recordings.prepare(
        replace(CLONE, test_ids="test.txt", validation_ids="validation.txt")
    )
    assert set(recordings.left_out) == set(ids[3:5])
    assert [clip.utterance.id for clip in recordings.split.test] == [ids[1]]
    assert [clip.utterance.id for clip in recordings.split.validation] == [ids[2]]


def test_corpus_that_is_harmful_throughout_is_refused_with_ways_to_go_on():
    ids = write_corpus("me", [with_noise] * 5 + [with_echo], count=8)
    with pytest.raises(UserError, match=r"6 of the 8 clips .* \(noise: 5, echo: 1\)") as refusal:
        Recordings.prepare(CLONE)
    assert "data.leave_out_faults=[clipping,echo,music,speaker]" in str(refusal.value)
    assert "the other 2 with data.max_left_out=1" in str(refusal.value)
    assert used_ids(Recordings.prepare(replace(CLONE, max_left_out=1))) == set(ids[6:])

    write_corpus("worse", [with_noise] * 3, count=3)
    with pytest.raises(UserError, match="3 of the 3 clips"):
        Recordings.prepare(replace(CLONE, path="worse", max_left_out=1))


@pytest.mark.slow
@pytest.mark.parametrize(("first", "later"), [("[noise]", "[]"), ("null", "[noise]")])
def test_resumed_run_keeps_its_clips(first, later):
    ids = write_corpus("me", [with_noise] * 2, count=8)
    options = ("conv_voice", "data.path=me", "run_dir=run", "data.text.phonemes=false")
    train_voice(*options, f"data.leave_out_faults={first}")
    header = find_model("run").header
    counts = [split["utterances"] for split in header["corpus"].values()]
    assert sum(counts) == (8 if first == "null" else 6)

    if first != "null":
        assert len(header["checksums"]["left_out"]) == 2
        write_file("me/accepted.txt", ids[0])
        Path(f"me/wavs/{ids[1]}.flac").unlink()
    later_options = (f"data.leave_out_faults={later}", "data.max_left_out=0.2")
    train_voice(*options, *later_options, "trainer.max_steps=4")
    assert max(saved_steps("run")) == 4


@pytest.mark.slow
def test_accepting_a_clip_leads_to_retraining():
    ids = write_corpus("me", [with_noise] * 2, count=8)
    options = ("conv_voice", "data.path=me", "run_dir=run", "data.text.phonemes=false")
    options += ("data.leave_out_faults=[noise]", "retrain=true")
    for _ in range(2):
        train_voice(*options)
    assert not Path("run/previous-run").exists()
    write_file("me/accepted.txt", ids[0])
    train_voice(*options)
    assert list(find_model("run").header["corpus"]["train"]["left_out"]) == [ids[1]]
