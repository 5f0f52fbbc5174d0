"""The `trainer` and `callbacks` sections as a Lightning Trainer."""

import logging
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

from lt_tts.artifacts.registry import import_object, instantiate
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.errors import UserError, construct, require_choice, require_number, require_whole
from lt_tts.training.config import RunConfig
from lt_tts.training.environment import has_outside_launcher
from lt_tts.training.profilers import build_profiler

_STRATEGIES = ("auto", "ddp", "ddp_find_unused_parameters_true")
_DEBUGGING = ("overfit_batches", "detect_anomaly")  # null leaves Lightning's default
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_INAPPLICABLE_ADVICE = (
    "LeafSpec",
    "does not have many workers",
    "is smaller than the logging interval",
    "command is available on your system but is not used",
    "GPU available but not used",
    "but have no `val_dataloader`",
    "Checkpoint directory .* exists and is not empty",
    r"following callbacks: \['Timer'\]",  # max_time may be dropped on a resume
    r"module\(s\) in eval mode",  # the engine names those among them that are trained
)


def quieten_lightning() -> None:
    """Hide Lightning's notices and the advice that does not apply. Callbacks may still print."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in ("callbacks", "utilities.rank_zero"):
        logging.getLogger(f"lightning.pytorch.{name}").setLevel(logging.INFO)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_is_wanted)
    for message in _INAPPLICABLE_ADVICE:
        warnings.filterwarnings("ignore", message=f".*{message}")


def _is_wanted(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or Path(record.pathname).parent.name == "callbacks"


def count_devices(section: Mapping[str, Any]) -> int:
    quieten_lightning()
    return _construct({key: section[key] for key in ("accelerator", "devices")}).num_devices


def first_device(section: Mapping[str, Any]) -> torch.device:
    """The first GPU that the run will use, if it uses any."""
    if section["accelerator"] == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    devices = section["devices"]
    return torch.device("cuda", devices[0] if isinstance(devices, list) else 0)


def build_trainer(
    config: RunConfig, callbacks: Sequence[Callback], can_validate: bool, fixed_shapes: bool
) -> Trainer:
    given = {k: v for k, v in config.trainer.items() if v is not None or k not in _DEBUGGING}
    settings = {k: instantiate(f"trainer.{k}", v) for k, v in given.items() if k != "_target_"}
    require_whole("trainer.log_every_n_epochs", settings.pop("log_every_n_epochs") or 0, 0)
    if isinstance(settings["strategy"], str):
        require_choice("trainer.strategy", settings["strategy"], _STRATEGIES)
    if steps := settings.pop("fast_dev_run", 0):  # Lightning's own would drop our logs
        limits = ("max_steps", "limit_val_batches", "limit_test_batches")
        settings |= dict.fromkeys(limits, 1 if steps is True else steps) | {"max_epochs": None}
    settings["max_steps"] = -1 if settings["max_steps"] is None else settings["max_steps"]
    settings["log_every_n_steps"] = settings["log_every_n_steps"] or 0
    for name, least in (
        ("max_steps", -1),
        ("accumulate_grad_batches", 1),
        ("log_every_n_steps", 0),
    ):
        require_whole(f"trainer.{name}", settings[name], least)
    require_number("trainer.gradient_clip_val", settings["gradient_clip_val"] or 0)
    for name in ("check_val_every_n_epoch", "max_epochs"):
        if settings[name] not in (None, -1):
            require_whole(f"trainer.{name}", settings[name])
    if settings["max_epochs"] is None:
        settings["max_epochs"] = -1  # or Lightning stops at 1,000 epochs
    settings["max_time"] = parse_duration("trainer.max_time", settings["max_time"])
    if settings["max_time"] == timedelta(0):
        raise UserError("trainer.max_time is 0, so nothing would train. Set null for no limit.")
    if settings["val_check_interval"] is None or isinstance(settings["val_check_interval"], float):
        settings["check_val_every_n_epoch"] = settings["check_val_every_n_epoch"] or 1
    if not can_validate or settings["val_check_interval"] == 0:
        settings |= {
            "limit_val_batches": 0,
            "val_check_interval": None,
            "check_val_every_n_epoch": 1,
        }
    if settings["benchmark"] is None:  # with a new length in each batch, it would never stop trying
        settings["benchmark"] = fixed_shapes and not settings["deterministic"]
    settings["profiler"] = build_profiler(settings["profiler"], config.run_dir)
    plugins = [*_cluster_environment(), *(settings.get("plugins") or ())]
    if settings["precision"] in (16, "16", "16-mixed") and _is_cpu(settings["accelerator"]):
        plugins.append(MixedPrecision("16-mixed", "cpu"))  # Lightning would use bf16 instead
        settings["precision"] = None
    defaults = {"enable_model_summary": False, "enable_autolog_hparams": False}
    settings = defaults | {"default_root_dir": config.run_dir} | settings
    settings["logger"] = _instances("logger", settings.get("logger"), Logger) or False
    extra = _extra_callbacks(config.callbacks)
    extra += _instances("callbacks", settings.get("callbacks"), Callback)
    for callback in extra:
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            callback.dirpath = str(RunFolder(config.run_dir).checkpoints.resolve())
    settings["enable_progress_bar"] = any(isinstance(each, ProgressBar) for each in extra)
    callbacks = [*extra, *callbacks]
    trainer = import_object("trainer", given.get("_target_", "lightning.Trainer"))
    return _construct(settings | {"callbacks": callbacks, "plugins": plugins}, trainer)


def _construct(settings: Mapping[str, Any], trainer: Any = Trainer) -> Trainer:
    try:  # unless told otherwise, Lightning takes any SLURM allocation for its launcher
        return construct("trainer", trainer, {"plugins": [LightningEnvironment()], **settings})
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
        callback = instantiate(f"callbacks.{name}", description)
        if not isinstance(callback, Callback | None):
            raise UserError(f"callbacks.{name} needs a _target_ that is a Lightning callback.")
        callbacks += [callback] if callback else []
    return callbacks


def _instances(key: str, value: Any, kind: type) -> list[Any]:
    """`trainer.<key>`, which is one object or a list of them."""
    objects = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(each, kind) for each in objects):
        raise UserError(
            f"trainer.{key} needs a _target_ that is a Lightning {kind.__name__}, or a list of "
            f"them. To choose among the shipped ones, or none, write {key}=NAME."
        )
    return objects


def parse_duration(where: str, value: Any) -> timedelta | None:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return construct(where, lambda **parts: timedelta(**parts), value)
    if short := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", str(value)):
        return timedelta(**{_UNITS[short[2] or "s"]: float(short[1])})
    if clock := re.fullmatch(r"(?:(\d+):)?(\d+):(\d+):(\d+)", str(value)):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    raise UserError(f"{where} cannot be {value!r}. Write DD:HH:MM:SS, or 90s, 30m, 12h, 2d.")
