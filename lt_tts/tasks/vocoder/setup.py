"""The spec of a vocoder."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lt_tts.artifacts.info import ModelInfo
from lt_tts.audio import MelTransform
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.errors import UserError
from lt_tts.networks.generator_settings import fitted_upsampling, overrides_to_match
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.vocoder.builder import build_vocoder
from lt_tts.tasks.vocoder.data import VocoderData
from lt_tts.tasks.vocoder.predicted_mels import MelPredictor

log = logging.getLogger(__name__)


def set_up(request: TaskRequest) -> TaskSetup:
    config, earlier = request.corpus, request.base_model
    if request.initial and earlier.kind == "voice":
        raise UserError(
            f"init_from: {request.initial.path} is a voice. Give a vocoder; to learn from a "
            "voice's mels, name it in data.mels_from."
        )
    if earlier.kind not in (None, "network"):
        request.require_initial("vocoder")
    voice = MelPredictor(config, request.trust) if config.mels_from is not None else None
    inherited = request.inherited.mel or (voice.mel if voice else None)
    recordings = Recordings.prepare(_with_recipes_mels(request), inherited, voice)
    mel, identity = recordings.mel, recordings.identity()
    if (length := config.segment_length) % (hop := mel.hop_length):
        raise UserError(
            f"data.segment_length ({length}) must be a multiple of the hop ({hop}). "
            f"Try {max(1, round(length / hop)) * hop}."
        )
    statistics = earlier.mel_statistics  # loaded weights keep those that they were trained with
    if earlier.mel != mel:
        statistics = recordings.mel_statistics() if mel.standardize else None
    upsampling = fitted_upsampling(request.model["generator"], mel)
    module = build_vocoder(request, MelTransform(mel, statistics), upsampling)
    _require_same_generator(request, {**request.model["generator"], **upsampling})
    request.load_initial(module)
    if voice:
        identity["train"]["voice"] = voice.fingerprint
        if not request.resumed and not request.initial:
            log.info("With no init_from, this vocoder learns the voice's mels from random weights.")
        if request.model["generator"].get("rounds"):
            log.warning(
                "This generator's rounds hold its output to the voice's mels, faults and all, so "
                "it will gain little from data.mels_from."
            )
    predicted = voice.predict(recordings, request.device) if voice else None
    data = VocoderData(recordings, config, request.seed, predicted)
    info = ModelInfo(kind="vocoder", networks=request.networks, mel=mel, mel_statistics=statistics)
    samples = data.sample_batch(request.samples["count"])
    usage = ["vocode", "some.wav", "-o", "out"]
    return TaskSetup(module, data, info, samples, recordings, identity, usage, fixed_shapes=True)


def _with_recipes_mels(request: TaskRequest) -> DataConfig:
    """Standardize mels if the recipe asks, unless data.mel or init_from decides."""
    section = request.corpus.mel or {}
    if not request.model.get("standardize_mels") or isinstance(section, str):
        return request.corpus
    if request.inherited.mel or any(section.get(k) is not None for k in ("preset", "standardize")):
        return request.corpus
    return replace(request.corpus, mel={**section, "standardize": True})


def _require_same_generator(request: TaskRequest, ours: Mapping[str, Any]) -> None:
    """Weights can fit a network that computes something else, such as one of other dilations."""
    if not request.initial or not (theirs := request.base_model.networks.get("generator")):
        return
    if overrides := overrides_to_match(ours, theirs):
        path, command = request.initial.path, shlex.join(overrides)
        complaint = f"The generator in {path} does not fit this one. To match it, add:\n  {command}"
        if request.init_strict:
            raise UserError(f"{complaint}\nOr set init_strict=false to load what fits.")
        log.warning("%s", complaint)
