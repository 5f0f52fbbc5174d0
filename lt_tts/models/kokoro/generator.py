"""Kokoro's waveform generator: an iSTFTNet (Kaneko et al., 2022) with a harmonic source."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.stft import STFT, reflect_pad
from lt_tts.models.kokoro.layers import NORM_EPSILON, Conv, ConvTranspose, StyleProjection
from lt_tts.nn.cpu.snake import normalized_snake
from lt_tts.nn.frames import full_precision

SAMPLE_RATE = 24_000
#: The number of samples for each value of pitch and energy.
FRAME_LENGTH = 300

_UPSAMPLING = (10, 6)
_KERNEL_SIZES = (3, 7, 11)
_SOURCE_KERNEL_SIZES = (7, 11)
_DILATIONS = (1, 3, 5)
_N_FFT = 20
_HOP = 5
_BINS = _N_FFT // 2 + 1
# The published ONNX file does not divide by the sum of the squared windows, which is this constant.
_OUTPUT_GAIN = 1.5

_HARMONICS = 9
_MIN_VOICED_HZ = 10
_SINE_AMPLITUDE = 0.1
_VOICED_NOISE = 0.003
_UNVOICED_NOISE = _SINE_AMPLITUDE / 3


class HarmonicSource(nn.Module):
    """Makes the excitation that gives the generator its pitch: sines where voiced, and noise."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(_HARMONICS, 1)
        self.stft = STFT(_N_FFT, _HOP)

    def forward(self, pitch: Tensor, noise: Tensor) -> Tensor:
        """Return the excitation's magnitudes and phases, of shape (batch, 60 * frames + 1, 22).

        Args:
            pitch: In hertz, of shape (batch, frames).
            noise: Standard normal noise of shape (batch, FRAME_LENGTH * frames).
        """
        with full_precision(pitch):
            waveform = self._synthesize(pitch, noise)
            real, imaginary = self.stft(reflect_pad(waveform, _N_FFT // 2, _N_FFT // 2)).unbind(2)
            magnitude = (real.square() + imaginary.square()).sqrt()
            phase = torch.atan2(imaginary, real)
            if torch.compiler.is_exporting():
                # The first and last bins are real. Where they are negative, the network has learned
                # a phase of pi, and the exported atan2 would give -pi.
                phase = torch.cat(
                    [phase[..., :1].abs(), phase[..., 1:-1], phase[..., -1:].abs()], 2
                )
            return torch.cat([magnitude, phase], dim=2)

    def _synthesize(self, pitch: Tensor, noise: Tensor) -> Tensor:
        # The phase is interpolated linearly between the centers of the frames. Whole cycles are
        # removed in float64, because a long sentence has too many for float32. That is done on
        # the CPU, because MPS has no float64.
        cycles_per_frame = pitch.cpu().double() * (FRAME_LENGTH / SAMPLE_RATE)
        at_centers = cycles_per_frame.cumsum(dim=1)
        at_centers = (at_centers - at_centers.floor()).to(pitch)
        slopes = cycles_per_frame.to(pitch)[:, 1:, None]
        offsets = (torch.arange(FRAME_LENGTH, device=pitch.device) + 0.5) / FRAME_LENGTH
        between = (at_centers[:, :-1, None] + slopes * offsets).flatten(1)
        first = at_centers[:, :1].expand(-1, FRAME_LENGTH // 2)
        last = at_centers[:, -1:].expand(-1, FRAME_LENGTH // 2)
        cycles = torch.cat([first, between, last], dim=1)

        harmonics = torch.arange(1, _HARMONICS + 1, device=pitch.device)
        sines = _SINE_AMPLITUDE * torch.sin(cycles[..., None] * (2 * math.pi * harmonics))
        is_voiced = (pitch > _MIN_VOICED_HZ)[..., None].expand(-1, -1, FRAME_LENGTH).flatten(1)
        mixed = self.mix(sines * is_voiced[..., None]).squeeze(2)
        # Kokoro adds noise to each harmonic. Their weighted sum is one noise of this strength.
        noise_std = torch.where(is_voiced, _VOICED_NOISE, _UNVOICED_NOISE) * self.mix.weight.norm()
        return torch.tanh(mixed + noise_std * noise)


class _SnakeConv(nn.Module):
    """Adaptive instance normalization, the Snake activation and a convolution."""

    def __init__(self, channels: int, kernel_size: int, dilation: int, style_width: int) -> None:
        super().__init__()
        self.norm = StyleProjection(style_width, channels)
        self.alpha = nn.Parameter(torch.ones(channels))
        padding = dilation * (kernel_size // 2)
        self.conv = Conv(channels, channels, kernel_size, padding=padding, dilation=dilation)

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.norm(style)
        return self.conv(normalized_snake(x, scale, shift, self.alpha, NORM_EPSILON))


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int, kernel_size: int, style_width: int) -> None:
        super().__init__()
        self.dilated = nn.ModuleList()
        self.plain = nn.ModuleList()
        for dilation in _DILATIONS:
            self.dilated.append(_SnakeConv(channels, kernel_size, dilation, style_width))
            self.plain.append(_SnakeConv(channels, kernel_size, 1, style_width))

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        for dilated, plain in zip(self.dilated, self.plain, strict=True):
            x = plain(dilated(x, style), style) + x
        return x


class _Stage(nn.Module):
    """Upsamples, halves the channels, adds the excitation, and averages three residual blocks."""

    def __init__(self, index: int, in_channels: int, style_width: int) -> None:
        super().__init__()
        channels = in_channels // 2
        factor = _UPSAMPLING[index]
        self.upsample = ConvTranspose(in_channels, channels, 2 * factor, factor, factor // 2)
        stride = math.prod(_UPSAMPLING[index + 1 :])
        self.is_last = stride == 1
        kernel_size = 1 if self.is_last else 2 * stride
        self.source_input = Conv(2 * _BINS, channels, kernel_size, stride, stride // 2)
        self.source_block = _ResidualBlock(channels, _SOURCE_KERNEL_SIZES[index], style_width)
        self.blocks = nn.ModuleList(
            _ResidualBlock(channels, size, style_width) for size in _KERNEL_SIZES
        )

    def forward(self, x: Tensor, excitation: Tensor, style: Tensor, source_style: Tensor) -> Tensor:
        x = self.upsample(functional.leaky_relu(x, 0.1))
        if self.is_last:
            # A centered STFT has one more frame than it has hops.
            x = torch.cat([x[:, 1:2], x], dim=1)
        x = x + self.source_block(self.source_input(excitation), source_style)
        outputs = [block(x, style) for block in self.blocks]
        return sum(outputs[1:], outputs[0]) / len(outputs)


class Generator(nn.Module):
    """Turns the decoder's features into a waveform. It does nine tenths of Kokoro's arithmetic.

    Args:
        width: The width of the features.
        style_width: The width of the style vector.
    """

    def __init__(self, width: int, style_width: int) -> None:
        super().__init__()
        self.source = HarmonicSource()
        self.stages = nn.ModuleList(
            _Stage(index, width // 2**index, style_width) for index in range(len(_UPSAMPLING))
        )
        self.output = Conv(width // 2 ** len(_UPSAMPLING), 2 * _BINS, 7, padding=3)
        self.stft = STFT(_N_FFT, _HOP)

    @torch.no_grad()
    def fix_source_style(self, style: Tensor) -> None:
        """Fold `style` (1, style_width) into the excitation's blocks, which then ignore others."""
        for name, module in self.named_modules():
            if ".source_block." in name and isinstance(module, StyleProjection):
                module.bias.add_(module.weight @ style[0])
                module.weight.zero_()

    def forward(
        self,
        features: Tensor,
        pitch: Tensor,
        style: Tensor,
        noise: Tensor,
        source_uses_style: bool = True,
    ) -> Tensor:
        """Return audio of shape (batch, FRAME_LENGTH * frames).

        Args:
            features: Shape (batch, frames, width).
            pitch: In hertz, of shape (batch, frames).
            style: Shape (batch, style_width).
            noise: Standard normal noise with the shape of the result.
            source_uses_style: After `fix_source_style`, pass False to skip a gradient that is zero.
        """
        with torch.no_grad():
            excitation = self.source(pitch, noise)
        source_style = style if source_uses_style else style.detach()
        x = features
        for stage in self.stages:
            x = stage(x, excitation, style, source_style)
        x = self.output(functional.leaky_relu(x, 0.01))

        with full_precision(x):
            log_magnitude, phase = x.to(pitch.dtype).chunk(2, dim=2)
            magnitude = _OUTPUT_GAIN * log_magnitude.exp()
            phase = phase.sin()
            audio = self.stft.inverse(magnitude * phase.cos(), magnitude * phase.sin())
        return audio[:, _N_FFT // 2 : -_N_FFT // 2]
