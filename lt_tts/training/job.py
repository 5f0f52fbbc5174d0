"""One training run, as one of its processes sees it."""

import logging
import re
import shlex
import time
from contextlib import ExitStack
from typing import Any

import yaml
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.loggers.logger import DummyLogger

from lt_tts.artifacts.checkpoint import read_checkpoint
from lt_tts.artifacts.registry import has_target
from lt_tts.artifacts.run_folder import RunFolder, new_run_id
from lt_tts.errors import UserError
from lt_tts.files import remove_partial_files
from lt_tts.runtime import keep_freed_memory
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
from lt_tts.training.summary import compare_scores, describe, sizes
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
                plan = plan_run(config, memory)
                plan.trainer.loggers.append(DummyLogger())  # some callbacks refuse to have none
                return _fit_and_test(plan)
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
        describe(plan, folder)
        shown = plan.config.plain | sizes(plan)
        loggers = stack.enter_context(dashboards(shown, folder, plan.first_step))
        # `self.logger` is the first of these.
        plan.trainer.loggers += [*loggers, MetricsFile(folder.metrics, plan.first_step)]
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
    folder.write_config(yaml.safe_dump(plan.config.plain, sort_keys=False, allow_unicode=True))


def _fit_and_test(plan: Plan) -> int:
    trainer, task, data = plan.trainer, plan.setup.module, plan.setup.data
    allow_tf32(plan.config.tf32)
    if trainer.strategy.root_device.type == "cpu":
        keep_freed_memory()
    before = None
    try:
        if plan.config.validate_at_start and not plan.resume_from and trainer.limit_val_batches:
            (before,) = trainer.validate(task, datamodule=data, verbose=False)
        trainer.fit(task, datamodule=data, ckpt_path=plan.resume_from, weights_only=True)
    except MisconfigurationException as error:
        raise UserError(f"trainer: {error}") from error
    if plan.signals.received:
        return 128 + plan.signals.received
    if before:
        compare_scores(plan, before)
    if has_split(data, "test"):
        if best := plan.checkpoints.recommended(task):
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
    score = checkpoints.last_score if best is None else best
    folder.update_record(step=step, score=score, mode=checkpoints.mode)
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
