"""The data module of a clone: recordings with their durations, pitch and energy."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from lt_tts.data.config import DataConfig
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.models.kokoro.cloning.analysis import RecordingAnalyzer
from lt_tts.tasks.acoustic.data import VoiceData, encode_line


@dataclass(frozen=True)
class CloningDataset:
    """A dataset of aligned recordings.

    In a collated batch, `symbols`, `timing` and `durations` have the shape (batch, symbols).
    `pitch`, `is_voiced`, `is_pause` and `energy` are (batch, frames), `waveform` is
    (batch, samples), and `frames` and `speaker` are (batch,). `AnalyzedRecording` describes them.

    Args:
        lines: The utterances.
        corpus: The corpus that they belong to.
        analyzer: Prepares each recording.
        durations: The units of each symbol, of shape (symbols,), by utterance id.
    """

    lines: Sequence[Line]
    corpus: VoiceCorpus
    analyzer: RecordingAnalyzer
    durations: Mapping[str, Tensor]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> dict[str, Any]:
        line = self.lines[index]
        recording = self.analyzer(self.corpus.recordings.audio[line.clip])
        return {
            **encode_line(line, self.corpus.frontend.table),
            "durations": self.durations[line.clip.utterance.id],
            "frames": len(recording.pitch),
            "waveform": recording.audio,
            "pitch": recording.pitch,
            "is_voiced": recording.is_voiced,
            "is_pause": recording.is_pause,
            "energy": recording.energy,
        }


class CloningData(VoiceData):
    """The data module of a clone. `CloningDataset` describes its batches.

    Args:
        corpus: The prepared corpus.
        analyzer: Prepares each recording.
        durations: The units of each symbol, by utterance id. Other utterances are left out.
        config: The run's data settings.
        seed: The seed for shuffling.
    """

    def __init__(
        self,
        corpus: VoiceCorpus,
        analyzer: RecordingAnalyzer,
        durations: Mapping[str, Tensor],
        config: DataConfig,
        seed: int,
    ) -> None:
        self._analyzer = analyzer
        self._durations = durations
        aligned = copy.copy(corpus)
        for split in ("train", "validation", "test"):
            lines = getattr(corpus, split)
            setattr(aligned, split, lines.take(lines.clips.utterances.has_value("id", durations)))
        super().__init__(aligned, config, seed)

    def examples(self, lines: Sequence[Line]) -> Any:
        return CloningDataset(lines, self._corpus, self._analyzer, self._durations)
