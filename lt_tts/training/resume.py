"""Finding the checkpoint that a command continues from, and checking that it may do so."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.artifacts.class_names import (
    NETWORK_ROLES,
    convert_config,
    iter_descriptions,
    known_networks,
)
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.models import find_model, is_remote
from lt_tts.artifacts.registry import get_free_settings, with_defaults
from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.errors import RunChanged, UserError
from lt_tts.settings import CHECKPOINT_SYNONYMS, CheckpointConfig
from lt_tts.training.config import RunConfig
from lt_tts.training.recipes import flatten

#: By dotted key, the old and the new value.
Changes = dict[str, tuple[Any, Any]]

# The values of `ckpt_path` that stand for the run's newest checkpoint.
_NEWEST = (None, "auto", "last")

# A resumed run cannot change these keys,
_FIXED_KEYS = ("seed", "data.trim_db", "data.loudness", "data.label", "data.weights")
# or keys that start like these, apart from a network's free settings,
_NETWORK_PREFIXES = (
    "model.task",
    "model._target_",
    "model.discriminators.",
    *(f"model.{role}." for role in NETWORK_ROLES),
)
# or keys that end like these, which decide what the optimizers' saved state means.
_OPTIMIZER_SUFFIXES = ("optimizer._target_", "optimizer.amsgrad", ".train_only", ".no_weight_decay")

# With a key that starts like these changed, a repeated `ckpt_path` is a new attempt from there.
_HYPERPARAMETER_PREFIXES = (
    "model.",
    "data.batch_",
    "data.segment_length",
    "trainer.precision",
    "trainer.accumulate_grad_batches",
    "trainer.gradient_clip",
)

log = logging.getLogger(__name__)


def names_checkpoint(config: RunConfig) -> bool:
    """Return whether `ckpt_path` names a checkpoint, instead of standing for the run's newest."""
    return config.ckpt_path not in _NEWEST


def find_checkpoint(config: RunConfig, folder: RunFolder) -> ModelFile | None:
    """Return the checkpoint to continue from, or None for a new run."""
    if config.ckpt_path in _NEWEST:
        saved = folder.newest()
    else:
        saved = _find_continuation(config, folder) or _read_named(str(config.ckpt_path), folder)
    if saved is None:
        return None
    was_debug = saved.header.get("config", {}).get("is_debug", False)
    if _is_in_folder(saved, folder) and was_debug != config.is_debug:
        raise UserError(
            f"{folder.path} holds a run {'with' if was_debug else 'without'} debug=, which this "
            "command would change. Set another run_dir."
        )
    return saved


def find_origin(config: RunConfig, resumed: ModelFile | None) -> str | None:
    """Return the latest `ckpt_path` that the run has been given, by this command or before it."""
    if names_checkpoint(config):
        return make_absolute(config.ckpt_path)
    return resumed.header.get("ckpt_path") if resumed else None


def _find_continuation(config: RunConfig, folder: RunFolder) -> ModelFile | None:
    """Return the newest checkpoint if an earlier start of this same command wrote it."""
    origin = make_absolute(config.ckpt_path)
    # The folder's record is small, so it is consulted before a whole checkpoint is read.
    if folder.read_record().get("ckpt_path") != origin:
        return None
    try:
        newest = folder.newest()
    except UserError:  # Damaged checkpoints may be the reason why the user names another one.
        return None
    if newest is None or newest.header.get("ckpt_path") != origin:
        return None
    changes = _find_changes(_read_config(newest), config.plain)
    if any(key.startswith(_HYPERPARAMETER_PREFIXES) for key in changes):
        return None
    log.info("This run has already started from %s, and goes on from its end.", config.ckpt_path)
    return newest


