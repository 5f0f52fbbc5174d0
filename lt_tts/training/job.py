"""One training run, as one of its processes carries it out. Only rank 0 logs and writes files."""

import logging
import re
import shlex
import time
from collections.abc import Mapping
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.loggers.logger import DummyLogger
from torch.distributed import DistNetworkError

from lt_tts.artifacts.checkpoint import HEADER, read_checkpoint
from lt_tts.artifacts.registry import has_target
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError, format_list
from lt_tts.runtime import keep_freed_memory
from lt_tts.terminal import format_table
from lt_tts.training.callbacks import MemoryWatch, OutOfMemory
from lt_tts.training.config import RunConfig
from lt_tts.training.dashboards import log_model, open_dashboards
from lt_tts.training.folder import (
    MetricsFile,
    RunLog,
    lock_run_folder,
    plot_losses,
    prepare_run_folder,
)
from lt_tts.training.launch import get_global_rank
from lt_tts.training.nodes import Nodes, join_nodes
from lt_tts.training.plan import Plan, has_split
from lt_tts.training.replacement import is_replacement_due, replace_run
from lt_tts.training.retraining import choose_plan, discard_outdated_retraining
from lt_tts.training.trainer import allow_tf32, silence_lightning

# Most errors happen on every rank. The others wait this long for rank 0 to report it and end them.
_SECONDS_TO_WAIT_FOR_RANK_ZERO = 15
# When one rank fails, the others lose their connection. They wait this long, so that their errors
# do not bury its message and its exit status.
_SECONDS_TO_WAIT_FOR_FAILED_RANK = 5
_LOST_CONNECTION = re.compile(
    r"Connection (closed|reset) by peer|remote process exit|gloo.*Broken pipe"
)

log = logging.getLogger(__name__)


def train(config: RunConfig) -> int:
    """Train as this process's rank, and return the exit status."""
    silence_lightning()
    try:
        with join_nodes(config.trainer.num_nodes) as nodes:
            if get_global_rank() == 0:
                return _train_as_rank_zero(config, nodes)
            return _train_as_other_rank(config, nodes)
    except RuntimeError as error:
        if not isinstance(error, DistNetworkError) and not _LOST_CONNECTION.search(str(error)):
            raise
        time.sleep(_SECONDS_TO_WAIT_FOR_FAILED_RANK)
        raise UserError(
            "Another process of this run has ended, and its own output says why. The same command "
            "resumes."
        ) from error


def _train_as_rank_zero(config: RunConfig, nodes: Nodes) -> int:
    folder = RunFolder(config.run_dir)
    memory_watch = MemoryWatch(config.data)
    with lock_run_folder(folder):
        replace_run(folder)  # The last command may have been killed while it did this.
        with RunLog() as run_log, memory_watch.explain_errors():
            plan = choose_plan(config, memory_watch, nodes)
            discard_outdated_retraining(folder, plan)
            status = _carry_out(plan, folder, run_log)
        replace_run(folder)
    return status


def _carry_out(plan: Plan, home: RunFolder, run_log: RunLog) -> int:
    """Train, and write the run's files. `home` is the user's folder, even in a retraining."""
    config = plan.config
    folder = RunFolder(config.run_dir)
    prepare_run_folder(folder, plan)
    run_log.open(folder)
    _log_start(plan, folder)

    hyperparameters = config.plain | _measure_sizes(plan)
    with open_dashboards(
        config.logger, hyperparameters, folder, home, plan.first_step
    ) as dashboards:
        # The dashboards come first, since a module's `self.logger` is the first logger.
        plan.trainer.loggers += [*dashboards, MetricsFile(folder.metrics, plan.first_step)]
        status = _fit_and_test(plan)
        if status:
            step = plan.trainer.global_step
            log.info("Stopped and saved at step %d. The same command resumes.", step)
        else:
            _record_result(plan, folder)
            _log_usage(plan, home)
        if folder.metrics.exists() and plan.setup.sample_batch is not None:
            plot_losses(folder.metrics)
        if not status and config.logger.log_model:
            log_model(dashboards, folder)
    return status


def _train_as_other_rank(config: RunConfig, nodes: Nodes) -> int:
    logging.getLogger("lt_tts").setLevel(logging.ERROR)
    memory_watch = MemoryWatch(config.data)
    try:
        with memory_watch.explain_errors():
            while is_replacement_due(RunFolder(config.run_dir)):
                time.sleep(0.1)  # Rank 0 is moving the files that this rank is about to read.
            plan = choose_plan(config, memory_watch, nodes)
            plan.trainer.loggers.append(DummyLogger())  # Some callbacks require a logger.
            return _fit_and_test(plan)
    except UserError as error:
        if not isinstance(error, OutOfMemory):
            time.sleep(_SECONDS_TO_WAIT_FOR_RANK_ZERO)
        raise


def _fit_and_test(plan: Plan) -> int:
    """Train, then score any test split, and return the exit status."""
    trainer = plan.trainer
    module = plan.setup.module
    data = plan.setup.data
    allow_tf32(plan.config.tf32)
    if trainer.strategy.root_device.type == "cpu":
        keep_freed_memory()

    initial_scores = None
    try:
        if plan.config.validate_at_start and not plan.resumed_path and trainer.limit_val_batches:
            (initial_scores,) = trainer.validate(module, datamodule=data, verbose=False)
        trainer.fit(module, datamodule=data, ckpt_path=plan.resumed_path, weights_only=True)
    except MisconfigurationException as error:
        raise UserError(f"trainer: {error}") from error
    if plan.signals.received:
        return 128 + plan.signals.received

    if initial_scores:
        _log_score_comparison(plan, initial_scores)
    if has_split(data, "test"):
        _load_best_weights(plan)
        trainer.test(module, datamodule=data, verbose=False)
    return 0


