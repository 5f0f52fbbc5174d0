"""From a command line to each job's config as plain data, with Hydra."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.initialize import get_gh_backup, restore_gh_from_backup
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lt_tts.data.config import corpus_paths
from lt_tts.data.readers import corpus_name
from lt_tts.errors import UserError
from lt_tts.files import safe_name
from lt_tts.training.overrides import explain
from lt_tts.training.recipes import CONFIGS, drop_replaced_settings

# ${unless:a,b} is b, but null once a is set: asking for epochs turns the default in steps off.
OmegaConf.register_new_resolver(
    "unless", lambda other, default: default if other is None else None, replace=True
)


def for_each_job(arguments: Sequence[str], run: Callable[[dict[str, Any], str], Any]) -> None:
    """Call `run(config, default name)`. A launcher may pickle it, to call it elsewhere."""

    @hydra.main(config_path=CONFIGS, config_name="config", version_base="1.3")
    def on_config(composed: DictConfig) -> Any:
        config: Any = OmegaConf.to_container(composed, resolve=True)
        drop_replaced_settings(config, HydraConfig.get())
        return run(config, _default_name(HydraConfig.get().runtime.choices, config))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises, and does not print and exit
    callers = sys.argv, get_gh_backup()  # the caller may be a Hydra program itself
    sys.argv = ["lt-tts train", *arguments]
    GlobalHydra.instance().clear()
    try:
        on_config()
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(explain(error, arguments)) from error
    except yaml.YAMLError as error:
        raise UserError(f"A config file is not valid YAML: {error}") from error
    finally:
        sys.argv = callers[0]
        restore_gh_from_backup(callers[1])


def _default_name(choices: Any, config: dict[str, Any]) -> str:
    data = config["data"]
    corpus = "+".join(corpus_name(path) for path in corpus_paths(data.get("path")))
    if "train" in data or "_target_" in data:
        corpus = choices["data"]
    # These would otherwise meet the ordinary run of the same model and corpus.
    if voice := data.get("mels_from"):
        corpus += f"-for-{Path(str(voice)).stem}"
    suffix = "-overfit" if config["trainer"].get("overfit_batches") else ""
    if config["is_debug"]:
        suffix = time.strftime("-debug-%Y%m%d-%H%M%S")
    model = choices["experiment"] or choices["model"]
    return f"{safe_name(model)}-{safe_name(corpus)[:150]}{suffix}"
