"""The residual vector quantizer of the Descript Audio Codec (Kumar et al., 2023).

Its codebooks are ordinary parameters that a loss trains. It keeps no running statistics and draws
no random numbers, so whatever the engine guarantees for weights also holds for the codebooks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm


@dataclass(frozen=True)
class Quantized:
    """The result of quantizing a batch.

    Args:
        latents: The quantized latents, (batch, frames, channels). Gradients pass straight through.
        codes: The chosen entry of each codebook, (batch, codebooks, frames).
        losses: `commitment` and `codebook`, each of shape (batch,) and summed over the codebooks
            that the example uses. They are equal, but train the encoder and the codebooks.
    """

    latents: Tensor
    codes: Tensor
    losses: dict[str, Tensor]


class ResidualQuantizer(nn.Module):
    """A chain of codebooks, each of which quantizes what the earlier ones left over.

    It computes in the dtype of its weights, even under autocast, because rounding changes codes.

    Args:
        channels: The size of a latent vector.
        codebooks: The number of codebooks.
        codebook_size: The number of entries in each codebook.
        codebook_dim: The size of an entry. With few dimensions, few entries go unused.
    """

    loss_names = ("commitment", "codebook")

    def __init__(
        self, channels: int, codebooks: int, codebook_size: int, codebook_dim: int
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            _Stage(channels, codebook_size, codebook_dim) for _ in range(codebooks)
        )

    def forward(self, latents: Tensor, codebooks: Tensor | None = None) -> Quantized:
        """Quantize `latents`, (batch, frames, channels).

        Args:
            latents: The encoder's output.
            codebooks: How many codebooks each example uses, (batch,). The default is all. The codes
                of the others are returned too, but do not affect the latents or the losses.
        """
        residual = latents.to(next(self.parameters()).dtype)
        total = torch.zeros_like(residual)
        commitment = residual.new_zeros(len(residual))
        codebook = residual.new_zeros(len(residual))
        codes = []
        with torch.autocast(latents.device.type, enabled=False):
            for index, stage in enumerate(self._get_stages()):
                projected, stage_codes, entries = stage(residual)
                output = stage.output(projected + (entries - projected).detach())
                residual = residual - output
                codes.append(stage_codes)

                weight = torch.ones_like(codebook) if codebooks is None else index < codebooks
                total = total + weight[:, None, None] * output
                commitment = commitment + weight * _mean_square(projected - entries.detach())
                codebook = codebook + weight * _mean_square(entries - projected.detach())
        losses = {"commitment": commitment, "codebook": codebook}
        return Quantized(total, torch.stack(codes, dim=1), losses)

    def look_up(self, codes: Tensor) -> Tensor:
        """Return latents (batch, frames, channels) for the codes of the first few codebooks."""
        with torch.autocast(codes.device.type, enabled=False):
            outputs = [
                stage.output(stage.codebook(stage_codes))
                for stage, stage_codes in zip(self._get_stages(), codes.unbind(dim=1), strict=False)
            ]
        return sum(outputs[1:], outputs[0])

    def _get_stages(self) -> Iterable["_Stage"]:
        return cast(Iterable[_Stage], self.stages)


class _Stage(nn.Module):
    """One codebook, with the projections into its space and back."""

    def __init__(self, channels: int, codebook_size: int, codebook_dim: int) -> None:
        super().__init__()
        self.input = weight_norm(nn.Linear(channels, codebook_dim))
        self.codebook = nn.Embedding(codebook_size, codebook_dim)
        self.output = weight_norm(nn.Linear(codebook_dim, channels))

    def forward(self, residual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the projected residual, and the codes and entries that are closest in angle."""
        projected = self.input(residual)
        directions = functional.normalize(self.codebook.weight.detach(), dim=1)
        codes = (projected.detach() @ directions.T).argmax(dim=-1)
        return projected, codes, self.codebook(codes)


def _mean_square(difference: Tensor) -> Tensor:
    return difference.square().mean(dim=(1, 2))
