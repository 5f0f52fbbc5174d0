"""Validating or testing on each corpus of a mixture, and reporting skipped examples."""

from itertools import islice
from typing import TYPE_CHECKING

from lightning.pytorch import Trainer

from lt_tts.engine.bad_samples import Problems, name_bad_sample
from lt_tts.engine.loaders import EvaluationLoader
from lt_tts.engine.report import EvaluationReport, format_losses
from lt_tts.errors import UserError

if TYPE_CHECKING:
    from lt_tts.engine.module import EngineModule


def find_evaluation_loader(trainer: Trainer) -> EvaluationLoader | None:
    """Return the loader of the running validation or test, if it is an `EvaluationLoader`."""
    loader = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
    return loader if isinstance(loader, EvaluationLoader) else None


def evaluate_corpora(
    module: "EngineModule", loader: EvaluationLoader, stage: str
) -> dict[str, dict[str, float]]:
    """Return, by corpus, its losses and metrics under the names `<stage>/<corpus>/<name>`.

    Each corpus gets a pass of its own, with the batches and seeds that it would have alone. One
    pass cannot give both these and the overall values, because the states of an arbitrary metric
    cannot be divided or merged. Call this on all ranks.
    """
    trainer = module.trainer
    lifecycle = module._lifecycle
    # With `limit_val_batches`, or in a sanity check, no corpus gets more batches than the whole.
    if trainer.sanity_checking:
        limit = trainer.num_sanity_val_batches[0]
    else:
        limit = (trainer.num_test_batches if trainer.testing else trainer.num_val_batches)[0]

    metrics = {}
    for name, corpus_loader in loader.split_by_corpus().items():
        lifecycle.evaluation = EvaluationReport(module.score_metrics)
        lifecycle.evaluated_corpus = name
        # A task may set up or reset the state of its `scores` in this hook.
        (module.on_test_epoch_start if trainer.testing else module.on_validation_epoch_start)()
        has_examples = False
        for batch_idx, batch in enumerate(islice(corpus_loader, int(limit))):
            if batch is not None:
                batch = trainer.precision_plugin.convert_input(batch)
                batch = module._on_before_batch_transfer(batch)
                module._evaluate_batch(trainer.strategy.batch_to_device(batch), batch_idx)
                has_examples = True
        if any(lifecycle.ranks.all_gather(has_examples)):
            module._updates[0].table.infer_names(lifecycle.evaluation_loss_names, lifecycle.ranks)
            means = lifecycle.evaluation.compute(lifecycle.ranks)
            metrics[name] = format_losses(f"{stage}/{name}", means, module._updates)
    lifecycle.evaluated_corpus = None
    return metrics


def report_skipped(
    module: "EngineModule", loader: EvaluationLoader, stage: str, named: set[str]
) -> dict[str, float]:
    """Name the examples that `loader` has skipped, and return their number as a metric.

    Call this on all ranks. `named` holds the problems that are in the log already, and is updated.
    """
    problems: Problems = {}
    for rank_problems in module._lifecycle.ranks.all_gather(loader.skipped):
        problems |= rank_problems
    if not problems:
        return {}

    activity = "Testing" if stage == "test" else "Validation"
    for problem in problems.values():
        if problem not in named:
            named.add(problem)
            if module.trainer.is_global_zero:
                name_bad_sample(f"{activity} skips", problem, len(named))
    if len(problems) == len(loader.dataset):
        raise UserError(
            f"{activity} cannot read any of its {len(problems)} examples. The log names each. "
            "Restore them, or choose others."
        )
    return {f"data/bad_{stage}_samples": len(problems)}
