"""Finding the written form of each spoken sentence."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lt_tts.inference.subtitles import split_as_spoken
from lt_tts.text.prose import split_sentences
from lt_tts.text.tokenizer import Tokenizer


@pytest.mark.parametrize(
    "sentences",
    [
        ["It was 1984.", "Dr. Lee paid $3.50 for 2 kg.", "That is 12% more."],
        ["He left in 1984.", "He left in 1985.", "He left in 1986."],
        ["“Is it 5?” she asked.", "“No!”", "“It is 6.”"],
        ["No.", "No.", "No."],
        ["Write to ada@example.com now 🙂.", "Mr. Abe won't."],
        ["It rained.²", "We left."],
    ],
)
def test_sentences_are_as_written(sentences):
    paragraph = " ".join(sentences)
    normalized = Tokenizer(language="en").normalize(paragraph)
    spoken = list(split_sentences(normalized, 300, "en"))
    assert split_as_spoken(paragraph, spoken) == sentences


def test_text_without_spaces():
    assert split_as_spoken("他5岁。我6岁。", ["他五岁。", "我六岁。"]) == ["他5岁。", "我6岁。"]


def test_long_paragraph_does_not_drift():
    written = [f"Room {number} is free." for number in range(100, 400)]
    spoken = ["Room some hundred and so is free."] * len(written)
    assert split_as_spoken(" ".join(written), spoken) == written


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text("ab 1.,漢", max_size=30), st.lists(st.text("ab .", max_size=9), min_size=1))
def test_no_character_is_lost(paragraph, spoken):
    pieces = split_as_spoken(paragraph, spoken)
    assert len(pieces) == len(spoken)
    assert "".join(pieces).replace(" ", "") == paragraph.replace(" ", "")
