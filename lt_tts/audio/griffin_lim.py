"""Fast Griffin-Lim (Perraudin et al., 2013), which turns log-mels into audio without a vocoder."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.audio.mel import MelTransform
from lt_tts.audio.stft import overlap_add

_MOMENTUM = 0.99
_MAGNITUDE_ITERATIONS = 30


@torch.no_grad()
def griffin_lim(
    log_mel: Tensor, transform: MelTransform, rounds: int = 48, generator: Any = None
) -> Tensor:
    """Estimate a waveform that has the given log-mels.

    Args:
        log_mel: Log-mels of shape (bins, frames).
        transform: The transform that defines the log-mels.
        rounds: The number of iterations.
        generator: A CPU random generator for the initial phases.

    Returns:
        A waveform of shape (frames * hop_length,).
    """
    config = transform.config
    frames = log_mel.shape[1]
    margin = config.n_fft - config.win_length
    window = functional.pad(transform.window, (margin // 2, margin - margin // 2))
    with torch.autocast(log_mel.device.type, enabled=False):
        mel = (log_mel.float() * config.nats).exp()
        magnitudes = _invert_mel(mel, transform.filters).T.contiguous()  # (frames, frequencies)
        envelope = overlap_add(window.square().expand(frames, -1), config.hop_length)
        envelope = envelope.clamp(min=0.05 * float(envelope.max()))

        def synthesize(spectrum: Tensor) -> Tensor:
            """Combine the target magnitudes with the phases of `spectrum`, and invert the STFT."""
            segments = torch.fft.irfft(magnitudes * spectrum.sgn(), config.n_fft) * window
            return overlap_add(segments, config.hop_length) / envelope

        phases = 2 * math.pi * torch.rand(magnitudes.shape, generator=generator).to(magnitudes)
        estimate = torch.polar(magnitudes, phases)
        previous = torch.zeros_like(estimate)
        for _ in range(rounds):
            segments = synthesize(estimate).unfold(0, config.n_fft, config.hop_length)[:frames]
            rebuilt = torch.fft.rfft(segments * window)
            estimate = rebuilt - _MOMENTUM / (1 + _MOMENTUM) * previous
            previous = rebuilt
        audio = functional.pad(synthesize(estimate), (0, config.hop_length))
        return audio[config.padding[0] :][: frames * config.hop_length]


def _invert_mel(mel: Tensor, filters: Tensor) -> Tensor:
    """Estimate a non-negative spectrum with these mels, by multiplicative updates of a flat one."""
    weights = filters.sum(dim=0)[:, None].clamp(min=1e-12)
    spectrum = mel.new_ones(filters.shape[1], mel.shape[1])
    for _ in range(_MAGNITUDE_ITERATIONS):
        ratio = mel / (filters @ spectrum).clamp(min=1e-20)
        spectrum = spectrum * (filters.T @ ratio) / weights
    return spectrum
