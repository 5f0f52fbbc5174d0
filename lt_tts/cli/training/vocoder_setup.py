"""Planning a vocoder's run."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from lt_tts.cli.training import resume
from lt_tts.cli.training.initial_weights import (
    load_initial_weights,
    require_same_generator,
    seed_weights,
    warn_of_other_mels,
)
from lt_tts.cli.training.setup import Request, Setup
from lt_tts.data.config import DataConfig
from lt_tts.data.predicted_mels import MelPredictor
from lt_tts.data.recordings import Recordings
from lt_tts.data.vocoder import VocoderData
from lt_tts.errors import UserError
from lt_tts.tasks.vocoder_builder import build_vocoder

log = logging.getLogger(__name__)


def set_up_vocoder(request: Request) -> Setup:
    config, seed = request.config, request.config["seed"]
    if request.initial and request.initial.header.get("kind") == "voice":
        raise UserError(
            f"init_from: {request.initial.path} is a voice. Give a vocoder; to learn from a "
            "voice's mels, name it in data.mels_from."
        )
    if request.initial and "kind" in request.initial.header:
        request.require_initial("vocoder")
    voice = MelPredictor(request.data) if request.data.mels_from is not None else None
    inherited = request.inherited_mel or (voice.mel if voice else None)
    recordings = Recordings.prepare(_with_recipes_mels(request), inherited, voice)
    identity = recordings.identity()
    if voice:
        identity["train"]["voice"] = voice.fingerprint
        if not request.earlier:
            log.info("With no init_from, this vocoder learns the voice's mels from random weights.")
    if request.resumed:
        resume.require_same_data(request.resumed, recordings.mel, identity)
    _require_whole_frames(request.data.segment_length, recordings.mel.hop_length)
    seed_weights(seed)
    statistics = _mel_statistics(recordings, request)
    length, monitor = request.data.segment_length, config["checkpoint"]["monitor"]
    task = build_vocoder(request.model, recordings.mel, statistics, length, seed, monitor)
    if request.initial:
        require_same_generator(task._description, request.initial, strict=config["init_strict"])
        networks = {update.role: update.network for update in task._updates}
        load_initial_weights(networks, request.initial, strict=config["init_strict"])
    if voice and request.model["generator"].get("rounds"):
        log.warning(
            "This generator's rounds hold its output to the voice's mels, faults and all, so it "
            "will gain little from data.mels_from."
        )
    predicted = voice.predict(recordings, _device(config["trainer"])) if voice else None
    data = VocoderData(recordings, request.data, seed, predicted)
    count = config["samples"]["count"]
    return Setup(
        task,
        data,
        recordings,
        identity,
        has_validation=bool(recordings.split.validation),
        has_test=bool(recordings.split.test),
        sample_batch=data.sample_batch(count) if count else None,
        usage=lambda folder: f"lt-tts vocode {folder} some.wav -o out",
    )


def _with_recipes_mels(request: Request) -> DataConfig:
    """A recipe's wish for standardized mels yields to any other word on them."""
    section = request.data.mel or {}
    if not request.model.get("standardize_mels") or isinstance(section, str):
        return request.data
    if request.inherited_mel or any(section.get(k) is not None for k in ("preset", "standardize")):
        return request.data
    return replace(request.data, mel={**section, "standardize": True})


def _require_whole_frames(segment_length: int, hop: int) -> None:
    if segment_length % hop:
        raise UserError(
            f"data.segment_length ({segment_length}) must be a multiple of the hop ({hop}). "
            f"Try {max(1, round(segment_length / hop)) * hop}."
        )


def _device(trainer: Mapping[str, Any]) -> torch.device:
    """The first GPU that the run will use, if it uses any."""
    if trainer["accelerator"] == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device(
        "cuda", trainer["devices"][0] if isinstance(trainer["devices"], list) else 0
    )


def _mel_statistics(recordings: Recordings, request: Request) -> Any:
    """Weights go with the statistics that they were trained on."""
    if request.earlier and request.earlier_mel == recordings.mel:
        return request.earlier.header["mel_statistics"]
    warn_of_other_mels(request.earlier_mel, recordings.mel)
    return recordings.mel_statistics() if recordings.mel.standardize else None
