"""The `trainer` and `callbacks` sections as a Lightning Trainer."""

import logging
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

from lt_tts.cli.training.launch import has_outside_launcher
from lt_tts.cli.training.profilers import build_profiler
from lt_tts.errors import UserError, construct, require_choice, require_number, require_whole

_STRATEGIES = ("auto", "ddp", "ddp_find_unused_parameters_true")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def quieten_lightning() -> None:
    """Its notices advertise, or give advice that does not apply to these loaders."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")


def count_devices(section: Mapping[str, Any]) -> int:
    quieten_lightning()
    return _construct({key: section[key] for key in ("accelerator", "devices")}).num_devices


def build_trainer(
    config: Mapping[str, Any], callbacks: Sequence[Callback], can_validate: bool
) -> Trainer:
    settings = dict(config["trainer"])
    del settings["log_every_n_epochs"]
    require_choice("trainer.strategy", settings["strategy"], _STRATEGIES)
    settings["max_steps"] = -1 if settings["max_steps"] is None else settings["max_steps"]
    settings["log_every_n_steps"] = settings["log_every_n_steps"] or 0
    for name, least in (
        ("max_steps", -1),
        ("accumulate_grad_batches", 1),
        ("log_every_n_steps", 0),
    ):
        require_whole(f"trainer.{name}", settings[name], least)
    require_whole("trainer.log_every_n_epochs", config["trainer"]["log_every_n_epochs"] or 0, 0)
    require_number("trainer.gradient_clip_val", settings["gradient_clip_val"] or 0)
    for name in ("check_val_every_n_epoch", "max_epochs"):
        if settings[name] not in (None, -1):
            require_whole(f"trainer.{name}", settings[name])
    if settings["max_epochs"] is None:
        settings["max_epochs"] = -1  # or Lightning stops at 1,000 epochs
    settings["max_time"] = _duration(settings["max_time"])
    if settings["val_check_interval"] is None or isinstance(settings["val_check_interval"], float):
        settings["check_val_every_n_epoch"] = settings["check_val_every_n_epoch"] or 1
    if not can_validate or settings["val_check_interval"] == 0:
        settings |= {
            "limit_val_batches": 0,
            "val_check_interval": None,
            "check_val_every_n_epoch": 1,
        }
    if settings["benchmark"] is None:  # with a new length in each batch, it would never stop trying
        is_vocoder = config["model"]["task"] == "vocoder"
        settings["benchmark"] = is_vocoder and not settings["deterministic"]
    settings["profiler"] = build_profiler(
        settings["profiler"], Path(config["run_dir"]).expanduser()
    )
    plugins = _cluster_environment()
    if settings["precision"] in (16, "16", "16-mixed") and _is_cpu(settings["accelerator"]):
        plugins.append(MixedPrecision("16-mixed", "cpu"))  # Lightning would use bf16 instead
        settings["precision"] = None
    return _construct(
        {"enable_model_summary": False, "default_root_dir": config["run_dir"]}
        | settings
        | {
            "callbacks": [*_extra_callbacks(config["callbacks"]), *callbacks],
            "plugins": plugins,
            "logger": False,
            "enable_progress_bar": False,
            "enable_autolog_hparams": False,
        }
    )


def _construct(settings: Mapping[str, Any]) -> Trainer:
    try:
        return construct("trainer", Trainer, settings)
    except (MisconfigurationException, ModuleNotFoundError) as error:
        raise UserError(f"trainer: {error}") from error


def _is_cpu(accelerator: str) -> bool:
    return _construct({"accelerator": accelerator, "devices": 1}).strategy.root_device.type == "cpu"


def _cluster_environment() -> list[Any]:
    if not has_outside_launcher():
        return [LightningEnvironment()]  # also inside a SLURM job of one task
    if "LOCAL_RANK" in os.environ:
        return []  # Lightning recognises torchrun
    return [SLURMEnvironment(auto_requeue=False)]  # its requeue would save from inside a signal


def _extra_callbacks(section: Mapping[str, Any] | None) -> list[Callback]:
    callbacks = []
    for name, description in (section or {}).items():
        try:
            callback = instantiate(description, _convert_="all")
        except InstantiationException as error:
            raise UserError(f"callbacks.{name}: {error}") from error
        if not isinstance(callback, Callback | None):
            raise UserError(f"callbacks.{name} needs a _target_ that is a Lightning callback.")
        callbacks += [callback] if callback else []
    return callbacks


def _duration(value: Any) -> timedelta | None:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return construct("trainer.max_time", lambda **parts: timedelta(**parts), value)
    if short := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", str(value)):
        return timedelta(**{_UNITS[short[2] or "s"]: float(short[1])})
    if clock := re.fullmatch(r"(?:(\d+):)?(\d+):(\d+):(\d+)", str(value)):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    raise UserError(
        f"trainer.max_time cannot be {value!r}. Write DD:HH:MM:SS, or 90s, 30m, 12h, 2d."
    )
