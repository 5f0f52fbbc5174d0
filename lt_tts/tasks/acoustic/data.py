"""Batches for a voice: whole utterances of similar length, as symbols and features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from lt_tts.audio.pitch import continuous_log_pitch
from lt_tts.data.batching.utterances import UtteranceData, collate, sample_examples
from lt_tts.data.cache.features import Features
from lt_tts.data.config import DataConfig
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.errors import UserError, require_choice
from lt_tts.text.symbol_types import is_sound
from lt_tts.text.symbols import SymbolTable

_CALIBRATION_LINES = 256
_MOST_NAMES = 400  # of symbols, on the axis of a picture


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
        _, ids, symbol_types = self.table.sequence(line.tokens)
        example = {
            "id": line.clip.utterance.id,
            "symbols": torch.tensor(ids, dtype=torch.long),
            "timing": torch.tensor(symbol_types, dtype=torch.long),
            "speaker": line.speaker,
            "mel": torch.tensor(mel),
            "log_pitch": torch.from_numpy(continuous_log_pitch(hertz, self.usual_hertz)),
            "frames": len(mel),
        }
        if line.durations is not None:
            example["durations"] = torch.tensor(line.durations, dtype=torch.long)
        return example


def texts_by_name(examples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What a voice's `sample` takes: each example's text alone, as a batch of one."""
    return {
        example["id"]: collate([{key: example[key] for key in ("symbols", "timing", "speaker")}])
        for example in examples
    }


class VoiceData(UtteranceData):
    """A voice corpus in batches, whose keys `Examples` describes."""

    def __init__(self, corpus: VoiceCorpus, config: DataConfig, seed: int) -> None:
        self._corpus = corpus
        # The split is in the order of the ids' hashes, so its beginning is a fair sample.
        self._typical = corpus.train[:_CALIBRATION_LINES]
        hertz = torch.cat([torch.tensor(corpus.features[line.clip][1]) for line in self._typical])
        self._usual_hertz = float(hertz[hertz > 0].median()) if hertz.any() else 150.0
        super().__init__(corpus, config, seed)

    def examples(self, lines: Sequence[Line]) -> Any:
        return Examples(
            lines, self._corpus.features, self._corpus.frontend.table, self._usual_hertz
        )

    def _to_sample(self, examples: list[Any]) -> Any:
        return texts_by_name(examples)

    def frames_of(self, line: Line) -> int:
        return line.frames

    def typical_frames(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Log-mels (frames, bins) and log pitch (frames,) from the training set."""
        rows = list(self.examples(self._typical))
        return torch.cat([r["mel"] for r in rows]), torch.cat([r["log_pitch"] for r in rows])

    def named_samples(self, section: Mapping[str, Any]) -> dict[str, dict[str, Any]] | None:
        """Batches of one, by name, for the config's `samples`: recordings, and then sentences."""
        corpus, count, batches = self._corpus, section["count"], {}
        lines = [*corpus.validation[:count], *corpus.train[:count]]
        for line, row in zip(lines, sample_examples(corpus, count, self.examples), strict=False):
            audio = torch.tensor(corpus.recordings.audio[line.clip])
            batches[row["id"]] = collate([row]) | {"audio": audio}
        texts, speaker = section.get("texts") or [], section.get("speaker")
        speaker = corpus.speakers[0] if speaker is None else str(speaker)
        require_choice("samples.speaker", speaker, corpus.speakers)
        try:
            texts = texts if isinstance(texts, list) else [texts]
            sentences = [sentence for text in texts for sentence in corpus.frontend.read(str(text))]
        except UserError as error:
            raise UserError(f"samples.texts: {error}") from error
        for number, sentence in enumerate(sentences, start=1):
            batches[f"sentence_{number}"] = sentence.batch(corpus.speakers.index(speaker))
        for batch in batches.values():
            names = [corpus.frontend.table.symbols[at] for at in batch["symbols"][0]]
            batch["names"] = [name * is_sound(name) * (len(names) < _MOST_NAMES) for name in names]
        return batches or None
