"""Plain config sections to the engine's arguments."""

from collections.abc import Mapping
from typing import Any

import torch

from lt_tts.artifacts.registry import import_object
from lt_tts.engine import Schedule, UpdateConfig
from lt_tts.engine.update_config import OptimizerFactory
from lt_tts.errors import UserError, construct, suggestion

_TORCH_OPTIMIZERS = {
    name: value
    for name, value in vars(torch.optim).items()
    if isinstance(value, type) and issubclass(value, torch.optim.Optimizer) and name != "Optimizer"
}


def optimizer_from(where: str, section: Mapping[str, Any]) -> OptimizerFactory:
    """`name` is a class of torch.optim, or an import path. A null setting takes its default."""
    settings = {
        k: tuple(v) if isinstance(v, list) else v for k, v in section.items() if v is not None
    }
    name = str(settings.pop("name", None))
    if "." not in name and name not in _TORCH_OPTIMIZERS:
        raise UserError(
            f"{where}: torch.optim has no {name}. {suggestion(name, _TORCH_OPTIMIZERS)}"
        )
    optimizer = import_object(where, name) if "." in name else _TORCH_OPTIMIZERS[name]
    fusible = name in ("Adam", "AdamW") and not {"foreach", "differentiable"} & set(settings)

    def build(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        real = all(p.is_floating_point() for group in groups for p in group["params"])
        faster = {"fused": True} if fusible and real else {}
        return construct(where, lambda **given: optimizer(groups, **given), faster | settings)

    build([{"params": [torch.zeros(2, 2, requires_grad=True)]}])  # bad settings fail now
    return build


def update_from(where: str, section: Mapping[str, Any]) -> UpdateConfig:
    schedule = construct(f"{where}.schedule", Schedule, section.get("schedule") or {})
    return construct(where, UpdateConfig, {**section, "schedule": schedule})
