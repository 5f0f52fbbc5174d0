"""`load_from_checkpoint` for the shipped tasks, whose checkpoints describe their networks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch

from lt_tts.artifacts.checkpoint import read_checkpoint
from lt_tts.artifacts.registry import build_network, require_trust
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError
from lt_tts.tasks.spec import TaskRequest


class RestorableTask(EngineModule):
    """A task that can be rebuilt from a checkpoint alone, without its corpus."""

    @classmethod
    def load_from_checkpoint(
        cls,
        checkpoint_path: Any,
        map_location: Any = None,
        hparams_file: Any = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        *,
        trust: bool = False,
        **kwargs: Any,
    ) -> Self:
        """As in Lightning, except that the networks need not be given.

        Args:
            map_location: The module's device. The default is the CPU.
            trust: Allows importing the classes from outside lt_tts that the checkpoint names.
            kwargs: Replace the keys of the run's `model` section.
        """
        if hparams_file or {"network", "generator"} & set(kwargs):
            return super().load_from_checkpoint(
                checkpoint_path, map_location, hparams_file, strict, weights_only, **kwargs
            )
        path = Path(checkpoint_path).expanduser()
        saved = ModelFile(path, read_checkpoint(path))
        with torch.random.fork_rng(devices=[]):
            module = cls._rebuild(_request(saved, kwargs, trust))
        module.model_info, module._built_from = saved.info, _config_of(saved)
        module.on_load_checkpoint(saved.checkpoint)
        module.load_state_dict(saved.checkpoint["state_dict"], strict=strict is not False)
        return module.to(map_location) if map_location else module

    @classmethod
    def _rebuild(cls, request: TaskRequest) -> Self:
        """Build the module from `request.base_model`, the checkpoint's description of the model."""
        raise NotImplementedError


def saved_network(request: TaskRequest) -> Any:
    info = request.base_model
    return build_network(f"model.{info.role}", info.networks[info.role], trust=request.trust)


def _config_of(saved: ModelFile) -> Mapping[str, Any]:
    config = saved.header.get("config") or saved.header.get("built_from")
    if config is None:
        raise UserError(
            f"{saved.path} does not say how its module was built. Pass the arguments of the "
            "module's constructor to load_from_checkpoint."
        )
    return config


def _request(saved: ModelFile, overrides: Mapping[str, Any], trust: bool) -> TaskRequest:
    config = _config_of(saved)
    model = {key: value for key, value in config["model"].items() if key != "_target_"}
    if _names_outside_code(model):
        require_trust(trust, f"{saved.path} names a class from outside lt_tts")
    return TaskRequest(
        model={**model, **overrides},
        data=config["data"],
        samples={},
        checkpoint=config["checkpoint"],
        seed=config["seed"],
        device=torch.device("cpu"),
        trust=trust,
        init_strict=True,
        is_fine_tuning=False,
        resumed=saved,
        initial=None,
    )


def _names_outside_code(value: object) -> bool:
    if isinstance(value, Mapping):
        is_outside = "_target_" in value or "." in str(value.get("name", ""))
        return is_outside or any(map(_names_outside_code, value.values()))
    return isinstance(value, list | tuple) and any(map(_names_outside_code, value))
