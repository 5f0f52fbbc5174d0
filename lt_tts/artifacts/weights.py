"""Check a network's weights, and fold or unfold its weight norm and spectral norm."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

_POWER_ITERATIONS = 20


def fold_parametrizations(network: nn.Module) -> nn.Module:
    """Put `network` in eval mode, and replace each parametrized weight by its value in place."""
    network.eval()
    for _, module, name in list(_parametrized_weights(network)):
        parametrize.remove_parametrizations(module, name)
    return network


@torch.no_grad()
def unfold_weights(weights: Mapping[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Convert folded `weights` to the parametrized form in which `network` trains them.

    Each folded weight whose shape fits is assigned to `network` in order to decompose it. All other
    entries are returned unchanged.
    """
    result = dict(weights)
    for prefix, module, name in _parametrized_weights(network):
        folded = result.get(prefix + name)
        if folded is None or folded.shape != getattr(module, name).shape:
            continue
        del result[prefix + name]
        setattr(module, name, folded.clone())
        parametrization = module.get_submodule(f"parametrizations.{name}")
        _fix_zero_directions(parametrization)
        refresh_spectral_norm(parametrization)
        result |= parametrization.state_dict(prefix=f"{prefix}parametrizations.{name}.")
    return result


@torch.no_grad()
def refresh_spectral_norm(network: nn.Module) -> None:
    """Update spectral norm's singular vector estimates after the weights have been replaced."""
    for module in network.modules():
        if not isinstance(module, parametrize.ParametrizationList):
            continue
        has_estimates = bool(list(module.buffers()))
        if has_estimates:
            was_training = module.training
            module.train()
            # Each call in training mode runs one power iteration.
            for _ in range(_POWER_ITERATIONS):
                module()
            module.train(was_training)


def find_non_finite(weights: Mapping[str, Tensor]) -> list[str]:
    """Return the names of the weights that contain NaN or an infinite value."""
    return [name for name, value in weights.items() if not value.isfinite().all()]


def _fix_zero_directions(parametrization: nn.Module) -> None:
    """Give each all-zero row a direction, because weight norm divides by the row's length.

    The row's gain stays 0, so the weight does not change.
    """
    if hasattr(parametrization, "original1"):
        gain = parametrization.get_parameter("original0")
        direction = parametrization.get_parameter("original1")
        direction.masked_fill_(gain == 0, 1)


def _parametrized_weights(network: nn.Module) -> Iterator[tuple[str, nn.Module, str]]:
    """Yield the state dict prefix, the module and the attribute name of each such weight."""
    for path, module in network.named_modules():
        prefix = f"{path}." if path else ""
        for name in getattr(module, "parametrizations", ()):
            yield prefix, module, name
