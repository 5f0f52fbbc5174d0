"""How well the melody is kept. Every frame counts once."""

from functools import lru_cache

import numpy as np
from torch import Tensor

from lt_tts.audio import MelConfig
from lt_tts.audio.pitch import track_pitch
from lt_tts.metrics.base import AudioMetric


class PitchError(AudioMetric):
    """The mean absolute difference in cents, over the frames that are voiced in both."""

    higher_is_better = False

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        made, true = _hertz(fake, self.mel), _hertz(real, self.mel)
        both = (made > 0) & (true > 0)
        return float(1200 * np.abs(np.log2(made[both] / true[both])).sum()), int(both.sum())


class VoicingF1(AudioMetric):
    """The F1 score of finding the recording's voiced frames."""

    higher_is_better = True

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        made, true = _hertz(fake, self.mel) > 0, _hertz(real, self.mel) > 0
        return 2 * int((made & true).sum()), int(made.sum() + true.sum())


def _hertz(audio: Tensor, mel: MelConfig) -> np.ndarray:
    return _tracked(audio.numpy(force=True).tobytes(), mel)


@lru_cache(2)  # an utterance and its recording, which both scores need
def _tracked(floats: bytes, mel: MelConfig) -> np.ndarray:
    samples = np.frombuffer(floats, np.float32)
    return track_pitch(samples, mel, max(1, mel.frames_in(len(samples))))
