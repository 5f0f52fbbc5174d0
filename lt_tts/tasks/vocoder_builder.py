"""A vocoder task from the `model` section of a config."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import nn

from lt_tts.artifacts.registry import build_network, network_class
from lt_tts.audio.factors import even_factors
from lt_tts.audio.mel import MelStatistics, MelTransform
from lt_tts.audio.mel_config import MelConfig
from lt_tts.engine.average import modes_kept
from lt_tts.errors import UserError, construct, require_choice, require_number
from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss, SubBandLoss
from lt_tts.metrics import Wav2VecDistances
from lt_tts.metrics.vocoder_scores import OF_SETS, PAIRED, installed, require_scores
from lt_tts.tasks.ensemble import DiscriminatorEnsemble
from lt_tts.tasks.settings import optimizer_from, update_from
from lt_tts.tasks.vocoder import VocoderTask


def build_vocoder(
    model: Mapping[str, Any],
    mel: MelConfig,
    statistics: MelStatistics | None,
    segment_length: int,
    seed: int,
    monitor: str | None = None,
) -> VocoderTask:
    options = {key: value for key, value in model.items() if key != "standardize_mels"}
    generator, options["generator"] = _network(
        "model.generator", options["generator"], mel, ("n_mels",)
    )
    discriminators, options["discriminator"] = _ensemble(options.pop("discriminators"), mel)
    options["mel"] = MelTransform(mel, statistics)
    options |= _scores(options.get("scores"), options.pop("wav2vec"), monitor, mel)
    options["losses"] = [
        _loss(name, settings, mel, options["generator"])
        for name, settings in options["losses"].items()
        if settings is not None
    ]
    weights = options.get("loss_weights") or {}
    options["loss_weights"] = {name: w for name, w in weights.items() if w is not None}
    for role in ("generator", "discriminator"):
        for key, convert in (
            (f"{role}_optimizer", optimizer_from),
            (f"{role}_update", update_from),
        ):
            options[key] = convert(f"model.{key}", options[key])
    task = construct("model", VocoderTask, options | {"seed": seed})
    _try_once(task, generator, segment_length)
    task._description = {
        "kind": "vocoder",
        "networks": {"generator": generator, "discriminator": discriminators},
        "mel": asdict(mel),
        "mel_statistics": statistics,
    }
    return task


def _scores(
    names: Sequence[str] | None, wav2vec: Mapping[str, Any], monitor: str | None, mel: MelConfig
) -> dict[str, Any]:
    """None is all that need no download. The monitored one is always there, and comes first."""
    names = installed(list(PAIRED)) if names is None else names
    require_scores("model.scores", names)
    names = [*(name for name in (*PAIRED, *OF_SETS) if monitor == f"val/{name}"), *names]
    scores = {name: PAIRED[name](mel) for name in dict.fromkeys(names) if name in PAIRED}
    if not set(names) & set(OF_SETS):
        return {"scores": scores, "distances": None}
    settings = {"sample_rate": mel.sample_rate, **wav2vec}
    return {"scores": scores, "distances": construct("model.wav2vec", Wav2VecDistances, settings)}


def _network(
    where: str, section: Mapping[str, Any], mel: MelConfig, usual: tuple[str, ...] = ()
) -> tuple[dict[str, Any], nn.Module]:
    """Its description, with the mel settings that its class asks for, and the network."""
    # A class that the user's own config names is trusted; one that a checkpoint names is not.
    wanted = getattr(network_class(where, section, trust=True), "mel_settings", usual)
    offered = asdict(mel) | {"mel": asdict(mel)}
    description = {**section, **{key: offered[key] for key in wanted}}
    if clashes := [key for key in wanted if section.get(key, description[key]) != description[key]]:
        raise UserError(f"{where}.{clashes[0]} follows the mels. Set data.mel.{clashes[0]}.")
    return description, build_network(where, description, trust=True)


def _ensemble(
    sections: Mapping[str, Any], mel: MelConfig
) -> tuple[dict[str, Any], DiscriminatorEnsemble]:
    descriptions, members, weights = {}, {}, {}
    for name, section in sections.items():
        if section is not None:
            where, settings = f"model.discriminators.{name}", dict(section)
            weights[name] = settings.pop("weight", 1.0)
            require_number(f"{where}.weight", weights[name])
            descriptions[name], members[name] = _network(where, settings, mel)
    if not members:
        raise UserError(
            "model.discriminators is empty. To delay them, set discriminator_start_step."
        )
    return descriptions, DiscriminatorEnsemble(members, weights)


def _loss(name: str, settings: Mapping[str, Any], mel: MelConfig, generator: nn.Module) -> Any:
    pqmf: Any = getattr(generator, "pqmf", None)
    losses: dict[str, Any] = {
        "stft": MultiResolutionSTFTLoss,
        "mel": partial(MelLoss, mel),
        "subband_stft": partial(SubBandLoss, pqmf),
    }
    require_choice("A key of model.losses", name, losses)
    if name == "subband_stft" and pqmf is None:
        cleared = " ".join(f"model.loss_weights.{each}=null" for each in SubBandLoss.loss_names)
        raise UserError(
            f"This generator makes no sub-bands. Set model.losses.{name}=null {cleared}"
        )
    return construct(f"model.losses.{name}", losses[name], settings)


@torch.no_grad()
def _try_once(task: VocoderTask, generator: Mapping[str, Any], segment_length: int) -> None:
    """Sizes that do not fit should fail now, not when the discriminator starts tomorrow."""
    config = task.mel.config
    mel = torch.zeros(1, config.n_mels, segment_length // config.hop_length)
    with modes_kept(task):
        task.eval()
        generated = task.generate({"mel": mel, "audio": torch.zeros(1, segment_length)})
        audio = generated.fake
        if audio.ndim != 2:
            raise UserError(
                f"model.generator must return (batch, samples), not {tuple(audio.shape)}."
            )
        if audio.shape[1] != segment_length:
            made = audio.shape[1] / mel.shape[2]
            raise UserError(
                f"model.generator makes {made:g} samples a frame; the hop is {config.hop_length}. "
                + _factors_advice(generator, made, config.hop_length)
            )
        try:
            task.discriminator(audio, mel)
            task.generator_losses({}, generated)
        except RuntimeError as error:
            raise UserError(
                f"The losses and discriminators cannot take crops of {segment_length} samples "
                f"({str(error).splitlines()[0]}). Raise data.segment_length."
            ) from error


def _factors_advice(generator: Mapping[str, Any], made: float, hop: int) -> str:
    """As many stages as now, in the same order of size."""
    if not (factors := generator.get("upsample_factors")):
        return f"Make its upsample_factors multiply to that, or set data.mel.hop_length={made:g}."
    rest = max(1, round(made / math.prod(factors)))  # what a filter bank adds
    if hop % rest:
        return f"Its {rest} bands must divide the hop. Set data.mel.hop_length={hop - hop % rest}."
    better = even_factors(hop // rest, len(factors))[:: -1 if factors[0] < factors[-1] else 1]
    kernels = " model.generator.upsample_kernels=null" * bool(generator.get("upsample_kernels"))
    return f"Set 'model.generator.upsample_factors=[{','.join(map(str, better))}]'{kernels}."
