"""`lt-tts train`: composes configs with Hydra, then hands each on as plain data."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lt_tts.cli.recipes import CONFIG_FOLDER, IS_CHECKOUT
from lt_tts.cli.training.launch import run_job
from lt_tts.cli.training.overrides import explain, quote_paths, swept_values
from lt_tts.cli.training.sweep import Sweep
from lt_tts.data.config import corpus_paths
from lt_tts.data.readers import corpus_name
from lt_tts.errors import UserError
from lt_tts.files import safe_name

CONFIGS = str(CONFIG_FOLDER) if IS_CHECKOUT else "pkg://lt_tts.conf"

# ${unless:a,b} is b, but null once a is set: asking for epochs turns the default in steps off.
OmegaConf.register_new_resolver(
    "unless", lambda other, default: default if other is None else None, replace=True
)
_BEST_WHEN_HIGH = ("val/voicing_f1", "val/stoi", "val/pesq", "val/alignment", "val/accuracy")
OmegaConf.register_new_resolver(
    "best_end", lambda monitor: "max" if monitor in _BEST_WHEN_HIGH else "min", replace=True
)


def run(arguments: Sequence[str]) -> int:
    arguments = quote_paths(arguments)
    single: list[dict[str, Any]] = []
    sweep = Sweep()

    @hydra.main(config_path=CONFIGS, config_name="config", version_base="1.3")
    def on_config(composed: DictConfig) -> float | None:
        config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
        job = HydraConfig.get()
        name = _default_name(job.runtime.choices, config["data"])
        if job.mode == RunMode.MULTIRUN:
            return sweep.run(config, name, swept_values(arguments, job.overrides.task))
        single.append(config | {"run_dir": str(config["run_dir"] or Path("runs", name))})
        return None

    with tempfile.TemporaryDirectory() as scratch:
        OmegaConf.register_new_resolver("scratch_dir", lambda: scratch, replace=True)
        os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises, and does not print and exit
        original, sys.argv = sys.argv, ["lt-tts train", *arguments]
        try:
            on_config()
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(explain(error, arguments, CONFIGS)) from error
        finally:
            sys.argv = original
            sweep.report()
    # Outside Hydra, whose presence changes how Lightning starts processes.
    return run_job(single[0]) if single else sweep.exit_status


def _default_name(choices: Any, data: dict[str, Any]) -> str:
    names = "+".join(corpus_name(path) for path in corpus_paths(data["path"]))
    if voice := data.get("mels_from"):  # or it would meet the run that it is to fine-tune
        names += f"-for-{Path(str(voice)).stem}"
    return f"{safe_name(choices['experiment'] or choices['model'])}-{safe_name(names)[:150]}"
