"""Finding the pretrained models that a network is built from, and rewriting their descriptions."""

import copy
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lt_tts.artifacts.registry import get_class_key, instantiate
from lt_tts.errors import import_extra

if TYPE_CHECKING:
    from torch import nn

#: The revision of each pretrained model, by its Hub id or its folder. It is None if it is unknown.
Revisions = dict[str, str | None]

_NAME_ARGUMENT = "pretrained_model_name_or_path"


def find_pretrained_models(network: "nn.Module", description: Mapping[str, Any]) -> Revisions:
    """Return the models that a network has loaded, in its description or in its own code."""
    models = dict(_find_in_modules(network))
    calls = list(_find_calls(description))
    for call in calls:
        name = _get_model_name(call)
        if name:
            models[name] = _find_commit(name, call.get("revision"))
    if calls and not models:
        models[_get_target(calls[0])] = None
    return {locate(name): revision for name, revision in models.items()}


def pin_description(description: Mapping[str, Any], revisions: Revisions) -> dict[str, Any]:
    """Return a description that loads the same weights later, and from any working directory."""
    pinned = copy.deepcopy(dict(description))
    for call in _find_calls(pinned):
        name = _get_model_name(call)
        if not name or not _is_from_transformers(call):
            continue
        name = locate(name)
        if _NAME_ARGUMENT in call:
            call[_NAME_ARGUMENT] = name
        else:
            call["_args_"] = [name, *call["_args_"][1:]]
        if revisions.get(name):
            call["revision"] = revisions[name]
    return pinned


def make_standalone(network: "nn.Module", description: Mapping[str, Any]) -> dict[str, Any]:
    """Return a description that builds the layers of `network` without reading any other files.

    Each `from_pretrained` call of a transformers model is replaced by that model's config. A
    network that loads its base itself can return the arguments from `standalone_arguments`.
    """
    if hasattr(type(network), "standalone_arguments"):
        class_key = get_class_key(description)
        return {class_key: description[class_key], **network.standalone_arguments()}  # type: ignore[operator]

    standalone = copy.deepcopy(dict(description))
    for call in list(_find_calls(standalone)):
        if not _is_from_transformers(call):
            continue
        class_key = get_class_key(call)
        arguments = {key: value for key, value in call.items() if key != class_key}
        model = instantiate(_get_target(call), {"_target_": _get_target(call), **arguments})
        if not _can_build_from_config(model):
            continue
        call.clear()
        call[class_key] = f"{__name__}.from_config"
        call["model_class"] = type(model).__name__
        call["config"] = _to_plain_data(model.config)
        call["attn_implementation"] = arguments.get("attn_implementation")
        if getattr(model, "generation_config", None):
            call["generation_config"] = _to_plain_data(model.generation_config)
    return standalone


def from_config(
    model_class: str,
    config: Mapping[str, Any],
    generation_config: Mapping[str, Any] | None = None,
    attn_implementation: str | None = None,
) -> "nn.Module":
    """Build a transformers model with random weights.

    Exports store the import path of this function, so it cannot be moved or renamed.
    """
    transformers = import_extra("transformers", "finetune", f"A {model_class}")
    model_type = getattr(transformers, model_class)
    model = model_type._from_config(
        model_type.config_class.from_dict(dict(config)), attn_implementation=attn_implementation
    )
    if generation_config:
        model.generation_config = transformers.GenerationConfig.from_dict(dict(generation_config))
    return model


def locate(name: str) -> str:
    """Return the absolute path of a folder, or a Hub id as it is."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def _find_in_modules(module: "nn.Module") -> Iterator[tuple[str, str | None]]:
    """Yield the name and the revision of the outermost modules that say where they came from."""
    name = getattr(module, "name_or_path", None)
    if name and isinstance(name, str):
        yield name, _find_commit(name, getattr(module, "revision", None))
        return
    for child in module.children():
        yield from _find_in_modules(child)


def _find_calls(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the outermost sections of a description whose target is a `from_pretrained`."""
    if isinstance(value, dict):
        if _get_target(value).endswith(".from_pretrained"):
            yield value
            return
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _find_calls(item)


def _get_target(section: Mapping[str, Any]) -> str:
    return str(section.get(get_class_key(section)))


def _is_from_transformers(call: Mapping[str, Any]) -> bool:
    return _get_target(call).startswith("transformers.")


def _get_model_name(call: Mapping[str, Any]) -> str | None:
    name = call.get(_NAME_ARGUMENT) or next(iter(call.get("_args_", ())), None)
    return name if isinstance(name, str) else None


def _find_commit(name: str, revision: str | None) -> str | None:
    """Return the commit that a revision of a Hub model stood for when it was just loaded."""
    from huggingface_hub import try_to_load_from_cache

    if not Path(name).expanduser().is_dir():
        with suppress(ValueError):  # The name is not a Hub id.
            config = try_to_load_from_cache(name, "config.json", revision=revision)
            if isinstance(config, str):
                return Path(config).parent.name
    return None


def _can_build_from_config(model: object) -> bool:
    """Return whether `model` is one of transformers' own models, with ordinary layers."""
    is_shipped = type(model).__module__.startswith("transformers.")
    is_quantized = getattr(model, "is_quantized", False)
    return is_shipped and hasattr(model, "_from_config") and not is_quantized


def _to_plain_data(config: Any) -> dict[str, Any]:
    # The private keys include the path of the base.
    values = json.loads(config.to_json_string(use_diff=False))
    return {key: value for key, value in values.items() if not key.startswith("_")}
