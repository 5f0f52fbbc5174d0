"""Batches for a voice: whole utterances of similar length, as symbols and features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import LightningDataModule
from torch.nn.utils.rnn import pad_sequence

from lt_tts.audio.pitch import continuous_log_pitch
from lt_tts.data.config import DataConfig
from lt_tts.data.features import Features
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.engine import EvaluationLoader, StepLoader
from lt_tts.text.symbols import END, START, SymbolTable
from lt_tts.text.timing import timing_of

_CALIBRATION_LINES = 256


@dataclass(frozen=True)
class Examples:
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


def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
    """Padded with zeros:

    `symbols`, `timing` and any `durations` are (batch, symbols); `mel` is (batch, frames, bins);
    `log_pitch` is (batch, frames); `speaker` and `frames` are (batch,); `id` is a list.
    """
    batch: dict[str, Any] = {key: [example[key] for example in examples] for key in examples[0]}
    for key, values in batch.items():
        if torch.is_tensor(values[0]):
            batch[key] = pad_sequence(values, batch_first=True)
        elif key != "id":
            batch[key] = torch.tensor(values)
    return batch


class VoiceData(LightningDataModule):
    def __init__(self, corpus: VoiceCorpus, config: DataConfig, seed: int) -> None:
        super().__init__()
        self._corpus, self._config, self._seed = corpus, config, seed
        # The split is in the order of the ids' hashes, so its beginning is a fair sample.
        self._typical = corpus.train[:_CALIBRATION_LINES]
        hertz = torch.cat([torch.tensor(corpus.features[line.clip][1]) for line in self._typical])
        self._usual_hertz = float(hertz[hertz > 0].median()) if hertz.any() else 150.0

    def examples(self, lines: Sequence[Line]) -> Examples:
        return Examples(lines, self._corpus.features, self._corpus.reader.table, self._usual_hertz)

    def train_dataloader(self) -> StepLoader:
        assert self.trainer is not None
        return StepLoader(
            self.examples(self._corpus.train),
            self.trainer,
            batch_size=self._config.batch_size,
            seed=self._seed,
            num_workers=self._config.workers_on(self.trainer.strategy.root_device.type),
            collate_fn=collate,
            lengths=self._corpus.frames.tolist(),
            max_padded_length=self._config.batch_frames,
        )

    def val_dataloader(self) -> EvaluationLoader:
        return self._evaluation_loader(self._corpus.validation)

    def test_dataloader(self) -> EvaluationLoader:
        return self._evaluation_loader(self._corpus.test)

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

    def _evaluation_loader(self, lines: Sequence[Line]) -> EvaluationLoader:
        assert self.trainer is not None
        size = self._config.validation_batch_size
        if lines and self._config.batch_frames:
            size = min(size, max(1, self._config.batch_frames // max(x.frames for x in lines)))
        examples = self.examples(sorted(lines, key=lambda line: line.frames))
        return EvaluationLoader(examples, self.trainer, batch_size=size, collate_fn=collate)
