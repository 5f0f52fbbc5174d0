"""From recordings and their texts to a corpus: find speech, hear it, and match it to the text."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import torch

from lt_tts.metrics.whisper import Whisper
from lt_tts.preparing.merging import Clip
from lt_tts.preparing.speech import LONGEST_CLIP, clips_of, cut, find_speech
from lt_tts.preparing.state import Notes
from lt_tts.preparing.transcript import Aligner, read_transcript
from lt_tts.terminal import progress

#: With a text, the recogniser only has to find the place in it.
WHISPER_WITH_TEXT, WHISPER_ALONE = "openai/whisper-base", "openai/whisper-small"

_SHORTEST_CLIP, _MOST_LETTERS_PER_SECOND, _CLIPS_FOR_LANGUAGE = 0.5, 30, 5

log = logging.getLogger(__name__)


class Preparation:
    def __init__(
        self, notes: Notes, whisper: str, language: str | None, device: torch.device
    ) -> None:
        self._notes, self._name, self._language, self._device = notes, whisper, language, device

    def run(self, groups: Mapping[Path | None, Sequence[Path]]) -> dict[Path, list[Clip]]:
        """Return the clips of each recording.

        `groups` gives each text, or None, the recordings in which it is read, in order.
        """
        texts = {path: read_transcript(path) for path in groups if path}
        if self._language:
            self._language = self._whisper.code_of(self._language)
        clips = {}
        for source, files in groups.items():
            for file in files:
                clips[file] = self._hear(file)
            in_order = [clip for file in files for clip in clips[file]]
            self._give_text(in_order, texts[source] if source else None)
        return clips

    @cached_property
    def _whisper(self) -> Whisper:
        return Whisper(self._name, self._device)

    def _hear(self, file: Path) -> list[Clip]:
        notes, status = self._notes, file.stat()
        identity = str(file.resolve()), status.st_size, status.st_mtime_ns
        if (speech := notes.recall(identity)) is None:
            self._whisper  # noqa: B018 (a bad --whisper fails before the slow part)
            with progress(f"Finding the speech in {file.name}") as report:
                notes.remember(speech := find_speech(file, report), identity)
        clips = [Clip(file, span) for span in clips_of(speech)]
        for clip in clips:
            if clip.seconds > LONGEST_CLIP + 1:
                clip.fault = f"no pause for over {LONGEST_CLIP:g} seconds"
            elif clip.seconds < _SHORTEST_CLIP:
                clip.fault = "too short"
        if not (usable := [clip for clip in clips if not clip.fault]):
            return clips
        if not self._language:
            self._language = notes.recall(identity, self._name) or self._language_of(usable)
            notes.remember(self._language, identity, self._name)
            log.info(
                "The speech is taken to be in the language %s; --language sets it.", self._language
            )
        key = identity, self._name, self._language
        if new := [clip for clip in usable if notes.recall(key, clip.span) is None]:
            with progress(f"Listening to {file.name}") as report:
                for done, sound in enumerate(cut(file, (clip.span for clip in new))):
                    heard = self._whisper.transcribe(sound, self._language)
                    notes.remember(heard, key, new[done].span)
                    report((len(usable) - len(new) + done + 1) / len(usable))
        for clip in usable:
            clip.heard = notes.recall(key, clip.span)
        return clips

    def _language_of(self, clips: Sequence[Clip]) -> str:
        longest = sorted(clips, key=lambda clip: -clip.seconds)[:_CLIPS_FOR_LANGUAGE]
        sounds = cut(clips[0].file, sorted(clip.span for clip in longest))
        return Counter(map(self._whisper.language_of, sounds)).most_common(1)[0][0]

    def _give_text(self, clips: Sequence[Clip], transcript: str | None) -> None:
        clips = [clip for clip in clips if not clip.fault]
        if transcript:
            matches = Aligner(transcript, self._language).align([clip.heard for clip in clips])
            for clip, match in zip(clips, matches, strict=True):
                clip.text, clip.from_transcript = match.text, True
                clip.fault = None if match.is_sound else "its words do not match the text"
            return
        for clip in clips:
            clip.text, letters = clip.heard.replace("|", " "), sum(map(str.isalnum, clip.heard))
            is_a_sound = clip.heard.startswith(("[", "(", "*", "♪"))
            if is_a_sound or not clip.seconds <= letters <= _MOST_LETTERS_PER_SECOND * clip.seconds:
                clip.fault = "no clear words were heard"
