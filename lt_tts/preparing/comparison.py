"""Deciding whether the differences between a hypothesis and its text are Whisper's or the reader's.

Large differences, and those in numbers or negations, always count against the clip. For a small
one, Whisper reads the text and then scores both wordings against the audio. Having seen the text,
it no longer prefers its own spelling of a name, but it still prefers a word that was really said.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from lt_tts.preparing.numbers import sound_alike, split_numbers
from lt_tts.preparing.words import Words, letters, levenshtein, spoken_form

#: Takes wordings and a text for Whisper to read first, and returns their log probabilities.
Scorer = Callable[[Sequence[str], str], Sequence[float]]

# These limits are in letters. Whisper misspells words, but seldom adds, drops or replaces one.
_BASE_ERROR_ALLOWANCE = 3
_MAX_ERROR_RATE = 0.12
_MAX_ERRORS_IN_ONE_PLACE = 7
# A word was misread if its log probability exceeds that of the text by more than this.
_MAX_LOG_ODDS = 1.0

_TIME = re.compile(r"\d:\d\d")
_NEGATION = re.compile(r"\b(?:not|never|cannot)\b|n't\b")
_PUNCTUATION = " .,;:!?\"'()-\u2014\u2018\u2019\u201c\u201d\u3001\u3002\uff01\uff0c\uff1f"
_MAX_DIFFERENCES_SHOWN = 3


@dataclass(frozen=True)
class _Difference:
    """A place in which the words that were heard differ from those of the text."""

    heard: slice
    expected: slice
    errors: int = 0
    is_certain: bool = False
    is_spelled_number: bool = False


def find_misreading(hypothesis: str, text: str, language: str | None, score: Scorer) -> str | None:
    """Return how the words in a clip differ from its text, or None if they agree.

    Args:
        hypothesis: The words that Whisper recognized in the clip.
        text: The words that should have been read.
        language: Whisper's code for the language.
        score: Scores wordings against the clip. It is called only for small differences.
    """
    heard = Words(hypothesis, language)
    expected = Words(text, language)
    differences = _find_differences(heard, expected)
    misread = _select_certain(differences, expected) or [
        difference
        for difference in differences
        if _is_preferred(difference, heard, expected, score)
    ]
    return _describe_all(misread, heard, expected) if misread else None


def list_doubts(hypothesis: str, text: str, language: str | None) -> list[tuple[slice, str]]:
    """Return the text's words at each difference, however small, and a description of it."""
    heard = Words(hypothesis, language)
    expected = Words(text, language)
    doubts = []
    for difference in _find_differences(heard, expected):
        place = difference.expected
        if place.start == place.stop:
            place = slice(max(0, place.start - 1), place.stop + 1)
        doubts.append((place, _describe_all([difference], heard, expected)))
    return doubts


def is_close(hypothesis: str, text: str, language: str | None) -> bool:
    """Return whether Whisper's own errors might explain all differences from the text."""
    expected = Words(text, language)
    return not _select_certain(_find_differences(Words(hypothesis, language), expected), expected)


def _select_certain(differences: Sequence[_Difference], expected: Words) -> list[_Difference]:
    """Return the differences that count against the clip whatever their scores are."""
    certain = [difference for difference in differences if difference.is_certain]
    allowance = _BASE_ERROR_ALLOWANCE + _MAX_ERROR_RATE * sum(map(len, expected.spoken))
    if not certain and sum(difference.errors for difference in differences) > allowance:
        return list(differences)
    return certain


def _find_differences(heard: Words, expected: Words) -> list[_Difference]:
    places: list[tuple[slice, slice]] = []
    blocks = levenshtein().opcodes(heard.spoken, expected.spoken)
    for is_equal, group in groupby(blocks, key=lambda block: block.tag == "equal"):
        run = list(group)
        heard_start, expected_start = run[0].src_start, run[0].dest_start
        # A number is compared whole, even if some of its words are the same on both sides.
        if is_equal and not _is_part_of_number(expected, slice(expected_start, run[-1].dest_end)):
            continue
        if places and places[-1][0].stop == heard_start:
            heard_start, expected_start = (place.start for place in places.pop())
        places.append(
            (slice(heard_start, run[-1].src_end), slice(expected_start, run[-1].dest_end))
        )
    differences = (_weigh(heard, expected, *place) for place in places)
    return [difference for difference in differences if difference]


def _is_part_of_number(words: Words, place: slice) -> bool:
    spoken = spoken_form(" ".join(words.written[place]), words.language)
    digits, others = split_numbers(spoken, words.is_english)
    return bool(digits) and others.strip() in ("", "and")


