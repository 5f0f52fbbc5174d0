"""A voice's validation by ear: it reads held-out texts, and published models judge the audio."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.text import word_error_rate

from lt_tts.audio.files import Sound
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.engine.module import EngineModule
from lt_tts.errors import construct, require_whole
from lt_tts.metrics.voice_scores import NAMES, SoundScores, optional, require_names
from lt_tts.metrics.whisper import DEFAULT_MODEL, Whisper
from lt_tts.nn.frames import full_precision
from lt_tts.tasks.spec import TaskRequest

FIGURES = [figure for name in NAMES for figure in (name, f"recorded_{name}")]
SCORE_MODES = {name: "min" if name.endswith("wer") else "max" for name in FIGURES}
Tallies = dict[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class ScoreSettings:
    """The config's `scores` section."""

    names: Sequence[str] | None = ()
    count: int = 16
    whisper: str | None = None
    quality_model: str | None = None
    speaker_model: str | None = None

    def __post_init__(self) -> None:
        require_names("names", self.names or [])
        require_whole("count", self.count)


class SpeechScores:
    """Each score of the voice comes with `recorded_<name>`, the same score of the recordings."""

    def __init__(self, settings: ScoreSettings, corpus: VoiceCorpus) -> None:
        self._settings, self._corpus = settings, corpus
        lines = [*corpus.validation[: settings.count], *corpus.test[: settings.count]]
        self._lines = {line.clip.utterance.id: line for line in lines}
        self._references: dict[int, Line] = {}
        for line in corpus.train if lines else ():  # each speaker's longest
            if line.frames > self._references.setdefault(line.speaker, line).frames:
                self._references[line.speaker] = line
        self._recorded: dict[str, Tallies] = {}
        self._judges = cache(self._load)  # when first needed, on that rank's own device

    @classmethod
    def of(cls, request: TaskRequest, corpus: VoiceCorpus) -> "SpeechScores | None":
        """The score that ranks the checkpoints is always there."""
        section = dict(request.scores)
        if (ranked := str(request.checkpoint["monitor"]).removeprefix("val/")) in NAMES:
            section["names"] = list(dict.fromkeys([*(section.get("names") or ()), ranked]))
        settings = construct("scores", ScoreSettings, section)
        return cls(settings, corpus) if settings.names is None or settings.names else None

    def __call__(
        self, module: EngineModule, batch: Mapping[str, Any], speak: Callable[[Any], Tensor]
    ) -> dict[str, tuple[Tensor, float]]:
        """`speak` turns a batch of one into audio."""
        rows = [row for row, name in enumerate(batch["id"]) if name in self._lines]
        if module._trainer and module._trainer.sanity_checking:
            rows = rows[:1]
        totals, rate = dict[str, np.ndarray](), self._corpus.recordings.mel.sample_rate
        for row in rows:
            line, size = self._lines[batch["id"][row]], int(batch["symbols"][row].nonzero()[-1]) + 1
            example = {key: batch[key][row : row + 1, :size] for key in ("symbols", "timing")}
            audio = speak(example | {"speaker": batch["speaker"][row : row + 1]})
            with full_precision(audio):
                tallies = self._score(Sound(audio.float().cpu().numpy(), rate), line, module.device)
                if (name := batch["id"][row]) not in self._recorded:
                    own = self._score(self._sound(line), line, module.device)
                    self._recorded[name] = {f"recorded_{key}": tally for key, tally in own.items()}
            for key, tally in (tallies | self._recorded[name]).items():
                totals[key] = totals.get(key, 0) + np.array(tally, float)
        return {key: (torch.tensor(total), float(count)) for key, (total, count) in totals.items()}

    def _load(self, device: torch.device) -> tuple[SoundScores, Whisper | None]:
        given = self._settings
        sound = SoundScores(given.names, device, given.quality_model, given.speaker_model)
        wants_wer = given.names is None or "wer" in given.names
        name = given.whisper or DEFAULT_MODEL
        is_required = given.names is not None or given.whisper is not None
        return sound, optional("wer", is_required, Whisper, name, device) if wants_wer else None

    def _score(self, sound: Sound, line: Line, device: torch.device) -> Tallies:
        sound_scores, whisper = self._judges(device)
        scores = sound_scores(sound, self._sound(self._references[line.speaker]))
        tallies: Tallies = {name: (value, 1) for name, value in scores.items()}
        if whisper:
            text, language = str(line.clip.utterance.text), self._corpus.frontend.tokenizer.language
            code = whisper.code_of(language) if language else whisper.language_of(self._sound(line))
            if words := len((expected := whisper.plain(text, code)).split()):
                rate = float(word_error_rate(whisper.hear(sound, code, text), expected))
                tallies["wer"] = rate * words, words
        return tallies

    def _sound(self, line: Line) -> Sound:
        recordings = self._corpus.recordings
        return Sound(np.array(recordings.audio[line.clip]), recordings.mel.sample_rate)
