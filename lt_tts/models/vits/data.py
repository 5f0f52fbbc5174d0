"""Batches for VITS: whole utterances as symbols with blanks between them, and as audio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelTransform
from lt_tts.data.config import DataConfig
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.tasks.acoustic.data import VoiceData


@dataclass(frozen=True)
class Waveforms:
    """Collated, `symbols` and `timing` are (batch, symbols), and `speaker` and `frames` (batch,).

    `context` (batch, samples) is the audio with the padding that its first and last frames need.
    A recording of under `least_frames` ends in silence.
    """

    lines: Sequence[Line]
    corpus: VoiceCorpus
    least_frames: int

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> dict[str, Any]:
        line, recordings = self.lines[index], self.corpus.recordings
        frames, samples = max(line.frames, self.least_frames), recordings.audio[line.clip]
        length = frames * recordings.mel.hop_length
        samples = np.pad(samples[:length], (0, max(0, length - len(samples))))
        _, ids, symbol_types = self.corpus.frontend.table.sequence(line.tokens)
        return {
            "id": line.clip.utterance.id,
            "symbols": torch.tensor(ids),
            "timing": torch.tensor(symbol_types),
            "speaker": line.speaker,
            "frames": frames,
            "context": torch.from_numpy(np.pad(samples, recordings.mel.padding, "reflect")),
        }


class VitsData(VoiceData):
    def __init__(self, corpus: VoiceCorpus, config: DataConfig, seed: int) -> None:
        self._least_frames = config.segment_length // corpus.recordings.mel.hop_length
        super().__init__(corpus, config, seed)

    def examples(self, lines: Sequence[Line]) -> Any:
        return Waveforms(lines, self._corpus, self._least_frames)


def random_segment(frames: Tensor, length: int) -> Tensor:
    """(batch, length): the places of consecutive frames, within each example's own."""
    starts = (torch.rand(len(frames), device=frames.device) * (frames - length + 1)).long()
    return starts.minimum(frames - length)[:, None] + torch.arange(length, device=frames.device)


def audio_of(context: Tensor, segment: Tensor, mel: MelTransform) -> Tensor:
    """The samples under a segment's frames."""
    hop = mel.config.hop_length
    offsets = torch.arange(segment.shape[1] * hop, device=context.device)
    return context.gather(1, segment[:, :1] * hop + mel.config.padding[0] + offsets)
