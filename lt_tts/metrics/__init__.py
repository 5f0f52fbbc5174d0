"""Scores of generated speech against its recording, as torchmetrics.

`update(fake, real)` takes a (batch, samples) pair, or two lists of utterances of any lengths.
"""

from lt_tts.metrics.vocoder_scores import (
    PESQ,
    STOI,
    MelCepstralDistortion,
    MelDistance,
    PitchError,
    STFTDistance,
    VoicingF1,
)
from lt_tts.metrics.wav2vec import Wav2VecDistances

__all__ = [
    "PESQ",
    "STOI",
    "MelCepstralDistortion",
    "MelDistance",
    "PitchError",
    "STFTDistance",
    "VoicingF1",
    "Wav2VecDistances",
]
