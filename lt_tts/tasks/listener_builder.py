"""A recogniser's or a classifier's task from the `model` section of a config."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
import torchmetrics
from torch import nn

from lt_tts.artifacts.registry import build_network, import_object
from lt_tts.audio.augment import SpecAugment
from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import UserError, construct, suggestion
from lt_tts.networks.listeners.base import Listener
from lt_tts.networks.listeners.transducer import Transducer
from lt_tts.tasks.audio_classifier import AudioClassifierTask
from lt_tts.tasks.recognizer import RecognizerTask
from lt_tts.tasks.settings import optimizer_from, update_from
from lt_tts.text.alphabet import Alphabet


def build_recognizer(
    model: Mapping[str, Any], mel: MelConfig, alphabet: Alphabet, seed: int
) -> RecognizerTask:
    options, description = _common(model, mel, {"n_symbols": len(alphabet.symbols)}, seed)
    if not isinstance(options["network"], Transducer):
        raise UserError(f"model.network: {model['network']['name']} is not a transducer.")
    options |= {"alphabet": alphabet, "loss_weights": dict(model["loss_weights"])}
    task = construct("model", RecognizerTask, options)
    task._description = description | {"kind": "recognizer", "text": alphabet.to_header()}
    return task


def build_classifier(
    model: Mapping[str, Any], mel: MelConfig, classes: Sequence[str], seed: int
) -> AudioClassifierTask:
    options, description = _common(model, mel, {"n_classes": len(classes)}, seed)
    metrics = {name: each for name, each in model["metrics"].items() if each is not None}
    options |= {
        "classes": classes,
        "loss": _loss(model["loss"], len(classes)),
        "metrics": {name: _metric(name, each, len(classes)) for name, each in metrics.items()},
    }
    task = construct("model", AudioClassifierTask, options)
    task._description = description | {"kind": "classifier", "classes": list(classes)}
    return task


def _common(
    model: Mapping[str, Any], mel: MelConfig, sizes: Mapping[str, int], seed: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The task's arguments, and what its checkpoints say of it."""
    description = model["network"] | sizes | {"n_mels": mel.n_mels}
    options = {
        **model,
        "network": build_network("model.network", description, trust=True),
        "mel": mel,
        "augment": construct("model.augment", SpecAugment, model["augment"] or {}),
        "optimizer": optimizer_from("model.optimizer", model["optimizer"]),
        "update": update_from("model.update", model["update"]),
        "seed": seed,
    }
    if isinstance(options["network"], Listener) and mel.standardize:
        raise UserError("This network scales its own mels. Set data.mel.standardize=false.")
    header = {"networks": {"network": description}, "mel": asdict(mel), "mel_statistics": None}
    return options, header


def _loss(section: Mapping[str, Any], n_classes: int) -> Any:
    factory, settings = _named("model.loss", section, nn)
    if isinstance(weight := settings.get("weight"), list):
        if len(weight) != n_classes:
            raise UserError(f"model.loss.weight needs one number for each of {n_classes} classes.")
        settings["weight"] = torch.tensor(weight, dtype=torch.float32)
    if factory is nn.NLLLoss:  # it would run, and push the logits up for ever
        raise UserError("model.loss is given logits, so use CrossEntropyLoss in place of NLLLoss.")
    return construct("model.loss", factory, settings)


def _metric(name: str, section: Mapping[str, Any], n_classes: int) -> torchmetrics.Metric:
    where = f"model.metrics.{name}"
    factory, settings = _named(where, section, torchmetrics)
    accepted = {
        *inspect.signature(factory).parameters,
        *inspect.signature(factory.__new__).parameters,
    }
    usual = {"task": "multiclass", "num_classes": n_classes}
    return construct(where, factory, {k: v for k, v in usual.items() if k in accepted} | settings)


def _named(where: str, section: object, package: Any) -> tuple[Any, dict[str, Any]]:
    """`name` is a class of `package`, or an import path. A null setting takes its default."""
    if not isinstance(section, Mapping) or "name" not in section:
        raise UserError(f"{where} needs a name, and any settings: {{name: ..., ...}}.")
    settings = {key: value for key, value in section.items() if value is not None}
    name = str(settings.pop("name", None))
    if "." in name:
        return import_object(where, name), settings
    if not isinstance(getattr(package, name, None), type):
        choices = (each for each in dir(package) if each[0].isupper())
        raise UserError(f"{where}: {package.__name__} has no {name}. {suggestion(name, choices)}")
    return getattr(package, name), settings
