"""`UserError`, and the checks and phrases that error messages share."""

import difflib
import inspect
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class UserError(Exception):
    """An error that the user can fix.

    Its message says what is wrong, where, and how to fix it. The command line prints the message
    without a traceback, and exits with status 2.
    """


class BadSampleError(UserError):
    """One example cannot be read, although the rest of its dataset can.

    If a dataset's `__getitem__` raises it, `StepLoader` reads another example instead, and
    `EvaluationLoader` skips it.

    Args:
        problem: A message, or an object whose `str` is one, that names the sample and its fault.
    """

    def __init__(self, problem: Any) -> None:
        super().__init__(problem)
        self.problem = problem


class RunChanged(UserError):
    """A command would continue a checkpoint, but changes something that the checkpoint depends on.

    Args:
        checkpoint: The checkpoint's path.
        changes: One indented line for each change.
    """

    def __init__(self, checkpoint: Path, changes: str) -> None:
        super().__init__(checkpoint, changes)
        self.checkpoint = checkpoint
        self.changes = changes

    def __str__(self) -> str:
        return (
            f"This command would continue {self.checkpoint}, but a run cannot change these:\n"
            f"{self.changes}\n"
            "Put them back to continue it, or add retrain=true to train a new run that replaces it "
            "once finished. To have both, add run_dir=<another folder>, with "
            f"init_from={self.checkpoint} if it should begin from these weights."
        )


def suggest_choice(name: object, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `name`, or else lists the choices."""
    choices = sorted(choices)
    closest = difflib.get_close_matches(str(name), choices, n=1)
    if closest:
        return f"Did you mean {closest[0]}?"
    if choices:
        return f"Choose from: {format_list(choices, 20)}."
    return ""


def format_list(items: Iterable[object], limit: int = 8) -> str:
    """Join the first `limit` items with commas, and say how many more there are."""
    names = [str(item) for item in items]
    text = ", ".join(names[:limit])
    if len(names) > limit:
        text += f" and {len(names) - limit} more"
    return text


def first_sentence(error: Exception) -> str:
    """Return the first sentence of an error's message, without its period."""
    return re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Raise a `UserError` about the setting `what` unless `value` is one of `choices`."""
    choices = list(choices)
    if value not in choices:
        raise UserError(f"{what} cannot be {value!r}. {suggest_choice(value, choices)}")


def require_whole(what: str, value: object, minimum: int = 1) -> None:
    """Raise a `UserError` unless `value` is an int (not a bool) at or above the minimum."""
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise UserError(f"{what} must be a whole number, at least {minimum}; it is {value!r}.")


def require_odd(what: str, value: int) -> None:
    """Raise a `UserError` unless `value` is a positive odd int."""
    require_whole(what, value)
    if value % 2 == 0:
        raise UserError(f"{what} must be odd; it is {value}.")


def require_number(what: str, value: object, minimum: float = 0, maximum: float = math.inf) -> None:
    """Raise a `UserError` unless `value` is a number (not a bool) within the inclusive bounds."""
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not minimum <= value <= maximum
    ):
        bounds = f"at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise UserError(f"{what} must be a number, {bounds}; it is {value!r}.")


def require_path(what: str, path: Path) -> None:
    """Raise a `UserError` that suggests a similar path unless `path` exists."""
    if not _exists(path):
        raise UserError(f"There is no {what} at {path}. {suggest_path(path)}".strip())


def suggest_path(path: Path) -> str:
    """Return a sentence of advice about a missing path, any part of which may be mistyped."""
    listed_paths = str(path).split(",")
    if all(map(_exists, listed_paths)):
        return f"Write several as [{','.join(listed_paths)}], or add -m to train on each in turn."

    corrected = Path()
    for part in path.parts:
        candidate = corrected / part
        if not _exists(candidate):
            if path.is_relative_to(candidate) and os.path.islink(candidate):  # noqa: PTH114
                return f"{candidate} is a broken link."
            names = {entry.name.casefold(): entry.name for entry in corrected.glob("[!.]*")}
            if not names:
                return ""
            closest = difflib.get_close_matches(part.casefold(), names, n=1)
            if not closest:
                return f"{corrected.absolute()} holds {format_list(sorted(names.values()), 10)}."
            candidate = corrected / names[closest[0]]
        corrected = candidate
    return f"Did you mean {corrected}?"


def _exists(path: str | Path) -> bool:
    # `Path.exists` raises an OSError for a name that is too long.
    return os.path.exists(path)  # noqa: PTH110


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or raise a `UserError` that says how to install it.

    Args:
        module: The module to import.
        extra: The extra of lt_tts that installs it.
        purpose: What needs the module, as the subject of a sentence.
    """
    try:
        return import_module(module)
    except ImportError as error:
        advice = f'In a clone of lt_tts, run: pip install ".[{extra}]"'
        raise UserError(f"{purpose} needs {module} ({error}). {advice}") from error


def check_argument_names(where: str, factory: Callable[..., Any], names: Iterable[str]) -> None:
    """Raise a `UserError` if the config section `where` has a key that `factory` does not take."""
    parameters = inspect.signature(factory).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in names:
        if name not in parameters:
            raise UserError(f"{where} has no setting {name!r}. {suggest_choice(name, parameters)}")


def construct(where: str, factory: Callable[..., T], settings: Mapping[str, Any]) -> T:
    """Return `factory(**settings)`, reporting bad settings as errors in the section `where`."""
    check_argument_names(where, factory, settings)
    try:
        return factory(**settings)
    except (UserError, TypeError, ValueError) as error:
        raise UserError(f"{where}: {error}") from error
