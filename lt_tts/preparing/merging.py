"""Adding a recording's clips to a corpus without undoing the user's edits to that corpus."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lt_tts.audio.files import Sound, UnusableAudio, read_audio
from lt_tts.errors import UserError
from lt_tts.files import Transaction, safe_name
from lt_tts.files.ownership import file_digest, is_vacant
from lt_tts.preparing.folder import CorpusContents, encode_wav
from lt_tts.preparing.lists import LeftOutRow, format_csv_line, format_metadata_line
from lt_tts.preparing.speech import Span, read_spans
from lt_tts.preparing.state import Recording, WrittenClip

# This allows for rounding to 16 bits, and for small differences between decoders.
_SAMPLE_TOLERANCE = 2 / 32768
_MIN_OVERLAP_SECONDS = 0.01

log = logging.getLogger(__name__)


@dataclass
class Clip:
    """A piece of speech that was found in a recording.

    Args:
        file: The recording.
        span: The clip's position in the recording.
        hypothesis: The words that Whisper recognized.
        text: The text for `metadata.csv`.
        from_transcript: Whether `text` came from a transcript, rather than from Whisper.
        error: Why the clip is left out, or None if it is usable.
    """

    file: Path
    span: Span
    hypothesis: str = ""
    text: str = ""
    from_transcript: bool = False
    error: str | None = None

    @property
    def seconds(self) -> float:
        """Return the length of the clip."""
        return self.span[1] - self.span[0]


@dataclass
class MergeSummary:
    """The changes that a command made to a corpus.

    Args:
        added: The ids of the new clips.
        updated: The ids of the clips whose text changed.
        removed: The ids of the clips that can no longer be used.
        preserved: The ids of the clips that the user edited or deleted, and that were left alone.
        left_out: The clips that were found, but cannot be used.
    """

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    preserved: list[str] = field(default_factory=list)
    left_out: list[Clip] = field(default_factory=list)


class Merger:
    """Stages the changes that recordings make to a corpus.

    Args:
        contents: The corpus's lists and record, which are updated in memory.
        transaction: Receives the changes to the clips' files.
        overwrite: Whether to discard the user's edits to the clips and rows of these recordings.
    """

    def __init__(self, contents: CorpusContents, transaction: Transaction, overwrite: bool) -> None:
        self._contents = contents
        self._transaction = transaction
        self._overwrite = overwrite
        self._files_by_digest: dict[str, Path] = {}
        self._removed_paths: set[Path] = set()
        self.summary = MergeSummary()

    def merge(self, file: Path, clips: Sequence[Clip]) -> None:
        """Add or update a recording. `clips` must have all its clips in order, usable or not."""
        digest = str(file_digest(file))
        original = self._files_by_digest.setdefault(digest, file)
        if original != file:
            log.warning("%s is a copy of %s, and is skipped.", file, original)
            return

        recording = self._find_recording(file, digest, clips) or self._add_recording(file)
        recording.sha256 = digest
        self._adopt_accepted_clips(recording)
        if self._overwrite and not all(clip.error for clip in clips):
            self._discard_all_clips(recording)
        else:
            self._update_clips(recording, clips)

        written_spans = np.array([written.span for written in recording.clips.values()])
        unwritten = {
            number: clip
            for number, clip in enumerate(clips, start=1)
            if not _overlaps_any(clip.span, written_spans)
        }
        left_out = {clip.span: clip for clip in unwritten.values() if clip.error}
        self._discard_outdated_left_out_clips(recording, left_out)
        spans_with_audio = {written.span for written in recording.left_out_clips.values()}
        new_clips = {
            number: clip for number, clip in unwritten.items() if clip.span not in spans_with_audio
        }
        self._add_clips(recording, file, new_clips)
        self._update_left_out_list(recording, left_out)

    def _find_recording(self, file: Path, digest: str, clips: Sequence[Clip]) -> Recording | None:
        """Find a recording by its content, so that it is recognized after a move or a rename."""
        for recording in self._contents.recordings:
            if recording.sha256 == digest:
                return recording
        # A migrated record has no digests, so its recordings are matched by name and by clips.
        spans = {clip.span for clip in clips}
        for recording in self._contents.recordings:
            if recording.sha256 is None and Path(recording.file).name == file.name:
                has_same_spans = all(clip.span in spans for clip in recording.clips.values())
                if has_same_spans or self._has_clip_cut_from(recording, file):
                    return recording
        return None

    def _has_clip_cut_from(self, recording: Recording, file: Path) -> bool:
        ids = sorted(recording.clips, key=lambda clip_id: recording.clips[clip_id].span)
        sounds = read_spans(file, (recording.clips[clip_id].span for clip_id in ids))
        return any(map(_has_samples, map(self._contents.clip_path, ids), sounds))

    def _add_recording(self, file: Path) -> Recording:
        """Add a recording to the record, under a name that is not in use."""
        # On macOS and Windows, names that differ only in letter case refer to the same file.
        by_name = {recording.name.casefold(): recording for recording in self._contents.recordings}
        stem = safe_name(file.stem)[:100]
        name = stem
        number = 1
        while name.casefold() in by_name:
            existing = by_name[name.casefold()]
            if existing.file == str(file) and existing.clips:
                log.warning(
                    "%s has changed since it was added, so it is added as a new recording. If it "
                    "replaces the old one, delete the rows %s-* from %s.",
                    file,
                    existing.name,
                    self._contents.metadata.path,
                )
            number += 1
            name = f"{stem}_{number}"
        recording = Recording(name, str(file), sha256=None)
        self._contents.recordings.append(recording)
        return recording

    def _update_clips(self, recording: Recording, clips: Sequence[Clip]) -> None:
        """Update or remove the recording's existing clips, except where the user edited them."""
        usable = {clip.span: clip for clip in clips if not clip.error}
        has_transcript = any(clip.from_transcript for clip in clips)
        current_rows = set(self._contents.metadata.lines)
        outdated_ids = []
        for clip_id, written in recording.clips.items():
            clip = usable.get(written.span)
            new_row = format_metadata_line(clip_id, clip.text) if clip else None
            if new_row in current_rows:
                written.row = new_row

            digest = file_digest(self._contents.clip_path(clip_id))
            is_row_unedited = written.row in current_rows
            is_file_unedited = digest is not None and digest == written.sha256
            # A file whose original digest is unknown counts as neither edited nor unedited.
            is_file_edited = digest is None or (written.sha256 and not is_file_unedited)
            if is_file_edited or not is_row_unedited:
                self.summary.preserved.append(clip_id)
            if not is_row_unedited:
                continue
            # Whisper's words are less reliable than a transcript's, and never replace them.
            if written.from_transcript and not has_transcript:
                continue

            if new_row is None:
                if is_file_unedited:
                    outdated_ids.append(clip_id)
                continue
            if new_row != written.row:
                self._contents.metadata.replace(str(written.row), new_row)
                self.summary.updated.append(clip_id)
            written.row = new_row
            written.from_transcript = has_transcript

        # Losing most of the clips suggests that the wrong text or language was given.
        if outdated_ids and 2 * len(usable) < len(recording.clips):
            alternative = ", or add --overwrite" if usable else ""
            raise UserError(
                f"Only {len(usable)} clip(s) of {recording.file} can be used this time, and it "
                f"had {len(recording.clips)}. Nothing was changed. Check the text and "
                f"--language{alternative}."
            )
        for clip_id in outdated_ids:
            self._discard_clip(recording, clip_id)

    def _adopt_accepted_clips(self, recording: Recording) -> None:
        """Treat the left-out clips to which the user has given a row as edited clips."""
        for clip_id in self._contents.metadata.ids().intersection(recording.left_out_clips):
            recording.clips[clip_id] = recording.left_out_clips.pop(clip_id)

    def _discard_all_clips(self, recording: Recording) -> None:
        for clip_id in list(recording.clips):
            self._discard_clip(recording, clip_id)
        for clip_id in recording.left_out_clips:
            self._remove_left_out_clip(clip_id)
        recording.left_out_clips.clear()

    def _discard_clip(self, recording: Recording, clip_id: str) -> None:
        del recording.clips[clip_id]
        for list_file in (self._contents.metadata, self._contents.spans, self._contents.accepted):
            list_file.remove_id(clip_id)
        self._remove_file(self._contents.clip_path(clip_id))
        self._remove_left_out_clip(clip_id)  # The user may have rejected it.
        self.summary.removed.append(clip_id)

    def _discard_outdated_left_out_clips(
        self, recording: Recording, left_out: Mapping[Span, Clip]
    ) -> None:
        """Remove the left-out clips that are now usable or cut differently, unless edited."""
        for clip_id, written in list(recording.left_out_clips.items()):
            if written.span in left_out:
                continue
            del recording.left_out_clips[clip_id]
            digest = file_digest(self._contents.clip_path(clip_id, is_left_out=True))
            if digest in (None, written.sha256):
                self._remove_left_out_clip(clip_id)

    def _remove_left_out_clip(self, clip_id: str) -> None:
        self._contents.left_out.remove_id(clip_id)
        self._remove_file(self._contents.clip_path(clip_id, is_left_out=True))

    def _remove_file(self, path: Path) -> None:
        if path.exists():
            self._transaction.remove(path)
            self._removed_paths.add(path)

    def _add_clips(self, recording: Recording, file: Path, clips: dict[int, Clip]) -> None:
        """Write new clips, usable or not. The keys are their numbers within the recording."""
        if not clips:
            return
        contents = self._contents
        listed_ids = contents.metadata.ids()
        prefix = f"{recording.name}-"
        sounds = read_spans(file, (clip.span for clip in clips.values()))
        for (number, clip), sound in zip(clips.items(), sounds, strict=True):
            clip_id = self._choose_id(recording, f"{prefix}{number:04d}", sound, listed_ids)
            digest = self._write_audio(contents.clip_path(clip_id, bool(clip.error)), sound)
            if clip.error:
                recording.left_out_clips[clip_id] = WrittenClip(clip.span, None, digest)
                continue

            row = format_metadata_line(clip_id, clip.text)
            if clip_id not in listed_ids:
                contents.metadata.add(row, prefix)
            contents.spans.add(format_csv_line([clip_id, recording.file, *clip.span]), prefix)
            recording.clips[clip_id] = WrittenClip(clip.span, row, digest, clip.from_transcript)
            if clip_id in self.summary.removed:
                self.summary.removed.remove(clip_id)
            self.summary.added.append(clip_id)

    def _write_audio(self, path: Path, sound: Sound) -> str | None:
        """Write a clip and return its digest, unless an interrupted command has written it."""
        if not self._is_free(path):
            return None
        wav = encode_wav(sound)
        self._transaction.write(path, wav)
        self._removed_paths.discard(path)
        return hashlib.sha256(wav).hexdigest()

    def _is_free(self, path: Path) -> bool:
        return path in self._removed_paths or is_vacant(path)

    def _choose_id(
        self, recording: Recording, preferred_id: str, sound: Sound, listed_ids: set[str]
    ) -> str:
        """Return an id that is unused, or whose file an interrupted command wrote for this clip."""

        def is_available(clip_id: str) -> bool:
            if clip_id in recording.clips or clip_id in recording.left_out_clips:
                return False
            paths = [
                self._contents.clip_path(clip_id),
                self._contents.clip_path(clip_id, is_left_out=True),
            ]
            occupied = [path for path in paths if not self._is_free(path)]
            if not occupied:
                return clip_id not in listed_ids
            return all(_has_samples(path, sound) for path in occupied)

        clip_id = preferred_id
        number = 1
        while not is_available(clip_id):
            number += 1
            clip_id = f"{preferred_id}_{number}"
        return clip_id

    def _update_left_out_list(self, recording: Recording, left_out: Mapping[Span, Clip]) -> None:
        """Update the recording's lines in `left_out.csv`, except those that the user changed."""
        list_file = self._contents.left_out
        previous_lines = set(recording.left_out)
        lines = {}
        for clip_id, written in recording.left_out_clips.items():
            clip = left_out[written.span]
            start, end = map(str, clip.span)
            reason = str(clip.error)
            row = LeftOutRow(
                recording.file, start, end, reason, clip.hypothesis, clip.text, clip_id
            )
            lines[clip_id] = row.format()

        for line in previous_lines.difference(lines.values()):
            list_file.remove(line)
        listed_ids = list_file.rows()
        for clip_id, line in lines.items():
            was_deleted = line in previous_lines and not (list_file.is_new or self._overwrite)
            if clip_id not in listed_ids and not was_deleted:
                list_file.add(line)
        recording.left_out = list(lines.values())
        self.summary.left_out += left_out.values()


def _has_samples(path: Path, sound: Sound) -> bool:
    """Return whether a clip's file exists and contains this audio."""
    if not path.is_file():
        return False
    try:
        samples, _ = read_audio(path)
    except UnusableAudio:
        return False
    if samples.shape != sound.samples.shape:
        return False
    return np.allclose(samples, sound.samples.clip(-1, 1), rtol=0, atol=_SAMPLE_TOLERANCE)


def _overlaps_any(span: Span, others: np.ndarray) -> bool:
    """Return whether a span overlaps any of `others`, of shape (spans, 2)."""
    starts, ends = others.reshape(-1, 2).T
    overlaps = np.minimum(span[1], ends) - np.maximum(span[0], starts)
    return bool((overlaps > _MIN_OVERLAP_SECONDS).any())
