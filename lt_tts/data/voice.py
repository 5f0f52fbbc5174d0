"""Batches for a voice: whole utterances of similar length, as symbols and features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from lt_tts.audio.pitch import continuous_log_pitch
from lt_tts.data.config import DataConfig
from lt_tts.data.features import Features
from lt_tts.data.utterance_batches import UtteranceData, collate
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.text.symbols import END, START, SymbolTable
from lt_tts.text.timing import timing_of

_CALIBRATION_LINES = 256


@dataclass(frozen=True)
class Examples:
    """Collated, `symbols`, `timing` and any `durations` are (batch, symbols); `mel` is (batch,
    frames, bins); `log_pitch` is (batch, frames); `speaker` and `frames` are (batch,)."""

    lines: Sequence[Line]
    features: Features
    table: SymbolTable
    usual_hertz: float

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> dict[str, Any]:
        line = self.lines[index]
        mel, hertz = self.features[line.clip]
        symbols = [START, *line.spelled, END]
        example = {
            "id": line.clip.utterance.id,
            "symbols": torch.tensor(self.table.ids_of(symbols), dtype=torch.long),
            "timing": torch.tensor(timing_of(symbols), dtype=torch.long),
            "speaker": line.speaker,
            "mel": torch.tensor(mel),
            "log_pitch": torch.from_numpy(continuous_log_pitch(hertz, self.usual_hertz)),
            "frames": len(mel),
        }
        if line.durations is not None:
            example["durations"] = torch.tensor(line.durations, dtype=torch.long)
        return example


class VoiceData(UtteranceData[Line]):
    def __init__(self, corpus: VoiceCorpus, config: DataConfig, seed: int) -> None:
        super().__init__(corpus.train, corpus.validation, corpus.test, config, seed)
        self._corpus = corpus
        # The split is in the order of the ids' hashes, so its beginning is a fair sample.
        self._typical = corpus.train[:_CALIBRATION_LINES]
        hertz = torch.cat([torch.tensor(corpus.features[line.clip][1]) for line in self._typical])
        self._usual_hertz = float(hertz[hertz > 0].median()) if hertz.any() else 150.0

    def examples(self, lines: Sequence[Line]) -> Examples:
        return Examples(lines, self._corpus.features, self._corpus.reader.table, self._usual_hertz)

    def frames_of(self, line: Line) -> int:
        return line.frames

    def typical_frames(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Log-mels (frames, bins) and log pitch (frames,) from the training set."""
        examples = self.examples(self._typical)
        rows = [examples[index] for index in range(len(examples))]
        return torch.cat([r["mel"] for r in rows]), torch.cat([r["log_pitch"] for r in rows])

    def sample_recordings(self, count: int) -> dict[str, dict[str, Any]]:
        """Validation utterances, made up to `count` with training ones, as batches of one."""
        lines = [*self._corpus.validation[:count], *self._corpus.train[:count]][:count]
        batches = {}
        for index, line in enumerate(lines):
            name = "train_" * (index >= len(self._corpus.validation)) + line.clip.utterance.id
            audio = torch.tensor(self._corpus.recordings.audio[line.clip])
            batches[name] = collate([self.examples(lines)[index]]) | {"audio": audio}
        return batches
