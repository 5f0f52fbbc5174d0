"""The `checkpoint` section as a callback, and the direction of the scores that callbacks watch."""

from collections.abc import Mapping
from typing import Any

from lt_tts.artifacts.registry import import_object
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.engine import Checkpoints
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError, construct
from lt_tts.training.overrides import checkpoint_hint
from lt_tts.training.trainer import parse_duration

# Resuming, and every command that takes a run folder, depend on where and how these are saved.
_FIXED = ("dirpath", "filename", "save_weights_only", "auto_insert_metric_name")
_SECOND_CALLBACK = (
    "For more files, add a ModelCheckpoint of your own: "
    "+callbacks.mine._target_=lightning.pytorch.callbacks.ModelCheckpoint"
)


def build_checkpoints(section: Mapping[str, Any], folder: RunFolder) -> Checkpoints:
    settings = dict(section)
    callback = import_object("checkpoint._target_", str(settings.pop("_target_")))
    if not (isinstance(callback, type) and issubclass(callback, Checkpoints)):
        raise UserError(
            "checkpoint._target_ must be lt_tts.engine.Checkpoints or a subclass, which a run "
            f"resumes from. {_SECOND_CALLBACK}"
        )
    for name in settings:
        if hint := checkpoint_hint(f"checkpoint.{name}"):
            raise UserError(hint)
        if name in _FIXED:
            raise UserError(
                f"checkpoint.{name} cannot be set: a run resumes from the step-*.ckpt files in "
                f"{folder.checkpoints}. {_SECOND_CALLBACK}"
            )
    interval = parse_duration("checkpoint.train_time_interval", settings["train_time_interval"])
    settings |= {"dirpath": folder.checkpoints, "train_time_interval": interval}
    return construct("checkpoint", callback, settings)


def monitored_name(monitor: Any, module: EngineModule) -> Any:
    """A GAN's `val/loss` is its generator's."""
    return f"val/{module._updates[0].prefix}loss" if monitor == "val/loss" else monitor


def with_modes(callbacks: Mapping[str, Any] | None, module: EngineModule) -> dict[str, Any]:
    """The `callbacks` section, with each `mode: null` taken from the score that it monitors."""
    filled = dict(callbacks or {})
    for name, section in filled.items():
        if not isinstance(section, Mapping) or not section.get("monitor"):
            continue
        filled[name] = section = {**section, "monitor": monitored_name(section["monitor"], module)}
        if section.get("mode", "not given") is None:
            higher_is_better = module.higher_is_better(section["monitor"].partition("/")[2])
            if higher_is_better is None:
                raise UserError(
                    f"callbacks.{name} monitors {section['monitor']}, which does not say whether "
                    f"higher is better. Set checkpoint.mode or callbacks.{name}.mode to min or max."
                )
            section["mode"] = "max" if higher_is_better else "min"
    return filled
