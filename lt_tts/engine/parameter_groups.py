"""Selecting parameters by their names, for weight decay and for the learning rates of layers."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import NamedTuple

from lt_tts.engine.update_config import UpdateConfig
from lt_tts.errors import UserError, format_list


class GroupKey(NamedTuple):
    """What the parameters of one of the default optimizer's groups have in common."""

    #: The group's learning rate, as a multiple of the optimizer's.
    factor: float
    has_no_decay: bool


def assign_groups(role: str, config: UpdateConfig, names: Sequence[str]) -> dict[str, GroupKey]:
    """Return the group of each parameter, given the names of all that the network may train."""
    no_decay = match_names(role, "no_weight_decay", config.no_weight_decay or (), names)
    factors = dict.fromkeys(names, 1.0)
    for pattern, factor in (config.lr_factors or {}).items():
        factors |= dict.fromkeys(match_names(role, "lr_factors", pattern, names), float(factor))
    if config.layer_decay is not None:
        layers = _list_layers(role, config.layers or (), names)
        for depth, layer in enumerate(reversed(layers), start=1):
            for name in layer:
                factors[name] *= config.layer_decay**depth
    return {name: GroupKey(factors[name], name in no_decay) for name in names}


def match_names(
    role: str, setting: str, patterns: str | Sequence[str], names: Iterable[str]
) -> set[str]:
    """Return the parameter names that match a glob pattern, or whose parent modules do.

    Patterns omit the leading role, so `stages.3` matches `generator.stages.3.bias`. A pattern that
    matches nothing raises an error that mentions `setting`.
    """
    if isinstance(patterns, str):
        patterns = [patterns]
    short_names = {name: name.removeprefix(f"{role}.") for name in names}
    all_matches = set()
    for pattern in patterns:
        matches = {
            name
            for name, short_name in short_names.items()
            if fnmatchcase(short_name, str(pattern)) or fnmatchcase(short_name, f"{pattern}.*")
        }
        if not matches:
            stride = max(1, len(short_names) // 6)
            examples = list(short_names.values())[::stride]
            raise UserError(
                f"The {role}'s {setting} pattern {pattern!r} matches no parameter. "
                f"They have names such as {format_list(examples)}."
            )
        all_matches |= matches
    return all_matches


def _list_layers(role: str, patterns: str | Sequence[str], names: Sequence[str]) -> list[list[str]]:
    """Return the parameter names of each layer. A pattern for a list gives a layer per member."""
    layers = []
    seen: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = match_names(role, "layers", pattern, names)
        if matches & seen:
            raise UserError(
                f"The {role}'s layers pattern {pattern!r} matches {min(matches & seen)}, as an "
                "earlier one does. List each layer once."
            )
        seen |= matches
        members: dict[int, list[str]] = {}
        for name in matches:
            index = _find_member_index(name.removeprefix(f"{role}."), str(pattern))
            members.setdefault(index, []).append(name)
        layers += [members[index] for index in sorted(members)]
    return layers


def _find_member_index(name: str, pattern: str) -> int:
    """Return the number in `name` that follows the module that `pattern` matches, or -1."""
    parts = name.split(".")
    parents = accumulate(parts, lambda parent, part: f"{parent}.{part}")
    for parent, child in zip(parents, parts[1:], strict=False):
        if fnmatchcase(parent, pattern.removesuffix(".*")):
            return int(child) if child.isdecimal() else -1
    return -1