def _read_named(ckpt_path: str, folder: RunFolder) -> ModelFile:
    """Read the checkpoint, or the newest one of the run folder, that `ckpt_path` names."""
    path = Path(ckpt_path).expanduser()
    saved = RunFolder(path).newest() if path.is_dir() else None
    if saved is None:
        saved = find_model(path)
    if "config" not in saved.header or "optimizer_states" not in saved.checkpoint:
        raise UserError(f"{saved.path} is not from `lt-tts train`, and cannot be resumed by it.")
    if not _is_in_folder(saved, folder) and list_checkpoints(folder.checkpoints):
        raise UserError(
            f"{folder.path} already holds a run. Continue that one by leaving out ckpt_path or "
            f"resume, or set another run_dir to continue from {saved.path}."
        )
    return saved


def _is_in_folder(saved: ModelFile, folder: RunFolder) -> bool:
    return saved.path.resolve().is_relative_to(folder.checkpoints.resolve())


def _read_config(saved: ModelFile) -> dict[str, Any]:
    """Return a checkpoint's config in the form in which this version would have composed it."""
    config = convert_config(saved.header["config"], to="_target_")
    config.setdefault("ckpt_path", config.get("resume"))
    checkpoint = config["checkpoint"]
    checkpoint.setdefault("_target_", CheckpointConfig().target)
    for old_name, name in CHECKPOINT_SYNONYMS.items():
        if old_name in checkpoint:
            checkpoint[name] = checkpoint.pop(old_name)
    return config


def check_same_model(saved: ModelFile, config: Mapping[str, Any]) -> None:
    """Raise `RunChanged` if the config changes a setting that the checkpoint depends on.

    An argument that only one of the two configs has counts as its default in the other.
    """
    defaults = flatten(_collect_defaults(config["model"]), "model.")
    before = defaults | flatten(_read_config(saved))
    after = defaults | flatten(config)
    free_keys = _list_free_keys(config["model"])

    refused = {}
    for key, (old, new) in _find_changes(before, after).items():
        if key in _FIXED_KEYS:
            is_refused = True
        elif key.startswith(_NETWORK_PREFIXES):
            is_refused = key not in free_keys and not key.endswith("dropout")
        elif key.endswith(_OPTIMIZER_SUFFIXES):
            is_refused = bool(old or new)  # Null, false and an empty list all mean the same.
        elif key.endswith(".average_decay"):
            is_refused = old is None or new is None
        else:
            is_refused = key == "init_from" and make_absolute(new) != saved.header["init_from"]
        if is_refused:
            refused[key] = (old, new)
    _refuse_changes(saved, refused)


def _collect_defaults(section: Mapping[str, Any]) -> dict[str, Any]:
    """Return the default arguments of each class that a section of the user's own config names.

    The classes that a checkpoint names are never imported.
    """
    defaults = {}
    class_entry = {key: section[key] for key in ("name", "_target_") if key in section}
    if class_entry:
        for key, value in with_defaults(class_entry, trust=True).items():
            if key not in class_entry:
                defaults[key] = value
    for key, value in section.items():
        if isinstance(value, Mapping):
            defaults[key] = _collect_defaults(value)
    return defaults


def _list_free_keys(model: Mapping[str, Any]) -> set[str]:
    """Return the dotted keys of the networks' settings that their weights do not depend on."""
    keys = set()
    for where, description, known in iter_descriptions(model):
        if known is not known_networks():
            continue
        for name in get_free_settings(description, trust=True):
            keys.add(f"{where}.{name}")
        if where.startswith("model.discriminators."):
            keys.add(f"{where}.weight")
    return keys


def check_same_data(saved: ModelFile, info: ModelInfo | None, corpus: Mapping[str, Any]) -> None:
    """Raise `RunChanged` if the data is not what the checkpoint was trained on.

    Args:
        saved: The checkpoint.
        info: The description of this run's model, with its mel and text settings, if it is known.
        corpus: By split, this run's `TaskSetup.identity`.
    """
    refused = _find_changes(describe_features(saved.info), describe_features(info or saved.info))
    for split, old in saved.header["corpus"].items():
        new = corpus.get(split, {"utterances": 0})
        old_count = old.get("utterances")
        new_count = new.get("utterances")
        if old.get("voice") != new.get("voice"):
            key = "the weights of the voice in data.mels_from"
            refused[key] = (old.get("voice"), new.get("voice"))
        elif "fingerprint" not in old and old != new:
            refused[f"the size of data.{split}"] = (old_count, new_count)
        elif old.get("fingerprint") != new.get("fingerprint"):
            key = f"the corpus's {split} split (data.path, data.test_ids, data.validation_size)"
            noun = "other recordings" if old_count == new_count else "recordings"
            refused[key] = (f"{old_count} recordings", f"{new_count} {noun}")
        elif old != new:
            refused[f"the {split} split's transcripts or speakers"] = ("as they were", "edited")
    _refuse_changes(saved, refused)


