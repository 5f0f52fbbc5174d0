"""What a run says about itself: its sizes at the start, and its scores before and after."""

import logging
from collections.abc import Mapping
from typing import Any

from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.engine.module import EngineModule
from lt_tts.errors import abridged
from lt_tts.terminal import aligned
from lt_tts.training.plan import Plan

log = logging.getLogger(__name__)


def describe(plan: Plan, folder: RunFolder) -> None:
    trainer, module = plan.trainer, plan.setup.module
    for update in module._updates:
        total, trained = _count_parameters(module, update.role)
        log.info(
            "The %s has %s parameters%s%s.",
            update.role,
            f"{total:,}",
            f", of which {trained:,} train" if trained < total else "",
            f", and joins after step {update.start_step}" if update.start_step else "",
        )
    if beside := _trained_beside_the_network(module):
        log.info(
            "These train beside the network, so checkpoints hold them, but `load` and `export` do "
            "not: %s.",
            abridged(beside),
        )
    batches, data = _batches_per_step(plan), plan.config.data
    size = f"{batches} batch(es)"
    if examples := _effective_batch_size(plan):
        size = f"{examples} examples"
    if data.get("batch_frames"):
        size = f"up to {data['batch_frames'] * batches} frames and {size}"
    log.info(
        "%s in %s: %d x %s, %s, %s a step.",
        *("Continuing" if plan.resume_from else "Starting a new run", folder.path),
        *(trainer.world_size, trainer.strategy.root_device.type, trainer.precision, size),
    )


def sizes(plan: Plan) -> dict[str, Any]:
    """What a dashboard shows beside the config."""
    module, parameters = plan.setup.module, {}
    for update in module._updates:
        total, trained = _count_parameters(module, update.role)
        parameters[update.role] = {"total": total, "trainable": trained}
    return {"parameters": parameters, "effective_batch_size": _effective_batch_size(plan)}


def compare_scores(plan: Plan, before: Mapping[str, float]) -> None:
    """Print the validation scores of step 0 beside those of the step just taken."""
    trainer, module = plan.trainer, plan.setup.module
    main = [f"val/{name}" for name in module.main_figures if f"val/{name}" in before]
    rows = []
    for name in main or before:
        if name in trainer.callback_metrics:
            after = float(trainer.callback_metrics[name])
            higher_is_better = module.higher_is_better(name.removeprefix("val/"))
            direction = {True: "higher", False: "lower", None: ""}[higher_is_better]
            rows.append([name, f"{before[name]:.4f}", f"{after:.4f}", direction])
    log.info("\n%s\n", aligned(["score", "step 0", f"step {trainer.global_step}", "better"], rows))


def _count_parameters(module: EngineModule, role: str) -> tuple[int, int]:
    """All of a network's parameters, and those that train."""
    parameters = module._owned_parameters(role).values()
    trained = sum(parameter.numel() for parameter in parameters if parameter.requires_grad)
    return sum(parameter.numel() for parameter in parameters), trained


def _trained_beside_the_network(module: EngineModule) -> list[str]:
    role = module._updates[0].role
    named = module._owned_parameters(role).items()
    return [name for name, p in named if p.requires_grad and not name.startswith(f"{role}.")]


def _batches_per_step(plan: Plan) -> int:
    return plan.trainer.accumulate_grad_batches * plan.trainer.world_size


def _effective_batch_size(plan: Plan) -> int | None:
    batch_size = getattr(plan.setup.data, "batch_size", None)
    return batch_size * _batches_per_step(plan) if batch_size else None
