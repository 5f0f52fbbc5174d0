"""GAN-TTS's ensemble of random window discriminators (Binkowski et al., 2020)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError, require_whole
from lt_tts.models.gan_tts.generator import build_spectral_norm_conv
from lt_tts.networks.generator_settings import prime_factors

_PAPER_FOLDS = (1, 2, 4, 8, 15)  # for the paper's hop length of 120
_FRAMES_PER_FOLD = 2
_MIN_DILATED_LENGTH = 17


@register_network("random_windows")
class RandomWindowDiscriminator(nn.Module):
    """Scores random windows of the audio, at several window sizes.

    For each fold k, two sub-discriminators see a window of 2k frames, with k consecutive samples
    folded into the channels. One of the two is conditional: it also sees the window's mels.

    Args:
        n_mels: The number of mel bins.
        hop_length: The number of samples per frame.
        folds: Divisors of `hop_length`, or None for the ones that are nearest to the paper's.
        channels: The number of output channels of the first block. Each later one doubles it.
        max_channels: The limit on the number of channels.
    """

    mel_settings = ("n_mels", "hop_length")
    takes_mel = True

    def __init__(
        self,
        n_mels: int = 80,
        hop_length: int = 256,
        folds: Sequence[int] | None = None,
        channels: int = 64,
        max_channels: int = 512,
    ) -> None:
        super().__init__()
        require_whole("channels", channels)
        require_whole("max_channels", max_channels, channels)
        default_folds = _choose_folds(hop_length)
        folds = folds or default_folds
        for fold in folds:
            require_whole("a fold", fold)
            if hop_length % fold:
                raise UserError(
                    f"each fold must divide the hop, {hop_length}, as {default_folds} do."
                )
        # Checkpoints store the sub-discriminators under this name.
        self.judges = nn.ModuleList()
        for mel_bins in (n_mels, 0):
            for fold in folds:
                self.judges.append(
                    _WindowDiscriminator(mel_bins, hop_length, fold, channels, max_channels)
                )

    def forward(self, audio: Tensor, mel: Tensor) -> list[list[Tensor]]:
        """Return `[*feature_maps, scores]` for each sub-discriminator.

        Args:
            audio: Shape (batch, frames * hop_length).
            mel: Shape (batch, n_mels, frames).
        """
        return [discriminator(audio, mel) for discriminator in self.judges]


class _WindowDiscriminator(nn.Module):
    """Scores one window. If `n_mels` is 0, it is unconditional and may start at any sample."""

    def __init__(
        self, n_mels: int, hop_length: int, fold: int, channels: int, max_channels: int
    ) -> None:
        super().__init__()
        self.fold = fold
        self.frames = _FRAMES_PER_FOLD * fold
        self.hop_length = hop_length
        self.stride = hop_length if n_mels else 1
        # A conditional network downsamples to the frame rate, and the mels are added there.
        factors = prime_factors(hop_length // fold)
        if not n_mels:
            factors = factors[:2]
        last_downsampling = len(factors)
        self.blocks = nn.ModuleList()
        in_channels = fold
        length = _FRAMES_PER_FOLD * hop_length
        for index, factor in enumerate([1, *factors, 1, 1]):
            out_channels = in_channels
            if index <= last_downsampling:
                out_channels = min(channels * 2**index, max_channels)
            length //= factor
            mel_bins = n_mels if index == last_downsampling else 0
            self.blocks.append(
                _DBlock(in_channels, out_channels, factor, length, mel_bins, is_first=index == 0)
            )
            in_channels = out_channels
        self.output = build_spectral_norm_conv(in_channels, 1, 1)

    def forward(self, audio: Tensor, mel: Tensor) -> list[Tensor]:
        length = self.frames * self.hop_length
        positions = (audio.shape[1] - length) // self.stride + 1
        starts = self.stride * torch.randint(positions, (len(audio), 1), device=audio.device)
        window = audio.gather(1, starts + torch.arange(length, device=audio.device))
        frames = starts // self.hop_length + torch.arange(self.frames, device=audio.device)
        mel = mel.gather(2, frames[:, None].expand(-1, mel.shape[1], -1))
        hidden = window.unflatten(1, (-1, self.fold)).mT
        features = []
        for block in self.blocks:
            hidden = block(hidden, mel)
            features.append(hidden)
        return [*features, self.output(hidden.relu().mean(dim=2, keepdim=True))]


class _DBlock(nn.Module):
    """A residual block that downsamples by `factor`, and adds the mels unless `n_mels` is 0."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        factor: int,
        length: int,
        n_mels: int,
        is_first: bool,
    ) -> None:
        super().__init__()
        self.factor = factor
        self.is_first = is_first
        dilation = 2 if length >= _MIN_DILATED_LENGTH else 1
        self.first = build_spectral_norm_conv(in_channels, out_channels, 3)
        self.second = build_spectral_norm_conv(out_channels, out_channels, 3, dilation)
        self.shortcut = build_spectral_norm_conv(in_channels, out_channels, 1)
        self.condition = build_spectral_norm_conv(n_mels, out_channels, 1) if n_mels else None

    def forward(self, hidden: Tensor, mel: Tensor) -> Tensor:
        hidden = functional.avg_pool1d(hidden, self.factor)
        # The first block's input is audio, and a ReLU would discard its negative half.
        residual = self.first(hidden if self.is_first else hidden.relu())
        if self.condition is not None:
            residual = residual + self.condition(mel)
        return self.shortcut(hidden) + self.second(residual.relu())


def _choose_folds(hop_length: int) -> list[int]:
    """Return the distinct divisors of `hop_length` that are nearest in ratio to the paper's."""
    divisors = [number for number in range(1, hop_length + 1) if hop_length % number == 0]
    folds = []
    for target in _PAPER_FOLDS[: len(divisors)]:
        nearest = min(divisors, key=lambda divisor: abs(math.log(divisor / target)))
        folds.append(nearest)
        divisors.remove(nearest)
    return sorted(folds)
