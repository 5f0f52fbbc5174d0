"""The spec of VITS."""

import logging

from lt_tts.audio import MelTransform
from lt_tts.errors import UserError
from lt_tts.metrics.voice_scores import NAMES
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SpeechScores
from lt_tts.tasks.vits.module import READ_HERE, VitsTask, known_warm_start_steps
from lt_tts.tasks.vits.parts import VitsParts
from lt_tts.tasks.vocoder.ensemble import build_ensemble

_WARM_START_STEPS = 2000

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
        warm_start_steps=_warm_start_steps(parts.request),
    )
    module.speech_scores = SpeechScores.of(request, parts.corpus)
    module.recommends_best = str(request.checkpoint["monitor"]).removeprefix("val/") in NAMES
    parts.load_base({"generator": module.generator, "discriminator": module.discriminator})
    return parts.setup(module)


def _warm_start_steps(request: TaskRequest) -> int:
    """A new posterior encoder's first gradients would damage the voice, so it trains alone."""
    if (steps := known_warm_start_steps(request)) is not None:
        return steps
    base = request.initial
    if not base or base.info.networks[base.info.role].get("posterior_layers"):
        return 0
    log.info(
        "%s has no posterior encoder, so only the missing parts train for the first %d steps "
        "(model.warm_start_steps).",
        base.path,
        _WARM_START_STEPS,
    )
    return _WARM_START_STEPS
