"""Setup steps that recognizers and classifiers share."""

from collections.abc import Sequence
from typing import Any

from lt_tts.artifacts.registry import instantiate
from lt_tts.audio import MelConfig
from lt_tts.audio.augment import SpecAugment
from lt_tts.data.datamodules import RecognitionData
from lt_tts.errors import UserError, construct
from lt_tts.networks.recognition import RecognitionNetwork
from lt_tts.settings import Arguments, Settings
from lt_tts.tasks.spec import TaskRequest


class AugmentSettings(Settings):
    """The key of `model` that describes augmentation.

    Args:
        augment: The arguments of `SpecAugment`, or a `_target_` that replaces it.
    """

    augment: Arguments | None = None


def build_augment(request: TaskRequest) -> Any:
    """Build the augmentation that `model.augment` describes."""
    section = request.settings(AugmentSettings).augment or {}
    augment = instantiate("model.augment", section)
    if isinstance(augment, dict):
        return construct("model.augment", SpecAugment, augment)
    return augment


def build_recognition_parts(request: TaskRequest, mel: MelConfig, **sizes: int) -> dict[str, Any]:
    """Build the `network`, `mel` and `augment` arguments of a recognizer or a classifier."""
    network = request.network("network", mel, **sizes, n_mels=mel.n_mels)
    if isinstance(network, RecognitionNetwork) and mel.standardize:
        raise UserError("This network scales its own mels. Set data.mel.standardize=false.")
    return {"network": network, "mel": mel, "augment": build_augment(request)}


def initialize_network(
    request: TaskRequest,
    module: Any,
    mel: MelConfig,
    data: RecognitionData,
    **tables: Sequence[str],
) -> None:
    """Load the weights of `init_from`, and calibrate the network's input scale to the corpus."""
    request.load_initial(module, **tables)
    # Weights that were trained on the same mels keep the scale that they were trained with.
    if request.base_model.mel != mel and isinstance(module.network, RecognitionNetwork):
        module.network.calibrate(mel, data.calibration_frames())
