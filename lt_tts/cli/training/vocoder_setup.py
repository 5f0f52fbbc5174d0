"""Planning a vocoder's run."""

from typing import Any

from lt_tts.cli.training import resume
from lt_tts.cli.training.initial_weights import (
    load_initial_weights,
    seed_weights,
    warn_of_other_mels,
)
from lt_tts.cli.training.setup import Request, Setup
from lt_tts.data.recordings import Recordings
from lt_tts.data.vocoder import VocoderData
from lt_tts.tasks.vocoder_builder import build_vocoder


def set_up_vocoder(request: Request) -> Setup:
    config, seed = request.config, request.config["seed"]
    recordings = Recordings.prepare(request.data, request.inherited_mel)
    identity = recordings.identity()
    if request.resumed:
        resume.require_same_data(request.resumed, recordings.mel, identity)
    data = VocoderData(recordings, request.data, seed)
    seed_weights(seed)
    statistics = _mel_statistics(recordings, request)
    task = build_vocoder(
        request.model, recordings.mel, statistics, request.data.segment_length, seed
    )
    if request.initial:
        networks = {update.role: update.network for update in task._updates}
        load_initial_weights(networks, request.initial, strict=config["init_strict"])
    count = config["samples"]["count"]
    return Setup(
        task,
        data,
        identity,
        has_validation=bool(recordings.split.validation),
        has_test=bool(recordings.split.test),
        sample_batch=data.sample_batch(count) if count else None,
        usage=lambda folder: f"lt-tts vocode {folder} some.wav -o out",
    )


def _mel_statistics(recordings: Recordings, request: Request) -> Any:
    """Weights go with the statistics that they were trained on."""
    if request.earlier and request.earlier_mel == recordings.mel:
        return request.earlier.header["mel_statistics"]
    warn_of_other_mels(request.earlier_mel, recordings.mel)
    return recordings.mel_statistics() if recordings.mel.standardize else None
