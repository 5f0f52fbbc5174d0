"""The Lightning loggers for the `logger` section. A dashboard that fails never stops a run."""

import inspect
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, TensorBoardLogger, WandbLogger

from lt_tts.artifacts.registry import instantiate
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.inference.exporting import export_model
from lt_tts.training.config import LoggerConfig

_ONLINE_START_SECONDS = 20
_OFFLINE_START_SECONDS = 90
_UPLOAD_SECONDS = 60
# WandbLogger keeps these arguments, and passes the others to `wandb.init`.
_LOGGER_ARGUMENTS = ("prefix", "checkpoint_name", "add_file_policy")
# It passes these two under another name.
_RENAMED_ARGUMENTS = {"save_dir": "dir", "version": "id"}

log = logging.getLogger(__name__)


@contextmanager
def open_dashboards(
    section: LoggerConfig,
    hyperparameters: dict[str, Any],
    folder: RunFolder,
    home: RunFolder,
    step: int,
) -> Iterator[list[Logger]]:
    """Yield the run's dashboard loggers, and close them afterwards. Only rank 0 calls this.

    Args:
        section: The config's `logger` section.
        hyperparameters: What wandb shows as the run's config.
        folder: The run's folder, whose config.yaml has been written.
        home: The folder that names a wandb run and holds its files. It differs from `folder` only
            in a retraining, whose folder is temporary.
        step: The step that the run starts from.
    """
    if section.custom:
        loggers = instantiate("logger", section.custom)
        yield list(loggers.values()) if isinstance(loggers, dict) else [loggers]
    elif section.kind == "tensorboard":
        yield [_build_tensorboard_logger(folder, step)]
    elif section.kind == "wandb":
        with _open_wandb(section, hyperparameters, folder, home) as loggers:
            yield loggers
    else:
        yield []


def log_model(loggers: Sequence[Logger], folder: RunFolder) -> None:
    """Export the run's recommended checkpoint, and log it as a wandb artifact."""
    for logger in loggers:
        if isinstance(logger, WandbLogger):
            run = logger.experiment
            with tempfile.TemporaryDirectory() as scratch:
                export_model(folder.path, Path(scratch), trust=True)
                run.log_artifact(scratch, name=f"model-{run.id}", type="model", aliases=["best"])


def list_wandb_arguments() -> set[str]:
    """Return the names of the arguments that `WandbLogger` takes or passes on."""
    init_parameters = inspect.signature(_import_wandb().sdk.init).parameters
    return {"log_model", "offline", *_LOGGER_ARGUMENTS, *_RENAMED_ARGUMENTS, *init_parameters}


def _build_tensorboard_logger(folder: RunFolder, step: int) -> TensorBoardLogger:
    logger = TensorBoardLogger(
        folder.path,
        name="tensorboard",
        version="",
        default_hp_metric=False,
        purge_step=step + 1,  # This hides whatever was logged after the checkpoint.
    )
    logger.experiment.add_text("config", f"```\n{folder.config.read_text('utf-8')}```", step + 1)
    return logger


@contextmanager
def _open_wandb(
    section: LoggerConfig, hyperparameters: dict[str, Any], folder: RunFolder, home: RunFolder
) -> Iterator[list[Logger]]:
    """Yield a `WandbLogger` in a list, which is empty if wandb is disabled or does not start."""
    settings = section.non_null()
    del settings["kind"]
    uploads_checkpoints = settings.pop("log_model", None) == "all"
    logger_arguments = {name: settings.pop(name) for name in _LOGGER_ARGUMENTS if name in settings}
    run = _start_wandb(_build_init_arguments(folder, home, settings))
    if not run:
        yield []
        return

    run.config.update(hyperparameters, allow_val_change=True)
    run.define_metric("*", step_metric="trainer/global_step")
    exit_code = 1
    try:
        logger_arguments["log_model"] = "all" if uploads_checkpoints else False
        yield [WandbLogger(experiment=run, **logger_arguments)]
        exit_code = 0
    finally:
        run.finish(exit_code=exit_code)


def _import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb


def _build_init_arguments(
    folder: RunFolder, home: RunFolder, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the arguments of `wandb.init`. The folder's id makes a resumed run continue."""
    arguments: dict[str, Any] = {
        "name": home.path.resolve().name,
        "dir": home.path,
        "id": folder.read_record()["id"],
        "resume": "allow",
        "tags": [],
    }
    for name, value in settings.items():
        arguments[_RENAMED_ARGUMENTS.get(name, name)] = value
    arguments["id"] = str(arguments["id"])  # Hydra reads an id such as 2024 as a number.
    if isinstance(arguments["tags"], str):
        arguments["tags"] = [arguments["tags"]]
    return arguments


def _start_wandb(arguments: dict[str, Any]) -> Any:
    """Start a wandb run, offline if it cannot be online. Return None if there is to be none."""
    wandb = _import_wandb()
    wants_offline = arguments.pop("offline", False)
    requested_mode = arguments.pop("mode", None)
    user_settings = arguments.pop("settings", {})

    def start(mode: str) -> Any:
        settings = {
            "program": sys.argv[0],  # The default would be the module that runs a rank.
            "silent": True,
            "console": "off",  # Capturing the terminal garbles the progress bar.
            "init_timeout": _ONLINE_START_SECONDS if mode == "online" else _OFFLINE_START_SECONDS,
            "login_timeout": 1,
            "finish_timeout": _UPLOAD_SECONDS,
        }
        return wandb.init(**arguments, mode=mode, settings=settings | user_settings)

    try:
        global_settings = wandb.setup().settings
        mode = requested_mode or global_settings.mode
        if mode == "disabled":
            return None
        wants_offline = wants_offline or mode in ("offline", "dryrun")
        reason = _find_reason_to_stay_offline(wants_offline, global_settings)
        if reason is None:
            try:
                run = start("online")
                log.info("wandb: %s", run.url)
                return run
            except Exception as error:
                reason = f"it could not connect: {error}"
                wandb.teardown()
        run = start("offline")
    except Exception as error:  # Whatever is wrong with wandb, the metrics are in metrics.csv.
        log.warning("wandb did not start (%s), so this run goes on without it.", error)
        return None
    log.info("wandb is offline (%s). To upload later: wandb sync %s", reason, Path(run.dir).parent)
    return run


def _find_reason_to_stay_offline(wants_offline: bool, global_settings: Any) -> str | None:
    from wandb.sdk.lib.wbauth import read_netrc_auth

    if wants_offline:
        return "as asked"
    has_key = global_settings.api_key or global_settings.identity_token_file
    if has_key or read_netrc_auth(host=global_settings.base_url):
        return None
    return "nobody is logged in"
