"""Tests of a recognizer's alphabet."""

import pytest

from lt_tts.text.alphabet import Alphabet, plain_words
from lt_tts.text.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't  say 'no', Ann-Marie!", "don't say no ann marie"),
        ("¿Que\u0301 TAL?", "qué tal"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("...", ""),
    ],
)
def test_plain_words_removes_case_and_punctuation_in_any_script(text, words):
    assert plain_words(text) == words


def test_transcript_verbalizes_english_numbers():
    alphabet = Alphabet.from_transcripts(Tokenizer(language="en-us"), [])
    assert alphabet.transcript("Dr. Lee paid $3.") == "doctor lee paid three dollars"


@pytest.mark.parametrize("text", ["ça va", "안녕 하세요", "你好"])
def test_encode_and_decode_round_trip_after_save(text):
    alphabet = Alphabet.from_header(
        Alphabet.from_transcripts(Tokenizer(language=None), [text]).to_header()
    )
    assert 0 not in alphabet.encode(text)
    assert alphabet.decode(alphabet.encode(text)) == text
