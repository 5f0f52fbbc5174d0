"""What every text-to-mel network has in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from lt_tts.audio.mel_config import MelConfig
from lt_tts.networks.frames import Scale

# The keys that lt_tts.data.voice.Examples documents.
Batch = Mapping[str, Any]


@dataclass(frozen=True)
class Speech:
    mel: Tensor  # (frames, bins)
    alignment: Tensor  # (frames, symbols)
    fault: str | None = None  # completes "The voice ..."


@dataclass(frozen=True)
class Reconstruction:
    """A training pass, which is shown the recording."""

    mel: Tensor
    # By loss name: an error for each symbol or frame, and which of them count.
    errors: dict[str, tuple[Tensor, Tensor]]
    durations: Tensor  # (batch, symbols): given, or the aligner's
    attention: Tensor | None = None  # (batch, frames, symbols)


class AcousticNetwork(nn.Module):
    """Takes and gives plain log-mels, as (batch, frames, bins).

    Fine-tuning moves the rows of every table called `symbols` or `speakers` by name.
    """

    controls_pitch = False
    error_names: list[str]

    def __init__(self, n_symbols: int, n_speakers: int, n_mels: int, width: int) -> None:
        super().__init__()
        self.symbols = nn.Embedding(n_symbols, width)
        self.speakers = nn.Embedding(n_speakers, width)
        nn.init.zeros_(self.speakers.weight)
        self.mel_scale = Scale(n_mels)

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        """Fit the scales to a sample of training frames, (frames, bins) and (frames,)."""
        self.mel_scale.fit(mel)

    def forward(self, batch: Batch) -> Reconstruction:
        raise NotImplementedError

    def speak(
        self, symbols: Tensor, timing: Tensor, speaker: Tensor, speed: float, pitch: float
    ) -> Speech:
        """One sentence, given as a batch of one."""
        raise NotImplementedError
