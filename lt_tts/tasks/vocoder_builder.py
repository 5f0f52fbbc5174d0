"""A vocoder task from the `model` section of a config."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import nn

from lt_tts.artifacts.registry import build_network
from lt_tts.audio.mel import MelStatistics, MelTransform
from lt_tts.audio.mel_config import MelConfig
from lt_tts.engine.average import modes_kept
from lt_tts.errors import UserError, construct, require_choice
from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss
from lt_tts.networks.discriminators.ensemble import DiscriminatorEnsemble
from lt_tts.tasks.settings import optimizer_from, update_from
from lt_tts.tasks.vocoder import VocoderTask


def build_vocoder(
    model: Mapping[str, Any],
    mel: MelConfig,
    statistics: MelStatistics | None,
    segment_length: int,
    seed: int,
) -> VocoderTask:
    options = dict(model)
    generator = options.pop("generator") | {"n_mels": mel.n_mels}
    discriminators = {name: d for name, d in options.pop("discriminators").items() if d is not None}
    if not discriminators:
        raise UserError(
            "model.discriminators is empty. To delay them, set discriminator_start_step."
        )
    options["mel"] = transform = MelTransform(mel, statistics)
    options["losses"] = [
        _loss(name, s, transform) for name, s in options["losses"].items() if s is not None
    ]
    for role in ("generator", "discriminator"):
        for key, convert in (
            (f"{role}_optimizer", optimizer_from),
            (f"{role}_update", update_from),
        ):
            options[key] = convert(f"model.{key}", options[key])
    # A class that the user's own config names is trusted; one that a checkpoint names is not.
    options["generator"] = build_network("model.generator", generator, trust=True)
    options["discriminator"] = DiscriminatorEnsemble(
        {
            n: build_network(f"model.discriminators.{n}", d, trust=True)
            for n, d in discriminators.items()
        }
    )
    task = construct("model", VocoderTask, options | {"seed": seed})
    _try_once(task, mel, segment_length)
    task._description = {
        "kind": "vocoder",
        "networks": {"generator": generator, "discriminator": discriminators},
        "mel": asdict(mel),
        "mel_statistics": statistics,
    }
    return task


def _loss(name: str, settings: Mapping[str, Any], transform: MelTransform) -> nn.Module:
    losses: dict[str, Any] = {"stft": MultiResolutionSTFTLoss, "mel": partial(MelLoss, transform)}
    require_choice("A key of model.losses", name, losses)
    return construct(f"model.losses.{name}", losses[name], settings)


@torch.no_grad()
def _try_once(task: VocoderTask, mel: MelConfig, segment_length: int) -> None:
    """Sizes that do not fit should fail now, not when the discriminator starts tomorrow."""
    frames = segment_length // mel.hop_length
    with modes_kept(task):
        task.eval()
        audio = task.generator(torch.zeros(1, mel.n_mels, frames))
        if audio.ndim != 2:
            raise UserError(
                f"model.generator must return (batch, samples), not {tuple(audio.shape)}."
            )
        if audio.shape[1] != segment_length:
            factors = ",".join(map(str, _upsampling_factors(mel.hop_length)))
            raise UserError(
                f"model.generator makes {audio.shape[1] / frames:g} samples a frame; the hop is "
                f"{mel.hop_length}. Set 'model.generator.upsample_factors=[{factors}]'."
            )
        try:
            task.discriminator(audio)
            for loss in task.spectral_losses:
                loss(audio, audio)
        except RuntimeError as error:
            raise UserError(
                f"The losses and discriminators cannot take crops of {segment_length} samples "
                f"({str(error).splitlines()[0]}). Raise data.segment_length."
            ) from error


def _upsampling_factors(hop: int) -> list[int]:
    """Factors of 8 or less where the hop has them, largest first."""
    factors: list[int] = []
    while (rest := hop // math.prod(factors)) > 1:
        factors.append(next((factor for factor in range(8, 1, -1) if rest % factor == 0), rest))
    return sorted(factors, reverse=True)
