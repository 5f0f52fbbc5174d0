"""Audio from log-mels with no trained vocoder: fast Griffin-Lim (Perraudin and others, 2013)."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.audio.mel import MelTransform
from lt_tts.audio.stft import overlap_add

_MOMENTUM = 0.99
_MAGNITUDE_ROUNDS = 30


@torch.no_grad()
def griffin_lim(
    log_mel: Tensor, transform: MelTransform, rounds: int = 48, generator: Any = None
) -> Tensor:
    """(bins, frames) to (frames * hop,). The first phases come from `generator`, on the CPU."""
    config, frames = transform.config, log_mel.shape[1]
    margin = config.n_fft - config.win_length
    window = functional.pad(transform.window, (margin // 2, margin - margin // 2))
    with torch.autocast(log_mel.device.type, enabled=False):
        mel = (log_mel.float() * config.nats).exp()
        magnitudes = _magnitudes(mel, transform.filters).T.contiguous()  # (frames, frequencies)
        coverage = overlap_add(window.square().expand(frames, -1), config.hop_length)
        coverage = coverage.clamp(min=0.05 * float(coverage.max()))

        def audio_of(spectrum: Tensor) -> Tensor:
            pieces = torch.fft.irfft(magnitudes * spectrum.sgn(), config.n_fft) * window
            return overlap_add(pieces, config.hop_length) / coverage

        turns = torch.rand(magnitudes.shape, generator=generator).to(magnitudes)
        guess = torch.polar(magnitudes, 2 * math.pi * turns)
        previous = torch.zeros_like(guess)
        for _ in range(rounds):
            pieces = audio_of(guess).unfold(0, config.n_fft, config.hop_length)[:frames]
            rebuilt = torch.fft.rfft(pieces * window)
            guess, previous = rebuilt - _MOMENTUM / (1 + _MOMENTUM) * previous, rebuilt
        audio = functional.pad(audio_of(guess), (0, config.hop_length))
        return audio[config.padding[0] :][: frames * config.hop_length]


def _magnitudes(mel: Tensor, filters: Tensor) -> Tensor:
    """A non-negative spectrum with these mels, by multiplicative corrections of a flat one."""
    weights = filters.sum(dim=0)[:, None].clamp(min=1e-12)
    spectrum = mel.new_ones(filters.shape[1], mel.shape[1])
    for _ in range(_MAGNITUDE_ROUNDS):
        spectrum = spectrum * (filters.T @ (mel / (filters @ spectrum).clamp(min=1e-20))) / weights
    return spectrum
