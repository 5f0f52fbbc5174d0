"""A time-varying equalizer that a clone applies to the generator's output.

Kokoro's generator learned from synthetic and studio voices, and shapes the upper formants only
coarsely. The equalizer gives training direct control of them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.stft import STFT
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.models.kokoro.layers import Conv
from lt_tts.nn.frames import full_precision

_N_FFT = 3 * FRAME_LENGTH
_BAND_SPACING_HZ = 150
_N_BANDS = SAMPLE_RATE // 2 // _BAND_SPACING_HZ + 1
# The largest gain or cut, in nats. It is 17 dB.
_LIMIT = 2.0


class Equalizer(nn.Module):
    """Predicts a gain for each frame and band from the decoder's features. It starts out flat.

    Args:
        input_width: The width of the features.
        width: The width of the hidden layer.
    """

    interpolation: Tensor

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.hidden = Conv(input_width, width, 3, padding=1)
        self.output = Conv(width, _N_BANDS, 3, padding=1)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)
        self.stft = STFT(_N_FFT, FRAME_LENGTH)
        positions = torch.linspace(0, _N_BANDS - 1, _N_FFT // 2 + 1)
        interpolation = (1 - (positions - torch.arange(_N_BANDS)[:, None]).abs()).clamp(min=0)
        self.register_buffer("interpolation", interpolation, persistent=False)

    def forward(self, audio: Tensor, features: Tensor) -> Tensor:
        """Filter `audio` (batch, samples), given its `features` (batch, frames, width)."""
        normalized = functional.layer_norm(features, features.shape[2:])
        log_gains = self.output(functional.gelu(self.hidden(normalized)))
        with full_precision(audio):
            log_gains = _LIMIT * torch.tanh(log_gains.to(audio.dtype) / _LIMIT)
            gains = (log_gains @ self.interpolation).exp()
            # A centered STFT has one more frame than it has hops.
            gains = torch.cat([gains, gains[:, -1:]], dim=1)
            real, imaginary = self.stft(functional.pad(audio, (_N_FFT // 2, _N_FFT // 2))).unbind(2)
            filtered = self.stft.inverse(real * gains, imaginary * gains)
        return filtered[:, _N_FFT // 2 : -_N_FFT // 2]
