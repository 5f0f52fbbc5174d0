"""The spec of a classifier of recordings."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
import torchmetrics
from torch import nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.batching.recognition import RecognitionData
from lt_tts.errors import UserError, construct
from lt_tts.tasks.classifier.audio import AudioClassifierTask
from lt_tts.tasks.classifier.data import ClassifierCorpus
from lt_tts.tasks.recognition import initialise, shared_arguments
from lt_tts.tasks.settings import class_and_settings
from lt_tts.tasks.spec import TaskRequest, TaskSetup


def set_up(request: TaskRequest) -> TaskSetup:
    request.require_initial("classifier")
    corpus = ClassifierCorpus(request.corpus, request.inherited.mel)
    recordings, classes, mel = corpus.recordings, corpus.classes, corpus.recordings.mel
    data = RecognitionData(recordings, corpus.split, corpus.targets, request.corpus, request.seed)
    arguments = shared_arguments(request, mel, n_classes=len(classes))
    metrics = {n: _metric(n, m, len(classes)) for n, m in request.model["metrics"].items() if m}
    monitor, mode = request.checkpoint["monitor"], request.checkpoint["mode"]
    for name, metric in metrics.items():
        best = {True: "max", False: "min", None: None}[metric.higher_is_better]
        if monitor == f"val/{name}" and best not in (None, mode):
            raise UserError(
                f"The worst val/{name} would be kept as the best. Set checkpoint.mode={best}."
            )
    arguments |= {"loss": _loss(request.model["loss"], len(classes)), "metrics": metrics}
    module = request.module(AudioClassifierTask, classes=classes, **arguments)
    initialise(request, module, mel, data, classes=classes)
    label, identity = request.corpus.label, recordings.identity(corpus.label_of)
    info = ModelInfo(
        kind="classifier", networks=request.networks, mel=mel, classes=classes, label=label
    )
    return TaskSetup(module, data, info, None, recordings, identity, ["classify", "some.wav"])


def _loss(section: Mapping[str, Any], n_classes: int) -> Any:
    factory, settings = class_and_settings("model.loss", section, nn)
    if isinstance(weight := settings.get("weight"), list):
        if len(weight) != n_classes:
            raise UserError(f"model.loss.weight needs one number for each of {n_classes} classes.")
        settings["weight"] = torch.tensor(weight, dtype=torch.float32)
    if factory is nn.NLLLoss:  # it would run, and push the logits up for ever
        raise UserError("model.loss is given logits, so use CrossEntropyLoss in place of NLLLoss.")
    return construct("model.loss", factory, settings)


def _metric(name: str, section: Mapping[str, Any], n_classes: int) -> torchmetrics.Metric:
    where = f"model.metrics.{name}"
    factory, settings = class_and_settings(where, section, torchmetrics)
    accepted = {
        *inspect.signature(factory).parameters,
        *inspect.signature(factory.__new__).parameters,
    }
    usual = {"task": "multiclass", "num_classes": n_classes}
    return construct(where, factory, {k: v for k, v in usual.items() if k in accepted} | settings)
