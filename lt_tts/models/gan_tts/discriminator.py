"""GAN-TTS's ten random-window discriminators (Binkowski and others, 2020)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError, require_whole
from lt_tts.models.gan_tts.generator import spectral_conv
from lt_tts.networks.generator_settings import prime_factors

_PAPER_FOLDS = (1, 2, 4, 8, 15)  # for its hop of 120
_FRAMES_PER_FOLD = 2
_SHORTEST_DILATED = 17


@register_network("random_windows")
class RandomWindowDiscriminator(nn.Module):
    """For each of `folds`, two networks hear a window of twice that many frames, with that many
    consecutive samples as their channels. One of the two is also shown the window's mels.

    Null `folds` are the divisors of the hop that are nearest to the paper's.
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
        for fold in folds or ():
            require_whole("a fold", fold)
            if hop_length % fold:
                raise UserError(
                    f"each fold must divide the hop, {hop_length}, as {_folds_for(hop_length)} do."
                )
        self.judges = nn.ModuleList(
            _WindowJudge(bins, hop_length, fold, channels, max_channels)
            for bins in (n_mels, 0)
            for fold in folds or _folds_for(hop_length)
        )

    def forward(self, audio: Tensor, mel: Tensor) -> list[list[Tensor]]:
        return [judge(audio, mel) for judge in self.judges]


class _WindowJudge(nn.Module):
    """With `n_mels` 0 it is unconditional, and its window may start at any sample."""

    def __init__(self, n_mels: int, hop: int, fold: int, channels: int, max_channels: int) -> None:
        super().__init__()
        self.fold, self.frames, self.hop = fold, _FRAMES_PER_FOLD * fold, hop
        self.stride = hop if n_mels else 1
        # The mels join where the audio has come down to their rate.
        shrinking = [1, *prime_factors(hop // fold)[: None if n_mels else 2]]
        self.blocks = nn.ModuleList()
        inputs, length = fold, _FRAMES_PER_FOLD * hop
        for place, factor in enumerate([*shrinking, 1, 1]):
            outputs = min(channels << place, max_channels) if place < len(shrinking) else inputs
            length //= factor
            joining = n_mels if place == len(shrinking) - 1 else 0
            self.blocks.append(_Block(inputs, outputs, factor, length, joining, place == 0))
            inputs = outputs
        self.output = spectral_conv(inputs, 1, 1)

    def forward(self, audio: Tensor, mel: Tensor) -> list[Tensor]:
        length = self.frames * self.hop
        places = (audio.shape[1] - length) // self.stride + 1
        starts = self.stride * torch.randint(places, (len(audio), 1), device=audio.device)
        window = audio.gather(1, starts + torch.arange(length, device=audio.device))
        frames = starts // self.hop + torch.arange(self.frames, device=audio.device)
        mel = mel.gather(2, frames[:, None].expand(-1, mel.shape[1], -1))
        maps = [window.unflatten(1, (-1, self.fold)).mT]
        for block in self.blocks:
            maps.append(block(maps[-1], mel))
        return [*maps[1:], self.output(maps[-1].relu().mean(dim=2, keepdim=True))]


class _Block(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, factor: int, length: int, n_mels: int, is_first: bool
    ) -> None:
        super().__init__()
        self.factor, self.is_first = factor, is_first
        self.first = spectral_conv(inputs, outputs, 3)
        self.second = spectral_conv(outputs, outputs, 3, 2 if length >= _SHORTEST_DILATED else 1)
        self.shortcut = spectral_conv(inputs, outputs, 1)
        self.condition = spectral_conv(n_mels, outputs, 1) if n_mels else None

    def forward(self, hidden: Tensor, mel: Tensor) -> Tensor:
        hidden = functional.avg_pool1d(hidden, self.factor)
        change = self.first(hidden if self.is_first else hidden.relu())  # a ReLU would halve audio
        if self.condition is not None:
            change = change + self.condition(mel)
        return self.shortcut(hidden) + self.second(change.relu())


def _folds_for(hop: int) -> list[int]:
    divisors, folds = [d for d in range(1, hop + 1) if hop % d == 0], []
    for wanted in _PAPER_FOLDS[: len(divisors)]:
        folds.append(min(divisors, key=lambda divisor: abs(math.log(divisor / wanted))))
        divisors.remove(folds[-1])
    return sorted(folds)
