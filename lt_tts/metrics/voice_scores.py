"""How synthetic speech sounds, by published models that predict what listeners would say."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from lt_tts.audio.files import Sound
from lt_tts.errors import UserError, require_choice
from lt_tts.metrics import likeness, quality

T = TypeVar("T")
NAMES = ("wer", "quality", "likeness")

log = logging.getLogger(__name__)


def require_names(where: str, names: object) -> None:
    if not isinstance(names, list | tuple):
        raise UserError(f"{where} must be a list, such as [{','.join(NAMES)}].")
    for name in names:
        require_choice(f"An entry of {where}", name, NAMES)


def optional(score: str, is_required: bool, load: Callable[..., T], *arguments: Any) -> T | None:
    try:
        return load(*arguments)
    except UserError as error:
        if is_required:
            raise
        log.warning("There will be no %s score. %s", score, error)
        return None


class SoundScores:
    """With `names` None, a score whose model cannot be loaded is left out, with a warning."""

    def __init__(
        self,
        names: Sequence[str] | None,
        device: torch.device,
        quality_model: str | None = None,
        speaker_model: str | None = None,
    ) -> None:
        self.models: dict[str, Any] = {}
        for name, load, chosen, default in (
            ("quality", quality.QualityPredictor, quality_model, quality.DEFAULT_MODEL),
            ("likeness", likeness.SpeakerEncoder, speaker_model, likeness.DEFAULT_MODEL),
        ):
            if names is None or name in names:
                is_required = names is not None or chosen is not None
                if model := optional(name, is_required, load, chosen or default, device):
                    self.models[name] = model

    def __call__(self, sound: Sound, reference: Sound | None) -> dict[str, float]:
        """`reference` is the speaker saying something else. Without it there is no likeness."""
        is_finite, scores = np.isfinite(sound.samples).all(), {}
        if "quality" in self.models:
            scores["quality"] = self.models["quality"](sound) if is_finite else np.nan
        if "likeness" in self.models and reference:
            embed = self.models["likeness"]
            scores["likeness"] = float(embed(sound) @ embed(reference)) if is_finite else np.nan
        return scores
