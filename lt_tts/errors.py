"""Errors that a user can mend, and the wording they share."""

import difflib
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class UserError(Exception):
    """Says what is wrong, where, and how to mend it. The command line shows no traceback."""


def suggestion(name: object, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {abridged(choices, 20)}." if choices else ""


def abridged(items: Iterable[object], most: int = 8) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def first_sentence(error: Exception) -> str:
    """Of a library's long message, without its full stop."""
    return re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        raise UserError(f"{what} cannot be {value!r}. {suggestion(value, choices)}")


def require_whole(what: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UserError(f"{what} must be a whole number, at least {least}; it is {value!r}.")


def require_odd(what: str, value: int) -> None:
    require_whole(what, value)
    if value % 2 == 0:
        raise UserError(f"{what} must be odd; it is {value}.")


def require_number(what: str, value: object, least: float = 0, most: float = float("inf")) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        bounds = f"at least {least}" if most == float("inf") else f"from {least} to {most}"
        raise UserError(f"{what} must be a number, {bounds}; it is {value!r}.")


def require_path(what: str, path: Path) -> None:
    if not os.path.exists(path):  # noqa: PTH110 (Path's raises on a name that is too long)
        raise UserError(f"There is no {what} at {path}. {path_advice(path)}".strip())


def path_advice(path: Path) -> str:
    """Any part of a path may be the mistyped one."""
    if all(map(os.path.exists, parts := str(path).split(","))):
        return f"Write several as [{','.join(parts)}], or add -m to train on each in turn."
    nearest = Path()
    for part in path.parts:
        if not os.path.exists(nearest / part):  # noqa: PTH110
            if path.is_relative_to(nearest / part) and os.path.islink(nearest / part):  # noqa: PTH114
                return f"{nearest / part} is a broken link."
            names = {entry.name.casefold(): entry.name for entry in nearest.glob("[!.]*")}
            if not (close := difflib.get_close_matches(part.casefold(), names, n=1)):
                held = abridged(sorted(names.values()), 10)
                return f"{nearest.absolute()} holds {held}." if held else ""
            part = names[close[0]]
        nearest /= part
    return f"Did you mean {nearest}?"


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f'In a clone of lt_tts, run: pip install ".[{extra}]"'
        raise UserError(f"{purpose} needs {module} ({error}). {remedy}") from error


def construct(where: str, factory: Callable[..., T], settings: Mapping[str, Any]) -> T:
    """Call `factory(**settings)`, blaming the config section `where` for bad settings."""
    parameters = inspect.signature(factory).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for key in settings:
            if key not in parameters:
                raise UserError(f"{where} has no setting {key!r}. {suggestion(key, parameters)}")
    try:
        return factory(**settings)
    except (UserError, TypeError, ValueError) as error:
        raise UserError(f"{where}: {error}") from error
