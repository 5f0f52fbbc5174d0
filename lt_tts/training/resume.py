"""Whether a command may continue a run, and from where."""

import json
import logging
import shutil
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.models import find_model, is_remote
from lt_tts.artifacts.registry import with_defaults
from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.errors import UserError
from lt_tts.training.config import RunConfig
from lt_tts.training.flat_config import changes, flatten

Changes = dict[str, tuple[Any, Any]]

_NETWORKS: tuple[str, ...] = ("model.task", "model._target_", "model.network.")
_NETWORKS += ("model.generator.", "model.discriminator.", "model.discriminators.")
# Settings of a network that its weights do not depend on.
_FREE = (
    *("dropout", ".guide_width", ".max_seconds_per_symbol", ".weight", "rounds"),
    *(".sharpening", ".grain", "noise", ".steps", ".temperature"),
)
# These decide what the optimizers' saved state means.
_OPTIMIZER_LAYOUT = (
    "optimizer.name",
    "optimizer._target_",
    "optimizer.amsgrad",
    ".train_only",
    ".no_weight_decay",
)
_NEWEST = (None, "auto", "last")
# With one of these changed, a repeated `ckpt_path` is a new attempt from that checkpoint.
_LEARNING = (
    *("model.", "data.batch_", "data.segment_length", "trainer.precision"),
    *("trainer.accumulate_grad_batches", "trainer.gradient_clip"),
)

log = logging.getLogger(__name__)


def find_resume(config: RunConfig, folder: RunFolder) -> ModelFile | None:
    """The checkpoint to continue from, or None for a new run."""
    if config.ckpt_path in _NEWEST:
        found = folder.newest()
    else:
        found = _continuation(config, folder) or _named_checkpoint(config.ckpt_path, folder)
    was_debug = found is not None and found.header.get("config", {}).get("is_debug", False)
    if found and _is_in(folder, found) and was_debug != config.is_debug:
        raise UserError(
            f"{folder.path} holds a run {'with' if was_debug else 'without'} debug=, which this "
            "command would change. Set another run_dir."
        )
    return found


def origin(config: RunConfig, resumed: ModelFile | None) -> str | None:
    """The latest `ckpt_path` that this run was given, which its checkpoints record."""
    if config.ckpt_path in _NEWEST:
        return resumed.header.get("ckpt_path") if resumed else None
    return absolute(config.ckpt_path)


def _continuation(config: RunConfig, folder: RunFolder) -> ModelFile | None:
    """The newest checkpoint, if an earlier start of this same command wrote it."""
    try:
        newest = folder.newest()
    except UserError:  # damaged checkpoints are a reason to name another one
        return None
    if newest is None or newest.header.get("ckpt_path") != absolute(config.ckpt_path):
        return None
    if any(key.startswith(_LEARNING) for key in changes(newest.header["config"], config.plain)):
        return None
    log.info("This run has already started from %s, and goes on from its end.", config.ckpt_path)
    return newest


def _named_checkpoint(ckpt_path: object, folder: RunFolder) -> ModelFile:
    if str(ckpt_path).lower() in ("none", "false", "true", "no", "never"):
        raise UserError(
            "resume is auto, or a checkpoint's path, and so is ckpt_path. To start afresh, set "
            f"another run_dir or delete {folder.path}."
        )
    path = Path(str(ckpt_path)).expanduser()
    found = (path.is_dir() and RunFolder(path).newest()) or find_model(path)
    if "config" not in found.header or "optimizer_states" not in found.checkpoint:
        raise UserError(f"{found.path} is not from `lt-tts train`, and cannot be resumed by it.")
    if not _is_in(folder, found) and list_checkpoints(folder.checkpoints):
        raise UserError(
            f"{folder.path} already holds a run. Continue that one by leaving out ckpt_path or "
            f"resume, or set another run_dir to continue from {found.path}."
        )
    return found


def _is_in(folder: RunFolder, found: ModelFile) -> bool:
    return found.path.resolve().is_relative_to(folder.checkpoints.resolve())


