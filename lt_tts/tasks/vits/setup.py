"""The spec of VITS."""

import logging

from lt_tts.audio import MelTransform
from lt_tts.errors import UserError
from lt_tts.metrics.voice_scores import NAMES
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SpeechScores
from lt_tts.tasks.vits.module import VitsTask
from lt_tts.tasks.vits.parts import READ_HERE, VitsParts
from lt_tts.tasks.vocoder.ensemble import build_ensemble

log = logging.getLogger(__name__)


def set_up(request: TaskRequest) -> TaskSetup:
    parts = VitsParts(request, "generator")
    if not hasattr(parts.network, "posterior"):
        raise UserError("Training needs a model.generator.posterior_layers above 0.")
    module = parts.request.module(
        VitsTask,
        *(*READ_HERE, "discriminators"),
        generator=parts.network,
        discriminator=build_ensemble(parts.request, parts.mel),
        mel=MelTransform(parts.mel),
        segment_length=request.corpus.segment_length,
    )
    module.speech_scores = SpeechScores.of(request, parts.corpus)
    module.recommends_best = str(request.checkpoint["monitor"]).removeprefix("val/") in NAMES
    parts.load_base({"generator": module.generator, "discriminator": module.discriminator})
    if (base := parts.request.initial) and not (
        request.model.get("warm_start_steps")
        or base.info.networks[base.info.role].get("posterior_layers")
    ):
        log.warning(
            "%s has no posterior encoder, and a new one will disturb the voice at first. "
            "model=vits_finetune holds the voice still while that learns.",
            base.path,
        )
    return parts.setup(module)
