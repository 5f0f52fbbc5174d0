"""Discriminators that score spectrograms at several resolutions."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.stft import DEFAULT_RESOLUTIONS, reflect_pad, require_resolutions
from lt_tts.errors import require_whole
from lt_tts.nn.discriminators.layers import (
    SubDiscriminator,
    add_scores_to_features,
    compute_feature_maps,
)

_SLOPE = 0.1
# The edges of the multi-band discriminator's bands, as fractions of the Nyquist frequency.
_BAND_EDGES = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)


@register_network("multi_resolution")
class MultiResolutionDiscriminator(nn.Module):
    """UnivNet's multi-resolution discriminator (Jang et al., 2021), as BigVGAN implements it.

    It scores magnitude spectrograms that are computed with a rectangular window.

    Args:
        resolutions: The (n_fft, hop_length, win_length) of each sub-discriminator.
        channels: The number of channels in the hidden layers.
    """

    def __init__(
        self,
        resolutions: Sequence[Sequence[int]] = DEFAULT_RESOLUTIONS,
        channels: int = 32,
    ) -> None:
        super().__init__()
        require_resolutions(resolutions)
        self._resolutions = resolutions
        # Checkpoints store the sub-discriminators under this name.
        self.judges = nn.ModuleList()
        for _ in resolutions:
            layers = _build_layers(1, channels)
            output = nn.Conv2d(channels, 1, 3, padding=1)
            self.judges.append(SubDiscriminator(layers, output, _SLOPE))

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """Return `[*feature_maps, scores]` for each resolution, from audio (batch, samples)."""
        outputs = []
        for resolution, discriminator in zip(self._resolutions, self.judges, strict=True):
            n_fft, hop_length, win_length = resolution
            window = audio.new_ones(win_length)
            spectrum = _compute_stft(audio, n_fft, hop_length, window, (n_fft - hop_length) // 2)
            outputs.append(add_scores_to_features(discriminator(spectrum.abs()[:, None])))
        return outputs


@register_network("multi_band")
class MultiBandDiscriminator(nn.Module):
    """The multi-band STFT discriminator (Kumar et al., 2023), as Vocos implements it.

    It scores complex spectrograms, with separate layers for each of five frequency bands.

    Args:
        fft_sizes: The FFT size of each sub-discriminator. Its hop is a quarter of that.
        channels: The number of channels in the hidden layers.
    """

    def __init__(self, fft_sizes: Sequence[int] = (2048, 1024, 512), channels: int = 32) -> None:
        super().__init__()
        require_whole("the number of fft_sizes", len(fft_sizes))
        # Checkpoints store the sub-discriminators under this name.
        self.judges = nn.ModuleList(_BandDiscriminator(n_fft, channels) for n_fft in fft_sizes)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """Return `[*feature_maps, scores]` for each FFT size, from audio (batch, samples)."""
        audio = audio - audio.mean(dim=1, keepdim=True)
        # Without a floor on the peak, the gradient on a silent crop would be enormous.
        audio = 0.8 * audio / audio.abs().amax(dim=1, keepdim=True).clamp(min=1e-4)
        return [add_scores_to_features(discriminator(audio)) for discriminator in self.judges]


class _BandDiscriminator(nn.Module):
    """The multi-band discriminator's network for one FFT size."""

    def __init__(self, n_fft: int, channels: int) -> None:
        super().__init__()
        require_whole("an FFT size", n_fft, 32)
        edges = [int(edge * (n_fft // 2 + 1)) for edge in _BAND_EDGES]
        self._n_fft = n_fft
        self._band_widths = [high - low for low, high in pairwise(edges)]
        self.bands = nn.ModuleList()
        for _ in self._band_widths:
            self.bands.append(nn.ModuleList(map(weight_norm, _build_layers(2, channels))))
        self.output = weight_norm(nn.Conv2d(channels, 1, 3, padding=1))

    def forward(self, audio: Tensor) -> list[Tensor]:
        window = torch.hann_window(self._n_fft, dtype=audio.dtype, device=audio.device)
        spectrum = _compute_stft(audio, self._n_fft, self._n_fft // 4, window, self._n_fft // 2)
        image = torch.view_as_real(spectrum).permute(0, 3, 2, 1)  # (batch, 2, frames, frequencies)
        features = []
        band_outputs = []
        for layers, band in zip(self.bands, image.split(self._band_widths, dim=3), strict=True):
            band_features = compute_feature_maps(layers.children(), band, _SLOPE)
            features.extend(band_features[1:])
            band_outputs.append(band_features[-1])
        return [*features, self.output(torch.cat(band_outputs, dim=3))]


def _build_layers(in_channels: int, channels: int) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Conv2d(in_channels, channels, (3, 9), padding=(1, 4))]
    for _ in range(3):
        layers.append(nn.Conv2d(channels, channels, (3, 9), stride=(1, 2), padding=(1, 4)))
    layers.append(nn.Conv2d(channels, channels, 3, padding=1))
    return layers


def _compute_stft(
    audio: Tensor, n_fft: int, hop_length: int, window: Tensor, padding: int
) -> Tensor:
    """Return the complex spectrogram (batch, frequencies, frames), without autocast."""
    with torch.autocast(audio.device.type, enabled=False):
        padded = reflect_pad(audio, padding, padding)
        return torch.stft(
            padded, n_fft, hop_length, len(window), window, center=False, return_complex=True
        )