def require_same_model(found: ModelFile, config: Mapping[str, Any]) -> None:
    """A setting that only one of the two configs has counts as its default in the other."""
    defaults = flatten(_defaults(config["model"]), "model.")
    before, after = (defaults | flatten(each) for each in (found.header["config"], config))
    refused = {
        key: (old, new)
        for key, (old, new) in changes(before, after).items()
        if key in ("seed", "data.trim_db", "data.loudness", "data.label")
        or (key.startswith(_NETWORKS) and not key.endswith(_FREE))
        or (key.endswith(_OPTIMIZER_LAYOUT) and (old or new))
        or (key.endswith(".average_decay") and None in (old, new))
        or (key == "init_from" and absolute(new) != found.header["init_from"])
    }
    _refuse(found, refused)


def _defaults(section: Mapping[str, Any]) -> dict[str, Any]:
    """Of the networks that the user's own config names. A checkpoint's are never imported."""
    named = {key: section[key] for key in ("name", "_target_") if key in section}
    inner = {key: _defaults(each) for key, each in section.items() if isinstance(each, Mapping)}
    defaults = with_defaults(named, trust=True) if named else {}
    return {key: value for key, value in defaults.items() if key not in named} | inner


def require_same_data(found: ModelFile, info: ModelInfo, corpus: Mapping[str, Any]) -> None:
    def settings(each: ModelInfo) -> dict[str, Any]:
        text = {
            key: each.text.get(key) for key in ("language", "phonemes", "as_written", "lexicon")
        }
        symbols = "".join(symbol for symbol in each.text.get("symbols", ()) if len(symbol) == 1)
        return {"data.mel": each.mel and asdict(each.mel), "data.text": text, "symbols": symbols}

    refused = changes(settings(found.info), settings(info))
    for part, old in found.header["corpus"].items():
        new = corpus.get(part, {"utterances": 0})
        counts = old.get("utterances"), new.get("utterances")
        if (voices := (old.get("voice"), new.get("voice")))[0] != voices[1]:
            refused["the weights of the voice in data.mels_from"] = voices
        elif "fingerprint" not in old and old != new:
            refused[f"the size of data.{part}"] = counts
        elif old.get("fingerprint") != new.get("fingerprint"):
            others = "other " if counts[0] == counts[1] else ""
            key = f"the corpus's {part} split (data.path, data.test_ids, data.validation_size)"
            refused[key] = f"{counts[0]} recordings", f"{counts[1]} {others}recordings"
        elif new != old:
            refused[f"the {part} split's transcripts or speakers"] = "as they were", "edited"
    _refuse(found, refused)


def announce(found: ModelFile, config: Mapping[str, Any]) -> None:
    changed = changes(found.header["config"], config)
    changed = {key: values for key, values in changed.items() if values != (None, False)}
    log.info("Resuming from step %d (%s).", found.step, found.path)
    log.info("Changed settings:\n" + _listed(changed) if changed else "No setting has changed.")


def set_later_work_aside(folder: RunFolder, step: int) -> None:
    """Checkpoints past `step` would be taken for this run's newest. They are moved, not deleted."""
    later = [path for at, path in list_checkpoints(folder.checkpoints) if at > step]
    if not later:
        return
    target = folder.set_aside / time.strftime("%Y%m%d-%H%M%S")
    target.mkdir(parents=True, exist_ok=True)
    if folder.metrics.exists():
        shutil.copy(folder.metrics, target)
    for path in later:
        path.replace(target / path.name)
    log.warning("Moved %d checkpoint(s) from after step %d to %s.", len(later), step, target)


def absolute(path: object) -> str | None:
    if path is None:
        return None
    return str(path) if is_remote(str(path)) else str(Path(str(path)).expanduser().resolve())


def _refuse(found: ModelFile, refused: Changes) -> None:
    if refused:
        raise UserError(
            f"This command would continue {found.path}, but a run cannot change these:\n"
            f"{_listed(refused)}\n"
            "Put them back to continue it. To start a new run, add run_dir=<another folder>, with "
            f"init_from={found.path} if it should begin from these weights."
        )


def _listed(changed: Changes) -> str:
    def shown(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value)

    return "\n".join(
        f"  {key}: {shown(old)} -> {shown(new)}" for key, (old, new) in changed.items()
    )
