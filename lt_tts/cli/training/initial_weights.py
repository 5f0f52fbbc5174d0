"""The weights that a new run begins with: seeded, or another run's, with nothing else of it."""

import logging
import shlex
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.checkpoint import weights_of
from lt_tts.artifacts.run_folder import Found
from lt_tts.artifacts.weights import unfolded
from lt_tts.audio import MelConfig
from lt_tts.cli.recipes import overrides_to_match
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import UserError, abridged

log = logging.getLogger(__name__)


def seed_weights(seed: int) -> None:
    reseed(derive_seed(seed, "initial weights"), torch.device("cpu"))


def warn_of_other_mels(earlier: MelConfig | None, mel: MelConfig) -> None:
    if earlier and (differences := ", ".join(earlier.differences(mel))):
        log.warning("These weights learned from other mels, and must adapt (%s).", differences)


def require_same_generator(description: Mapping[str, Any], source: Found, strict: bool) -> None:
    """Weights can fit a network that computes something else, such as one of other dilations."""
    if not (theirs := source.header.get("networks", {}).get("generator")):
        return
    if not (overrides := overrides_to_match(description["networks"]["generator"], theirs)):
        return
    complaint = f"The generator in {source.path} does not fit this one. To match it, add:\n  "
    complaint += shlex.join(overrides)
    if strict:
        raise UserError(f"{complaint}\nOr set init_strict=false to load what fits.")
    log.warning("%s", complaint)


def load_initial_weights(networks: Mapping[str, nn.Module], source: Found, strict: bool) -> None:
    """The first of `networks` must be in `source`. The others are loaded if they are."""
    for position, (role, network) in enumerate(networks.items()):
        offered = unfolded(weights_of(source.checkpoint, role, prefer_average=True), network)
        if not offered and position:
            log.info("%s has no %s, so that starts from random weights.", source.path, role)
            continue
        own = network.state_dict()
        fitting = {n: w for n, w in offered.items() if n in own and w.shape == own[n].shape}
        if not fitting and not position:
            raise UserError(
                f"Nothing in {source.path} fits this {role}. Check model and init_from."
            )
        if strict and (misfits := _misfits(own, offered, most=4)):
            raise UserError(
                f"The {role} in {source.path} does not fit this one:\n{misfits}\n"
                "Use the same network settings, or set init_strict=false to load what fits."
            )
        network.load_state_dict(fitting, strict=False)
        log.info(
            "Loaded %d of the %s's %d tensors from %s.", len(fitting), role, len(own), source.path
        )
        if misfits := _misfits(own, offered, most=len(own) + len(offered)):
            log.warning("These did not fit the %s:\n%s", role, misfits)


def _misfits(own: Mapping[str, Tensor], offered: Mapping[str, Tensor], most: int) -> str:
    kinds = {
        "missing from the file": [name for name in own if name not in offered],
        "only in the file": [name for name in offered if name not in own],
        "of another shape": [
            f"{name} ({list(offered[name].shape)} there, {list(own[name].shape)} here)"
            for name in own
            if name in offered and offered[name].shape != own[name].shape
        ],
    }
    return "\n".join(f"  {kind}: {abridged(names, most)}" for kind, names in kinds.items() if names)
