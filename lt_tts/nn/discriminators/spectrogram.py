"""Discriminators that look at spectrograms of several resolutions."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.stft import USUAL_RESOLUTIONS, reflect, require_resolutions
from lt_tts.errors import require_whole
from lt_tts.nn.discriminators.layers import SubDiscriminator, feature_maps, with_scores_as_features

_SLOPE = 0.1
_BAND_EDGES = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)


@register_network("multi_resolution")
class MultiResolutionDiscriminator(nn.Module):
    """UnivNet's (Jang and others, 2021), as BigVGAN has it: magnitudes, under a square window."""

    def __init__(
        self,
        resolutions: Sequence[Sequence[int]] = USUAL_RESOLUTIONS,
        channels: int = 32,
    ) -> None:
        super().__init__()
        require_resolutions(resolutions)
        self._resolutions = resolutions
        self.judges = nn.ModuleList(
            SubDiscriminator(_layers(1, channels), nn.Conv2d(channels, 1, 3, padding=1), _SLOPE)
            for _ in resolutions
        )

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        outputs = []
        for (n_fft, hop, window), judge in zip(self._resolutions, self.judges, strict=True):
            spectrum = _spectrum(audio, n_fft, hop, audio.new_ones(window), (n_fft - hop) // 2)
            outputs.append(with_scores_as_features(judge(spectrum.abs()[:, None])))
        return outputs


@register_network("multi_band")
class MultiBandDiscriminator(nn.Module):
    """Kumar and others' (2023), as Vocos has it: complex spectra, with layers for each band."""

    def __init__(self, fft_sizes: Sequence[int] = (2048, 1024, 512), channels: int = 32) -> None:
        super().__init__()
        require_whole("the number of fft_sizes", len(fft_sizes))
        self.judges = nn.ModuleList(_BandJudge(n_fft, channels) for n_fft in fft_sizes)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        audio = audio - audio.mean(dim=1, keepdim=True)
        # Without a floor, the gradient on a silent crop would be enormous.
        audio = 0.8 * audio / audio.abs().amax(dim=1, keepdim=True).clamp(min=1e-4)
        return [with_scores_as_features(judge(audio)) for judge in self.judges]


class _BandJudge(nn.Module):
    def __init__(self, n_fft: int, channels: int) -> None:
        super().__init__()
        require_whole("an FFT size", n_fft, 32)
        edges = [int(edge * (n_fft // 2 + 1)) for edge in _BAND_EDGES]
        self._n_fft, self._widths = n_fft, [high - low for low, high in pairwise(edges)]
        self.bands = nn.ModuleList(
            nn.ModuleList(map(weight_norm, _layers(2, channels))) for _ in self._widths
        )
        self.output = weight_norm(nn.Conv2d(channels, 1, 3, padding=1))

    def forward(self, audio: Tensor) -> list[Tensor]:
        window = torch.hann_window(self._n_fft, dtype=audio.dtype, device=audio.device)
        spectrum = _spectrum(audio, self._n_fft, self._n_fft // 4, window, self._n_fft // 2)
        image = torch.view_as_real(spectrum).permute(0, 3, 2, 1)  # (batch, 2, frames, frequencies)
        maps = [
            feature_maps(layers.children(), band, _SLOPE)[1:]
            for layers, band in zip(self.bands, image.split(self._widths, dim=3), strict=True)
        ]
        scores = self.output(torch.cat([band[-1] for band in maps], dim=3))
        return [*(each for band in maps for each in band), scores]


def _layers(inputs: int, channels: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, channels, (3, 9), padding=(1, 4)),
        *(nn.Conv2d(channels, channels, (3, 9), (1, 2), (1, 4)) for _ in range(3)),
        nn.Conv2d(channels, channels, 3, padding=1),
    ]


def _spectrum(audio: Tensor, n_fft: int, hop: int, window: Tensor, padding: int) -> Tensor:
    with torch.autocast(audio.device.type, enabled=False):
        padded = reflect(audio, padding, padding)
        return torch.stft(padded, n_fft, hop, len(window), window, False, return_complex=True)
