"""The `logger` section: wandb or TensorBoard, neither of which may hold a run up."""

import inspect
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, TensorBoardLogger, WandbLogger

from lt_tts.artifacts.registry import has_target, instantiate
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.errors import UserError, require_choice, suggestion
from lt_tts.inference.exporting import export_model

_CONNECT_SECONDS, _UPLOAD_SECONDS = 20, 60
# WandbLogger passes its other arguments to `wandb.init`, two of them under another name.
_LOGGER_ARGUMENTS = ("prefix", "checkpoint_name", "add_file_policy")
_INIT_NAMES = {"save_dir": "dir", "version": "id"}

log = logging.getLogger(__name__)


def check_dashboard(section: Mapping[str, Any]) -> None:
    if has_target(section):
        return
    require_choice("logger.kind", section.get("kind"), ("wandb", "tensorboard", "none"))
    if section["kind"] == "tensorboard" and not find_spec("tensorboard"):
        raise UserError(
            'TensorBoard is missing. In a clone of lt_tts, run: pip install ".[tensorboard]"'
        )
    if section["kind"] == "wandb":
        known = {"kind", "log_model", "offline", *_LOGGER_ARGUMENTS, *_INIT_NAMES}
        known.update(inspect.signature(_import_wandb().sdk.init).parameters)
        for name in section:
            if name not in known:
                raise UserError(f"logger has no setting {name!r}. {suggestion(name, known)}")


@contextmanager
def dashboards(config: dict[str, Any], folder: RunFolder, step: int) -> Iterator[list[Logger]]:
    """For the first rank alone."""
    settings = dict(config["logger"])
    kind, logs_model = settings.pop("kind", None), settings.pop("log_model", None)
    own = {
        name: settings.pop(name)
        for name in _LOGGER_ARGUMENTS
        if kind == "wandb" and name in settings
    }
    if has_target(settings):  # one Lightning logger, or several by name
        made = instantiate("logger", config["logger"] if kind is None else settings)
        yield list(made.values()) if isinstance(made, dict) else [made]
    elif kind == "tensorboard":
        # purge_step hides what was logged past the checkpoint.
        board = TensorBoardLogger(
            folder.path,
            name="tensorboard",
            version="",
            default_hp_metric=False,
            purge_step=step + 1,
        )
        board.experiment.add_text("config", f"```\n{folder.config.read_text('utf-8')}```", step + 1)
        yield [board]
    elif kind == "wandb" and (run := _start_wandb(folder, settings)):
        run.config.update(config, allow_val_change=True)
        run.define_metric("*", step_metric="trainer/global_step")
        failed = True
        try:
            yield [WandbLogger(experiment=run, log_model=logs_model == "all" and "all", **own)]
            failed = False
        finally:
            run.finish(exit_code=int(failed))
    else:
        yield []


def log_model(loggers: Sequence[Logger], folder: RunFolder) -> None:
    """Export the run's recommended checkpoint, as a wandb artifact named after the run."""
    for run in (each.experiment for each in loggers if isinstance(each, WandbLogger)):
        with tempfile.TemporaryDirectory() as scratch:
            export_model(folder.path, Path(scratch), onnx=False, trust=True)
            run.log_artifact(scratch, name=f"model-{run.id}", type="model", aliases=["best"])


def _import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb


def _init_arguments(folder: RunFolder, section: Mapping[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {"name": folder.path.resolve().name, "dir": folder.path}
    arguments |= {"id": folder.read_record()["id"], "resume": "allow"}
    arguments |= {_INIT_NAMES.get(k, k): v for k, v in section.items() if v is not None}
    for name in arguments.keys() & {"project", "name", "group", "notes", "job_type", "id"}:
        arguments[name] = str(arguments[name])  # Hydra reads 2024 as a number
    tags = arguments.get("tags", [])
    return arguments | {"tags": [str(tag) for tag in (tags if isinstance(tags, list) else [tags])]}


def _start_wandb(folder: RunFolder, section: Mapping[str, Any]) -> Any:
    wandb, arguments = _import_wandb(), _init_arguments(folder, section)
    offline, asked_mode = arguments.pop("offline", False), arguments.pop("mode", None)
    own_settings = arguments.pop("settings", {})

    def start(mode: str) -> Any:
        settings = {
            "program": sys.argv[0],  # and not the module that runs a rank
            "silent": True,
            "console": "off",  # its capture of the terminal garbles the progress bar
            "init_timeout": _CONNECT_SECONDS if mode == "online" else 90,
            "login_timeout": 1,
            "finish_timeout": _UPLOAD_SECONDS,
        }
        return wandb.init(**arguments, mode=mode, settings=settings | own_settings)

    try:
        configured = wandb.setup().settings
        mode = asked_mode or configured.mode
        if mode == "disabled":
            return None
        reason = _reason_to_stay_offline(offline or mode in ("offline", "dryrun"), configured)
        if reason is None:
            try:
                run = start("online")
                log.info("wandb: %s", run.url)
                return run
            except Exception as error:
                reason = f"it could not connect: {error}"
                wandb.teardown()
        run = start("offline")
    except Exception as error:  # whatever ails the dashboard, metrics.csv still has the figures
        log.warning("wandb did not start (%s), so this run goes on without it.", error)
        return None
    log.info("wandb is offline (%s). To upload later: wandb sync %s", reason, Path(run.dir).parent)
    return run


def _reason_to_stay_offline(asked: bool, configured: Any) -> str | None:
    from wandb.sdk.lib.wbauth import read_netrc_auth

    if asked:
        return "as asked"
    if configured.api_key or configured.identity_token_file:
        return None
    return None if read_netrc_auth(host=configured.base_url) else "nobody is logged in"
