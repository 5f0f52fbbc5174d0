"""Cutting retakes, false starts and asides out of clips, and giving each clip its passage.

Whisper tends to leave a repetition out of a clip's transcript, so each segment of speech is also
transcribed alone. Following the reader through the text, segment by segment, shows where they went
back. A clip in which they never did stays whole.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise

from lt_tts.preparing.alignment import Aligner, Match
from lt_tts.preparing.comparison import find_misreading, is_close, list_doubts
from lt_tts.preparing.listening import Piece
from lt_tts.preparing.words import Words

FALSE_START = "a false start"
RESTART_WITHOUT_PAUSE = "a false start, with no pause to cut at"
NO_CLEAR_WORDS = "no clear words were heard"
UNTRANSCRIBED = "part of its speech could not be transcribed, as when words are repeated"
_NOT_IN_TEXT = "not in the text"
_BROKEN_OFF = "it breaks off in the middle of a phrase"

# A gap of up to this many words between two pieces was probably read in one of them.
_MAX_SMALL_GAP = 2
# Speech that was not recognized can be a gap in the text if that has this many letters a second.
_MIN_LETTERS_PER_SECOND = 3
_NOWHERE = Match(0, 0)


@dataclass
class Verdict:
    """What a piece of a recording says, and whether it can be used.

    Args:
        piece: The piece.
        hypothesis: The words that Whisper recognized.
        text: The closest passage of the text.
        error: Why the piece cannot be used, or None if it can.
        match: The position of that passage in the text.
    """

    piece: Piece
    hypothesis: str
    text: str = ""
    error: str | None = None
    match: Match = _NOWHERE


def join_verdicts(verdicts: Sequence[Verdict]) -> Verdict:
    """Return one verdict for consecutive pieces of a recording. It has the last one's error."""
    first, last = verdicts[0], verdicts[-1]
    return Verdict(
        Piece(first.piece.listener, range(first.piece.group.start, last.piece.group.stop)),
        " ".join(verdict.hypothesis for verdict in verdicts if verdict.hypothesis),
        " ".join(verdict.text for verdict in verdicts if verdict.text),
        last.error,
        Match(first.match.start, last.match.end),
    )


def cut_into_runs(segments: Sequence[Verdict], cuts: Sequence[bool]) -> list[Verdict]:
    """Join a clip's segments, except at the pauses between them for which `cuts` is true."""
    runs = [[segments[0]]]
    for segment, is_cut in zip(segments[1:], cuts, strict=True):
        if is_cut:
            runs.append([])
        runs[-1].append(segment)
    return [join_verdicts(run) for run in runs]


def group_by_clip(segments: Sequence[Verdict], clips: Sequence[Piece]) -> Iterator[list[Verdict]]:
    """Yield the verdicts on the segments of each clip."""
    remaining = iter(segments)
    for clip in clips:
        yield [next(remaining) for _ in clip.group]


