"""Finding retakes and false starts in a recording that has no text, from Whisper's words alone."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise, takewhile

from lt_tts.preparing.listening import Piece
from lt_tts.preparing.retakes import (
    FALSE_START,
    NO_CLEAR_WORDS,
    RESTART_WITHOUT_PAUSE,
    UNTRANSCRIBED,
    Verdict,
    cut_into_runs,
    group_by_clip,
)
from lt_tts.preparing.words import Words, levenshtein

# A reader goes back by at most this many segments of speech.
_MAX_SEGMENTS_BACK = 8
_MAX_ASIDES = 2
# Fewer letters than this are often repeated by chance, or on purpose.
_MIN_REPEATED_LETTERS = 8
# Fewer are enough if they are all that a segment holds, as in "He w-".
_MIN_LETTERS_OF_A_STUMBLE = 2
# A repetition must have more letters than this for each one that differs.
_LETTERS_PER_ERROR = 5
# Two readings of the same words can end this many letters apart.
_END_TOLERANCE = 3
# Whisper's words for a stumble that is shorter than this, with its margins, are a guess.
_MAX_STUMBLE_SECONDS = 1.5
_MAX_LETTERS_PER_SECOND = 30


def label_without_text(
    clips: Sequence[Piece], report_progress: Callable[[float], None]
) -> list[Verdict]:
    """Return verdicts that cover the clips of one recording, with Whisper's words as their text."""
    pieces = chain.from_iterable(clip.split() for clip in clips)
    segments = [Verdict(piece, piece.transcribe()) for piece in pieces]
    words = [_split_words(segment.piece, segment.hypothesis) for segment in segments]
    for segment, segment_words in zip(segments, words, strict=True):
        if segment_words.find_repetition():
            segment.error = RESTART_WITHOUT_PAUSE
    repeated = _mark_false_starts(segments, words)

    verdicts = []
    for index, parts in enumerate(group_by_clip(segments, clips)):
        dropped = _find_dropped(clips[index], parts)
        # A repetition that was found already explains why Whisper dropped something.
        if repeated.isdisjoint(clips[index].group[:-1]):
            for part in dropped:
                if part.piece.seconds < _MAX_STUMBLE_SECONDS:
                    part.error = part.error or FALSE_START
        cuts = [
            part.piece.group.start in repeated
            or part.error != following.error
            or (part in dropped) != (following in dropped)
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
    """Mark the segments that are abandoned, and return the indices of those that are read again."""
    repeated = set()
    for index in reversed(range(len(segments))):
        # An aside may come between the two attempts.
        for restart in range(index + 1, min(len(segments), index + _MAX_ASIDES + 2)):
            if restart - 1 in repeated:
                break
            earlier = words[max(0, index + 1 - _MAX_SEGMENTS_BACK) : index + 1]
            later = range(restart, min(len(words), restart + _MAX_SEGMENTS_BACK))
            after = "".join(chain.from_iterable(words[number].spoken for number in later))
            length = _count_repeated_letters(earlier, after, is_adjacent=restart == index + 1)
            if not length:
                continue
            # A take is whole if it has whole sentences, as has the good take that follows it.
            breaks = _list_breaks(earlier)
            starts = [breaks[-1] - offset for offset in breaks]
            good = takewhile(lambda number: not segments[number].error, later)
            ends = _list_breaks([words[number] for number in good])
            is_whole = all(
                any(abs(offset - length) <= _END_TOLERANCE for offset in offsets)
                for offsets in (starts, ends)
            )
            if not is_whole or segments[index].hypothesis.endswith(("...", "-")):
                segments[index].error = FALSE_START
            repeated.add(index)
            break
    return repeated


def _list_breaks(segments: Sequence[Words]) -> list[int]:
    """Return the number of letters before each break between sentences or segments."""
    breaks = [0]
    for words in segments:
        offsets = list(accumulate(map(len, words.spoken), initial=breaks[-1]))
        breaks += [offsets[position] for position in sorted(words.sentence_breaks)]
    return breaks


def _count_repeated_letters(earlier: Sequence[Words], after: str, is_adjacent: bool) -> int:
    """Return the length of the words that end `earlier` and best match the start of `after`."""
    last = earlier[-1].spoken
    if not last:
        return 0
    before = [word for words in earlier for word in words.spoken]
    best_score = best_length = 0
    for start in range(len(before)):
        min_letters = _MIN_REPEATED_LETTERS if is_adjacent else 2 * _MIN_REPEATED_LETTERS
        if is_adjacent and len(before) - start == len(last) > 1:
            min_letters = _MIN_LETTERS_OF_A_STUMBLE
        # An incomplete word is misrecognized, perhaps as two words, but keeps its first letter.
        for end in range(max(start + 1, len(before) - 2), len(before) + 1):
            known, rest = "".join(before[start:end]), "".join(before[end:])
            onset = rest[:1] if len(known) >= _MIN_REPEATED_LETTERS else rest[:2]
            continuation = after[len(known) :]
            if len(known) < min_letters or not continuation.startswith(onset):
                continue
            # If the first of two words is repeated as well, it is not part of an incomplete one.
            if len(before) - end == 2 and continuation.startswith(before[end]):
                continue
            distance = levenshtein().distance(known, after[: len(known)])
            score = len(known) - _LETTERS_PER_ERROR * distance
            if score > best_score:
                best_score, best_length = score, len(known + rest)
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
    if _split_words(verdict.piece, verdict.hypothesis).find_repetition():
        return RESTART_WITHOUT_PAUSE
    return None if is_complete else UNTRANSCRIBED
