"""Utilities for the state of `nn.Module`s: parameters, train or eval mode, and running statistics.

*Running statistics* are the tensors that a forward pass modifies, such as the running mean of a
batch norm or the codebook of a vector quantizer.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList
from torchmetrics import Metric

from lt_tts.engine.distributed import Ranks
from lt_tts.errors import format_list

log = logging.getLogger(__name__)

#: Parameters by their names in the LightningModule.
NamedParameters = Mapping[str, nn.Parameter]

#: A module and the name of one of its tensors. Referring to a tensor in this way stays valid if a
#: forward pass replaces the tensor.
TensorRef = tuple[nn.Module, str]

# These layers hold most of a frozen network's weights, and never modify them in a forward pass.
_STATELESS_LAYERS = (nn.Linear, nn.modules.conv._ConvNd, nn.RNNBase, ParametrizationList)


# Parameters


def find_trained_modules(root: nn.Module, exclude: nn.Module | None) -> dict[str, nn.Module]:
    """Return `root.named_modules()`, without torchmetrics and without the subtree `exclude`."""
    modules: dict[str, nn.Module] = {}
    seen = {id(exclude)}

    def visit(name: str, module: nn.Module) -> None:
        seen.add(id(module))
        modules[name] = module
        for child_name, child in module._modules.items():
            if child is not None and id(child) not in seen and not isinstance(child, Metric):
                visit(f"{name}.{child_name}" if name else child_name, child)

    visit("", root)
    return modules


def named_parameters(modules: Mapping[str, nn.Module]) -> dict[str, nn.Parameter]:
    """Return the parameters of `modules`. A shared parameter appears once, under its first name."""
    by_id: dict[int, tuple[str, nn.Parameter]] = {}
    for prefix, module in modules.items():
        for name, parameter in module._parameters.items():
            if parameter is not None:
                full_name = f"{prefix}.{name}".lstrip(".")
                by_id.setdefault(id(parameter), (full_name, parameter))
    return dict(by_id.values())


def is_frozen(module: nn.Module) -> bool:
    """Return whether `module` has parameters and none of them requires a gradient."""
    parameters = list(module.parameters())
    return bool(parameters) and not any(parameter.requires_grad for parameter in parameters)


@contextmanager
def freeze_temporarily(network: nn.Module, except_in: nn.Module) -> Iterator[None]:
    """Freeze the parameters of `network` in this context, unless `except_in` shares them."""
    shared = set(except_in.parameters())
    parameters = [p for p in network.parameters() if p.requires_grad and p not in shared]
    for parameter in parameters:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)


# Train and eval mode


@contextmanager
def preserve_modes(root: nn.Module) -> Iterator[None]:
    """Restore the train or eval mode of every submodule of `root` on exit."""
    modes = [(module, module.training) for module in root.modules()]
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def find_batch_norms(network: nn.Module) -> list[Any]:
    """Return the normalization layers of `network` that track running statistics."""
    return [module for module in network.modules() if getattr(module, "track_running_stats", False)]


class TrainingModes:
    """Puts pretrained networks in train mode, and keeps their frozen parts in eval mode.

    As in Lightning, a part that the user has put in eval mode inside a network that is in train
    mode is left unchanged.
    """

    def __init__(self) -> None:
        # These modules stay in eval mode until they are unfrozen.
        self._frozen_modules: list[nn.Module] = []

    def train_if_in_eval_mode(self, module: nn.Module) -> None:
        """Switch `module` to train mode if all of it is in eval mode, apart from any adapters.

        `from_pretrained` and `lt_tts.load` return networks in that state. peft then adds its layers
        in train mode.
        """
        if not _has_part_in_train_mode(module):
            self._train_unless_frozen(module)

    def eval_frozen_batch_norms(self, network: nn.Module) -> None:
        """Put frozen batch norms in eval mode, so that their running statistics stay fixed too."""
        for norm in find_batch_norms(network):
            if is_frozen(norm):
                norm.eval()
                self._frozen_modules.append(norm)

    def train_unfrozen_modules(self) -> None:
        """Switch the modules that have been unfrozen since the last call to train mode."""
        modules = self._frozen_modules
        self._frozen_modules = []
        for module in modules:
            self._train_unless_frozen(module)

    def _train_unless_frozen(self, module: nn.Module) -> None:
        if is_frozen(module):
            self._frozen_modules.append(module)
            return
        module.training = True
        for child in module.children():
            self._train_unless_frozen(child)


def _has_part_in_train_mode(module: nn.Module) -> bool:
    if type(module).__module__.startswith("peft."):
        is_wrapper = hasattr(type(module), "get_base_model")
        return is_wrapper and _has_part_in_train_mode(module.get_base_model())  # type: ignore[operator]
    return module.training or any(map(_has_part_in_train_mode, module.children()))


def warn_about_eval_mode(modules: dict[str, nn.Module]) -> None:
    """Warn about trainable modules that are in eval mode. Only the outermost ones are listed."""
    names: list[str] = []
    for name, module in modules.items():
        if module.training or any(name.startswith(f"{parent}.") for parent in names):
            continue
        if any(parameter.requires_grad for parameter in module.parameters()):
            names.append(name)
    if names:
        log.warning(
            "These modules are trained in eval mode, with no dropout and with fixed statistics: "
            "%s. If that is not intended, call train() on them.",
            format_list(names),
        )


# Running statistics


def find_buffers(modules: Iterable[nn.Module]) -> list[TensorRef]:
    """Return references to the persistent buffers of `modules`."""
    refs = []
    for module in modules:
        for name, buffer in module._buffers.items():
            if buffer is not None and name not in module._non_persistent_buffers_set:
                refs.append((module, name))
    return refs


def get_tensors(refs: Iterable[TensorRef]) -> list[Tensor]:
    """Return the data of the tensors that `refs` currently refer to."""
    return [getattr(module, name).data for module, name in refs]


class Snapshot:
    """A copy of running statistics, with which the effects of a forward pass can be undone.

    Args:
        refs: The tensors to copy.
    """

    def __init__(self, refs: Iterable[TensorRef]) -> None:
        self.refs = list(refs)
        self._copies = [tensor.clone() for tensor in get_tensors(self.refs)]

    def changed(self) -> list[bool]:
        """Return, for each tensor, whether it differs from its copy."""
        pairs = zip(get_tensors(self.refs), self._copies, strict=True)
        return [not torch.equal(tensor, copy) for tensor, copy in pairs]

    def restore(self) -> None:
        """Write the copies back. A tensor whose shape has changed is left as it is."""
        for tensor, copy in zip(get_tensors(self.refs), self._copies, strict=True):
            if tensor.shape == copy.shape:
                tensor.copy_(copy)


class RunningStatistics:
    """Finds a module's running statistics: its buffers, and some of its frozen parameters.

    EMA codebooks are often stored as frozen parameters. Every frozen parameter that could be one is
    watched during the first step, and those that change count as running statistics from then on.

    Args:
        modules: All submodules of the module that is being trained.
    """

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self._frozen: list[TensorRef] = []
        for module in modules:
            if isinstance(module, _STATELESS_LAYERS):
                continue
            for name, parameter in module._parameters.items():
                if parameter is not None and not parameter.requires_grad:
                    self._frozen.append((module, name))
        self._initial_values = Snapshot(self._frozen) if self._frozen else None

    def find(self, modules: Iterable[nn.Module]) -> list[TensorRef]:
        """Return the running statistics. A parameter that has been unfrozen is no longer one."""
        self._frozen = [
            (module, name)
            for module, name in self._frozen
            if not getattr(module, name).requires_grad
        ]
        return find_buffers(modules) + self._frozen

    def end_step(self, ranks: Ranks) -> None:
        """Stop tracking the frozen parameters that the first step did not change on any rank.

        Call this on all ranks after every step that was not skipped.
        """
        if self._initial_values is None:
            return
        changed_by_rank = ranks.all_gather(self._initial_values.changed())
        self._frozen = []
        for index, ref in enumerate(self._initial_values.refs):
            if any(changed[index] for changed in changed_by_rank):
                self._frozen.append(ref)
        self._initial_values = None