def check_related_corpus(replaced: ModelFile, record: Mapping[str, Any]) -> None:
    """Raise a `UserError` if a retraining's corpus is not a later state of the replaced run's.

    It is one if it is in the same place, perhaps with other folders added or removed, or if it has
    moved but the smaller of the two shares at least half of its recordings with the other.

    Args:
        replaced: The newest checkpoint of the run that would be replaced.
        record: What the new run's checkpoints store about its data.
    """
    old = replaced.header
    if "corpus_paths" not in old or "corpus_paths" not in record:
        return  # A task that builds its own datasets does not say what is in them.
    old_paths = set(old["corpus_paths"])
    new_paths = set(record["corpus_paths"])
    if old_paths <= new_paths or new_paths <= old_paths:
        return
    old_checksums = torch.cat(list(old["checksums"].values()))
    new_checksums = torch.cat(list(record["checksums"].values()))
    shared = int(torch.isin(new_checksums, old_checksums).sum())
    if 2 * shared < min(len(old_checksums), len(new_checksums)):
        raise UserError(
            f"{replaced.path.parents[1]} was trained on another corpus, "
            f"{', '.join(old['corpus_paths'])}, so retrain=true does not replace it. Add "
            "run_dir=<another folder>."
        )


def describe_features(info: ModelInfo) -> dict[str, Any]:
    """Return the settings that decide how audio and text become a model's inputs."""
    keys = ("language", "languages", "phonemes", "as_written", "lexicon")
    text = {key: info.text.get(key) for key in keys}
    symbols = "".join(symbol for symbol in info.text.get("symbols", ()) if len(symbol) == 1)
    mel = asdict(info.mel) if info.mel else None
    return {"data.mel": mel, "data.text": text, "symbols": symbols}


def log_changes(saved: ModelFile, config: Mapping[str, Any]) -> None:
    """Log where the run resumes, and the settings that differ from the checkpoint's."""
    changes = _find_changes(_read_config(saved), config)
    # A switch that the checkpoint's version lacked, and that is off, has not changed.
    changes = {key: values for key, values in changes.items() if values != (None, False)}
    changes.pop("retrain", None)  # It has no effect on a run that continues.
    # Older versions stored the mode that they had derived, where the config now has null.
    is_older_layout = "_target_" not in saved.header["config"]["checkpoint"]
    if is_older_layout and config["checkpoint"].get("mode") is None:
        changes.pop("checkpoint.mode", None)
    log.info("Resuming from step %d (%s).", saved.step, saved.path)
    if changes:
        log.info("Changed settings:\n%s", _format_changes(changes))
    else:
        log.info("No setting has changed.")


def make_absolute(path: object) -> str | None:
    """Return a model's location in a form that does not depend on the working directory."""
    if path is None:
        return None
    if is_remote(str(path)):
        return str(path)
    return str(Path(str(path)).expanduser().resolve())


def _find_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Changes:
    """Compare two nested configs. A missing key counts as null."""
    before = flatten(old)
    after = flatten(new)
    return {
        key: (before.get(key), after.get(key))
        for key in before | after
        if before.get(key) != after.get(key)
    }


def _refuse_changes(saved: ModelFile, changes: Changes) -> None:
    if changes:
        raise RunChanged(saved.path, _format_changes(changes))


def _format_changes(changes: Changes) -> str:
    lines = []
    for key, values in changes.items():
        old, new = (value if isinstance(value, str) else json.dumps(value) for value in values)
        lines.append(f"  {key}: {old} -> {new}")
    return "\n".join(lines)
