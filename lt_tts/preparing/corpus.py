"""From recordings and their texts to a corpus: find speech, hear it, match it, and write clips."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from lt_tts.audio.writing import write_wav
from lt_tts.errors import UserError
from lt_tts.files import safe_name
from lt_tts.metrics.whisper import Whisper
from lt_tts.preparing.aligning import Aligner
from lt_tts.preparing.folder import CLIPS, LEFT_OUT, CorpusFolder
from lt_tts.preparing.speech import LONGEST_CLIP, Span, clips_of, cut, find_speech
from lt_tts.preparing.transcript import read_transcript
from lt_tts.terminal import progress

#: With a text, the recogniser only has to find the place in it.
WHISPER_WITH_TEXT, WHISPER_ALONE = "openai/whisper-base", "openai/whisper-small"

_SHORTEST_CLIP, _MOST_LETTERS_PER_SECOND, _CLIPS_FOR_LANGUAGE = 0.5, 30, 5

log = logging.getLogger(__name__)


@dataclass
class Clip:
    id: str
    file: Path
    span: Span
    heard: str = ""
    text: str = ""
    fault: str | None = None

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]


class Preparation:
    def __init__(
        self, folder: CorpusFolder, whisper: str, language: str | None, device: torch.device
    ) -> None:
        self._folder, self._name, self._language, self._device = folder, whisper, language, device

    def run(self, groups: Mapping[Path | None, Sequence[Path]]) -> list[Clip]:
        """`groups` gives each text, or None, the recordings in which it is read, in order."""
        texts = {path: read_transcript(path) for path in groups if path}
        clips, names = [], Counter[str]()
        if self._language:
            self._language = self._whisper.code_of(self._language)
        for source, files in groups.items():
            own = []
            for file in files:
                names[(name := safe_name(file.stem)[:100]).casefold()] += 1
                suffix = f"_{count}" if (count := names[name.casefold()]) > 1 else ""
                own += self._hear(file, name + suffix)
            self._give_text(own, texts[source] if source else None)
            clips += own
        self._write(clips)
        return clips

    @cached_property
    def _whisper(self) -> Whisper:
        return Whisper(self._name, self._device)

    def _hear(self, file: Path, name: str) -> list[Clip]:
        folder, status = self._folder, file.stat()
        identity = str(file.resolve()), status.st_size, status.st_mtime_ns
        if (speech := folder.recall(identity)) is None:
            self._whisper  # noqa: B018 (a bad --whisper fails before the slow part)
            with progress(f"Finding the speech in {file.name}") as report:
                folder.remember(speech := find_speech(file, report), identity)
        clips = [Clip(f"{name}-{n:04d}", file, span) for n, span in enumerate(clips_of(speech), 1)]
        for clip in clips:
            if clip.seconds > LONGEST_CLIP + 1:
                clip.fault = f"no pause for over {LONGEST_CLIP:g} seconds"
            elif clip.seconds < _SHORTEST_CLIP:
                clip.fault = "too short"
        if not (usable := [clip for clip in clips if not clip.fault]):
            return clips
        if not self._language:
            self._language = folder.recall(identity, self._name) or self._language_of(usable)
            folder.remember(self._language, identity, self._name)
            log.info(
                "The speech is taken to be in the language %s; --language sets it.", self._language
            )
        key = identity, self._name, self._language
        if new := [clip for clip in usable if folder.recall(key, clip.span) is None]:
            with progress(f"Listening to {file.name}") as report:
                for done, sound in enumerate(cut(file, (clip.span for clip in new))):
                    heard = self._whisper.transcribe(sound, self._language)
                    folder.remember(heard, key, new[done].span)
                    report((len(usable) - len(new) + done + 1) / len(usable))
        for clip in usable:
            clip.heard = folder.recall(key, clip.span)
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
                clip.text = match.text
                clip.fault = None if match.is_sound else "its words do not match the text"
            return
        for clip in clips:
            clip.text, letters = clip.heard.replace("|", " "), sum(map(str.isalnum, clip.heard))
            is_a_sound = clip.heard.startswith(("[", "(", "*", "♪"))
            if is_a_sound or not clip.seconds <= letters <= _MOST_LETTERS_PER_SECOND * clip.seconds:
                clip.fault = "no clear words were heard"

    def _write(self, clips: Sequence[Clip]) -> None:
        kept, folder = [clip for clip in clips if not clip.fault], self._folder
        for file in dict.fromkeys(clip.file for clip in kept):
            own = [clip for clip in kept if clip.file == file]
            for clip, sound in zip(own, cut(file, (clip.span for clip in own)), strict=True):
                write_wav(folder.wavs / f"{clip.id}.wav", [sound.samples], sound.rate)
        where = ["file", "start", "end"]
        places = [["id", *where], *([c.id, str(c.file), *c.span] for c in kept)]
        faults = [[str(c.file), *c.span, c.fault, c.heard, c.text] for c in clips if c.fault]
        tables: dict = {CLIPS: places, LEFT_OUT: [[*where, "reason", "heard", "text"], *faults]}
        folder.finish({clip.id: clip.text for clip in kept}, tables)
        if not clips:
            raise UserError("No speech was found. Check that these are the right recordings.")
