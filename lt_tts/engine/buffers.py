"""Running statistics: the tensors that a forward pass changes, such as a batch norm's mean."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList

from lt_tts.engine.ranks import Ranks

#: A module, and the name of one of its tensors. A forward pass may replace the tensor itself.
Slot = tuple[nn.Module, str]

# These hold most of a frozen network's weights, and never change them in a forward pass.
_PLAIN_LAYERS = (nn.Linear, nn.modules.conv._ConvNd, nn.RNNBase, ParametrizationList)


def buffer_slots(modules: Iterable[nn.Module]) -> list[Slot]:
    """The buffers that a checkpoint stores."""
    return [
        (module, name)
        for module in modules
        for name, buffer in module._buffers.items()
        if buffer is not None and name not in module._non_persistent_buffers_set
    ]


def tensors_of(slots: Iterable[Slot]) -> list[Tensor]:
    return [getattr(module, name).data for module, name in slots]


class Snapshot:
    """Copies of some tensors, to undo a forward pass that was redone, skipped or only counted."""

    def __init__(self, slots: Iterable[Slot]) -> None:
        self.slots = list(slots)
        self._saved = [tensor.clone() for tensor in tensors_of(self.slots)]

    def changed(self) -> list[bool]:
        pairs = zip(tensors_of(self.slots), self._saved, strict=True)
        return [not torch.equal(tensor, saved) for tensor, saved in pairs]

    def restore(self) -> None:
        for tensor, saved in zip(tensors_of(self.slots), self._saved, strict=True):
            if tensor.shape == saved.shape:
                tensor.copy_(saved)


class RunningStatistics:
    """Finds a module's running statistics: its buffers, and some of its frozen parameters.

    EMA codebooks are often stored as frozen parameters. Every frozen parameter that could be one
    is watched during the first step, and those that changed are tracked from then on.
    """

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self._frozen: list[Slot] = [
            (module, name)
            for module in modules
            if not isinstance(module, _PLAIN_LAYERS)
            for name, parameter in module._parameters.items()
            if parameter is not None and not parameter.requires_grad
        ]
        self._before_first_step = Snapshot(self._frozen) if self._frozen else None

    def slots(self, modules: Iterable[nn.Module]) -> list[Slot]:
        self._frozen = [slot for slot in self._frozen if not getattr(*slot).requires_grad]
        return [*buffer_slots(modules), *self._frozen]

    def end_step(self, ranks: Ranks) -> None:
        """Every rank must call this after each step that was not skipped."""
        if self._before_first_step is None:
            return
        changed_by_rank = ranks.gathered(self._before_first_step.changed())
        self._frozen = [
            slot
            for slot, *changed in zip(self._before_first_step.slots, *changed_by_rank, strict=True)
            if any(changed)
        ]
        self._before_first_step = None
