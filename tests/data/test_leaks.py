"""Nothing that is scored is trained on."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from lt_tts.data.cache.audio import fingerprint, packed
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.split import split_clips
from tests.speech import tone, write


def record(*names):
    """Each is another tone."""
    for number, name in enumerate(names):
        write(Path(f"corpus/{name}.wav"), tone(200 + 10 * number, 0.2, 16_000), 16_000)


def parts(config):
    split = Recordings.prepare(config).split
    return {part: [c.utterance.audio for c in clips] for part, clips in vars(split).items()}


def contents(files):
    return {file.read_bytes() for file in files}


def stems(files):
    return sorted(file.stem for file in files)


@pytest.mark.parametrize("copies", [1, 9])
def test_no_copy_of_a_held_out_recording_is_trained_on(copies):
    record(*(f"takes/{number}" for number in range(12)))
    for number in range(copies):
        shutil.copytree("corpus/takes", f"corpus/backup{number}")
    Path("ids.txt").write_text("takes/3\n")
    found = parts(DataConfig(path="corpus", test_ids="ids.txt", validation_size=6))
    train, validation, test = (contents(files) for files in found.values())
    assert validation and len(test) == 1 and len(train) >= 5
    assert len(train | validation | test) == len(train) + len(validation) + len(test) == 12


@pytest.mark.parametrize(
    ("names", "lists", "expected"),
    [
        ("train/a train/b test/c", {}, "c"),
        ("TRAIN/x/a TRAIN/x/b TEST/x/c", {}, "c"),
        ("train-clean-100/a dev-clean/b test-clean/c", {}, "c"),
        ("one/a one/b test/c", {"one/metadata.csv": "ab", "test/metadata.csv": "c"}, "c"),
        ("wavs/a wavs/b wavs/c", {"lj_train_list.txt": "ab", "lj_test_list.txt": "c"}, "c"),
        ("yes/a no/b test/c", {}, ""),  # a keyword
        ("train/a train/b testament/c", {}, ""),
        ("test/a test/b", {"test/metadata.csv": "ab"}, ""),
    ],
)
def test_a_corpuss_own_test_set_is_the_test_split(names, lists, expected):
    record(*names.split())
    for name, ids in lists.items():
        Path("corpus", name).write_text("".join(f"{each}|Some words.\n" for each in ids))
    found = parts(DataConfig(path="corpus", validation_size=0))
    assert stems(found["test"]) == list(expected)
    assert len(found["train"]) == len(names.split()) - len(expected)


def test_common_voices_test_list_is_the_test_split():
    record("clips/a", "clips/b", "clips/c")

    def write_list(name, ids):
        rows = ["client_id\tpath\tsentence", *(f"x\t{each}.wav\tSome words." for each in ids)]
        Path("corpus", name).write_text("\n".join(rows))

    write_list("validated.tsv", "abc")
    for listed, expected in (("c", ["c"]), ("", []), ("z", [])):
        write_list("test.tsv", listed)
        assert stems(parts(DataConfig(path="corpus", validation_size=0))["test"]) == expected


def test_the_users_own_choice_comes_first():
    record("train/a", "train/b", "test/c")
    for folder, ids in (("train", "ab"), ("test", "c")):
        Path("corpus", folder, "metadata.csv").write_text("".join(f"{i}|Words.\n" for i in ids))
    Path("ids.txt").write_text("a\n")
    config = DataConfig(path="corpus", validation_size=0)
    assert stems(parts(replace(config, test_ids="ids.txt"))["test"]) == ["a"]
    assert not parts(replace(config, path=["corpus/train", "corpus/test"]))["test"]
    for folder in ("train", "test"):
        shutil.copytree(f"corpus/{folder}", f"home/{folder}/me")
    assert not parts(replace(config, path=["home/train/me", "home/test/me"]))["test"]


def test_a_run_goes_on_with_the_split_that_it_began_with():
    record("train/a", "train/b", "test/c")
    config = DataConfig(path="corpus", validation_size=0)
    now = Recordings.prepare(config)
    assert stems(parts(replace(config, _resumed_split=now.identity()))["test"]) == ["c"]
    leaky = split_clips(packed([*now.split.train, *now.split.test]), 0)
    identity = {part: {"fingerprint": fingerprint(clips)} for part, clips in vars(leaky).items()}
    assert stems(parts(replace(config, _resumed_split=identity))["train"]) == ["a", "b", "c"]
