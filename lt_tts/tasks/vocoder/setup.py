"""The spec of a vocoder: from the config to its corpus, networks, losses and metrics."""

import logging
import math
import shlex
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, TypeVar

import torch
from pydantic import Field, field_validator
from torch import nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import find_network_class, instantiate
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.engine.module_state import preserve_modes
from lt_tts.errors import UserError, construct, require_choice
from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss, MultiScaleMelLoss, SubBandLoss
from lt_tts.metrics import Wav2VecDistances
from lt_tts.metrics.vocoder_scores import (
    DISTRIBUTION_METRICS,
    PAIRED_METRICS,
    VOCODER_METRICS,
    check_vocoder_metrics,
    filter_installed,
)
from lt_tts.networks.generator_settings import (
    balanced_factors,
    fit_upsampling,
    list_matching_overrides,
)
from lt_tts.settings import Arguments, Number, PositiveInt, Settings, Text
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.vocoder.data import VocoderData
from lt_tts.tasks.vocoder.ensemble import EnsembleSettings, build_ensemble
from lt_tts.tasks.vocoder.module import NamedLoss, VocoderTask
from lt_tts.tasks.vocoder.predicted_mels import MelPredictor

Task = TypeVar("Task", bound=VocoderTask)

log = logging.getLogger(__name__)


class Wav2VecSettings(Settings):
    """The arguments of `Wav2VecDistances`. One that is None keeps its default."""

    model: Text | None = None
    samples: PositiveInt | None = None
    subset_size: PositiveInt | None = None
    subsets: PositiveInt | None = None


class VocoderSettings(EnsembleSettings):
    """The keys of `model` that a vocoder's spec reads. conf/task/vocoder.yaml describes them."""

    generator: Arguments
    losses: dict[str, Arguments | None] = Field(default_factory=dict)
    loss_weights: dict[str, Number | None] | None = None
    scores: Annotated[
        list[str] | None, Field(description="a list, such as [mel_l1,stoi], or null")
    ] = None
    wav2vec: Wav2VecSettings = Field(default_factory=Wav2VecSettings)
    standardize_mels: bool = False

    @field_validator("scores")
    @classmethod
    def _check_scores(cls, names: list[str] | None) -> list[str] | None:
        check_vocoder_metrics("model.scores", names or [])
        return names


def set_up(request: TaskRequest) -> TaskSetup:
    """Prepare the corpus, and build the vocoder's module and data."""
    settings = request.settings(VocoderSettings)
    config = request.corpus
    base_model = request.base_model
    _check_initial_kind(request)

    voice = None
    inherited_mel = request.inherited.mel
    if config.mels_from is not None:
        voice = MelPredictor(config, request.trust)
        inherited_mel = inherited_mel or voice.mel
    recordings = Recordings.prepare(_apply_standardize(request, settings), inherited_mel, voice)
    mel = recordings.mel
    identity = recordings.identity()
    if voice:
        identity["train"]["voice"] = voice.fingerprint
    request.check_corpus(recordings, identity)
    _check_segment_length(config.segment_length, mel.hop_length)

    if base_model.mel == mel:  # Loaded weights keep the statistics that they were trained with.
        statistics = base_model.mel_statistics
    else:
        statistics = recordings.mel_statistics() if mel.standardize else None

    upsampling = fit_upsampling(settings.generator, mel)
    generator = _build_generator(request, settings, mel, upsampling)
    module = build_vocoder_task(VocoderTask, request, generator, MelTransform(mel, statistics))
    _check_shapes(module, request.networks["generator"], config.segment_length)
    _check_same_generator(request, settings.generator | upsampling)
    request.load_initial(module)

    predicted = None
    if voice:
        _advise_on_predicted_mels(request, generator)
        predicted = voice.predict(recordings, request.device)
    data = VocoderData(recordings, config, request.seed, predicted)
    info = ModelInfo(kind="vocoder", networks=request.networks, mel=mel, mel_statistics=statistics)
    return TaskSetup(
        module,
        data,
        info,
        sample_batch=data.sample_batch(request.samples.count),
        recordings=recordings,
        identity=identity,
        usage=["vocode", "some.wav", "-o", "out"],
        fixed_shapes=True,
    )


