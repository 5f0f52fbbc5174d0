"""A vocoder's module from the `model` section of a config."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn

from lt_tts.artifacts.registry import instantiate, network_class
from lt_tts.audio.mel import MelTransform
from lt_tts.audio.mel_config import MelConfig
from lt_tts.engine.modes import modes_kept
from lt_tts.errors import UserError, construct, require_choice
from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss, SubBandLoss
from lt_tts.metrics import Wav2VecDistances
from lt_tts.metrics.vocoder_scores import OF_SETS, PAIRED, installed, require_scores
from lt_tts.networks.generator_settings import even_factors
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.vocoder.ensemble import build_ensemble
from lt_tts.tasks.vocoder.module import NamedLoss, VocoderTask

Task = TypeVar("Task", bound=VocoderTask)


def build_vocoder(
    request: TaskRequest, transform: MelTransform, upsampling: Mapping[str, Any]
) -> VocoderTask:
    """`upsampling` replaces settings of `model.generator`."""
    model, mel = request.model, transform.config
    listed = hasattr(
        network_class("model.generator", model["generator"], trust=True), "mel_settings"
    )
    sizes = {} if listed else {"n_mels": mel.n_mels}
    generator = request.network("generator", mel, **sizes, **upsampling)
    task = build_task(VocoderTask, request, generator, transform)
    _try_once(task, request.networks["generator"], request.corpus.segment_length)
    return task


def build_task(
    task: type[Task], request: TaskRequest, generator: nn.Module, transform: MelTransform
) -> Task:
    model, mel = request.model, transform.config
    return request.module(
        task,
        *("standardize_mels", "discriminators", "wav2vec"),
        generator=generator,
        discriminator=build_ensemble(request, mel),
        mel=transform,
        losses=[_loss(n, s, mel, generator) for n, s in model["losses"].items() if s is not None],
        loss_weights={n: w for n, w in (model.get("loss_weights") or {}).items() if w is not None},
        **_scores(model["scores"], model["wav2vec"], request.checkpoint["monitor"], mel),
    )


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


def _loss(name: str, settings: Mapping[str, Any], mel: MelConfig, generator: nn.Module) -> Any:
    if "_target_" in settings:
        loss = instantiate(f"model.losses.{name}", settings)
        return loss if hasattr(loss, "loss_names") else NamedLoss(name, loss)
    pqmf: Any = getattr(generator, "pqmf", None)
    losses: dict[str, Any] = {
        "stft": MultiResolutionSTFTLoss,
        "mel": partial(MelLoss, mel),
        "subband_stft": partial(SubBandLoss, pqmf),
    }
    require_choice("A key of model.losses, unless it has a _target_,", name, losses)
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
    kernels = " model.generator.upsample_kernels=null" if generator.get("upsample_kernels") else ""
    return f"Set 'model.generator.upsample_factors=[{','.join(map(str, better))}]'{kernels}."
