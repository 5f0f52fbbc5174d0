"""The spec of a codec: from the config to its corpus, networks and data."""

import random
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from lt_tts import UserError
from lt_tts.audio import MelTransform
from lt_tts.engine import Generated
from lt_tts.models.codec.task import CodecSettings, CodecTask
from lt_tts.tasks import (
    ModelInfo,
    Recordings,
    TaskRequest,
    TaskSetup,
    VocoderData,
    build_vocoder_task,
)


def set_up(request: TaskRequest) -> TaskSetup:
    """Prepare the corpus, and build the codec's module and data."""
    settings = request.settings(CodecSettings)
    request.require_initial("codec")
    config = request.corpus
    is_rate_decided = config.mel.sample_rate or config.mel.preset or request.inherited.mel
    if settings.sample_rate and not is_rate_decided:
        config = config.with_mel(sample_rate=settings.sample_rate)
    recordings = Recordings.prepare(config, request.inherited.mel)
    identity = recordings.identity()
    request.check_corpus(recordings, identity)

    network = request.network("generator", recordings.mel)
    module = build_vocoder_task(CodecTask, request, network, MelTransform(recordings.mel))
    _check_crops(module, config.segment_length)
    _check_same_network(request, getattr(network, "free_settings", ()))
    request.load_initial(module)

    draw = partial(draw_codebooks, network.codebooks, settings.quantizer_dropout)
    data = VocoderData(recordings, config, request.seed, extras=draw)
    return TaskSetup(
        module,
        data,
        ModelInfo(kind="codec", networks=request.networks, mel=recordings.mel),
        sample_batch=data.sample_batch(request.samples.count),
        recordings=recordings,
        identity=identity,
        usage=["evaluate"],
        fixed_shapes=True,
    )


def draw_codebooks(codebooks: int, dropout: float) -> dict[str, Tensor]:
    """Choose how many codebooks an example uses: any number with probability `dropout`, or all."""
    count = random.randint(1, codebooks) if random.random() < dropout else codebooks
    return {"codebooks": torch.tensor(count)}


@torch.no_grad()
def _check_crops(task: CodecTask, length: int) -> None:
    """Try the losses and the discriminators on a crop now, and not when the latter start."""
    hop = task.generator.hop_length
    if length % hop:
        raise UserError(
            f"data.segment_length ({length}) must be a multiple of the codec's frame, {hop} "
            f"samples. Try {max(1, round(length / hop)) * hop}."
        )
    if any(getattr(module, "takes_mel", False) for module in task.discriminator.modules()):
        raise UserError("A codec has no input mels. Remove the discriminators that take them.")
    silence = torch.zeros(1, length)
    task.discriminator.eval()
    try:
        task.discriminator(silence)
        task.generator_losses({}, Generated(silence, silence))
    except RuntimeError as error:
        raise UserError(
            f"data.segment_length ({length}) is too short for a loss or a discriminator "
            f"({str(error).splitlines()[0]}). Raise it."
        ) from error
    task.discriminator.train()


def _check_same_network(request: TaskRequest, free_settings: Sequence[str]) -> None:
    """Refuse weights from `init_from` that were trained with other settings, even if they fit."""
    if not request.initial or not request.init_strict:
        return
    current = request.networks["generator"]
    differences = [
        f"{key} is {value} there and {current.get(key)} here"
        for key, value in request.base_model.networks["generator"].items()
        if key not in free_settings and value != current.get(key)
    ]
    if differences:
        raise UserError(
            f"The codec in {request.initial.path} does not fit this one: {differences[0]}. Use "
            "the recipe and the settings that trained it, or init_strict=false to load what fits."
        )
