"""Tests that validation and test recordings are never trained on."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from lt_tts import UserError
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.split import split_clips
from tests.speech import tone, write


def write_tones(*names):
    """Write a recording of a different tone for each name."""
    for number, name in enumerate(names):
        write(Path(f"corpus/{name}.wav"), tone(200 + 10 * number, 0.2, 16_000), 16_000)


def prepare_split(config):
    """Return the audio files of each split."""
    split = Recordings.prepare(config).split
    return {part: [clip.utterance.audio for clip in clips] for part, clips in vars(split).items()}


def read_contents(files):
    return {file.read_bytes() for file in files}


def stems(files):
    return sorted(file.stem for file in files)


@pytest.mark.parametrize("copies", [1, 9])
def test_no_copy_of_a_held_out_recording_is_trained_on(copies):
    write_tones(*(f"takes/{number}" for number in range(12)))
    for number in range(copies):
        shutil.copytree("corpus/takes", f"corpus/backup{number}")
    Path("ids.txt").write_text("takes/3\n")
    split = prepare_split(DataConfig(path="corpus", test_ids="ids.txt", validation_size=6))
    train, validation, test = (read_contents(files) for files in split.values())
    assert validation
    assert len(test) == 1
    assert len(train) >= 5
    assert len(train | validation | test) == len(train) + len(validation) + len(test) == 12


@pytest.mark.parametrize(
    ("names", "lists", "expected"),
    [
        ("train/a train/b test/c", {}, "c"),
        ("TRAIN/x/a TRAIN/x/b TEST/x/c", {}, "c"),
        ("train-clean-100/a dev-clean/b test-clean/c", {}, "c"),
        ("one/a one/b test/c", {"one/metadata.csv": "ab", "test/metadata.csv": "c"}, "c"),
        ("wavs/a wavs/b wavs/c", {"lj_train_list.txt": "ab", "lj_test_list.txt": "c"}, "c"),
        # Here, "test" is a spoken keyword.
        ("yes/a no/b test/c", {}, ""),
        ("train/a train/b testament/c", {}, ""),
        ("test/a test/b", {"test/metadata.csv": "ab"}, ""),
    ],
)
def test_test_set_in_the_corpus_layout_becomes_the_test_split(names, lists, expected):
    write_tones(*names.split())
    for list_name, ids in lists.items():
        Path("corpus", list_name).write_text("".join(f"{name}|Some words.\n" for name in ids))
    split = prepare_split(DataConfig(path="corpus", validation_size=0))
    assert stems(split["test"]) == list(expected)
    assert len(split["train"]) == len(names.split()) - len(expected)


def test_common_voice_test_list_becomes_the_test_split():
    write_tones("clips/a", "clips/b", "clips/c")

    def write_list(list_name, ids):
        rows = ["client_id\tpath\tsentence", *(f"x\t{name}.wav\tSome words." for name in ids)]
        Path("corpus", list_name).write_text("\n".join(rows))

    write_list("validated.tsv", "abc")
    for listed, expected in (("c", ["c"]), ("", []), ("z", [])):
        write_list("test.tsv", listed)
        assert (
            stems(prepare_split(DataConfig(path="corpus", validation_size=0))["test"]) == expected
        )

    Path("corpus/test.tsv").write_bytes(b"")
    assert not prepare_split(DataConfig(path="corpus", validation_size=0))["test"]

    # If an unreadable list were ignored, its clips would be trained on.
    Path("corpus/test.tsv").write_text("client_id\tpath\tsentence\nx\tc.wav\tCafé.", "cp1252")
    with pytest.raises(UserError, match=r"test\.tsv:2 is not valid UTF-8"):
        prepare_split(DataConfig(path="corpus", validation_size=0))


def test_explicit_ids_and_paths_override_the_detected_test_set():
    write_tones("train/a", "train/b", "test/c")
    for folder, ids in (("train", "ab"), ("test", "c")):
        Path("corpus", folder, "metadata.csv").write_text(
            "".join(f"{name}|Words.\n" for name in ids)
        )
    Path("ids.txt").write_text("a\n")
    config = DataConfig(path="corpus", validation_size=0)
    assert stems(prepare_split(replace(config, test_ids="ids.txt"))["test"]) == ["a"]
    assert not prepare_split(replace(config, path=["corpus/train", "corpus/test"]))["test"]
    for folder in ("train", "test"):
        shutil.copytree(f"corpus/{folder}", f"home/{folder}/me")
    assert not prepare_split(replace(config, path=["home/train/me", "home/test/me"]))["test"]


def test_resumed_run_keeps_its_original_split():
    write_tones("train/a", "train/b", "test/c")
    config = DataConfig(path="corpus", validation_size=0)
    recordings = Recordings.prepare(config)
    assert stems(prepare_split(replace(config, _resumed_split=recordings.identity()))["test"]) == [
        "c"
    ]
    leaky_split = split_clips(recordings.clips, 0)
    identity = {
        part: {"fingerprint": clips.fingerprint()} for part, clips in vars(leaky_split).items()
    }
    assert stems(prepare_split(replace(config, _resumed_split=identity))["train"]) == [
        "a",
        "b",
        "c",
    ]
