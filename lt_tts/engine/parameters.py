"""Choosing parameters by name: which train, and which escape weight decay."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase

from torch import nn
from torchmetrics import Metric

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