def _load_best_weights(plan: Plan) -> None:
    """Load the checkpoint that the run recommends, if that is not simply its newest."""
    name = plan.checkpoints.get_recommended_name(plan.setup.module)
    if not name:
        return
    best = None
    if plan.trainer.is_global_zero:  # The other machines may not have the run's folder.
        try:
            checkpoint = read_checkpoint(plan.checkpoints.directory / name)
            best = {key: checkpoint[key] for key in ("state_dict", HEADER)}
        except UserError as error:
            log.warning("%s The test split is scored with the last step's weights.", error)
    best = plan.trainer.strategy.broadcast(best)
    if best is not None:
        log.info("The test split is scored with the best checkpoint, %s.", name)
        plan.setup.module._restore_base_weights(best)
        plan.setup.module.load_state_dict(best["state_dict"])


def _record_result(plan: Plan, folder: RunFolder) -> None:
    """Save and log the result of a finished run."""
    step = plan.trainer.global_step
    checkpoints = plan.checkpoints
    best = checkpoints.best_score
    score = checkpoints.last_score if best is None else best
    folder.update_record(step=step, score=score, mode=checkpoints.mode)

    if step == plan.first_step:
        log.info("Nothing to do at step %d. Raise trainer.max_steps or max_epochs to go on.", step)
    else:
        log.info("Finished at step %d.", step)
    if best is not None:
        log.info("The best %s was %.4f.", checkpoints.monitor, best)


def _log_usage(plan: Plan, folder: RunFolder) -> None:
    """Log a command that uses the model of a finished run."""
    if plan.trainer.global_step and not plan.config.trainer.fast_dev_run:
        subcommand, *arguments = plan.setup.usage
        command = ["lt-tts", subcommand, str(folder.path), *arguments]
        network = plan.setup.info.networks.get(plan.setup.info.role, {})
        if "name" not in network or "." in str(network["name"]) or has_target(network):
            command.append("--trust")
        log.info("To use it: %s", shlex.join(command))


def _log_start(plan: Plan, folder: RunFolder) -> None:
    """Log the sizes of the networks, and where and how the run trains."""
    trainer = plan.trainer
    module = plan.setup.module
    for update in module._updates:
        total, trainable = _count_parameters(module, update.role)
        message = f"The {update.role} has {total:,} parameters"
        if trainable < total:
            message += f", of which {trainable:,} train"
        if update.start_step:
            message += f", and joins after step {update.start_step}"
        log.info("%s.", message)

    extra_parameters = _list_extra_parameters(module)
    if extra_parameters:
        log.info(
            "These train beside the network, so checkpoints hold them, but `load` and `export` do "
            "not: %s.",
            format_list(extra_parameters),
        )

    batches = _count_batches_per_step(plan)
    examples = _count_examples_per_step(plan)
    step_size = f"{examples} examples" if examples else f"{batches} batch(es)"
    if plan.config.corpus and plan.config.corpus.batch_frames:
        step_size = f"up to {plan.config.corpus.batch_frames * batches} frames and {step_size}"
    log.info(
        "%s in %s: %d x %s, %s, %s a step.",
        "Continuing" if plan.resumed_path else "Starting a new run",
        folder.path,
        trainer.world_size,
        trainer.strategy.root_device.type,
        trainer.precision,
        step_size,
    )


def _log_score_comparison(plan: Plan, initial_scores: Mapping[str, float]) -> None:
    """Log a table of the validation scores at step 0 and at the current step."""
    trainer = plan.trainer
    module = plan.setup.module
    main_names = [f"val/{name}" for name in module.main_metrics if f"val/{name}" in initial_scores]
    rows = []
    for name in main_names or initial_scores:
        if name in trainer.callback_metrics:
            final_score = float(trainer.callback_metrics[name])
            higher_is_better = module.higher_is_better(name.removeprefix("val/"))
            direction = {True: "higher", False: "lower", None: ""}[higher_is_better]
            rows.append([name, f"{initial_scores[name]:.4f}", f"{final_score:.4f}", direction])
    log.info(
        "\n%s\n", format_table(["score", "step 0", f"step {trainer.global_step}", "better"], rows)
    )


def _measure_sizes(plan: Plan) -> dict[str, Any]:
    """Return the parameter counts and the batch size, which dashboards show with the config."""
    parameters = {}
    for update in plan.setup.module._updates:
        total, trainable = _count_parameters(plan.setup.module, update.role)
        parameters[update.role] = {"total": total, "trainable": trainable}
    return {"parameters": parameters, "effective_batch_size": _count_examples_per_step(plan)}


def _count_parameters(module: EngineModule, role: str) -> tuple[int, int]:
    """Return the number of a network's parameters, and the number that are trained."""
    parameters = module._owned_parameters(role).values()
    total = sum(parameter.numel() for parameter in parameters)
    trainable = sum(parameter.numel() for parameter in parameters if parameter.requires_grad)
    return total, trainable


def _list_extra_parameters(module: EngineModule) -> list[str]:
    """Return the names of the parameters that train with the main network but are not in it."""
    role = module._updates[0].role
    return [
        name
        for name, parameter in module._owned_parameters(role).items()
        if parameter.requires_grad and not name.startswith(f"{role}.")
    ]


def _count_batches_per_step(plan: Plan) -> int:
    return plan.trainer.accumulate_grad_batches * plan.trainer.world_size


def _count_examples_per_step(plan: Plan) -> int | None:
    batch_size = getattr(plan.setup.data, "batch_size", None)
    return batch_size * _count_batches_per_step(plan) if batch_size else None
