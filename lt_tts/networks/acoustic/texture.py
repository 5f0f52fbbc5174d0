"""Giving a predicted mel spectrogram back the contrast and the grain that averaging took away."""

import torch
from torch import Tensor, nn

from lt_tts.audio.mel import cosine_basis
from lt_tts.errors import require_number

_GRAIN_FRAMES = 509  # after which it repeats
_FULLY_SHARPENED = 0.225  # the share of the cosine terms over which the sharpening comes in


class Texture(nn.Module):
    """Over log-mels (batch, frames, bins) less their mean. It has no weights.

    Args:
        sharpening: How much larger the detail across frequency becomes, as a share.
        grain: The deviation of noise in the highest bin. The lowest gets none.
    """

    sharpen: Tensor
    grain: Tensor

    def __init__(self, n_mels: int, sharpening: float, grain: float) -> None:
        super().__init__()
        require_number("sharpening", sharpening)
        require_number("grain", grain)
        terms = torch.arange(n_mels)
        basis = nn.functional.normalize(cosine_basis(n_mels, n_mels), dim=0)
        gains = sharpening * (terms / n_mels / _FULLY_SHARPENED).clamp(max=1)
        # Always the same noise, so that a voice needs no seed for it and its graph has no chance.
        noise = torch.randn(_GRAIN_FRAMES, n_mels, generator=torch.Generator().manual_seed(0))
        self.register_buffer("sharpen", basis * gains @ basis.T, persistent=False)
        self.register_buffer("grain", grain * noise * terms / n_mels, persistent=False)

    def forward(self, mel: Tensor) -> Tensor:
        places = torch.arange(mel.shape[1], device=mel.device) % _GRAIN_FRAMES
        return mel + mel @ self.sharpen + self.grain[places]
