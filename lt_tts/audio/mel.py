"""The log-mel transform that both training and inference use."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lt_tts.audio.mel_config import MelConfig, MelStatistics
from lt_tts.audio.mel_filters import build_filterbank
from lt_tts.audio.stft import reflect_pad


class MelTransform(nn.Module):
    """Compute log-mel spectrograms, in at least float32 even under autocast.

    Args:
        config: The settings of the spectrogram.
        statistics: The mean and standard deviation of each bin, which `standardized` uses.
    """

    window: Tensor
    filters: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, config: MelConfig, statistics: MelStatistics | None = None) -> None:
        super().__init__()
        self.config = config
        statistics = statistics or {"mean": [0.0], "std": [1.0]}
        constants = {
            "window": torch.hann_window(config.win_length, dtype=torch.float64),
            "filters": torch.tensor(build_filterbank(config)),
            "mean": torch.tensor(statistics["mean"])[:, None],
            "std": torch.tensor(statistics["std"])[:, None],
        }
        for name, values in constants.items():
            self.register_buffer(name, values.float(), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        """Convert audio of shape (..., samples) to log-mels of shape (..., bins, frames)."""
        before, after = self.config.padding
        # Reflection needs a signal that is longer than the padding.
        min_length = max(before, after, self.config.hop_length) + 1
        rows = nn.functional.pad(audio, (0, max(0, min_length - audio.shape[-1])))
        rows = reflect_pad(rows.reshape(-1, 1, rows.shape[-1]), before, after)
        return self.without_padding(rows.reshape(*audio.shape[:-1], -1))

    def without_padding(self, audio: Tensor) -> Tensor:
        """Compute log-mels of audio that already has `config.padding` samples of context."""
        config = self.config
        dtype = torch.promote_types(audio.dtype, torch.float32)
        # In float32, rounding in a loud frame shifts its quietest bins by over 1e-4. MPS has no
        # float64.
        stft_dtype = torch.float32 if audio.device.type == "mps" else torch.float64
        with torch.autocast(audio.device.type, enabled=False):
            spectrum = torch.stft(
                audio.reshape(-1, audio.shape[-1]).to(stft_dtype),
                config.n_fft,
                config.hop_length,
                config.win_length,
                self.window.to(stft_dtype),
                center=False,
                return_complex=True,
            )
            mel = (self.filters.to(dtype) @ spectrum.abs().to(dtype)).clamp(min=config.floor)
            mel = mel.log() if config.log == "ln" else mel.log10()
        return mel.reshape(*audio.shape[:-1], *mel.shape[1:])

    def covering(self, audio: Tensor) -> Tensor:
        """Compute log-mels of audio padded to whole hops, so that a vocoder loses no samples."""
        return self(nn.functional.pad(audio, (0, -audio.shape[-1] % self.config.hop_length)))

    def standardized(self, mel: Tensor) -> Tensor:
        """Return a network's input: `mel`, standardized per bin if the config asks for it."""
        return (mel - self.mean) / self.std if self.config.standardize else mel


def measure_statistics(config: MelConfig, recordings: Iterable[Tensor]) -> MelStatistics:
    """Compute each mel bin's mean and standard deviation over all frames of `recordings`."""
    transform = MelTransform(config)
    moments = torch.zeros(3, config.n_mels, dtype=torch.float64)
    for recording in recordings:
        mel = transform(recording).double()
        moments += torch.stack([mel**power for power in range(3)]).sum(dim=-1)
    mean, mean_square = moments[1:] / moments[0]
    std = (mean_square - mean**2).clamp(min=1e-6).sqrt()
    return {"mean": mean.tolist(), "std": std.tolist()}


def cosine_basis(n_mels: int, terms: int) -> Tensor:
    """Return the unnormalized DCT-II matrix, of shape (bins, terms), from log-mels to cepstra."""
    angles = math.pi / n_mels * (torch.arange(n_mels)[:, None] + 0.5) * torch.arange(terms)
    return angles.cos()
