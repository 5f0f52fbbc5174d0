"""The Lightning module that trains any network to classify examples or tokens."""

import copy
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.classification import MulticlassAccuracy

from lt_tts.engine import ConfusionMatrix, Losses, Seq2SeqModule, Table
from lt_tts.engine.media import Media, log_media
from lt_tts.engine.seq2seq import DEFAULT_OPTIMIZER
from lt_tts.engine.terms import at_least_float32
from lt_tts.engine.update_config import OptimizerFactory
from lt_tts.errors import UserError
from lt_tts.metrics.confusion import COLUMNS, Confusion

_MAX_PRINTED_ROWS = 40

log = logging.getLogger(__name__)


class ClassifierTask(Seq2SeqModule):
    """Trains a network to give one label to each example, or to each token.

    Labels are class indices of any shape, such as (batch,) or (batch, tokens). The logits have the
    same shape with one more axis at the end, for the classes.

    Args:
        network: Returns the logits, or an object with a `logits` attribute.
        classes: The class names, in the order of the logits.
        optimizer: Builds the optimizer from parameter groups.
        loss: Maps logits, (n, classes), and labels, (n,), to losses, (n,). The default is cross
            entropy. A loss with a `reduction` attribute is copied and set to "none".
        metrics: By the name to log, metrics that are given probabilities, (n, classes), and
            labels, (n,). The default is accuracy.
        ignore_index: A label that neither the loss nor the metrics count.
        engine_options: More arguments of `Seq2SeqModule`.
    """

    loss_names = ("classification",)

    def __init__(
        self,
        network: nn.Module,
        classes: Sequence[str],
        optimizer: OptimizerFactory = DEFAULT_OPTIMIZER,
        *,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        metrics: Mapping[str, Metric] | None = None,
        ignore_index: int = -100,
        **engine_options: Any,
    ) -> None:
        super().__init__(network, optimizer, **engine_options)
        if isinstance(classes, int | str) or len(classes) < 2:
            raise UserError("classes must list two or more names, in the order of the logits.")
        self.classes = [str(name) for name in classes]
        #: After a test: each class's precision, recall and F1.
        self.report: Table | None = None
        self._ignore_index = ignore_index
        self._loss = _without_reduction(nn.CrossEntropyLoss() if loss is None else loss)
        if metrics is None:
            metrics = {"accuracy": MulticlassAccuracy(len(classes), average="micro")}
        self.score_metrics.update(dict(metrics.items()))
        # How often each (label, prediction) pair has occurred in the current test.
        self._confusion_counts = Counter[tuple[int, int]]()
        # The latest validation batch and its logits, which `losses` leaves for `scores`.
        self._cached_logits: tuple[Any, Tensor] | None = None

    def labels(self, batch: Any) -> Tensor:
        """Return the batch's labels: the `labels` of a dict, or the last item of a tuple."""
        if not isinstance(batch, Mapping):
            return batch[-1]
        if "labels" not in batch:
            raise UserError(
                f"The batch holds {', '.join(batch)}, and no 'labels'. Rename one, or override "
                "labels(batch) and logits(batch)."
            )
        return batch["labels"]

    def logits(self, batch: Any) -> Tensor:
        """Call the network with everything in the batch except the labels and any `id`."""
        if isinstance(batch, Mapping):
            inputs = {key: value for key, value in batch.items() if key not in ("labels", "id")}
            output = self.network(**inputs)
        else:
            output = self.network(*batch[:-1])
        return getattr(output, "logits", output)

    def losses(self, batch: Any) -> Losses:
        """Return the classification loss as its sum and the number of labels that count."""
        logits = self.logits(batch)
        self._cached_logits = None if self.training else (batch, logits)
        logits, labels, mask = self._flatten(logits, self.labels(batch))
        # Ignored labels are masked. Indexing them out would make the host wait for an accelerator.
        losses = self._loss(logits.where(mask[:, None], 0), labels.where(mask, 0))
        if losses.shape != labels.shape:
            raise UserError(
                f"The loss gave shape {tuple(losses.shape)} for {len(labels)} labels. Have it give "
                "one value for each, as reduction='none' does."
            )
        return {"classification": (losses.where(mask, 0).sum(), mask.sum())}

    def scores(self, batch: Any) -> Losses:
        """Update the metrics with a batch and, during a test, the confusion matrix."""
        cached = self._cached_logits
        self._cached_logits = None
        logits = cached[1] if cached and cached[0] is batch else self.logits(batch)
        logits, labels, mask = self._flatten(logits, self.labels(batch))
        # torchmetrics guesses from each batch's range whether it holds logits or probabilities, so
        # it is always given probabilities.
        probabilities = logits[mask].softmax(-1)
        labels = labels[mask]
        if len(labels):
            for metric in self.score_metrics.values():
                metric.update(probabilities, labels)  # type: ignore[operator]
        if self.trainer.testing:
            predictions = probabilities.argmax(-1)
            self._confusion_counts.update(zip(labels.tolist(), predictions.tolist(), strict=True))
        return None

    def sample(self, batch: Any) -> Tensor:
        """Return the class probabilities, which is also what `trainer.predict` returns."""
        return at_least_float32(self.logits(batch)).softmax(-1)

    def on_test_epoch_start(self) -> None:
        """Reset the confusion matrix, so that it ends with the counts of the whole split."""
        self._confusion_counts = Counter()

    def on_test_end(self) -> None:
        """Set `report`, and save and log it with the confusion matrix."""
        counts = self._lifecycle.ranks.all_gather(self._confusion_counts)
        confusion = Confusion(self.classes, counts)
        self.report = Table(COLUMNS, confusion.rows())
        # Every rank must read `log_dir`, since Lightning broadcasts it.
        folder = Path(self.trainer.log_dir or self.trainer.default_root_dir, "test")
        if not self.trainer.is_global_zero:
            return

        media: dict[str, Media] = {
            "classes": self.report,
            "confusion": ConfusionMatrix(*confusion.matrix()),
        }
        log_media(media, folder, self.trainer.loggers, self.global_step, "test")
        rows = self.report.rows
        if len(rows) > _MAX_PRINTED_ROWS:
            rows = rows[-1:]  # The last row is the average.
        log.info("%s\nThe table and the confusion matrix are in %s.", Table(COLUMNS, rows), folder)

    def _flatten(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits, (n, classes), labels, (n,), and a mask of the labels that count, (n,)."""
        n_classes = len(self.classes)
        if logits.shape != (*labels.shape, n_classes) or labels.is_floating_point():
            raise UserError(
                f"The logits have shape {tuple(logits.shape)}, and the labels are "
                f"{tuple(labels.shape)} of {labels.dtype}. Give whole numbers as labels, and "
                f"logits of their shape with the {n_classes} classes as a last axis."
            )
        labels = labels.flatten().long()
        mask = labels != self._ignore_index
        out_of_range = mask & ((labels < 0) | (labels >= n_classes))
        # In a training step on an accelerator, this check would make the host wait.
        if (labels.is_cpu or not self.training) and out_of_range.any():
            raise UserError(
                f"A label is {int(labels[out_of_range][0])}. Labels go from 0 to {n_classes - 1}, "
                f"or are ignore_index ({self._ignore_index})."
            )
        return at_least_float32(logits).reshape(-1, n_classes), labels, mask


def _without_reduction(loss: Any) -> Any:
    """Return a loss that gives one value for each label, leaving the caller's object as it is."""
    if getattr(loss, "reduction", "none") != "none":
        loss = copy.deepcopy(loss)
        loss.reduction = "none"
    return loss
