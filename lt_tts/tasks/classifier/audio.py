"""A classifier of recordings: its module, its loss and metrics, and its spec."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from lt_tts.artifacts.class_names import known_losses, known_metrics
from lt_tts.artifacts.info import ModelInfo
from lt_tts.audio.augment import SpecAugment
from lt_tts.audio.mel_config import MelConfig
from lt_tts.data.datamodules import RecognitionData
from lt_tts.errors import UserError, construct
from lt_tts.settings import Arguments, CheckpointConfig, Settings
from lt_tts.tasks.base import RestorableTask, build_saved_network, count_frames_and_seconds
from lt_tts.tasks.builders import resolve_description
from lt_tts.tasks.classifier.data import ClassifierCorpus
from lt_tts.tasks.classifier.module import ClassifierTask
from lt_tts.tasks.recognition import build_augment, build_recognition_parts, initialize_network
from lt_tts.tasks.spec import TaskRequest, TaskSetup


class ClassifierSettings(Settings):
    """The keys of `model` that describe a classifier's loss and metrics.

    Args:
        loss: The loss's `_target_` and arguments.
        metrics: Each metric's `_target_` and arguments, by the name to log. None removes one.
    """

    loss: Arguments
    metrics: dict[str, Arguments | None]


class AudioClassifierTask(RestorableTask, ClassifierTask):
    """Trains a network to classify recordings from their log-mels.

    Args:
        network: Maps mels, (batch, frames, bins), and frame counts, (batch,), to logits,
            (batch, classes).
        classes: The class names, in the order of the logits.
        mel: The settings of the mels.
        augment: Applied to the mels of each training batch.
        score_every_n_steps: How often to log the metrics of training batches. None is never.
        options: More arguments of `ClassifierTask`.
    """

    def __init__(
        self,
        network: nn.Module,
        classes: Sequence[str],
        mel: MelConfig,
        augment: SpecAugment,
        score_every_n_steps: int | None,
        **options: Any,
    ) -> None:
        super().__init__(network, classes, **options)
        self._mel = mel
        self._augment = augment
        self.score_every_n_steps = score_every_n_steps

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        settings = request.settings(ClassifierSettings)
        info = request.base_model
        return request.module(
            cls,
            network=build_saved_network(request),
            classes=info.classes,
            mel=info.mel_config,
            augment=build_augment(request),
            metrics=_build_metrics(settings.metrics, len(info.classes)),
            loss=_build_loss(settings.loss, len(info.classes)),
        )

    def logits(self, batch: Mapping[str, Any]) -> Tensor:
        """Return the logits, (batch, classes). The mels are augmented in training."""
        mel = batch["mel"]
        frames = batch["frames"]
        if self.training:
            mel, frames = self._augment(mel, frames, self._mel)
        return self.network(mel, frames)

    def throughput(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        """Return the frames and the seconds of audio in a batch."""
        return count_frames_and_seconds(batch["frames"], self._mel)


def set_up(request: TaskRequest) -> TaskSetup:
    """Prepare the corpus, and build a classifier of its speakers or its transcripts."""
    settings = request.settings(ClassifierSettings)
    request.require_initial("classifier")

    corpus = ClassifierCorpus(request.corpus, request.inherited.mel)
    recordings = corpus.recordings
    classes = corpus.classes
    mel = recordings.mel
    data = RecognitionData(recordings, corpus.split, corpus.targets, request.corpus, request.seed)

    parts = build_recognition_parts(request, mel, n_classes=len(classes))
    metrics = _build_metrics(settings.metrics, len(classes))
    loss = _build_loss(settings.loss, len(classes))
    _check_monitor_mode(request.checkpoint, metrics)
    module = request.module(
        AudioClassifierTask, classes=classes, loss=loss, metrics=metrics, **parts
    )
    initialize_network(request, module, mel, data, classes=classes)

    info = ModelInfo(
        kind="classifier",
        networks=request.networks,
        mel=mel,
        classes=classes,
        label=request.corpus.label,
    )
    return TaskSetup(
        module,
        data,
        info,
        recordings=recordings,
        identity=recordings.identity(corpus.get_label),
        usage=["classify", "some.wav"],
    )


def _build_loss(description: Arguments, n_classes: int) -> Any:
    loss_class, arguments = resolve_description("model.loss", description, known_losses())
    weight = arguments.get("weight")
    if isinstance(weight, list):
        if len(weight) != n_classes:
            raise UserError(f"model.loss.weight needs one number for each of {n_classes} classes.")
        arguments["weight"] = torch.tensor(weight, dtype=torch.float32)
    if loss_class is nn.NLLLoss:  # It would run without an error, and push the logits up forever.
        raise UserError("model.loss is given logits, so use CrossEntropyLoss in place of NLLLoss.")
    return construct("model.loss", loss_class, arguments)


def _build_metrics(
    descriptions: Mapping[str, Arguments | None], n_classes: int
) -> dict[str, Metric]:
    defaults = {"task": "multiclass", "num_classes": n_classes}
    metrics = {}
    for name, description in descriptions.items():
        if not description:
            continue
        where = f"model.metrics.{name}"
        metric_class, arguments = resolve_description(where, description, known_metrics())
        # Wrappers such as `Accuracy` take their arguments in `__new__`.
        accepted = {
            *inspect.signature(metric_class).parameters,
            *inspect.signature(metric_class.__new__).parameters,
        }
        accepted_defaults = {key: value for key, value in defaults.items() if key in accepted}
        metrics[name] = construct(where, metric_class, accepted_defaults | arguments)
    return metrics


def _check_monitor_mode(checkpoint: CheckpointConfig, metrics: Mapping[str, Metric]) -> None:
    """Raise a `UserError` if `checkpoint.mode` would rank the monitored metric backwards."""
    monitored = str(checkpoint.monitor).rpartition("/")[2]
    for name, metric in metrics.items():
        if monitored != name or metric.higher_is_better is None:
            continue
        right_mode = "max" if metric.higher_is_better else "min"
        if checkpoint.mode not in (None, right_mode):
            raise UserError(
                f"The worst {checkpoint.monitor} would be kept as the best. Set "
                f"checkpoint.mode={right_mode}."
            )
