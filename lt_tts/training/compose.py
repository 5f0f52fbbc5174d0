"""Composing each job's config from the command line with Hydra, and explaining Hydra's errors."""

import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.initialize import get_gh_backup, restore_gh_from_backup
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lt_tts.artifacts.class_names import convert_config, iter_descriptions
from lt_tts.data.config import list_corpus_paths
from lt_tts.data.readers import corpus_name
from lt_tts.errors import UserError, suggest_choice
from lt_tts.files import safe_name
from lt_tts.settings import CHECKPOINT_SYNONYMS, explain_checkpoint_synonym
from lt_tts.training.recipes import CONFIGS, apply_class_replacements, flatten, load_recipe

_PATH_KEYS = (
    "run_dir",
    "resume",
    "ckpt_path",
    "init_from",
    "data.path",
    "data.test_ids",
    "data.validation_ids",
    "data.cache_dir",
    "data.durations",
    "data.mels_from",
)
_GROUPS = ("model", "experiment", "logger", "callbacks", "data", "trainer", "debug")

# ${unless:a,b} is b, or null if a is set. With it, a limit in epochs turns off the one in steps.
OmegaConf.register_new_resolver(
    "unless", lambda other, default: default if other is None else None, replace=True
)


def for_each_job(arguments: Sequence[str], run: Callable[[dict[str, Any], str], Any]) -> None:
    """Compose the config of each job that the arguments ask for, and pass it to `run`.

    Args:
        arguments: The command line, after `prepare_arguments`.
        run: Takes the config as plain data, and the run's default name. A Hydra launcher may
            pickle it, to call it in another process.
    """

    @hydra.main(config_path=CONFIGS, config_name="config", version_base="1.3")
    def on_config(composed: DictConfig) -> Any:
        config: Any = OmegaConf.to_container(composed, resolve=True)
        for section in ("model", "data", "trainer", "logger"):
            if not isinstance(config.get(section), dict):
                raise UserError(f"The config has no {section} section. Add {section}=NAME.")
        apply_class_replacements(config, HydraConfig.get())
        config = convert_config(config, to="_target_")
        return run(config, _make_default_name(HydraConfig.get().runtime.choices, config))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, and does not exit.
    # The caller may be a Hydra program itself.
    caller_argv = sys.argv
    caller_hydra = get_gh_backup()
    sys.argv = ["lt-tts train", *arguments]
    GlobalHydra.instance().clear()
    try:
        on_config()
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain_hydra_error(error, arguments)) from error
    except yaml.YAMLError as error:
        raise UserError(f"A config file is not valid YAML: {error}") from error
    finally:
        sys.argv = caller_argv
        restore_gh_from_backup(caller_hydra)


def _make_default_name(choices: Any, config: dict[str, Any]) -> str:
    """Return the name of the run's folder if `run_dir` is not set: its recipe and its corpus."""
    data = config["data"]
    corpus = "+".join(corpus_name(path) for path in list_corpus_paths(data.get("path")))
    if "train" in data or "_target_" in data:
        corpus = choices["data"]

    # These kinds of run must not share a folder with the ordinary run of their model and corpus.
    if data.get("mels_from"):
        corpus += f"-for-{Path(str(data['mels_from'])).stem}"
    suffix = ""
    if config.get("is_debug"):
        suffix = time.strftime("-debug-%Y%m%d-%H%M%S")
    elif config["trainer"].get("overfit_batches"):
        suffix = "-overfit"

    recipe = choices["experiment"] or choices["model"]
    return f"{safe_name(recipe)}-{safe_name(corpus)[:150]}{suffix}"


def prepare_arguments(arguments: Sequence[str]) -> list[str]:
    """Rewrite the overrides that Hydra would reject although their meaning is clear.

    Paths are quoted, because Hydra's grammar rejects `~`, `=`, `(`, commas and accents. And
    `+model.<part>._target_=` is allowed whether or not the recipe has a `_target_` there.
    """
    is_sweep = any(
        argument in ("-m", "--multirun") or argument.startswith("sweep=") for argument in arguments
    )
    prepared = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if key.lstrip("+") in _PATH_KEYS and value and value[0] not in "'\"":
            argument = f"{key}={_quote_path(value, is_sweep)}"
        elif key.startswith("+model.") and key.endswith("._target_"):
            argument = f"+{argument}"
        prepared.append(argument)
    return prepared


