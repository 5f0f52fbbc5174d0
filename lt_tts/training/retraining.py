"""Deciding whether a command continues its run or, with `retrain=true`, trains one to replace it.

Every rank decides for itself, from files that rank 0 changes only in ways that keep the answer.
On several machines, which may not share those files, rank 0 sends its checkpoint to the others.
"""

import logging
from contextlib import suppress
from functools import partial

from lightning.pytorch import Callback

from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.errors import RunChanged, UserError
from lt_tts.training import resume
from lt_tts.training.config import RunConfig
from lt_tts.training.nodes import Nodes
from lt_tts.training.plan import Plan, plan_run
from lt_tts.training.replacement import check_replaceable, discard_retraining
from lt_tts.training.trainer import check_accelerator

log = logging.getLogger(__name__)


def choose_plan(config: RunConfig, memory_watch: Callback, nodes: Nodes) -> Plan:
    """Plan the run that a command trains. A retraining's `config.run_dir` is its hidden folder."""
    plan = _choose_own_plan(config, memory_watch, nodes)
    nodes.require_same(plan.list_shared_facts())
    return plan


def _choose_own_plan(config: RunConfig, memory_watch: Callback, nodes: Nodes) -> Plan:
    check_accelerator(config.trainer)
    folder = RunFolder(config.run_dir)
    saved = nodes.share(partial(resume.find_checkpoint, config, folder))
    try:
        return plan_run(config, memory_watch, saved)
    except RunChanged as error:
        if not config.retrain:
            raise
        if resume.names_checkpoint(config):
            raise UserError(
                f"{config.ckpt_path} cannot be continued, because these have changed:\n"
                f"{error.changes}\nLeave out ckpt_path or resume, so that retrain=true can start "
                "a new run."
            ) from error
        changes = error.changes

    check_replaceable(folder)
    log.info(
        "The run in %s cannot be continued, because these have changed:\n%s\nA new run replaces it "
        "once that has finished. Until then, the folder gives the old model.",
        folder.path,
        changes,
    )
    config = config.model_copy(update={"run_dir": folder.retraining.path})
    unfinished = nodes.share(partial(_find_unfinished, folder))
    if unfinished:
        with suppress(RunChanged):
            return plan_run(config, memory_watch, unfinished)
    return plan_run(config, memory_watch, resumed=None, replaced=saved)


def _find_unfinished(folder: RunFolder) -> ModelFile | None:
    try:
        return folder.retraining.newest()
    except UserError:  # Its checkpoints are damaged, or rank 0 has just discarded them.
        return None


def discard_outdated_retraining(folder: RunFolder, plan: Plan) -> None:
    """Delete an unfinished retraining that a command with `retrain=true` does not continue."""
    continues_it = plan.resumed_path and plan.config.run_dir == folder.retraining.path
    if plan.config.retrain and folder.has_unfinished_retraining and not continues_it:
        log.info("An unfinished retraining is discarded, since this command cannot continue it.")
        discard_retraining(folder)