class Reading:
    """Follows a reader through a text.

    Args:
        aligner: The aligner of the text.
    """

    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner
        self._words = aligner.words

    def label(
        self, clips: Sequence[Piece], report_progress: Callable[[float], None]
    ) -> list[Verdict]:
        """Return verdicts that cover the clips, which must be in the order of the recordings."""
        segments = self._locate_segments(clips)
        for _, group in groupby(segments, key=lambda segment: segment.piece.listener):
            recording = list(group)
            self._mark_false_starts(recording)
            self._mark_asides(recording)

        wholes = self._locate(clips, [clip.transcribe() for clip in clips])
        verdicts = []
        for whole, parts in zip(wholes, group_by_clip(segments, clips), strict=True):
            if not whole.piece.is_fully_transcribed():
                for part in parts:
                    if not part.error and not part.piece.is_fully_transcribed():
                        part.error = part.piece.length_error or UNTRANSCRIBED
            verdicts += cut_into_runs(parts, self._choose_cuts(whole, parts))
        self._check([verdict for verdict in verdicts if not verdict.error], report_progress)
        for _, group in groupby(verdicts, key=lambda verdict: verdict.piece.listener):
            self._reject_corrected_takes([verdict for verdict in group if not verdict.error])
        return verdicts

    def _locate(self, pieces: Sequence[Piece], hypotheses: Sequence[str]) -> list[Verdict]:
        matches = self._aligner.align(hypotheses)
        return [
            Verdict(piece, hypothesis, self._words.quote(match.indices), match=match)
            for piece, hypothesis, match in zip(pieces, hypotheses, matches, strict=True)
        ]

    def _locate_segments(self, clips: Sequence[Piece]) -> list[Verdict]:
        """Locate each segment of speech, and mark those in which the reader starts again."""
        pieces = list(chain.from_iterable(clip.split() for clip in clips))
        segments = self._locate(pieces, [piece.transcribe() for piece in pieces])
        hypotheses = []
        for segment in segments:
            heard = Words(segment.hypothesis, self._words.language)
            attempt = heard.find_repetition()
            if attempt and not is_close(segment.hypothesis, segment.text, heard.language):
                segment.error = RESTART_WITHOUT_PAUSE
                hypotheses.append(
                    heard.quote([*range(attempt.start), *range(attempt.stop, len(heard))])
                )
            else:
                hypotheses.append(segment.hypothesis)
        if any(segment.error for segment in segments):
            # The repeated words would make a passage reach into its neighbors.
            for segment, found in zip(segments, self._locate(pieces, hypotheses), strict=True):
                segment.text, segment.match = found.text, found.match
        return segments

    def _is_at_punctuation(self, position: int) -> bool:
        return position in self._words.sentence_breaks or position in self._words.phrase_breaks

    def _mark_false_starts(self, segments: Sequence[Verdict]) -> None:
        """Mark the segments of a recording that stop within a sentence and are not continued."""
        # The loop runs backward. This is where the reader goes on after the current segment.
        resumed: int | None = None
        is_next_found = True
        # A later take in which Whisper hears a sentence's last word shows that it can.
        ends_heard = set()
        for segment in reversed(segments):
            match = segment.match
            if not match.is_found:
                is_next_found = False
                continue
            heard = "".join(Words(segment.hypothesis, self._words.language).spoken)
            is_end_heard = heard.endswith(self._words.spoken[match.end - 1])
            is_unfinished = not self._words.ends_sentence(match.end) or (
                match.end in ends_heard and not is_end_heard
            )
            is_continued = resumed is not None and resumed - match.end <= _MAX_SMALL_GAP
            if resumed is not None and resumed < match.end:
                if is_unfinished:
                    segment.error = FALSE_START
            elif is_next_found and not is_continued and not self._is_at_punctuation(match.end):
                segment.error = _BROKEN_OFF
            if is_end_heard:
                ends_heard.add(match.end)
            if segment.error == FALSE_START and resumed is not None:
                resumed = min(match.start, resumed)
            else:
                resumed = match.start
            is_next_found = True

    def _mark_asides(self, segments: Sequence[Verdict]) -> None:
        """Mark the segments that were not found, unless the text has unread words for them."""
        runs = [list(run) for _, run in groupby(segments, key=lambda item: item.match.is_found)]
        for index, run in enumerate(runs):
            if run[0].match.is_found:
                continue
            start = runs[index - 1][-1].match.end if index else 0
            end = runs[index + 1][0].match.start if index + 1 < len(runs) else len(self._words)
            unread = self._aligner.count_letters(start, max(start, end))
            if unread < _MIN_LETTERS_PER_SECOND * sum(segment.piece.seconds for segment in run):
                for segment in run:
                    segment.error = segment.piece.length_error or _describe_unfound(segment)

    def _choose_cuts(self, whole: Verdict, segments: Sequence[Verdict]) -> list[bool]:
        """Return whether to cut a clip at each of its pauses."""
        is_whole_close = is_close(whole.hypothesis, whole.text, self._words.language)
        needed = []
        convenient = []
        for segment, following in pairwise(segments):
            left, right = segment.match, following.match
            is_after_sentence = left.is_found and self._words.ends_sentence(left.end)
            is_before_sentence = right.is_found and (
                not right.start or self._words.ends_sentence(right.start)
            )
            convenient.append(is_after_sentence or is_before_sentence)
            if left.is_found and right.is_found:
                goes_back = right.start < left.end
                skips = right.start - left.end > _MAX_SMALL_GAP and not is_whole_close
                needed.append(goes_back or skips or segment.error != following.error)
            else:
                is_stray = convenient[-1] and not is_whole_close
                needed.append(is_stray or segment.error != following.error)
        if not any(needed):
            return needed
        # The clip changes anyway, and a flaw costs less when each sentence stands alone.
        return [any(reasons) for reasons in zip(needed, convenient, strict=True)]

    def _check(self, verdicts: Sequence[Verdict], report_progress: Callable[[float], None]) -> None:
        """Compare each piece as a whole with its passage, and set its text and its error."""
        pieces = [verdict.piece for verdict in verdicts]
        transcripts = []
        for piece in pieces:
            transcripts.append(piece.transcribe_fully())
            report_progress(len(transcripts) / len(pieces) / 2)
        located = self._locate(pieces, [hypothesis for hypothesis, _ in transcripts])

        for index, (verdict, found) in enumerate(zip(verdicts, located, strict=True)):
            verdict.hypothesis, is_complete = transcripts[index]
            verdict.text, verdict.match = found.text, found.match
            verdict.error = verdict.piece.length_error or self._find_error(verdict, is_complete)
            report_progress((1 + (index + 1) / len(pieces)) / 2)
        for verdict, following in pairwise(verdicts):
            if verdict.piece.group.stop == following.piece.group.start:
                self._check_gap(verdict, following)

    def _find_error(self, verdict: Verdict, is_complete: bool) -> str | None:
        if not verdict.match.is_found:
            return _describe_unfound(verdict)
        language = self._words.language
        error = find_misreading(verdict.hypothesis, verdict.text, language, verdict.piece.score)
        return error or (None if is_complete else UNTRANSCRIBED)

    def _check_gap(self, verdict: Verdict, following: Verdict) -> None:
        """Reject a clip at whose edge a few words of the text were heard in neither clip.

        Those words were probably read in one of the two. A clip is trusted only if its edge at the
        gap has punctuation.
        """
        gap = range(verdict.match.end, following.match.start)
        if verdict.match.is_found and following.match.is_found and 0 < len(gap) <= _MAX_SMALL_GAP:
            for clip, edge in ((verdict, gap.start), (following, gap.stop)):
                if not clip.error and not self._is_at_punctuation(edge):
                    clip.error = f"it is unclear whether it holds '{self._words.quote(gap)}'"

    def _reject_corrected_takes(self, takes: Sequence[Verdict]) -> None:
        """Reject the takes of a recording that differ from the text where a later take does not.

        Whisper's scores excuse some misreadings. But if the reader went back, and Whisper then
        heard the text's word, the first take was probably wrong, and there is another to use.
        """
        confirmed: set[int] = set()
        for take in reversed(takes):
            indices = take.match.indices
            exact = set(indices)
            for place, error in list_doubts(take.hypothesis, take.text, self._words.language):
                exact.difference_update(indices[place])
                if confirmed.issuperset(indices[place]):
                    take.error = error
            if not take.error:
                confirmed |= exact


def _describe_unfound(verdict: Verdict) -> str:
    return _NOT_IN_TEXT if any(map(str.isalnum, verdict.hypothesis)) else NO_CLEAR_WORDS
