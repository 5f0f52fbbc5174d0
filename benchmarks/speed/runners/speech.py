"""What the runners that load no data are fed with."""

from pathlib import Path
from types import SimpleNamespace

import torch

RATE, HOP = 22_050, 256


def crops(settings: SimpleNamespace, count: int, length: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Mels (count, bins, frames), and their audio (count, 1, length)."""
    speech, frames = torch.load(Path(settings.material, "speech.pt")), length // HOP
    starts = torch.randint(speech["mel"].shape[1] - frames, (count,)).tolist()
    mels = [speech["mel"][:, at : at + frames] for at in starts]
    audio = [speech["audio"][None, at * HOP : at * HOP + length] for at in starts]
    return torch.stack(mels), torch.stack(audio)


def sentences(settings: SimpleNamespace, bins: int = 80) -> list[torch.Tensor]:
    """The mels (bins, frames) of 2, 5 and 8 seconds."""
    mel = torch.load(Path(settings.material, "speech.pt"))["mel"].repeat(2, 1)[:bins]
    return [mel[:, : seconds * RATE // HOP].contiguous() for seconds in (2, 5, 8)]
