"""The data module of VITS: batches of whole utterances, as symbols and waveforms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelConfig
from lt_tts.data.config import DataConfig
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.tasks.acoustic.data import VoiceData, encode_line


@dataclass(frozen=True)
class WaveformDataset:
    """A dataset of utterances with their symbols and audio.

    In a collated batch, `symbols` and `timing` have the shape (batch, symbols), and `speaker` and
    `frames` have the shape (batch,). `context`, of shape (batch, samples), is the audio with the
    STFT padding that its first and last frames need.

    Args:
        lines: The utterances.
        corpus: The corpus that they belong to.
        min_frames: A shorter recording is padded to this length with silence.
    """

    lines: Sequence[Line]
    corpus: VoiceCorpus
    min_frames: int

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> dict[str, Any]:
        line = self.lines[index]
        recordings = self.corpus.recordings
        n_frames = max(line.frames, self.min_frames)
        n_samples = n_frames * recordings.mel.hop_length
        audio = recordings.audio[line.clip][:n_samples]
        audio = np.pad(audio, (0, n_samples - len(audio)))
        return {
            **encode_line(line, self.corpus.frontend.table),
            "frames": n_frames,
            "context": torch.from_numpy(np.pad(audio, recordings.mel.padding, "reflect")),
        }


class VitsData(VoiceData):
    """The data module of VITS. `WaveformDataset` describes its batches.

    Args:
        corpus: The prepared corpus.
        config: The run's data settings. Every example is at least `segment_length` samples long.
        seed: The seed for shuffling.
    """

    def __init__(self, corpus: VoiceCorpus, config: DataConfig, seed: int) -> None:
        self._segment_frames = config.segment_length // corpus.recordings.mel.hop_length
        super().__init__(corpus, config, seed)

    def examples(self, lines: Sequence[Line]) -> Any:
        return WaveformDataset(lines, self._corpus, self._segment_frames)


def sample_segment(frames: Tensor, length: int) -> Tensor:
    """Choose a random run of `length` frames within each utterance.

    Args:
        frames: The length of each utterance, of shape (batch,).
        length: The number of frames in a segment.

    Returns:
        Frame indices of shape (batch, length).
    """
    starts = (torch.rand(len(frames), device=frames.device) * (frames - length + 1)).long()
    # Rounding can push a start one frame too far.
    starts = starts.minimum(frames - length)
    return starts[:, None] + torch.arange(length, device=frames.device)


def slice_audio(context: Tensor, segment: Tensor, mel: MelConfig) -> Tensor:
    """Return the samples of a batch's `context` that belong to the frames in `segment`."""
    starts = segment[:, :1] * mel.hop_length + mel.padding[0]
    offsets = torch.arange(segment.shape[1] * mel.hop_length, device=context.device)
    return context.gather(1, starts + offsets)
