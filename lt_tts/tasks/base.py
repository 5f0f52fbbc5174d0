"""What the modules of the shipped tasks share: loading from a checkpoint, and throughput."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from lt_tts.artifacts.checkpoint import read_checkpoint
from lt_tts.artifacts.class_names import convert_config
from lt_tts.artifacts.registry import build_network, require_trust
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio.mel_config import MelConfig
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError
from lt_tts.settings import CheckpointConfig, SamplesConfig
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
        """Load a module as Lightning does, but build its networks from the checkpoint.

        If `hparams_file`, `network` or `generator` is given, this is Lightning's own method.

        Args:
            checkpoint_path: The path of a checkpoint file.
            map_location: The module's device. The default is the CPU.
            hparams_file: As in Lightning.
            strict: Whether the checkpoint's weights must match the module's exactly.
            weights_only: As in Lightning.
            trust: Allows importing the classes from outside lt_tts that the checkpoint names.
            kwargs: Replace the keys of the run's `model` section.
        """
        if hparams_file or "network" in kwargs or "generator" in kwargs:
            return super().load_from_checkpoint(
                checkpoint_path, map_location, hparams_file, strict, weights_only, **kwargs
            )
        path = Path(checkpoint_path).expanduser()
        saved = ModelFile(path, read_checkpoint(path))
        with torch.random.fork_rng(devices=[]):
            module = cls.rebuild(_build_request(saved, kwargs, trust))
        module.model_info = saved.info
        module._source_config = _get_stored_config(saved)
        module.on_load_checkpoint(saved.checkpoint)
        module.load_state_dict(saved.checkpoint["state_dict"], strict=strict is not False)
        return module.to(map_location) if map_location else module

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        """Build the module from `request.base_model`, the checkpoint's description of the model."""
        raise NotImplementedError


def build_saved_network(request: TaskRequest) -> Any:
    """Build the main network that the request's checkpoint describes, without its weights."""
    info = request.base_model
    return build_network(f"model.{info.role}", info.networks[info.role], trust=request.trust)


def _get_stored_config(saved: ModelFile) -> Mapping[str, Any]:
    config = saved.header.get("config") or saved.header.get("built_from")
    if config is None:
        raise UserError(
            f"{saved.path} does not say how its module was built. Pass the arguments of the "
            "module's constructor to load_from_checkpoint."
        )
    return config


def _build_request(saved: ModelFile, overrides: Mapping[str, Any], trust: bool) -> TaskRequest:
    config = convert_config(_get_stored_config(saved), to="name")
    # The class whose `load_from_checkpoint` was called is built, whatever the run's was.
    config["model"].pop("_target_", None)
    if _has_import_path(config["model"]):
        require_trust(trust, f"{saved.path} names a class from outside lt_tts")
    config["model"].update(overrides)
    return TaskRequest(
        model=config["model"],
        data=config["data"],
        samples=SamplesConfig(),
        checkpoint=CheckpointConfig(monitor=config["checkpoint"]["monitor"]),
        seed=config["seed"],
        device=torch.device("cpu"),
        trust=trust,
        init_strict=True,
        is_fine_tuning=False,
        resumed=saved,
        initial=None,
    )


def _has_import_path(value: object) -> bool:
    """Return whether a stored config value names any code by its import path."""
    if isinstance(value, Mapping):
        if "_target_" in value or "." in str(value.get("name", "")):
            return True
        return any(map(_has_import_path, value.values()))
    return isinstance(value, list | tuple) and any(map(_has_import_path, value))


def count_frames_and_seconds(frames: Tensor, mel: MelConfig) -> dict[str, Tensor]:
    """Return how much speech a batch holds, given its utterances' frame counts, (batch,)."""
    total = frames.sum()
    return {"frames": total, "audio_seconds": total * mel.hop_length / mel.sample_rate}