def _quote_path(value: str, is_sweep: bool) -> str:
    """Quote a path, or each path of a list or a sweep. A path that exists is never split."""
    # `Path.expanduser` raises an error for an unknown user.
    if not os.path.lexists(os.path.expanduser(value)):  # noqa: PTH111
        # A comma inside brackets belongs to a list, and one inside braces to a pattern of shards.
        choices = re.split(r",(?![^\[]*\]|[^{]*\})", value)
        if is_sweep and len(choices) > 1:
            return ",".join(_quote_path(choice, is_sweep=False) for choice in choices)
        if value.startswith("[") and value.endswith("]"):
            items = re.findall(r"""\s*('[^']*'|"[^"]*"|(?:\{[^}]*\}|[^,])*)""", value[1:-1])
            paths = [_quote_path(item.strip(), is_sweep=False) for item in items if item]
            return f"[{','.join(paths)}]"
    if value == "null" or value.startswith(("'", '"')):
        return value
    return QuotedString(value, Quote.single).with_quotes()


def parse_overrides(arguments: Sequence[str]) -> list[Override]:
    """Parse the `key=value` arguments of a command line, skipping its flags."""
    overrides = [item for item in arguments if "=" in item and not item.startswith("-")]
    return OverridesParser.create().parse_overrides(overrides)


def _explain_hydra_error(error: Exception, arguments: Sequence[str]) -> str:
    if isinstance(error, MissingConfigException):
        missing = error.missing_cfg_file or ""
        if re.match("hydra/(sweeper/optuna|launcher/(joblib|submitit))", missing):
            return f'{missing} is a plugin. In a clone of lt_tts, run: pip install ".[sweep]"'
        group, _, name = missing.rpartition("/")
        return f"There is no {group} called {name!r}. {suggest_choice(name, error.options or ())}"
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read {error.override!r}. Write key=value, and put quotes around a value with "
            "unusual characters: \"key='value'\"."
        )
    unknown_key = re.match(r"Could not override '([^']+)'", str(error))
    if unknown_key:
        return _explain_unknown_key(unknown_key[1], arguments) or str(error).strip()
    return str(error).strip()


def _explain_unknown_key(key: str, arguments: Sequence[str]) -> str | None:
    name = key.removeprefix("checkpoint.")
    if name in CHECKPOINT_SYNONYMS:
        return explain_checkpoint_synonym(name)
    for override in parse_overrides(arguments):
        if override.key_or_group == key:
            message = _explain_name_override(override)
            if message:
                return message

    choices = [item.split(",")[0] for item in arguments if item.partition("=")[0] in _GROUPS]
    try:
        known_keys = [*flatten(load_recipe(*choices)), *_GROUPS, "sweep"]
    except HydraException:  # A choice is one of the user's own files.
        return None
    return (
        f"There is no setting {key}. {suggest_choice(key, known_keys)} "
        f"To add it all the same, write +{key}=..."
    )


def _explain_name_override(override: Override) -> str | None:
    """Return the `_target_` to write in place of an override such as `model.generator.name=x`."""
    value: Any = override.value()
    if override.is_choice_sweep():
        value = ",".join(override.sweep_string_iterator())
    elif isinstance(value, QuotedString):
        value = value.text
    for part in reversed(override.key_or_group.split(".")):
        value = {part: value}
    if not isinstance(value.get("model"), dict):
        return None

    # With this task, `loss` and `metrics` count as descriptions too.
    for where, description, known in iter_descriptions(value["model"] | {"task": "classifier"}):
        if "name" not in description:
            continue
        paths = []
        for name in str(description["name"]).split(","):
            if name not in known.paths and "." not in name:
                advice = suggest_choice(name, known.paths)
                return f"Write {where}._target_, not name. No class is called {name!r}. {advice}"
            paths.append(known.paths.get(name, name))
        return (
            f"Recipes name a class with _target_, not name. Write {where}._target_="
            f"{','.join(paths)}, and any arguments for it: the recipe's are then dropped, except "
            "an optimizer's lr."
        )
    return None
