"""Plain config sections to the engine's arguments."""

from collections.abc import Mapping
from typing import Any

import torch

from lt_tts.artifacts.registry import import_object, instantiate, name_key
from lt_tts.engine import Schedule, UpdateConfig
from lt_tts.engine.update_config import OptimizerFactory
from lt_tts.errors import UserError, construct, suggestion


def class_and_settings(where: str, section: object, package: Any) -> tuple[Any, dict[str, Any]]:
    """`name` or `_target_` is a class of `package`, or an import path. Nulls are left out."""
    if not isinstance(section, Mapping) or name_key(section) not in section:
        raise UserError(f"{where} needs a name, and any settings: {{name: ..., ...}}.")
    name, left_out = str(section[name_key(section)]), (name_key(section), "_partial_", "_convert_")
    given = {key: v for key, v in section.items() if v is not None and key not in left_out}
    settings = instantiate(where, given)
    if "." in name:
        return import_object(where, name), settings
    if not isinstance(getattr(package, name, None), type):
        choices = (each for each in dir(package) if each[0].isupper())
        raise UserError(f"{where}: {package.__name__} has no {name}. {suggestion(name, choices)}")
    return getattr(package, name), settings


def optimizer_from(where: str, section: Mapping[str, Any]) -> OptimizerFactory:
    optimizer, settings = class_and_settings(where, section, torch.optim)
    settings = {key: tuple(v) if isinstance(v, list) else v for key, v in settings.items()}
    is_adam = optimizer in (torch.optim.Adam, torch.optim.AdamW)
    fusible = is_adam and not {"foreach", "differentiable"} & set(settings)

    def build(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        real = all(p.is_floating_point() for group in groups for p in group["params"])
        faster = {"fused": True} if fusible and real else {}
        return construct(where, lambda **given: optimizer(groups, **given), faster | settings)

    build([{"params": [torch.zeros(2, 2, requires_grad=True)]}])  # bad settings fail now
    return build


def update_from(where: str, section: Mapping[str, Any]) -> UpdateConfig:
    if "_target_" in section:
        return instantiate(where, section)
    schedule = instantiate(f"{where}.schedule", section.get("schedule") or {})
    if isinstance(schedule, Mapping):
        schedule = construct(f"{where}.schedule", Schedule, schedule)
    return construct(where, UpdateConfig, {**section, "schedule": schedule})
