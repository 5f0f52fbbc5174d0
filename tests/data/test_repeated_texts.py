"""Tests for keeping the takes of a sentence on one side of a clone's split."""

from hypothesis import given, settings
from hypothesis import strategies as st

from lt_tts.data.repeated_texts import separate_takes
from lt_tts.data.split import split_clips
from lt_tts.data.utterance import Utterance
from tests.data.corpora import make_clips
from tests.preparing.readings import SENTENCES


def make_split(readings, size):
    """Split clips, each of which holds the demo's sentences with the numbers in one reading."""
    utterances = []
    for index, numbers in enumerate(readings):
        text = " ".join(SENTENCES[number] for number in numbers)
        utterances.append(Utterance(str(index), "file", "list", text))
    return split_clips(make_clips(utterances), size)


def list_ids(clips):
    return [int(clip.utterance.id) for clip in clips]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 19), min_size=1, max_size=2), min_size=3, max_size=40))
def test_no_sentence_is_on_both_sides(readings):
    readings = [*readings, [20], [20]]
    split = separate_takes(make_split(readings, 3))
    train, validation = list_ids(split.train), list_ids(split.validation)
    assert sorted(train + validation) == list(range(len(readings)))
    assert validation and train
    trained_sentences = {number for index in train for number in readings[index]}
    assert all(trained_sentences.isdisjoint(readings[index]) for index in validation)


def test_split_without_retakes_or_with_one_text_is_unchanged():
    for readings in ([[number] for number in range(20)], [[0]] * 20):
        split = make_split(readings, 5)
        assert list_ids(separate_takes(split).validation) == list_ids(split.validation)
        assert list_ids(separate_takes(split).train) == list_ids(split.train)
