"""Adding a recording's clips to a corpus, without undoing what a person has changed there."""

import hashlib
import io
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from lt_tts.audio.files import Sound, UnusableAudio
from lt_tts.audio.scanning import read_span
from lt_tts.audio.writing import write_wav
from lt_tts.errors import UserError
from lt_tts.files import Transaction, safe_name
from lt_tts.files.ownership import file_digest, is_vacant
from lt_tts.preparing.folder import CorpusContents
from lt_tts.preparing.lists import csv_line, first_cell, metadata_line
from lt_tts.preparing.speech import Span, cut
from lt_tts.preparing.state import Recording, WrittenClip

_ROUNDING = 2 / 32768  # of 16-bit samples, and between decoders
_LEAST_OVERLAP_SECONDS = 0.01

log = logging.getLogger(__name__)


@dataclass
class Clip:
    file: Path
    span: Span
    heard: str = ""
    text: str = ""
    from_transcript: bool = False
    fault: str | None = None

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]


@dataclass
class Outcome:
    """What a command did to a corpus. All but `left_out` are lists of ids."""

    added: list[str] = field(default_factory=list)
    reworded: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)  # not as written, and so left alone
    left_out: list[Clip] = field(default_factory=list)


class Merger:
    """Stages the changes that recordings bring to a corpus.

    Args:
        contents: The corpus's lists and record, which are updated in memory.
        transaction: Receives the changes to the clips' files.
        overwrite: Whether to discard edits to the clips and rows of these recordings.
    """

    def __init__(self, contents: CorpusContents, transaction: Transaction, overwrite: bool) -> None:
        self._contents, self._transaction, self._overwrite = contents, transaction, overwrite
        self._merged: dict[str, Path] = {}  # by the recording's digest
        self._discarded: set[str] = set()
        self.outcome = Outcome()

    def merge(self, file: Path, clips: Sequence[Clip]) -> None:
        """`clips` are all that were found in `file`, in order, including those with a fault."""
        digest = str(file_digest(file))
        if self._merged.setdefault(digest, file) != file:
            log.warning("%s is a copy of %s, and is skipped.", file, self._merged[digest])
            return
        recording = self._find_recording(file, digest, clips) or self._new_recording(file)
        recording.sha256 = digest
        if self._overwrite and not all(clip.fault for clip in clips):
            for clip_id in list(recording.clips):
                self._discard(recording, clip_id)
        else:
            self._revise(recording, clips)

        taken = [written.span for written in recording.clips.values()]
        free = {n: clip for n, clip in enumerate(clips, 1) if not _overlaps(clip.span, taken)}
        self._add(recording, file, {n: clip for n, clip in free.items() if not clip.fault})
        self._list_left_out(recording, [clip for clip in free.values() if clip.fault])

    def _find_recording(self, file: Path, digest: str, clips: Sequence[Clip]) -> Recording | None:
        """A recording is known by its content, so that it may be moved or renamed."""
        for recording in self._contents.recordings:
            if recording.sha256 == digest:
                return recording
        spans = {clip.span for clip in clips}
        for recording in self._contents.recordings:
            if recording.sha256 is None and Path(recording.file).name == file.name:
                has_same_cuts = all(clip.span in spans for clip in recording.clips.values())
                if has_same_cuts or self._has_a_clip_from(recording, file):
                    return recording
        return None

    def _has_a_clip_from(self, recording: Recording, file: Path) -> bool:
        ids = sorted(recording.clips, key=lambda clip_id: recording.clips[clip_id].span)
        sounds = cut(file, (recording.clips[clip_id].span for clip_id in ids))
        return any(map(self._file_holds, ids, sounds))

    def _new_recording(self, file: Path) -> Recording:
        # On macOS and Windows, names that differ only in letter case are one file.
        used = {recording.name.casefold(): recording for recording in self._contents.recordings}
        stem = name = safe_name(file.stem)[:100]
        for number in count(2):
            if (same_name := used.get(name.casefold())) is None:
                break
            if same_name.file == str(file) and same_name.clips:
                log.warning(
                    "%s is not the recording that it was, and is added as a new one. If it "
                    "replaces the old one, delete the rows %s-* from %s.",
                    *(file, same_name.name, self._contents.metadata.path),
                )
            name = f"{stem}_{number}"
        self._contents.recordings.append(Recording(name, str(file), sha256=None))
        return self._contents.recordings[-1]

    def _revise(self, recording: Recording, clips: Sequence[Clip]) -> None:
        """Bring the recording's earlier clips up to date, as far as they are unmodified."""
        usable = {clip.span: clip for clip in clips if not clip.fault}
        has_transcript = any(clip.from_transcript for clip in clips)
        rows, outdated = set(self._contents.metadata.lines), []
        for clip_id, written in recording.clips.items():
            clip = usable.get(written.span)
            new_row = metadata_line(clip_id, clip.text) if clip else None
            if new_row in rows:
                written.row = new_row
            digest = file_digest(self._contents.clip_path(clip_id))
            has_own_row = written.row in rows
            has_own_file = digest is not None and digest == written.sha256
            if not has_own_row or digest is None or (written.sha256 and not has_own_file):
                self.outcome.protected.append(clip_id)
            # Whisper's words are less reliable than a transcript's, and never displace them.
            if not has_own_row or (written.from_transcript and not has_transcript):
                continue
            if new_row is None:
                if has_own_file:
                    outdated.append(clip_id)
                continue
            if new_row != written.row:
                self._contents.metadata.replace(str(written.row), new_row)
                self.outcome.reworded.append(clip_id)
            written.row, written.from_transcript = new_row, has_transcript

        if outdated and 2 * len(usable) < len(recording.clips):
            advice = "Check the text and --language" + (", or add --overwrite." if usable else ".")
            raise UserError(
                f"Only {len(usable)} clip(s) of {recording.file} can be used this time, and it "
                f"had {len(recording.clips)}. Nothing was changed. {advice}"
            )
        for clip_id in outdated:
            self._discard(recording, clip_id)

    def _discard(self, recording: Recording, clip_id: str) -> None:
        del recording.clips[clip_id]
        for listing in (self._contents.metadata, self._contents.spans):
            candidates = [line for line in listing.lines if clip_id in line]
            for line in candidates:
                if first_cell(line) == clip_id:
                    listing.remove(line)
        self._transaction.remove(self._contents.clip_path(clip_id))
        self._discarded.add(clip_id)
        self.outcome.removed.append(clip_id)

    def _add(self, recording: Recording, file: Path, clips: dict[int, Clip]) -> None:
        """`clips` are keyed by their number within the recording."""
        if not clips:
            return
        contents, listed = self._contents, self._contents.metadata.ids()
        group = f"{recording.name}-"
        sounds = cut(file, (clip.span for clip in clips.values()))
        for (number, clip), sound in zip(clips.items(), sounds, strict=True):
            clip_id = self._choose_id(recording, f"{group}{number:04d}", sound, listed)
            path, digest = contents.clip_path(clip_id), None
            if clip_id in self._discarded or is_vacant(path):
                write_wav(wav := io.BytesIO(), [sound.samples], sound.rate)
                self._transaction.write(path, wav.getvalue())
                digest = hashlib.sha256(wav.getvalue()).hexdigest()
            row = metadata_line(clip_id, clip.text)
            if clip_id not in listed:
                contents.metadata.add(row, group)
            contents.spans.add(csv_line([clip_id, recording.file, *clip.span]), group)
            recording.clips[clip_id] = WrittenClip(clip.span, row, digest, clip.from_transcript)
            if clip_id in self._discarded:
                self.outcome.removed.remove(clip_id)
            self.outcome.added.append(clip_id)

    def _choose_id(self, recording: Recording, wanted: str, sound: Sound, listed: set[str]) -> str:
        """Return an id that is unused, or whose file an interrupted command wrote for this clip."""
        clip_id = wanted
        for number in count(2):
            if clip_id not in recording.clips:
                is_unused = is_vacant(self._contents.clip_path(clip_id)) and clip_id not in listed
                if is_unused or clip_id in self._discarded or self._file_holds(clip_id, sound):
                    break
            clip_id = f"{wanted}_{number}"
        return clip_id

    def _file_holds(self, clip_id: str, sound: Sound) -> bool:
        path = self._contents.clip_path(clip_id)
        try:
            samples = read_span(path, None).samples if path.is_file() else None
        except UnusableAudio:
            return False
        if samples is None or samples.shape != sound.samples.shape:
            return False
        return np.allclose(samples, sound.samples.clip(-1, 1), rtol=0, atol=_ROUNDING)

    def _list_left_out(self, recording: Recording, clips: Sequence[Clip]) -> None:
        listing = self._contents.left_out
        lines = [csv_line([recording.file, *c.span, c.fault, c.heard, c.text]) for c in clips]
        for line in set(recording.left_out) - set(lines):
            listing.remove(line)
        for line in lines:
            if line not in recording.left_out or listing.is_new:
                listing.add(line)
        recording.left_out = lines
        self.outcome.left_out += clips


def _overlaps(span: Span, others: Iterable[Span]) -> bool:
    start, end = span
    return any(min(end, b) - max(start, a) > _LEAST_OVERLAP_SECONDS for a, b in others)
