"""Finding retakes and false starts in a recording that has no text, from Whisper's words alone."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise

from lt_tts.preparing.listening import Piece
from lt_tts.preparing.retakes import (
    FALSE_START,
    NO_CLEAR_WORDS,
    UNTRANSCRIBED,
    Verdict,
    cut_into_runs,
    group_by_clip,
)
from lt_tts.preparing.words import Words, levenshtein

# A reader goes back by at most this many segments of speech.
_MAX_SEGMENTS_BACK = 8
# Fewer letters than this are often repeated by chance, or on purpose.
_MIN_REPEATED_LETTERS = 8
# A repetition must have more letters than this for each one that differs.
_LETTERS_PER_ERROR = 5
# Two readings of the same words can end this many letters apart.
_END_TOLERANCE = 3
# Whisper's words for a stumble that is shorter than this, with its margins, are a guess.
_MAX_STUMBLE_SECONDS = 1.5
_MIN_REPEATED_WORDS = 3
_MAX_LETTERS_PER_SECOND = 30


def label_without_text(
    clips: Sequence[Piece], report_progress: Callable[[float], None]
) -> list[Verdict]:
    """Return verdicts that cover the clips of one recording, with Whisper's words as their text."""
    pieces = chain.from_iterable(clip.split() for clip in clips)
    segments = [Verdict(piece, piece.transcribe()) for piece in pieces]
    words = [_split_words(segment.piece, segment.hypothesis) for segment in segments]
    restarts = _mark_false_starts(segments, words)

    verdicts = []
    for index, parts in enumerate(group_by_clip(segments, clips)):
        dropped = _find_dropped(clips[index], parts)
        for part in dropped:
            if part.piece.seconds < _MAX_STUMBLE_SECONDS:
                part.error = part.error or FALSE_START
        cuts = [
            following.piece.group.start in restarts
            or part.error != following.error
            or part in dropped
            or following in dropped
            for part, following in pairwise(parts)
        ]
        for verdict in cut_into_runs(parts, cuts):
            if not verdict.error:
                verdict.hypothesis, is_complete = verdict.piece.transcribe_fully()
                verdict.error = verdict.piece.length_error or _find_error(verdict, is_complete)
            verdict.text = verdict.hypothesis.replace("|", " ")
            verdicts.append(verdict)
        report_progress((index + 1) / len(clips))
    return verdicts


def _split_words(piece: Piece, text: str) -> Words:
    return Words(text, piece.listener.language)


def _mark_false_starts(segments: Sequence[Verdict], words: Sequence[Words]) -> set[int]:
    """Mark the segments that are abandoned, and return the indices of those that start again."""
    restarts = set()
    for index in reversed(range(1, len(segments))):
        earlier = words[max(0, index - _MAX_SEGMENTS_BACK) : index]
        later = range(index, min(len(words), index + _MAX_SEGMENTS_BACK))
        after = "".join(chain.from_iterable(words[number].spoken for number in later))
        length = _count_repeated_letters([word for item in earlier for word in item.spoken], after)
        if not length or not words[index - 1]:
            continue
        restarts.add(index)
        # The first reading was whole if it ends where a sentence of the second one does.
        ends = []
        offset = 0
        for number in later:
            offsets = list(accumulate(map(len, words[number].spoken), initial=offset))
            offset = offsets[-1]
            if not segments[number].error:
                ends += [offsets[position] for position in words[number].sentence_breaks]
        if not any(abs(end - length) <= _END_TOLERANCE for end in ends):
            segments[index - 1].error = FALSE_START
    return restarts


def _count_repeated_letters(before: Sequence[str], after: str) -> int:
    """Return the length of the run of words that best matches both ends, or 0 if none does."""
    best_score = best_length = 0
    for start in range(len(before)):
        repeated = "".join(before[start:])
        # The last word of a false start is often incomplete, and is then misrecognized.
        for known in (repeated, repeated.removesuffix(before[-1])):
            distance = levenshtein().distance(known, after[: len(known)])
            score = len(known) - _LETTERS_PER_ERROR * distance
            if len(known) >= _MIN_REPEATED_LETTERS and score > best_score:
                best_score, best_length = score, len(repeated)
    return best_length


def _find_dropped(clip: Piece, parts: Sequence[Verdict]) -> list[Verdict]:
    """Return the segments whose words Whisper left out when it transcribed the whole clip."""
    if len(parts) == 1 or not clip.is_transcript_finished():
        return []
    whole = "".join(_split_words(clip, clip.transcribe()).spoken)
    letters = ["".join(_split_words(clip, part.hypothesis).spoken) for part in parts]
    dropped = []
    for index, part in enumerate(parts):
        without = [*letters[:index], "", *letters[index + 1 :]]
        distances = [levenshtein().distance(whole, "".join(item)) for item in (letters, without)]
        if distances[0] - distances[1] > len(letters[index]) / 2:
            dropped.append(part)
            letters = without
    return dropped


def _find_error(verdict: Verdict, is_complete: bool) -> str | None:
    seconds = verdict.piece.seconds
    letter_count = sum(map(str.isalnum, verdict.hypothesis))
    has_plausible_length = seconds <= letter_count <= _MAX_LETTERS_PER_SECOND * seconds
    # Whisper describes music and noises like this.
    is_noise = verdict.hypothesis.startswith(("[", "(", "*", "♪"))
    if is_noise or not has_plausible_length:
        return NO_CLEAR_WORDS
    if _repeats_itself(_split_words(verdict.piece, verdict.hypothesis).spoken):
        return f"{FALSE_START}, with no pause to cut at"
    return None if is_complete else UNTRANSCRIBED


def _repeats_itself(words: Sequence[str]) -> bool:
    """Return whether several words are repeated at once, or after one incomplete word."""
    for start in range(len(words)):
        for end in range(start + _MIN_REPEATED_WORDS, len(words)):
            phrase = words[start:end]
            is_repeated = phrase in (words[end:][: len(phrase)], words[end + 1 :][: len(phrase)])
            if is_repeated and sum(map(len, phrase)) >= _MIN_REPEATED_LETTERS:
                return True
    return False
