"""Building the Lightning Trainer from the `trainer` and `callbacks` sections."""

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.profilers import AdvancedProfiler, PyTorchProfiler, SimpleProfiler

from lt_tts.artifacts.registry import import_object, instantiate
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.errors import UserError, construct
from lt_tts.training.config import RunConfig, TrainerConfig
from lt_tts.training.launch import has_external_launcher

# Patterns of Lightning's warnings whose advice does not apply to these runs.
_IGNORED_WARNINGS = (
    "LeafSpec",
    "does not have many workers",
    "is smaller than the logging interval",
    "command is available on your system but is not used",
    "GPU available but not used",
    "but have no `val_dataloader`",
    "Checkpoint directory .* exists and is not empty",
    r"following callbacks: \['Timer'\]",  # A resumed run may have no max_time.
    r"module\(s\) in eval mode",  # The engine warns about those of them that are trained.
)


class _ShortPyTorchProfiler(PyTorchProfiler):
    """Traces three training steps.

    The default keeps the whole run in memory if validation has fewer than five batches.
    """

    STEP_FUNCTIONS = {"training_step"}  # noqa: RUF012

    def __init__(self, dirpath: Path, filename: str) -> None:
        schedule = torch.profiler.schedule(wait=3, warmup=1, active=3, repeat=1)
        super().__init__(dirpath, filename, schedule=schedule, record_shapes=True)


_PROFILERS = {
    "pytorch": _ShortPyTorchProfiler,
    "simple": SimpleProfiler,
    "advanced": AdvancedProfiler,
}


def build_trainer(
    config: RunConfig, callbacks: Sequence[Callback], can_validate: bool, fixed_shapes: bool
) -> Trainer:
    """Build the run's Trainer. `lt_tts.training.job` adds the run's own loggers later.

    Args:
        config: The run's config.
        callbacks: The callbacks to use, besides any in `trainer.callbacks`.
        can_validate: Whether the data has a validation split.
        fixed_shapes: Whether all training batches have one shape.
    """
    section = config.trainer
    arguments: dict[str, Any] = {
        "enable_model_summary": False,
        "enable_autolog_hparams": False,
        "default_root_dir": config.run_dir,
    }
    for key, value in section:
        if key not in (
            "target",
            "log_every_n_epochs",
            "fast_dev_run",
        ):  # These are handled here.
            arguments[key] = instantiate(f"trainer.{key}", value)
    for key in ("overfit_batches", "detect_anomaly"):
        if arguments[key] is None:  # Lightning does not take None for these.
            del arguments[key]

    arguments |= _choose_limits(section)
    arguments |= _choose_validation_schedule(section, can_validate)
    arguments["log_every_n_steps"] = section.log_every_n_steps or 0
    if section.benchmark is None:
        # With a new length in each batch, cuDNN would never stop trying its algorithms.
        arguments["benchmark"] = fixed_shapes and not section.deterministic
    if isinstance(section.profiler, str):
        profiler_class = _PROFILERS[section.profiler]
        arguments["profiler"] = profiler_class(config.run_dir / "profile", section.profiler)

    plugins = [*_choose_cluster_plugins(), *(arguments.get("plugins") or ())]
    is_fp16 = section.precision in (16, "16", "16-mixed")
    if is_fp16 and _find_device_type(arguments["accelerator"]) == "cpu":
        plugins.append(MixedPrecision("16-mixed", "cpu"))  # Lightning would switch to bf16.
        arguments["precision"] = None
    arguments["plugins"] = plugins
    arguments["logger"] = _as_list("logger", arguments.get("logger"), Logger) or False

    user_callbacks = _as_list("callbacks", arguments.get("callbacks"), Callback)
    user_callbacks = [*_build_user_callbacks(config.callbacks or {}), *user_callbacks]
    for callback in user_callbacks:
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            callback.dirpath = str(RunFolder(config.run_dir).checkpoints.resolve())
    arguments["callbacks"] = [*user_callbacks, *callbacks]
    # `ProgressReport` draws the bar, unless the user has added one of Lightning's.
    arguments["enable_progress_bar"] = any(isinstance(c, ProgressBar) for c in user_callbacks)
    return _construct_trainer(arguments, import_object("trainer", section.target))


