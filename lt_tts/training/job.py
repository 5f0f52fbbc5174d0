"""One training run, as one of its processes sees it."""

import logging
import re
import shlex
import time
from contextlib import ExitStack
from typing import Any

import yaml
from lightning.fabric.utilities.exceptions import MisconfigurationException

from lt_tts.artifacts.checkpoint import read_checkpoint
from lt_tts.artifacts.registry import has_target
from lt_tts.artifacts.run_folder import RunFolder, new_run_id
from lt_tts.errors import UserError
from lt_tts.files import remove_partial_files, write_text
from lt_tts.startup import keep_freed_memory
from lt_tts.training.config import RunConfig
from lt_tts.training.dashboards import dashboards, log_model
from lt_tts.training.devices import allow_tf32
from lt_tts.training.environment import global_rank
from lt_tts.training.lock import RunLog, lock_run_folder
from lt_tts.training.loss_curves import draw_losses
from lt_tts.training.memory import MemoryWatch, OutOfMemory
from lt_tts.training.metrics_file import MetricsFile
from lt_tts.training.plan import Plan, has_split, plan_run
from lt_tts.training.resume import set_later_work_aside
from lt_tts.training.trainer import quieten_lightning

# Most errors strike every rank. The others wait this long for the first to say it and end them.
_SECONDS_BEFORE_ECHO = 15
# When one rank fails, the others' tracebacks would bury its message and its exit status.
_LOST_PEER = re.compile(r"Connection (closed|reset) by peer|remote process exit|gloo.*Broken pipe")
_SECONDS_FOR_THE_CAUSE = 5

log = logging.getLogger(__name__)


def train(config: dict[str, Any]) -> int:
    """Returns the exit status. Only the first rank speaks, and only it writes to the run folder."""
    try:
        return _train(RunConfig.parse(config))
    except RuntimeError as error:
        if not _LOST_PEER.search(str(error)):
            raise
        time.sleep(_SECONDS_FOR_THE_CAUSE)
        raise UserError(
            "Another process of this run has ended, and its own output says why. The same command "
            "resumes."
        ) from error


def _train(config: RunConfig) -> int:
    quieten_lightning()
    folder = RunFolder(config.run_dir)
    memory = MemoryWatch(config.data)
    if global_rank() > 0:
        logging.getLogger("lt_tts").setLevel(logging.ERROR)
        try:
            with memory.explaining():
                return _fit_and_test(plan_run(config, memory))
        except UserError as error:
            time.sleep(0 if isinstance(error, OutOfMemory) else _SECONDS_BEFORE_ECHO)
            raise
    with (
        lock_run_folder(folder),
        RunLog(folder) as run_log,
        memory.explaining(),
        ExitStack() as stack,
    ):
        plan = plan_run(config, memory)
        _open_folder(folder, plan)
        run_log.open()
        _describe(plan, folder)
        loggers = stack.enter_context(dashboards(plan.config.plain, folder, plan.first_step))
        plan.trainer.loggers = [MetricsFile(folder.metrics, plan.first_step), *loggers]
        status = _fit_and_test(plan)
        _conclude(plan, folder, status)
        if folder.metrics.exists() and plan.setup.sample_batch is not None:
            draw_losses(folder.metrics)
        if not status and config.logger.get("log_model"):
            log_model(loggers, folder)
    return status


def _open_folder(folder: RunFolder, plan: Plan) -> None:
    if not plan.resume_from and folder.config.exists():
        log.warning(
            "An earlier start in %s left no checkpoint, so this one begins at step 0. If it was "
            "killed without a message, memory may have run out: lower data.batch_size.",
            folder.path,
        )
    # A run that starts from nothing must not add to an earlier attempt's dashboard.
    folder.update_record(score=None, **({} if plan.resume_from else {"id": new_run_id()}))
    for each in (folder.path, folder.checkpoints):
        remove_partial_files(each)
    set_later_work_aside(folder, plan.first_step)
    write_text(
        folder.config, yaml.safe_dump(plan.config.plain, sort_keys=False, allow_unicode=True)
    )


def _describe(plan: Plan, folder: RunFolder) -> None:
    trainer = plan.trainer
    for update in plan.setup.module._updates:
        parameters = list(update.network.parameters())
        total = sum(p.numel() for p in parameters)
        trained = sum(p.numel() for p in parameters if p.requires_grad)
        log.info(
            "The %s has %s parameters%s%s.",
            update.role,
            f"{total:,}",
            f", of which {trained:,} train" if trained < total else "",
            f", and joins after step {update.start_step}" if update.start_step else "",
        )
    batches, data = trainer.accumulate_grad_batches * trainer.world_size, plan.config.data
    size = f"{batches} batch(es)"
    if batch_size := getattr(plan.setup.data, "batch_size", None):
        size = f"{batch_size * batches} examples"
    if data.get("batch_frames"):
        size = f"up to {data['batch_frames'] * batches} frames and {size}"
    log.info(
        "%s in %s: %d x %s, %s, %s a step.",
        *("Continuing" if plan.resume_from else "Starting a new run", folder.path),
        *(trainer.world_size, trainer.strategy.root_device.type, trainer.precision, size),
    )


def _fit_and_test(plan: Plan) -> int:
    trainer, task, data = plan.trainer, plan.setup.module, plan.setup.data
    allow_tf32(plan.config.tf32)
    if trainer.strategy.root_device.type == "cpu":
        keep_freed_memory()
    try:
        trainer.fit(task, datamodule=data, ckpt_path=plan.resume_from, weights_only=True)
    except MisconfigurationException as error:
        raise UserError(f"trainer: {error}") from error
    if plan.signals.received:
        return 128 + plan.signals.received
    if has_split(data, "test"):
        if best := plan.checkpoints._recommended(task):
            try:
                checkpoint = read_checkpoint(plan.checkpoints.directory / best)
            except UserError as error:
                log.warning("%s The test split is scored with the last step's weights.", error)
            else:
                log.info("The test split is scored with the best checkpoint, %s.", best)
                task.load_state_dict(checkpoint["state_dict"])
        trainer.test(task, datamodule=data, verbose=False)
    return 0


def _conclude(plan: Plan, folder: RunFolder, status: int) -> None:
    step, checkpoints = plan.trainer.global_step, plan.checkpoints
    if status:
        log.info("Stopped and saved at step %d. The same command resumes.", step)
        return
    best = checkpoints.best_score
    folder.update_record(step=step, score=checkpoints.last_score if best is None else best)
    if step == plan.first_step:
        log.info("Nothing to do at step %d. Raise trainer.max_steps or max_epochs to go on.", step)
    else:
        log.info("Finished at step %d.", step)
    if best is not None:
        log.info("The best %s was %.4f.", checkpoints.monitor, best)
    if step and not plan.config.trainer.get("fast_dev_run"):
        command, *rest = plan.setup.usage
        main = plan.setup.info.networks.get(plan.setup.info.role, {})
        trust = ["--trust"] if "." in str(main.get("name", ".")) or has_target(main) else []
        log.info("To use it: %s", shlex.join(["lt-tts", command, str(folder.path), *rest, *trust]))
