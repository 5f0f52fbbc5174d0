"""Tests of the sentences that the studio asks a speaker to read."""

# ruff: noqa: RUF001

import re
from importlib.resources import files

import pytest

from lt_tts.text.espeak import word_phonemes
from lt_tts.text.tokenizer import Tokenizer

# The phonemes of General American English, as espeak-ng writes them.
CONSONANTS = "p b t d k ɡ tʃ dʒ f v θ ð s z ʃ ʒ h m n ŋ l ɹ w j"
VOWELS = "iː ɪ eɪ ɛ æ ɑː ɔː oʊ ʊ uː ʌ ə ɜː ɚ aɪ aʊ ɔɪ"
# espeak-ng also has symbols for these variants and sequences, which a voice must learn too.
VARIANTS = "ɾ ʔ n̩ əl i ɔ ɐ ᵻ iə aɪə aɪɚ ɪɹ ɛɹ ɑːɹ ɔːɹ ʊɹ"


@pytest.fixture(scope="module")
def sentences():
    script = files("lt_tts") / "studio" / "script.txt"
    return script.read_text(encoding="utf-8").splitlines()


def split_words(sentence):
    return tuple(re.findall(r"[a-z']+", sentence.lower()))


def test_script_has_400_different_sentences(sentences):
    assert len(sentences) == 400
    assert len({split_words(sentence) for sentence in sentences}) == 400


def test_each_line_is_one_short_sentence_of_plain_words(sentences):
    for sentence in sentences:
        assert re.fullmatch(r"[A-Z][a-z']*(,? [A-Za-z][a-z']*)+[.?!]", sentence), sentence
        assert 6 <= len(sentence.split()) <= 16, sentence


def test_script_has_questions_and_exclamations_from_the_start(sentences):
    for count in (20, 150, 400):
        final_marks = [sentence[-1] for sentence in sentences[:count]]
        assert 0.14 <= final_marks.count("?") / count <= 0.16
        assert 0.04 <= final_marks.count("!") / count <= 0.06


def test_normalization_changes_nothing(sentences):
    """A word that is rewritten, such as an abbreviation, could be read in more than one way."""
    tokenizer = Tokenizer(language="en-us")
    for sentence in sentences:
        assert tokenizer.normalize(sentence) == sentence


def test_first_20_sentences_contain_every_phoneme(sentences):
    spoken = set()
    for sentence in sentences[:20]:
        for word in word_phonemes(sentence, "en-us"):
            spoken.update(phoneme.lstrip("ˈˌ") for phoneme in word)

    inventory = {*CONSONANTS.split(), *VOWELS.split()}
    assert len(inventory) == 41
    assert inventory - spoken == set()
    assert set(VARIANTS.split()) - spoken == set()
