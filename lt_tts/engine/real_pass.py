"""Reuse of the discriminator's pass over real data, when a GAN updates its generator first.

The generator's update runs the discriminator on the real data, for feature matching or for a
relativistic loss. The discriminator's update then needs the same pass, because its weights have not
changed yet. This module decides when the two passes are certain to be equal.

The decisions depend only on the model and on the current step. Nothing is learned from earlier
steps, so a resumed run decides, and therefore rounds, exactly as an uninterrupted one does.
"""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten

from lt_tts.engine.adversarial import DiscriminatorOutput

# These hooks run between the two passes. They could change the discriminator without a trace, for
# example by clipping its weights through `.data`.
_CALLBACK_HOOKS = (
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_before_zero_grad",
)
_MODULE_HOOKS = (
    *_CALLBACK_HOOKS,
    "backward",
    "manual_backward",
    "configure_gradient_clipping",
    "optimizer_step",
    "optimizer_zero_grad",
    "after_update",
)


def has_hooks_between_updates(module: LightningModule, base: type[LightningModule]) -> bool:
    """Return whether a subclass of `base`, or a callback, runs code between a step's updates."""
    if any(_overrides(module, base, name) for name in _MODULE_HOOKS):
        return True
    for callback in module.trainer.callbacks:  # type: ignore[attr-defined]
        if any(_overrides(callback, Callback, name) for name in _CALLBACK_HOOKS):
            return True
    return False


def may_have_running_statistics(network: nn.Module) -> bool:
    """Return whether `network` stores anything besides trainable parameters.

    A forward pass may update such state, as batch norm, spectral norm and EMA codebooks do.
    """
    for value in network.state_dict(keep_vars=True).values():
        if not isinstance(value, nn.Parameter) or not value.requires_grad:
            return True
    return False


class RealPassCache:
    """Holds one pass of the discriminator over real data, with its graph, for one later use.

    Args:
        discriminator: The network, whose weights must not change between `put` and `pop`.
    """

    def __init__(self, discriminator: nn.Module) -> None:
        self._weights = list(discriminator.parameters())
        self._inputs: Any = None
        self._versions: list[int] = []
        self._output: DiscriminatorOutput | None = None

    @staticmethod
    def accepts(inputs: Any) -> bool:
        """Return whether `inputs` can be compared later, and are not computed by the generator."""
        for value in tree_flatten(inputs)[0]:
            if isinstance(value, Tensor):
                if value.requires_grad or value.is_inference():
                    return False
            elif not isinstance(value, bool | int | float | str | None):
                return False
        return True

    def put(self, inputs: Any, output: DiscriminatorOutput) -> None:
        """Store the `output` that the discriminator gave for `inputs`."""
        self._inputs = tree_flatten(inputs)
        self._output = output
        self._versions = self._read_versions()

    def pop(self, inputs: Any) -> DiscriminatorOutput | None:
        """Remove the stored output, and return it if the inputs and weights are unchanged."""
        output = self._output
        self._output = None
        if output is None or self._versions != self._read_versions():
            return None
        stored_values, stored_structure = self._inputs
        values, structure = tree_flatten(inputs)
        if structure != stored_structure or not all(map(_is_known_equal, stored_values, values)):
            return None
        return output

    def _read_versions(self) -> list[int]:
        """Return the counters that torch increments when a tensor is changed in place."""
        inputs = [value for value in self._inputs[0] if isinstance(value, Tensor)]
        return [tensor._version for tensor in (*self._weights, *inputs)]


def _overrides(instance: object, base: type, name: str) -> bool:
    function = getattr(getattr(instance, name), "__func__", None)
    return function is not getattr(base, name)


def _is_known_equal(first: Any, second: Any) -> bool:
    """Compare two inputs. Values on a GPU are not read, since the host would wait for them."""
    if first is second:
        return True
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        is_comparable = first.is_cpu and second.is_cpu and first.dtype == second.dtype
        is_dense = first.layout == second.layout == torch.strided
        return is_comparable and is_dense and torch.equal(first, second)
    return type(first) is type(second) and first == second
