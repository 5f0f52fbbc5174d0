"""What the specs of recognisers and classifiers share."""

from collections.abc import Sequence
from typing import Any

from lt_tts.artifacts.registry import instantiate
from lt_tts.audio import MelConfig
from lt_tts.audio.augment import SpecAugment
from lt_tts.data.batching.recognition import RecognitionData
from lt_tts.errors import UserError, construct
from lt_tts.networks.recognition import RecognitionNetwork
from lt_tts.tasks.spec import TaskRequest


def shared_arguments(request: TaskRequest, mel: MelConfig, **sizes: int) -> dict[str, Any]:
    network = request.network("network", mel, **sizes, n_mels=mel.n_mels)
    if isinstance(network, RecognitionNetwork) and mel.standardize:
        raise UserError("This network scales its own mels. Set data.mel.standardize=false.")
    return {"network": network, "mel": mel, "augment": build_augment(request)}


def build_augment(request: TaskRequest) -> Any:
    augment = instantiate("model.augment", request.model["augment"] or {})
    if isinstance(augment, dict):
        return construct("model.augment", SpecAugment, augment)
    return augment


def initialise(
    request: TaskRequest, module: Any, mel: MelConfig, data: RecognitionData, **rows: Sequence[str]
) -> None:
    request.load_initial(module, **rows)
    # Loaded weights keep the scale that they were trained with.
    if request.base_model.mel != mel and isinstance(module.network, RecognitionNetwork):
        module.network.calibrate(mel, data.typical_frames())
