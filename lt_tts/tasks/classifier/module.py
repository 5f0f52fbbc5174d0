"""One label for each example, or for each token, with any network."""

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
from lt_tts.engine.media import Media
from lt_tts.engine.publishing import publish_media
from lt_tts.engine.seq2seq import DEFAULT_OPTIMIZER
from lt_tts.engine.terms import at_least_float32
from lt_tts.engine.update_config import OptimizerFactory
from lt_tts.errors import UserError
from lt_tts.metrics.confusion import COLUMNS, Confusion

_MOST_ROWS_SHOWN = 40

log = logging.getLogger(__name__)


class ClassifierTask(Seq2SeqModule):
    """Labels are class numbers of any shape, and the logits have one more axis, last.

    `loss` takes (n, classes) logits and (n,) labels, and gives (n,). `metrics` are given
    probabilities and labels. Neither counts a label that is `ignore_index`.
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
        self._loss = _unreduced(nn.CrossEntropyLoss() if loss is None else loss)
        if metrics is None:
            metrics = {"accuracy": MulticlassAccuracy(len(classes), average="micro")}
        self.score_metrics.update(dict(metrics.items()))
        self._pairs = Counter[tuple[int, int]]()
        self._evaluated: tuple[Any, Tensor] | None = None

    def labels(self, batch: Any) -> Tensor:
        """A dict's `labels`, or the last of a tuple."""
        if isinstance(batch, Mapping) and "labels" not in batch:
            raise UserError(
                f"The batch holds {', '.join(batch)}, and no 'labels'. Rename one, or override "
                "labels(batch) and logits(batch)."
            )
        return batch["labels"] if isinstance(batch, Mapping) else batch[-1]

    def logits(self, batch: Any) -> Tensor:
        """Calls the network with the rest of the batch, but for an `id`."""
        if isinstance(batch, Mapping):
            output = self.network(**{k: v for k, v in batch.items() if k not in ("labels", "id")})
        else:
            output = self.network(*batch[:-1])
        return getattr(output, "logits", output)

    def losses(self, batch: Any) -> Losses:
        logits = self.logits(batch)
        self._evaluated = None if self.training else (batch, logits)  # `scores` comes next
        logits, labels, counted = self._flattened(logits, self.labels(batch))
        # Masked and not picked out, which would make the host wait for an accelerator.
        losses = self._loss(logits.where(counted[:, None], 0), labels.where(counted, 0))
        if losses.shape != labels.shape:
            raise UserError(
                f"The loss gave shape {tuple(losses.shape)} for {len(labels)} labels. Have it give "
                "one value for each, as reduction='none' does."
            )
        return {"classification": (losses.where(counted, 0).sum(), counted.sum())}

    def scores(self, batch: Any) -> Losses:
        known, self._evaluated = self._evaluated, None
        logits = known[1] if known and known[0] is batch else self.logits(batch)
        logits, labels, counted = self._flattened(logits, self.labels(batch))
        # Given logits, torchmetrics would guess from each batch's range whether they are.
        chances, labels = logits[counted].softmax(-1), labels[counted]
        if len(labels):
            for metric in self.score_metrics.values():
                metric.update(chances, labels)  # type: ignore[operator]
        if self.trainer.testing:
            self._pairs.update(zip(labels.tolist(), chances.argmax(-1).tolist(), strict=True))
        return None

    def sample(self, batch: Any) -> Tensor:
        """Probabilities, which `trainer.predict` returns."""
        return at_least_float32(self.logits(batch)).softmax(-1)

    def on_test_end(self) -> None:
        confusion = Confusion(self.classes, self._lifecycle.ranks.gathered(self._pairs))
        self._pairs = Counter()
        self.report = Table(COLUMNS, confusion.rows())
        folder = Path(self.trainer.log_dir or self.trainer.default_root_dir, "test")
        if self.trainer.is_global_zero:
            media: dict[str, Media] = {
                "classes": self.report,
                "confusion": ConfusionMatrix(*confusion.matrix()),
            }
            publish_media(media, folder, self.trainer.loggers, self.global_step, "test")
            rows = self.report.rows
            shown = Table(COLUMNS, rows if len(rows) <= _MOST_ROWS_SHOWN else rows[-1:])
            log.info("%s\nThe table and the confusion matrix are in %s.", shown, folder)

    def _flattened(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        count = len(self.classes)
        if logits.shape != (*labels.shape, count) or labels.is_floating_point():
            raise UserError(
                f"The logits have shape {tuple(logits.shape)}, and the labels are "
                f"{tuple(labels.shape)} of {labels.dtype}. Give whole numbers as labels, and "
                f"logits of their shape with the {count} classes as a last axis."
            )
        labels = labels.flatten().long()
        counted = labels != self._ignore_index
        unknown = counted & ((labels < 0) | (labels >= count))
        if (labels.is_cpu or not self.training) and unknown.any():
            raise UserError(
                f"A label is {int(labels[unknown][0])}. Labels go from 0 to {count - 1}, or are "
                f"ignore_index ({self._ignore_index})."
            )
        return at_least_float32(logits).reshape(-1, count), labels, counted


def _unreduced(loss: Any) -> Any:
    if getattr(loss, "reduction", "none") != "none":
        loss = copy.deepcopy(loss)
        loss.reduction = "none"
    return loss