def build_vocoder_task(
    task_class: type[Task], request: TaskRequest, generator: nn.Module, transform: MelTransform
) -> Task:
    """Build a vocoder's module around `generator`, with its discriminators, losses and metrics.

    It reads `discriminators`, `losses`, `loss_weights`, `scores` and `wav2vec` from `model`.

    Args:
        task_class: `VocoderTask` or a subclass, which is built if `model` has no `_target_`.
        request: The run's request.
        generator: The network that `request.network("generator")` has built.
        transform: The mels of the losses, the metrics and the pictures.
    """
    settings = request.settings(VocoderSettings)
    mel = transform.config
    discriminator = build_ensemble(request, mel)
    losses = [
        _build_loss(name, section, mel, generator)
        for name, section in settings.losses.items()
        if section is not None
    ]
    all_weights = settings.loss_weights or {}
    loss_weights = {name: weight for name, weight in all_weights.items() if weight is not None}

    score_names = _list_score_names(settings, request.checkpoint.monitor)
    scores = {name: PAIRED_METRICS[name](mel) for name in score_names if name in PAIRED_METRICS}
    distances = None
    if any(name in DISTRIBUTION_METRICS for name in score_names):
        arguments = {"sample_rate": mel.sample_rate, **settings.wav2vec.non_null()}
        distances = construct("model.wav2vec", Wav2VecDistances, arguments)

    return request.module(
        task_class,
        generator=generator,
        discriminator=discriminator,
        mel=transform,
        losses=losses,
        loss_weights=loss_weights,
        scores=scores,
        distances=distances,
    )


def _apply_standardize(request: TaskRequest, settings: VocoderSettings) -> DataConfig:
    """Apply `model.standardize_mels`, unless `data.mel` or `init_from` decides the matter."""
    config = request.corpus
    is_decided = config.mel.preset is not None or config.mel.standardize is not None
    if settings.standardize_mels and not is_decided and not request.inherited.mel:
        return config.with_mel(standardize=True)
    return config


def _build_generator(
    request: TaskRequest, settings: VocoderSettings, mel: MelConfig, upsampling: Mapping[str, Any]
) -> nn.Module:
    generator_class = find_network_class("model.generator", settings.generator, trust=True)
    # A generator that does not list the mel settings that it takes is given `n_mels`.
    sizes = {} if hasattr(generator_class, "mel_settings") else {"n_mels": mel.n_mels}
    return request.network("generator", mel, **sizes, **upsampling)


def _build_loss(name: str, section: Arguments, mel: MelConfig, generator: nn.Module) -> Any:
    where = f"model.losses.{name}"
    if "_target_" in section:
        loss = instantiate(where, section)
        return loss if hasattr(loss, "loss_names") else NamedLoss(name, loss)

    pqmf: Any = getattr(generator, "pqmf", None)
    factories: dict[str, Any] = {
        "stft": MultiResolutionSTFTLoss,
        "mel": partial(MelLoss, mel),
        "multi_scale_mel": partial(MultiScaleMelLoss, mel.sample_rate),
        "subband_stft": partial(SubBandLoss, pqmf),
    }
    require_choice("A key of model.losses, unless it has a _target_,", name, factories)
    if name == "subband_stft" and pqmf is None:
        weights = " ".join(f"model.loss_weights.{key}=null" for key in SubBandLoss.loss_names)
        raise UserError(f"This generator makes no sub-bands. Set {where}=null {weights}")
    return construct(where, factories[name], section)


def _list_score_names(settings: VocoderSettings, monitor: str | None) -> list[str]:
    """Return the metrics to compute. The monitored one is always included, and comes first."""
    names = settings.scores
    if names is None:  # Every metric that is installed and needs no download.
        names = filter_installed(list(PAIRED_METRICS))
    monitored_name = str(monitor).rpartition("/")[2]  # A corpus's name may come before it.
    monitored = [name for name in VOCODER_METRICS if name == monitored_name]
    return list(dict.fromkeys([*monitored, *names]))


