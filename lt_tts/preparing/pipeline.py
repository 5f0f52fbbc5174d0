"""The analysis in `prepare`: finding speech, recognizing it, and aligning the transcript."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import torch

from lt_tts.audio.files import describe_decoding
from lt_tts.metrics.whisper import Whisper, identify_model
from lt_tts.preparing.alignment import Aligner
from lt_tts.preparing.listening import Listener, Piece
from lt_tts.preparing.merging import Clip
from lt_tts.preparing.repetitions import label_without_text
from lt_tts.preparing.retakes import Reading, Verdict
from lt_tts.preparing.speech import (
    MAX_CLIP_SECONDS,
    Span,
    SpanReader,
    find_speech,
    group_into_clips,
    group_segments,
    read_spans,
)
from lt_tts.preparing.state import ResultCache
from lt_tts.preparing.transcript import read_transcript
from lt_tts.preparing.words import Words
from lt_tts.terminal import progress

#: With a transcript, Whisper only has to locate each clip in it, so a smaller model is enough.
WHISPER_WITH_TEXT = "openai/whisper-base"
WHISPER_WITHOUT_TEXT = "openai/whisper-small"

_LANGUAGE_DETECTION_CLIPS = 5

log = logging.getLogger(__name__)


class Pipeline:
    """Cuts recordings into clips, and gives each clip its text or a reason to reject it.

    Args:
        cache: Stores the results of the slow steps, so that an interrupted command can resume.
        whisper: The Hub id or the folder of a Whisper model. It is loaded only if it is needed.
        language: The language of the speech. If it is None, it is detected in the first recording.
        device: The device that Whisper runs on.
    """

    def __init__(
        self, cache: ResultCache, whisper: str, language: str | None, device: torch.device
    ) -> None:
        self._cache = cache
        self._whisper_name = whisper
        self._whisper_key = identify_model(whisper)
        self._language = language
        self._device = device
        self._whisper: Whisper | None = None
        self._reader = SpanReader()

    def run(self, groups: Mapping[Path | None, Sequence[Path]]) -> dict[Path, list[Clip]]:
        """Return the clips of each recording.

        Args:
            groups: For each transcript, the recordings in which it is read, in order. The key None
                has the recordings without a transcript.
        """
        transcripts = {path: read_transcript(path) for path in groups if path}
        if self._language:
            self._language = self._load_whisper().get_language_code(self._language)
        clips_by_file: dict[Path, list[Clip]] = {}
        with closing(self._reader):
            for path, files in groups.items():
                clips_by_file |= self._label_files(files, transcripts[path] if path else None)
        return clips_by_file

    def _load_whisper(self) -> Whisper:
        if self._whisper is None:
            self._whisper = Whisper(self._whisper_name, self._device)
        return self._whisper

    def _label_files(self, files: Sequence[Path], transcript: str | None) -> dict[Path, list[Clip]]:
        """Return the clips of the recordings that share a transcript, or that have none."""
        pieces = {file: self._recognize_file(file) for file in files}
        verdicts: list[Verdict] = []
        if transcript is None:
            for file in files:
                with progress(f"Checking {file.name} for retakes") as report_progress:
                    verdicts += label_without_text(pieces[file], report_progress)
        else:
            with progress("Comparing the clips with the text") as report_progress:
                reading = Reading(Aligner(Words(transcript, self._language)))
                all_pieces = [piece for file in files for piece in pieces[file]]
                verdicts = reading.label(all_pieces, report_progress)

        files_by_listener = {pieces[file][0].listener: file for file in files if pieces[file]}
        clips: dict[Path, list[Clip]] = {file: [] for file in files}
        for verdict in verdicts:
            file = files_by_listener[verdict.piece.listener]
            clip = Clip(file, verdict.piece.span, verdict.hypothesis, verdict.text)
            clip.from_transcript = transcript is not None
            clip.error = verdict.error
            clips[file].append(clip)
        return clips

    def _recognize_file(self, file: Path) -> list[Piece]:
        """Cut a recording into clips, and transcribe each clip and each segment of speech."""
        status = file.stat()
        file_key = (
            str(file.resolve()),
            status.st_size,
            status.st_mtime_ns,
            *describe_decoding(file),
        )
        segments = self._find_segments(file, file_key)
        if not segments:
            return []
        if not self._language:
            language_key = (file_key, self._whisper_key)
            self._language = self._cache.get(language_key) or self._detect_language(file, segments)
            self._cache.put(language_key, self._language)
            log.info("The detected language is %s. Use --language to override it.", self._language)

        read = partial(self._reader.read, file)
        key = (file_key, self._whisper_key, self._language)
        listener = Listener(segments, read, self._load_whisper, self._language, self._cache, key)
        clips = [Piece(listener, group) for group in group_segments(segments)]
        with progress(f"Transcribing {file.name}") as report_progress:
            for clip in clips:
                # Timing the words now reuses the work of transcribing them.
                clip.is_fully_transcribed()
                for segment in clip.split():
                    segment.transcribe()
                report_progress(clip.group.stop / len(segments))
        return clips

    def _find_segments(self, file: Path, file_key: tuple) -> list[Span]:
        segments = self._cache.get((file_key,))
        if segments is None:
            # Whisper is loaded first, so that an invalid --whisper fails before the slow part.
            self._load_whisper()
            with progress(f"Finding the speech in {file.name}") as report_progress:
                segments = find_speech(file, report_progress)
                self._cache.put((file_key,), segments)
        return segments

    def _detect_language(self, file: Path, segments: Sequence[Span]) -> str:
        """Return the language that Whisper detects most often in a recording's longest clips."""
        spans = [
            (start, min(end, start + MAX_CLIP_SECONDS)) for start, end in group_into_clips(segments)
        ]
        longest = sorted(spans, key=lambda span: span[0] - span[1])[:_LANGUAGE_DETECTION_CLIPS]
        sounds = read_spans(file, sorted(longest))
        votes = Counter(map(self._load_whisper().detect_language, sounds))
        return votes.most_common(1)[0][0]
