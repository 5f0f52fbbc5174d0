"""The analysis in `prepare`: finding speech, recognizing it, and aligning the transcript."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from lt_tts.metrics.whisper import Whisper
from lt_tts.preparing.merging import Clip
from lt_tts.preparing.speech import MAX_CLIP_SECONDS, find_speech, group_into_clips, read_spans
from lt_tts.preparing.state import ResultCache
from lt_tts.preparing.transcript import Aligner, read_transcript
from lt_tts.terminal import progress

#: With a transcript, Whisper only has to locate each clip in it, so a smaller model is enough.
WHISPER_WITH_TEXT = "openai/whisper-base"
WHISPER_WITHOUT_TEXT = "openai/whisper-small"

_MIN_CLIP_SECONDS = 0.5
_MAX_LETTERS_PER_SECOND = 30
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
        self._language = language
        self._device = device
        self._whisper: Whisper | None = None

    def run(self, groups: Mapping[Path | None, Sequence[Path]]) -> dict[Path, list[Clip]]:
        """Return the clips of each recording.

        Args:
            groups: For each transcript, the recordings in which it is read, in order. The key None
                has the recordings without a transcript.
        """
        transcripts = {path: read_transcript(path) for path in groups if path}
        if self._language:
            self._language = self._load_whisper().get_language_code(self._language)
        clips_by_file = {}
        for transcript_path, files in groups.items():
            usable = []
            for file in files:
                clips_by_file[file] = self._recognize_file(file)
                usable += [clip for clip in clips_by_file[file] if not clip.error]
            if transcript_path:
                _assign_transcript(usable, transcripts[transcript_path], self._language)
            else:
                _assign_hypotheses(usable)
        return clips_by_file

    def _load_whisper(self) -> Whisper:
        if self._whisper is None:
            self._whisper = Whisper(self._whisper_name, self._device)
        return self._whisper

    def _recognize_file(self, file: Path) -> list[Clip]:
        """Cut a recording into clips, and set the hypothesis of each clip of a usable length."""
        status = file.stat()
        file_key = (str(file.resolve()), status.st_size, status.st_mtime_ns)
        clips = self._find_clips(file, file_key)
        usable = [clip for clip in clips if not clip.error]
        if not usable:
            return clips

        if not self._language:
            language_key = (file_key, self._whisper_name)
            self._language = self._cache.get(language_key) or self._detect_language(usable)
            self._cache.put(language_key, self._language)
            log.info("The detected language is %s. Use --language to override it.", self._language)

        recognition_key = (file_key, self._whisper_name, self._language)
        pending = [clip for clip in usable if self._cache.get((recognition_key, clip.span)) is None]
        if pending:
            done_count = len(usable) - len(pending)
            with progress(f"Transcribing {file.name}") as report_progress:
                sounds = read_spans(file, (clip.span for clip in pending))
                for clip, sound in zip(pending, sounds, strict=True):
                    hypothesis = self._load_whisper().transcribe(sound, self._language)
                    self._cache.put((recognition_key, clip.span), hypothesis)
                    done_count += 1
                    report_progress(done_count / len(usable))
        for clip in usable:
            clip.hypothesis = self._cache.get((recognition_key, clip.span))
        return clips

    def _find_clips(self, file: Path, file_key: tuple) -> list[Clip]:
        segments = self._cache.get((file_key,))
        if segments is None:
            # Whisper is loaded first, so that an invalid --whisper fails before the slow part.
            self._load_whisper()
            with progress(f"Finding the speech in {file.name}") as report_progress:
                segments = find_speech(file, report_progress)
                self._cache.put((file_key,), segments)
        clips = [Clip(file, span) for span in group_into_clips(segments)]
        for clip in clips:
            if clip.seconds > MAX_CLIP_SECONDS + 1:
                clip.error = f"no pause for over {MAX_CLIP_SECONDS:g} seconds"
            elif clip.seconds < _MIN_CLIP_SECONDS:
                clip.error = "too short"
        return clips

    def _detect_language(self, clips: Sequence[Clip]) -> str:
        """Return the language that Whisper detects most often in a recording's longest clips."""
        longest = sorted(clips, key=lambda clip: -clip.seconds)[:_LANGUAGE_DETECTION_CLIPS]
        sounds = read_spans(clips[0].file, sorted(clip.span for clip in longest))
        votes = Counter(map(self._load_whisper().detect_language, sounds))
        return votes.most_common(1)[0][0]


def _assign_transcript(clips: Sequence[Clip], transcript: str, language: str | None) -> None:
    """Give each clip the matching words of the transcript, and reject clips that match none."""
    matches = Aligner(transcript, language).align([clip.hypothesis for clip in clips])
    for clip, match in zip(clips, matches, strict=True):
        clip.text = match.text
        clip.from_transcript = True
        if not match.is_reliable:
            clip.error = "its words do not match the text"


def _assign_hypotheses(clips: Sequence[Clip]) -> None:
    """Use Whisper's words as each clip's text, and reject clips in which they are implausible."""
    for clip in clips:
        clip.text = clip.hypothesis.replace("|", " ")
        letters = sum(map(str.isalnum, clip.hypothesis))
        has_plausible_length = clip.seconds <= letters <= _MAX_LETTERS_PER_SECOND * clip.seconds
        # Whisper describes music and noises like this.
        is_noise = clip.hypothesis.startswith(("[", "(", "*", "♪"))
        if is_noise or not has_plausible_length:
            clip.error = "no clear words were heard"
