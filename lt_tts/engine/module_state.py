"""Choosing parameters by name: which train, and which escape weight decay."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList
from torchmetrics import Metric

from lt_tts.engine.distributed import Ranks
from lt_tts.errors import UserError, abridged


def trained_modules(root: nn.Module, left_out: nn.Module | None) -> dict[str, nn.Module]:
    """`root.named_modules()`, without metrics and without `left_out`, the weight average."""
    modules: dict[str, nn.Module] = {}
    seen = {id(left_out)}

    def visit(name: str, module: nn.Module) -> None:
        seen.add(id(module))
        modules[name] = module
        for child_name, child in module._modules.items():
            if child is not None and id(child) not in seen and not isinstance(child, Metric):
                visit(f"{name}.{child_name}" if name else child_name, child)

    visit("", root)
    return modules


def named_parameters(modules: Mapping[str, nn.Module]) -> dict[str, nn.Parameter]:
    """Each parameter of `modules` once, under the first name that it has."""
    named: dict[int, tuple[str, nn.Parameter]] = {}
    for prefix, module in modules.items():
        for name, parameter in module._parameters.items():
            if parameter is not None:
                named.setdefault(id(parameter), (f"{prefix}.{name}".lstrip("."), parameter))
    return dict(named.values())


@contextmanager
def frozen(network: nn.Module, but: nn.Module) -> Iterator[None]:
    """What is computed within gives `network` no gradients, except in what it shares with `but`."""
    shared = set(but.parameters())
    parameters = [p for p in network.parameters() if p.requires_grad and p not in shared]
    for parameter in parameters:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)


def matching(
    role: str, setting: str, patterns: str | Sequence[str], names: Iterable[str]
) -> set[str]:
    """The `names` that a glob matches, by their own name or by that of a module that holds them.

    Patterns leave out the leading `role`: `stages.3` matches `generator.stages.3.bias`.
    """
    short_names = {name: name.removeprefix(f"{role}.") for name in names}
    matched = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = {
            name
            for name, short in short_names.items()
            if fnmatchcase(short, str(pattern)) or fnmatchcase(short, f"{pattern}.*")
        }
        if not found:
            examples = list(short_names.values())[:: max(1, len(short_names) // 6)]
            raise UserError(
                f"The {role}'s {setting} pattern {pattern!r} matches no parameter. "
                f"They have names such as {abridged(examples)}."
            )
        matched |= found
    return matched


# Which modules are in train mode and which in eval mode.

log = logging.getLogger(__name__)


@contextmanager
def modes_kept(root: nn.Module) -> Iterator[None]:
    """Put every module back in the train or eval mode that it had."""
    modes = [(module, module.training) for module in root.modules()]
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def batch_norms(network: nn.Module) -> list[Any]:
    return [module for module in network.modules() if getattr(module, "track_running_stats", False)]


def is_frozen(module: nn.Module) -> bool:
    parameters = list(module.parameters())
    return bool(parameters) and not any(parameter.requires_grad for parameter in parameters)


class TrainingModes:
    """Puts pretrained networks in train mode, and keeps their frozen parts in eval mode.

    A part that the user put in eval mode inside a network in train mode is left alone, as
    Lightning leaves it.
    """

    def __init__(self) -> None:
        self._held: list[nn.Module] = []

    def train_if_in_eval_mode(self, module: nn.Module) -> None:
        """`from_pretrained` and `lt_tts.load` return a whole network in eval mode."""
        if not any(part.training for part in module.modules()):
            self._train_unless_frozen(module)

    def hold_frozen_batch_norms(self, network: nn.Module) -> None:
        """They would otherwise go on changing through their running statistics."""
        for norm in filter(is_frozen, batch_norms(network)):
            self._held.append(norm.eval())

    def release_unfrozen(self) -> None:
        held, self._held = self._held, []
        for module in held:
            self._train_unless_frozen(module)

    def _train_unless_frozen(self, module: nn.Module) -> None:
        if is_frozen(module):
            self._held.append(module)
            return
        module.training = True
        for child in module.children():
            self._train_unless_frozen(child)


def warn_of_eval_mode(modules: dict[str, nn.Module]) -> None:
    """Name the outermost of `modules` that are trained in eval mode."""
    names: list[str] = []
    for name, module in modules.items():
        if module.training or name.startswith(tuple(f"{outer}." for outer in names)):
            continue
        if any(parameter.requires_grad for parameter in module.parameters()):
            names.append(name)
    if names:
        log.warning(
            "These modules are trained in eval mode, with no dropout and with fixed statistics: "
            "%s. If that is not intended, call train() on them.",
            abridged(names),
        )


# Running statistics: the tensors that a forward pass changes, such as a batch norm's mean.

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
