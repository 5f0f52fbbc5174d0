"""The data module of a voice: batches of whole utterances, as symbols and acoustic features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio.pitch import continuous_log_pitch
from lt_tts.data.cache.features import Features
from lt_tts.data.config import DataConfig
from lt_tts.data.datamodules import UtteranceData, collate, sample_examples
from lt_tts.data.lines import Line, Lines
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.errors import UserError, require_choice
from lt_tts.settings import SamplesConfig
from lt_tts.text.symbols import SymbolTable, is_sound

# The number of training utterances from which normalization statistics are computed.
_CALIBRATION_LINES = 256
# This stands in for the median pitch of a corpus that has no voiced frames.
_FALLBACK_PITCH_HZ = 150.0
# The axis of an alignment plot is labeled only if the text has fewer symbols than this.
_MAX_AXIS_LABELS = 400


@dataclass(frozen=True)
class MelDataset:
    """A dataset of utterances with their symbols, mels and pitch.

    In a collated batch, `symbols`, `timing` (the symbol types) and any `durations` have the shape
    (batch, symbols). `mel` is (batch, frames, bins), `log_pitch` is (batch, frames), `speaker` and
    `frames` are (batch,), and `id` is a list.

    Args:
        lines: The utterances.
        features: The cached mels and pitch of their clips.
        table: Converts tokens to ids.
        default_pitch: The pitch, in hertz, of an utterance that has no voiced frames.
    """

    lines: Sequence[Line]
    features: Features
    table: SymbolTable
    default_pitch: float

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> dict[str, Any]:
        line = self.lines[index]
        mel, pitch = self.features[line.clip]
        example = {
            **encode_line(line, self.table),
            "mel": torch.tensor(mel),
            "log_pitch": torch.from_numpy(continuous_log_pitch(pitch, self.default_pitch)),
            "frames": len(mel),
        }
        if line.durations is not None:
            example["durations"] = torch.tensor(line.durations, dtype=torch.long)
        return example


def encode_line(line: Line, table: SymbolTable) -> dict[str, Any]:
    """Return the entries that every voice's examples have: `id`, `symbols`, `timing`, `speaker`."""
    _, ids, symbol_types = table.sequence(line.tokens)
    return {
        "id": line.clip.utterance.id,
        "symbols": torch.tensor(ids, dtype=torch.long),
        "timing": torch.tensor(symbol_types, dtype=torch.long),
        "speaker": line.speaker,
    }


class SynthesisData(UtteranceData):
    """Base class for the data modules of voices, whose examples include those of `encode_line`."""

    def _collate_for_sampling(self, examples: list[Any]) -> Any:
        """Return each example's text as a batch of one, by id, which a voice's `sample` takes."""
        batches = {}
        for example in examples:
            text = {key: example[key] for key in ("symbols", "timing", "speaker")}
            batches[example["id"]] = collate([text])
        return batches


class VoiceData(SynthesisData):
    """The data module of a text-to-mel network. `MelDataset` describes its batches.

    Args:
        corpus: The prepared corpus.
        config: The run's data settings, `TaskRequest.corpus`.
        seed: The seed for shuffling.
    """

    def __init__(self, corpus: VoiceCorpus, config: DataConfig, seed: int) -> None:
        self._corpus = corpus
        # The split is sorted by a hash of the ids, so its first lines are a random sample.
        self._calibration_lines = corpus.train[:_CALIBRATION_LINES]
        corpus.features.keep_pitch(corpus.train.clips.take(slice(_CALIBRATION_LINES)))
        self._median_pitch = _measure_median_pitch(self._calibration_lines, corpus.features)
        super().__init__(corpus, config, seed)

    def examples(self, lines: Sequence[Line]) -> Any:
        corpus = self._corpus
        return MelDataset(lines, corpus.features, corpus.frontend.table, self._median_pitch)

    def count_frames(self, line: Line) -> int:
        return line.frames

    def count_all_frames(self, lines: Lines) -> np.ndarray:
        return lines.frames

    def calibration_frames(self) -> tuple[Tensor, Tensor]:
        """Return a sample of training frames: log-mels (frames, bins) and log pitch (frames,)."""
        examples = list(self.examples(self._calibration_lines))
        mel = torch.cat([example["mel"] for example in examples])
        log_pitch = torch.cat([example["log_pitch"] for example in examples])
        return mel, log_pitch

    def named_samples(self, section: SamplesConfig) -> dict[str, dict[str, Any]] | None:
        """Return the batches that the config's `samples` section asks for, or None for none.

        Each is a batch of one, by name. The recordings come first, and also have their `audio`. The
        sentences of `samples.texts` follow. Every batch has `names`, which labels its symbols.
        """
        batches = self._build_recording_samples(section.count)
        batches |= self._build_sentence_samples(section)
        for batch in batches.values():
            batch["names"] = self._label_symbols(batch["symbols"][0])
        return batches or None

    def _build_recording_samples(self, count: int) -> dict[str, dict[str, Any]]:
        corpus = self._corpus
        lines = [*corpus.validation[:count], *corpus.train[:count]]
        examples = sample_examples(corpus, count, self.examples)
        batches = {}
        for line, example in zip(lines, examples, strict=False):
            audio = torch.tensor(corpus.recordings.audio[line.clip])
            batches[example["id"]] = collate([example]) | {"audio": audio}
        return batches

    def _build_sentence_samples(self, section: SamplesConfig) -> dict[str, dict[str, Any]]:
        speakers = self._corpus.speakers
        speaker = speakers[0] if section.speaker is None else section.speaker
        require_choice("samples.speaker", speaker, speakers)

        texts = section.texts or []
        if isinstance(texts, str):
            texts = [texts]
        sentences = []
        for text in texts:
            try:
                sentences += list(self._corpus.frontend.for_speaker(speaker).read(text))
            except UserError as error:
                raise UserError(f"samples.texts: {error}") from error
        return {
            f"sentence_{number}": sentence.batch(speakers.index(speaker))
            for number, sentence in enumerate(sentences, start=1)
        }

    def _label_symbols(self, ids: Tensor) -> list[str]:
        """Return an axis label for each symbol id. Only sounds have one that is not empty."""
        if len(ids) >= _MAX_AXIS_LABELS:
            return [""] * len(ids)
        symbols = [self._corpus.frontend.table.symbols[index] for index in ids]
        return [symbol if is_sound(symbol) else "" for symbol in symbols]


def _measure_median_pitch(lines: Sequence[Line], features: Features) -> float:
    pitch = torch.cat([torch.tensor(features.pitch(line.clip)) for line in lines])
    if not pitch.any():
        return _FALLBACK_PITCH_HZ
    return float(pitch[pitch > 0].median())