def _advise_on_predicted_mels(request: TaskRequest, generator: nn.Module) -> None:
    if not request.resumed and not request.initial:
        log.info("With no init_from, this vocoder learns the voice's mels from random weights.")
    if getattr(generator, "matches_input_mels", False):
        log.warning(
            "This generator makes its output match its input mels, including the voice's errors, "
            "so it will gain little from data.mels_from."
        )


def _check_initial_kind(request: TaskRequest) -> None:
    kind = request.base_model.kind
    if request.initial and kind == "voice":
        raise UserError(
            f"init_from: {request.initial.path} is a voice. Give a vocoder; to learn from a "
            "voice's mels, name it in data.mels_from."
        )
    if kind not in (None, "network"):
        request.require_initial("vocoder")


def _check_segment_length(length: int, hop_length: int) -> None:
    if length % hop_length:
        nearest = max(1, round(length / hop_length)) * hop_length
        raise UserError(
            f"data.segment_length ({length}) must be a multiple of the hop ({hop_length}). "
            f"Try {nearest}."
        )


def _check_same_generator(request: TaskRequest, description: Mapping[str, Any]) -> None:
    """Check that the generator has the settings of the one in `init_from`.

    Weights can fit a network that computes something else, such as one with other dilations.
    """
    saved = request.base_model.networks.get("generator")
    if not request.initial or not saved:
        return
    overrides = list_matching_overrides(description, saved)
    if not overrides:
        return
    message = (
        f"The generator in {request.initial.path} does not fit this one. To match it, add:\n"
        f"  {shlex.join(overrides)}"
    )
    if request.init_strict:
        raise UserError(f"{message}\nOr set init_strict=false to load what fits.")
    log.warning("%s", message)


@torch.no_grad()
def _check_shapes(task: VocoderTask, description: Mapping[str, Any], segment_length: int) -> None:
    """Run the networks and the losses on one silent crop.

    Sizes that do not fit then fail at once, and not hours later when the discriminator starts.
    """
    hop_length = task.mel.config.hop_length
    mel = torch.zeros(1, task.mel.config.n_mels, segment_length // hop_length)
    with preserve_modes(task):
        task.eval()
        generated = task.generate({"mel": mel, "audio": torch.zeros(1, segment_length)})
        audio = generated.fake
        if audio.ndim != 2:
            raise UserError(
                f"model.generator must return (batch, samples), not {tuple(audio.shape)}."
            )
        if audio.shape[1] != segment_length:
            ratio = audio.shape[1] / mel.shape[2]
            raise UserError(
                f"model.generator makes {ratio:g} samples a frame; the hop is {hop_length}. "
                + _suggest_factors(description, ratio, hop_length)
            )
        try:
            task.discriminator(audio, mel)
            task.generator_losses({}, generated)
        except RuntimeError as error:
            raise UserError(
                f"The losses and discriminators cannot take crops of {segment_length} samples "
                f"({str(error).splitlines()[0]}). Raise data.segment_length."
            ) from error


def _suggest_factors(description: Mapping[str, Any], ratio: float, hop_length: int) -> str:
    """Return advice on making the generator's upsampling `ratio` equal to the hop.

    The suggested factors have as many stages as the current ones, in the same order of size.
    """
    factors = description.get("upsample_factors")
    if not factors:
        return f"Make its upsample_factors multiply to that, or set data.mel.hop_length={ratio:g}."
    bands = max(1, round(ratio / math.prod(factors)))  # A filter bank upsamples by this much more.
    if hop_length % bands:
        nearest = hop_length - hop_length % bands
        return f"Its {bands} bands must divide the hop. Set data.mel.hop_length={nearest}."

    suggested = balanced_factors(hop_length // bands, len(factors))
    if factors[0] < factors[-1]:
        suggested.reverse()
    overrides = f"'model.generator.upsample_factors=[{','.join(map(str, suggested))}]'"
    if description.get("upsample_kernels"):
        overrides += " model.generator.upsample_kernels=null"
    return f"Set {overrides}."
