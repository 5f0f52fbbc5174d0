"""The posterior encoder, and the flow between its latent frames and the text's prior."""

import torch
from torch import Tensor, nn

from lt_tts.networks.vits.layers import FrameConv, WaveNet


class Projected(nn.Module):
    """A WaveNet between two pointwise layers."""

    def __init__(
        self, inputs: int, width: int, outputs: int, layers: int, speaker_width: int, zero: bool
    ) -> None:
        super().__init__()
        self.input, self.output = FrameConv(inputs, width), FrameConv(width, outputs, zero=zero)
        self.wavenet = WaveNet(width, layers, speaker_width)

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        return self.output(self.wavenet(self.input(x) * mask, mask, speaker)) * mask


class Flow(nn.Module):
    """Each coupling shifts half of the channels by a function of the rest, so volume is kept."""

    def __init__(self, width: int, couplings: int, layers: int, speaker_width: int) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(
            Projected(width // 2, width, width // 2, layers, speaker_width, zero=True)
            for _ in range(couplings)
        )

    def forward(self, z: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        for coupling in self.couplings:
            kept, moved = z.chunk(2, dim=-1)
            z = torch.cat([kept, moved + coupling(kept, mask, speaker)], dim=-1).flip(-1)
        return z

    def inverse(self, z: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        for coupling in reversed(self.couplings):
            kept, moved = z.flip(-1).chunk(2, dim=-1)
            z = torch.cat([kept, moved - coupling(kept, mask, speaker)], dim=-1)
        return z
