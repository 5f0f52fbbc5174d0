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


class CorpusEvaluation:
    """The part of a validation or a test that needs an `EvaluationLoader`.

    With another kind of loader, it does nothing. All ranks must call each method.

    Args:
        module: The module, which must be attached to a Trainer.
    """

    def __init__(self, module: "EngineModule") -> None:
        self._module = module
        self._named_problems: set[str] = set()
        #: By corpus, its latest losses and metrics, under the names `<stage>/<corpus>/<name>`.
        self.metrics: dict[str, dict[str, float]] = {}
        #: The name of the corpus that is being evaluated on its own, if any.
        self.current: str | None = None

    def run(self, stage: str) -> None:
        """Evaluate each corpus, if there are several.

        Each gets a pass of its own, with the batches and seeds that it would have alone. One pass
        cannot give both these and the overall values, because the states of an arbitrary metric
        cannot be divided or merged.
        """
        module = self._module
        lifecycle = module._lifecycle
        loader = _find_loader(module.trainer)
        self.metrics = {}
        for name, corpus_loader in (loader.split_by_corpus() if loader else {}).items():
            self.current = name
            has_examples = self._run_pass(corpus_loader)
            if any(lifecycle.ranks.all_gather(has_examples)):
                loss_names = lifecycle.evaluation_loss_names
                module._updates[0].table.infer_names(loss_names, lifecycle.ranks)
                means = lifecycle.evaluation.compute(lifecycle.ranks)
                self.metrics[name] = format_losses(f"{stage}/{name}", means, module._updates)
            lifecycle.evaluation = EvaluationReport(module.score_metrics)
        self.current = None

    def finish(self, stage: str) -> dict[str, float]:
        """Name the skipped examples. Return their number, and the metrics of each corpus."""
        metrics = {}
        for corpus_metrics in self.metrics.values():
            metrics.update(corpus_metrics)
        loader = _find_loader(self._module.trainer)
        if loader and (count := self._report_skipped(loader)):
            metrics[f"data/bad_{stage}_samples"] = count
        return metrics

    def _run_pass(self, loader: EvaluationLoader) -> bool:
        """Evaluate the batches of `loader`, and return whether this rank had any."""
        module = self._module
        trainer = module.trainer
        # A task may set up or reset the state of its `scores` in this hook.
        if trainer.testing:
            module.on_test_epoch_start()
        else:
            module.on_validation_epoch_start()

        has_examples = False
        for batch_idx, batch in enumerate(islice(loader, _count_batches(trainer))):
            if batch is not None:
                batch = trainer.precision_plugin.convert_input(batch)
                batch = module._on_before_batch_transfer(batch)
                module._evaluate_batch(trainer.strategy.batch_to_device(batch), batch_idx)
                has_examples = True
        return has_examples

    def _report_skipped(self, loader: EvaluationLoader) -> int:
        trainer = self._module.trainer
        problems: Problems = {}
        for rank_problems in self._module._lifecycle.ranks.all_gather(loader.skipped):
            for index, problem in rank_problems.items():
                problems[index] = loader.corpora.locate(index, problem)

        activity = "Testing" if trainer.testing else "Validation"
        for problem in problems.values():
            if trainer.is_global_zero and problem not in self._named_problems:
                self._named_problems.add(problem)
                name_bad_sample(f"{activity} skips", problem, len(self._named_problems))
        if problems and len(problems) == len(loader.dataset):
            raise UserError(
                f"{activity} cannot read any of its {len(problems)} examples. The log names each. "
                "Restore them, or choose others."
            )
        return len(problems)


def _find_loader(trainer: Trainer) -> EvaluationLoader | None:
    loader = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
    return loader if isinstance(loader, EvaluationLoader) else None


def _count_batches(trainer: Trainer) -> int:
    """Return the number of batches of the overall pass, which also limits each corpus's."""
    if trainer.sanity_checking:
        return int(trainer.num_sanity_val_batches[0])
    return int((trainer.num_test_batches if trainer.testing else trainer.num_val_batches)[0])
