"""The command line's overrides: quoting them, reading them, and explaining Hydra's refusals."""

import os
import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException

from lt_tts.errors import suggestion
from lt_tts.training.flat_config import flatten
from lt_tts.training.recipes import recipe

_PATH_KEYS = ["run_dir", "resume", "ckpt_path", "init_from", "data.path", "data.test_ids"]
_PATH_KEYS += ["data.validation_ids", "data.cache_dir", "data.durations", "data.mels_from"]
_GROUPS = ("model", "experiment", "logger", "callbacks", "data", "trainer", "debug")
#: Names that users try under `checkpoint`, where the nearest spelling is the wrong setting.
_CHECKPOINT_HINTS = {"keep_best": "save_top_k", "every_n_steps": "every_n_train_steps"}


def quote_paths(arguments: Sequence[str]) -> list[str]:
    """Hydra's grammar stumbles on `~`, `=`, `(`, commas and accents, all ordinary in a path."""
    sweeping = any(a in ("-m", "--multirun") or a.startswith("sweep=") for a in arguments)
    quoted = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if key.lstrip("+") in _PATH_KEYS and value and value[0] not in "'\"":
            argument = f"{key}={_quoted(value, sweeping)}"
        quoted.append(argument)
    return quoted


def _quoted(value: str, sweeping: bool) -> str:
    if not os.path.lexists(os.path.expanduser(value)):  # noqa: PTH111 (Path's can raise)
        if sweeping and len(choices := re.split(r",(?![^\[]*\])", value)) > 1:
            return ",".join(_quoted(choice, sweeping=False) for choice in choices)
        if value.startswith("[") and value.endswith("]"):
            paths = filter(None, re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]*)""", value[1:-1]))
            return f"[{','.join(_quoted(path.strip(), sweeping=False) for path in paths)}]"
    if value == "null" or value.startswith(("'", '"')):
        return value
    return QuotedString(value, Quote.single).with_quotes()


def swept_values(arguments: Sequence[str], job_overrides: Sequence[str]) -> dict[str, str]:
    """The overrides that set this job apart from the others of its sweep."""
    fixed = {o.key_or_group for o in _parse(arguments) if not o.is_sweep_override()}
    return {
        override.key_or_group: override.get_value_string().strip("'")
        for override in _parse(job_overrides)
        if override.key_or_group not in fixed
    }


def explain(error: Exception, arguments: Sequence[str]) -> str:
    if isinstance(error, MissingConfigException):
        missing = error.missing_cfg_file or ""
        if re.match("hydra/(sweeper/optuna|launcher/(joblib|submitit))", missing):
            return f'{missing} is a plugin. In a clone of lt_tts, run: pip install ".[sweep]"'
        group, _, name = missing.rpartition("/")
        return f"There is no {group} called {name!r}. {suggestion(name, error.options or ())}"
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read {error.override!r}. Write key=value, and put quotes round a value with "
            "unusual characters: \"key='value'\"."
        )
    unknown = re.match(r"Could not override '([^']+)'", str(error))
    if unknown and (hint := checkpoint_hint(unknown[1])):
        return hint
    if unknown and (keys := _known_keys(arguments)):
        return (
            f"There is no setting {unknown[1]}. {suggestion(unknown[1], keys)} "
            f"To add it all the same, write +{unknown[1]}=..."
        )
    return str(error).strip()


def checkpoint_hint(key: str) -> str | None:
    """The error message for a key that ModelCheckpoint knows by another name."""
    if name := _CHECKPOINT_HINTS.get(key.removeprefix("checkpoint.")):
        return f"There is no setting {key}. Write checkpoint.{name}, as in ModelCheckpoint."
    return None


def _parse(arguments: Sequence[str]) -> list[Override]:
    overrides = [a for a in arguments if "=" in a and not a.startswith("-")]
    return OverridesParser.create().parse_overrides(overrides)


def _known_keys(arguments: Sequence[str]) -> list[str]:
    choices = [a.split(",")[0] for a in arguments if a.partition("=")[0] in _GROUPS]
    try:
        return [*flatten(recipe(*choices)), *_GROUPS, "sweep"]
    except HydraException:
        return []
