"""A classifier's loss and metrics, from the `model` section of a config."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
import torchmetrics
from torch import nn

from lt_tts.errors import UserError, construct
from lt_tts.tasks.settings import class_and_settings


def loss_and_metrics(model: Mapping[str, Any], n_classes: int) -> dict[str, Any]:
    """The arguments `loss` and `metrics` of a `ClassifierTask`."""
    sections = {name: section for name, section in model["metrics"].items() if section}
    metrics = {name: _metric(name, section, n_classes) for name, section in sections.items()}
    return {"loss": _loss(model["loss"], n_classes), "metrics": metrics}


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
