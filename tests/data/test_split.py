"""Tests for splitting a corpus, and for reading lists of test ids."""

import pytest

from lt_tts import UserError
from lt_tts.data.split import read_test_ids, split_clips
from lt_tts.data.utterance import Utterance
from tests.data.corpora import make_clips


def split(names, size=None, test_ids=None):
    """Split a corpus that has these ids, and return the ids of each split."""
    clips = make_clips(Utterance(str(name), f"{name}.wav", "") for name in names)
    held_out = read_test_ids(test_ids, clips.utterances)
    parts = vars(split_clips(clips, size, held_out))
    return {part: [clip.utterance.id for clip in members] for part, members in parts.items()}


@pytest.mark.parametrize(
    ("count", "size", "expected"),
    [
        (1, None, 0),
        (2, None, 1),
        (3, None, 1),
        (400, None, 20),
        (100_000, None, 100),
        (50, 0.1, 5),
        (9, 4, 4),
    ],
)
def test_validation_size(count, size, expected):
    parts = split(range(count), size)
    assert len(parts["validation"]) == expected
    assert sorted(map(int, parts["train"] + parts["validation"])) == list(range(count))


def test_split_ignores_order_and_is_stable_as_the_corpus_grows():
    assert split(range(3000)) == split(reversed(range(3000)))
    assert len(set(split(range(3000))["validation"]) & set(split(range(3100))["validation"])) > 90


def test_test_utterances_are_excluded_from_training_and_validation(tmp_path, caplog):
    ids_file = tmp_path / "test.txt"
    ids_file.write_text(
        "1|Text, here.\nwavs/2.wav\ttext\n3,text\n4 text\nmy clip, 5|text\n6\n77|Unknown.\n"
    )
    parts = split([*range(6), "deep/6", "my clip, 5"], test_ids=ids_file)
    assert set(parts["test"]) == {"1", "2", "3", "4", "my clip, 5", "deep/6"}
    assert set(parts["train"] + parts["validation"]) == {"0", "5"}
    assert "77 (test.txt:7)" in caplog.text


def test_impossible_splits_are_rejected(tmp_path):
    ids_file = tmp_path / "test.txt"
    ids_file.write_text("x\n")
    with pytest.raises(UserError, match="names no utterance"):
        split(range(5), test_ids=ids_file)
    with pytest.raises(UserError, match="names every utterance"):
        split(["x"], test_ids=ids_file)
    with pytest.raises(UserError, match="none to train on"):
        split(range(5), size=5)


@pytest.mark.parametrize(
    "content",
    [
        "A1.WAV\nC:\\takes\\a2.wav\n",
        "Test set\n\ntext;file_name\nOne.;a1.wav\nThree.;a2.wav",
        "client_id\tpath\tsentence\nx\ta1.mp3\tOne.\ny\ta2.mp3\tTwo.",
        '{"audio_filepath": "wavs/a1.wav"}\n{"audio_filepath": "wavs/a2.wav"}',
        '( a1 "One." )\n( a2 "Two." )',
        "id|text\na1|a3\na2|a4",
    ],
)
def test_test_ids_can_be_in_any_list_format(tmp_path, content, caplog):
    ids_file = tmp_path / "test.txt"
    ids_file.write_text(content, "utf-16")
    assert sorted(split(["a1", "a2", "a3", "a4"], test_ids=ids_file)["test"]) == ["a1", "a2"]
    assert not caplog.text


def test_path_selects_one_duplicate_name_and_bare_name_selects_all(tmp_path):
    ids_file = tmp_path / "test.txt"
    ids_file.write_text("wavs/ann/1.wav\n2\n")
    held_out = split(["ann/1", "ann/2", "bob/1", "bob/2", "bob/3"], test_ids=ids_file)["test"]
    assert sorted(held_out) == ["ann/1", "ann/2", "bob/2"]