def _weigh(
    heard: Words, expected: Words, heard_place: slice, expected_place: slice
) -> _Difference | None:
    """Return the difference in one place, or None if both sides are spoken alike."""
    heard_letters = "".join(heard.spoken[heard_place])
    expected_letters = "".join(expected.spoken[expected_place])
    heard_form = _speak_in_context(heard, heard_place)
    expected_form = _speak_in_context(expected, expected_place)
    if heard_letters == expected_letters or letters(heard_form) == letters(expected_form):
        return None

    heard_digits, heard_rest = split_numbers(heard_form, heard.is_english)
    expected_digits, expected_rest = split_numbers(expected_form, heard.is_english)
    errors = levenshtein().distance(heard_letters, expected_letters)
    is_added_or_dropped = not heard_letters or not expected_letters
    if heard_digits and expected_digits:
        # Whisper often writes a time such as 3:30 with a point.
        if _TIME.search(expected.text) or _TIME.search(heard.text):
            heard_digits, expected_digits = (
                digits.replace(".", "") for digits in (heard_digits, expected_digits)
            )
        if heard_digits == expected_digits:
            errors = min(
                errors, levenshtein().distance(letters(heard_rest), letters(expected_rest))
            )
            if not errors:
                return None
        elif heard.is_english and sound_alike(heard_form, expected_form):
            errors = min(errors, _BASE_ERROR_ALLOWANCE)
        else:
            return _Difference(heard_place, expected_place, errors, is_certain=True)
    elif (heard_digits or expected_digits) and not heard.is_english and not is_added_or_dropped:
        return _Difference(heard_place, expected_place, is_spelled_number=True)

    limit = _BASE_ERROR_ALLOWANCE if is_added_or_dropped else _MAX_ERRORS_IN_ONE_PLACE
    is_negated = len(_NEGATION.findall(heard_form)) != len(_NEGATION.findall(expected_form))
    return _Difference(heard_place, expected_place, errors, errors > limit or is_negated)


def _speak_in_context(words: Words, place: slice) -> str:
    """Return a spoken form with the word on each side, which decides how "St." or "V" is read."""
    written = words.written[max(0, place.start - 1) : place.stop + 1]
    return spoken_form(" ".join(written), words.language)


def _is_preferred(difference: _Difference, heard: Words, expected: Words, score: Scorer) -> bool:
    """Return whether Whisper prefers what it heard in one place, even after reading the text."""
    place = difference.expected
    said = [_split_punctuation(word)[1] for word in heard.written[difference.heard]]
    written = expected.written[place]
    replacements = [said]
    # A misread word can hide beside one that Whisper misspells, so parts are tried too.
    if not difference.is_spelled_number:
        if len(said) > len(written) > 0:
            replacements += [[said[0], *written], [*written, said[-1]]]
        elif len(written) > len(said) > 0:
            replacements += [written[1:], written[:-1]]
        elif len(said) > 1 and written:
            replacements += [[said[0], *written[1:]], [*written[:-1], said[-1]]]
    text = expected.quote(range(len(expected)))
    wordings = [_replace(expected, place, replacement) for replacement in replacements]

    # Whisper reads a number in both digits and words, so that the way of writing does not decide.
    context = f"{wordings[0]} {text}" if difference.is_spelled_number else text
    text_score, *other_scores = score([text, *wordings], context)
    return max(other_scores) - text_score > _MAX_LOG_ODDS


def _replace(words: Words, place: slice, replacement: Sequence[str]) -> str:
    """Return the text with other words in one place, in the text's case and punctuation."""
    space = "" if words.is_unspaced else " "
    middle = space.join(replacement)
    old = words.written[place]
    if words.text.isupper():
        middle = middle.upper()
    elif words.text.islower() or (old and old[0].islower()):
        middle = middle[:1].lower() + middle[1:]
    if old and middle:
        opening, closing = _split_punctuation(old[0])[0], _split_punctuation(old[-1])[2]
        middle = opening + _split_punctuation(middle)[1] + closing
    parts = [words.quote(range(place.start)), middle, words.quote(range(place.stop, len(words)))]
    return space.join(part for part in parts if part)


def _split_punctuation(word: str) -> tuple[str, str, str]:
    """Return the punctuation before a word, the word itself, and the punctuation after it."""
    core = word.strip(_PUNCTUATION)
    before, _, after = word.partition(core) if core else (word, "", "")
    return before, core, after


def _describe_all(differences: Sequence[_Difference], heard: Words, expected: Words) -> str:
    shown = [_describe(item, heard, expected) for item in differences[:_MAX_DIFFERENCES_SHOWN]]
    return f"its words do not match the text: {'; '.join(shown)}"


def _describe(difference: _Difference, heard: Words, expected: Words) -> str:
    said = heard.quote(range(len(heard))[difference.heard]).strip(_PUNCTUATION)
    written = expected.quote(range(len(expected))[difference.expected]).strip(_PUNCTUATION)
    if not written:
        return f"heard an extra '{said}'"
    if not said:
        return f"did not hear '{written}'"
    return f"heard '{said}' for '{written}'"