def _choose_limits(section: TrainerConfig) -> dict[str, Any]:
    """Return the Trainer's arguments that say when training ends."""
    if section.fast_dev_run:  # Lightning's own fast_dev_run would turn off the loggers.
        steps = int(section.fast_dev_run)
        return {
            "max_steps": steps,
            "max_epochs": -1,
            "limit_val_batches": steps,
            "limit_test_batches": steps,
        }
    return {
        "max_steps": -1 if section.max_steps is None else section.max_steps,
        "max_epochs": section.max_epochs or -1,  # With None, Lightning stops at 1,000 epochs.
    }


def _choose_validation_schedule(section: TrainerConfig, can_validate: bool) -> dict[str, Any]:
    """Return the Trainer's arguments that replace the config's for when validation runs."""
    interval = section.val_check_interval
    if not can_validate or interval == 0:
        return {"limit_val_batches": 0, "val_check_interval": None, "check_val_every_n_epoch": 1}
    if interval is None or isinstance(interval, float):  # Validation follows the epochs.
        return {"check_val_every_n_epoch": section.check_val_every_n_epoch or 1}
    return {}


def _choose_cluster_plugins() -> list[Any]:
    if not has_external_launcher():
        return [LightningEnvironment()]  # This holds inside a SLURM job of one task too.
    if "LOCAL_RANK" in os.environ:
        return []  # Lightning recognizes torchrun.
    # Lightning's requeue would save a checkpoint from inside a signal handler.
    return [SLURMEnvironment(auto_requeue=False)]


def _build_user_callbacks(section: Mapping[str, Any]) -> list[Callback]:
    callbacks = []
    for name, description in section.items():
        callback = instantiate(f"callbacks.{name}", description)
        if callback is None:
            continue
        if not isinstance(callback, Callback):
            raise UserError(f"callbacks.{name} needs a _target_ that is a Lightning callback.")
        callbacks.append(callback)
    return callbacks


def _as_list(key: str, value: Any, expected_class: type) -> list[Any]:
    """Return `trainer.<key>`, which may be None, one object or a list, as a checked list."""
    if value is None:
        return []
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, expected_class) for item in items):
        raise UserError(
            f"trainer.{key} needs a _target_ that is a Lightning {expected_class.__name__}, or a "
            f"list of them. To choose among the shipped ones, or none, write {key}=NAME."
        )
    return items


def _construct_trainer(arguments: Mapping[str, Any], trainer_class: Any = Trainer) -> Trainer:
    # Without a cluster plugin, Lightning takes any SLURM allocation for its launcher.
    arguments = {"plugins": [LightningEnvironment()], **arguments}
    try:
        return construct("trainer", trainer_class, arguments)
    except (MisconfigurationException, ModuleNotFoundError) as error:
        raise UserError(f"trainer: {error}") from error


def count_devices(section: TrainerConfig) -> int:
    """Return the number of devices on this machine that `trainer.devices` stands for."""
    silence_lightning()
    accelerator = instantiate("trainer.accelerator", section.accelerator)
    return _construct_trainer({"accelerator": accelerator, "devices": section.devices}).num_devices


def check_accelerator(section: TrainerConfig) -> None:
    """Raise a `UserError` if the config names an accelerator that this machine lacks."""
    if isinstance(section.accelerator, str) and section.accelerator not in ("auto", "cpu"):
        _find_device_type(section.accelerator)


def _find_device_type(accelerator: Any) -> str:
    return _construct_trainer({"accelerator": accelerator, "devices": 1}).strategy.root_device.type


def find_first_device(section: TrainerConfig) -> torch.device:
    """Return the first GPU that the run will use, or the CPU if it uses none."""
    if section.accelerator == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", section.devices[0] if isinstance(section.devices, list) else 0)


def allow_tf32(allowed: bool) -> None:
    """Allow or forbid TensorFloat-32 on GPUs.

    `torch.set_float32_matmul_precision` would also change the results on some CPUs.
    """
    torch.backends.cuda.matmul.allow_tf32 = allowed
    torch.backends.cudnn.allow_tf32 = allowed


def silence_lightning() -> None:
    """Hide Lightning's notices and its warnings that do not apply. Callbacks may still print."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in ("lightning.pytorch.callbacks", "lightning.pytorch.utilities.rank_zero"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_is_worth_showing)
    for pattern in _IGNORED_WARNINGS:
        warnings.filterwarnings("ignore", message=f".*{pattern}")


def _is_worth_showing(record: logging.LogRecord) -> bool:
    is_from_callback = Path(record.pathname).parent.name == "callbacks"
    return record.levelno >= logging.WARNING or is_from_callback
