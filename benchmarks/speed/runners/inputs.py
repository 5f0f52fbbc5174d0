"""Batches of real speech, for the runners that have no data loader."""

from pathlib import Path
from types import SimpleNamespace

import torch

SAMPLE_RATE = 22_050
HOP_LENGTH = 256


def load_crops(
    settings: SimpleNamespace, count: int, length: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return random crops, as mels (count, n_mels, frames) and audio (count, 1, length)."""
    speech = torch.load(Path(settings.inputs, "speech.pt"))
    frames = length // HOP_LENGTH
    mels = []
    audio = []
    for frame in torch.randint(speech["mel"].shape[1] - frames, (count,)).tolist():
        sample = frame * HOP_LENGTH
        mels.append(speech["mel"][:, frame : frame + frames])
        audio.append(speech["audio"][None, sample : sample + length])
    return torch.stack(mels), torch.stack(audio)


def load_sentence_mels(settings: SimpleNamespace, n_mels: int = 80) -> list[torch.Tensor]:
    """Return mels (n_mels, frames) of 2, 5 and 8 seconds. Bins past 80 repeat the first ones."""
    mel = torch.load(Path(settings.inputs, "speech.pt"))["mel"].repeat(2, 1)[:n_mels]
    return [mel[:, : seconds * SAMPLE_RATE // HOP_LENGTH].contiguous() for seconds in (2, 5, 8)]
