"""Weight norm and spectral norm: folded into plain weights for use, and unfolded for training."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

_POWER_ITERATIONS = 20


def fold(network: nn.Module) -> nn.Module:
    """In place, and in eval mode."""
    for _, module, name in list(_parametrized(network.eval())):
        parametrize.remove_parametrizations(module, name)
    return network


@torch.no_grad()
def unfolded(weights: Mapping[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """`weights` under the names that `network` trains with. It takes the folded ones that fit."""
    result = dict(weights)
    for prefix, module, name in _parametrized(network):
        plain = result.get(prefix + name)
        if plain is None or plain.shape != getattr(module, name).shape:
            continue
        setattr(module, name, result.pop(prefix + name).clone())
        parts = module.get_submodule(f"parametrizations.{name}")
        _revive_zero_rows(parts)
        refresh_spectral_norm(parts)
        result |= parts.state_dict(prefix=f"{prefix}parametrizations.{name}.")
    return result


@torch.no_grad()
def refresh_spectral_norm(network: nn.Module) -> None:
    """Bring spectral norm's estimates up to date with weights that have been replaced."""
    for parts in network.modules():
        if isinstance(parts, parametrize.ParametrizationList) and any(
            True for _ in parts.buffers()
        ):
            was_training = parts.training
            for _ in range(_POWER_ITERATIONS):
                parts.train()()
            parts.train(was_training)


def _revive_zero_rows(parts: nn.Module) -> None:
    """Weight norm divides by a row's length. A dead row keeps its gain of 0, and any direction."""
    if hasattr(parts, "original1"):
        gain, direction = parts.get_parameter("original0"), parts.get_parameter("original1")
        direction.masked_fill_(gain == 0, 1)


def _parametrized(network: nn.Module) -> Iterator[tuple[str, nn.Module, str]]:
    for path, module in network.named_modules():
        for name in getattr(module, "parametrizations", ()):
            yield f"{path}." if path else "", module, name
