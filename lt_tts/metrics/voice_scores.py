"""The metrics of a voice, which both `lt-tts evaluate` and validation compute."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch

from lt_tts.audio.files import Sound
from lt_tts.errors import UserError, require_choice
from lt_tts.metrics.delivery import measure_intonation, measure_pace
from lt_tts.metrics.identity import Reference, SpeakerProfile
from lt_tts.metrics.voice_models import (
    DEFAULT_QUALITY_MODEL,
    DEFAULT_SPEAKER_MODEL,
    QualityPredictor,
    SpeakerEncoder,
)

log = logging.getLogger(__name__)

T = TypeVar("T")

#: The metrics that need no pretrained model.
BUILT_IN_METRICS = ("identity", "intonation", "pace")
#: The metrics that compare speech with the recording of the same text, which itself scores 1.
DELIVERY_METRICS = ("intonation", "pace")
#: The names of all metrics for voices.
VOICE_METRICS = (*BUILT_IN_METRICS, "wer", "quality", "likeness")


def check_voice_metrics(setting: str, names: object) -> None:
    """Check that `names`, the value of the config key or flag `setting`, lists known metrics."""
    if not isinstance(names, list | tuple):
        raise UserError(f"{setting} must be a list, such as [{','.join(VOICE_METRICS)}].")
    for name in names:
        require_choice(f"An entry of {setting}", name, VOICE_METRICS)


def load_metric_model(
    metric: str, names: Sequence[str] | None, source: str | None, load: Callable[[], T]
) -> T | None:
    """Load the pretrained model of `metric`, or return None if the metric is to be left out.

    A model that fails to load is an error if the user asked for it, and otherwise a warning.

    Args:
        metric: The name of the metric.
        names: The metrics that the user asked for, or None for the default ones.
        source: The model that the user named for this metric, if any.
        load: Loads the model.
    """
    if names is not None and metric not in names:
        return None
    try:
        return load()
    except UserError as error:
        if names is not None or source is not None:
            raise
        log.warning("There will be no %s score. %s", metric, error)
        return None


class VoiceMetrics:
    """Computes the metrics of how an utterance sounds, which are all but `wer`.

    `identity` needs a set of utterances, so the caller computes it with `IdentityScores`.

    Args:
        names: The metrics to compute. If None, they are the built-in ones, `quality` if its model
            can be loaded, and `likeness` if `speaker_model` is given.
        device: The device on which the pretrained models run.
        quality_model: The Hub id or the folder of the quality model, instead of the default.
        speaker_model: The Hub id or the folder of the speaker model, instead of the default.
    """

    def __init__(
        self,
        names: Sequence[str] | None,
        device: torch.device,
        quality_model: str | None = None,
        speaker_model: str | None = None,
    ) -> None:
        #: The metrics that were chosen and can be computed.
        self.names = [name for name in BUILT_IN_METRICS if names is None or name in names]

        self._predict_quality = load_metric_model(
            "quality",
            names,
            quality_model,
            lambda: QualityPredictor(quality_model or DEFAULT_QUALITY_MODEL, device),
        )
        if self._predict_quality:
            self.names.append("quality")

        self._embed_speaker = None
        # `identity` answers the same question with no download, so this one must be asked for.
        if names is not None or speaker_model is not None:
            self._embed_speaker = load_metric_model(
                "likeness",
                names,
                speaker_model,
                lambda: SpeakerEncoder(speaker_model or DEFAULT_SPEAKER_MODEL, device),
            )
        if self._embed_speaker:
            self.names.append("likeness")

    def __call__(
        self, sound: Sound, target: Reference, get_profile: Callable[[], SpeakerProfile]
    ) -> dict[str, float]:
        """Return the metrics of `sound`, except `identity`. They are NaN if it is not finite.

        A metric is omitted if the speaker's recordings cannot give it, whatever `sound` is.

        Args:
            sound: The utterance. It may be `target.sound` itself.
            target: The speaker's own reading of the same text.
            get_profile: Returns the speaker's other recordings. Only `likeness` calls it.
        """
        if not np.isfinite(sound.samples).all():
            return {name: math.nan for name in self.names if name != "identity"}

        scores: dict[str, float | None] = {}
        if "intonation" in self.names:
            scores["intonation"] = measure_intonation(sound, target.sound)
        if "pace" in self.names:
            scores["pace"] = measure_pace(sound, target.sound)
        if self._predict_quality:
            scores["quality"] = self._predict_quality(sound)
        if self._embed_speaker:
            other = get_profile().find_longest_other(target.text)
            if other:
                scores["likeness"] = float(self._embed_speaker(sound) @ self._embed_speaker(other))
        return {name: value for name, value in scores.items() if value is not None}
