"""Building a Lightning module, its optimizers and its update settings from the `model` section."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch

from lt_tts.artifacts.class_names import KnownClasses, convert_description, known_optimizers
from lt_tts.artifacts.registry import get_class_key, import_object, instantiate
from lt_tts.engine import Schedule, UpdateConfig
from lt_tts.engine.module import EngineModule
from lt_tts.engine.update_config import OptimizerFactory
from lt_tts.errors import UserError, construct, suggest_choice

Module = TypeVar("Module", bound=EngineModule)


def build_module(
    model: Mapping[str, Any], default_class: Callable[..., Module], parts: Mapping[str, Any]
) -> Module:
    """Build the Lightning module of a run.

    Args:
        model: The config's `model` section. Its keys are the module's arguments.
        default_class: The class to build if `model` has no `_target_`.
        parts: Arguments that are already built. They replace the same keys of `model`.
    """
    arguments = dict(parts)
    for key, value in model.items():
        if key in parts or key in ("task", "_target_", "_convert_"):
            continue
        where = f"model.{key}"
        if isinstance(value, Mapping) and key.endswith("optimizer"):
            arguments[key] = build_optimizer_factory(where, value)
        elif isinstance(value, Mapping) and key.endswith("update"):
            arguments[key] = build_update_config(where, value)
        else:
            arguments[key] = instantiate(where, value)

    module_class = default_class
    if "_target_" in model:
        module_class = import_object("model._target_", str(model["_target_"]))
    module = construct("model", module_class, arguments)
    if not isinstance(module, EngineModule):
        raise UserError("model._target_ must be a subclass of Seq2SeqModule or GANModule.")
    return module


def resolve_description(
    where: str, description: Mapping[str, Any], known: KnownClasses
) -> tuple[Any, dict[str, Any]]:
    """Return the class that a description names, and its arguments that are not null."""
    description = convert_description(description, known, to="_target_")
    class_key = get_class_key(description)
    if class_key not in description:
        raise UserError(f"{where} needs a _target_, and any arguments: {{_target_: ..., ...}}.")
    path = str(description.pop(class_key))
    if "." not in path:
        raise UserError(
            f"{where}: no class is called {path!r}. {suggest_choice(path, known.paths)}"
        )
    arguments = {
        key: value
        for key, value in description.items()
        if value is not None and key not in ("_partial_", "_convert_")
    }
    return import_object(where, path), instantiate(where, arguments)


def build_optimizer_factory(where: str, description: Mapping[str, Any]) -> OptimizerFactory:
    """Return a function that builds the described optimizer from parameter groups.

    Adam and AdamW are fused, which is faster, unless the description rules that out.
    """
    optimizer_class, arguments = resolve_description(where, description, known_optimizers())
    for key, value in arguments.items():
        if isinstance(value, list):
            arguments[key] = tuple(value)
    is_adam = optimizer_class in (torch.optim.Adam, torch.optim.AdamW)
    can_fuse = is_adam and "foreach" not in arguments and "differentiable" not in arguments

    def build(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        is_real = all(p.is_floating_point() for group in groups for p in group["params"])
        defaults = {"fused": True} if can_fuse and is_real else {}
        return construct(
            where, lambda **options: optimizer_class(groups, **options), defaults | arguments
        )

    # Build one now, so that bad arguments fail before training starts.
    build([{"params": [torch.zeros(2, 2, requires_grad=True)]}])
    return build


def build_update_config(where: str, section: Mapping[str, Any]) -> UpdateConfig:
    """Build an `UpdateConfig`, with its `Schedule`, from a section such as `model.update`."""
    if "_target_" in section:
        return instantiate(where, section)
    schedule = instantiate(f"{where}.schedule", section.get("schedule") or {})
    if isinstance(schedule, Mapping):
        schedule = construct(f"{where}.schedule", Schedule, schedule)
    return construct(where, UpdateConfig, {**section, "schedule": schedule})
