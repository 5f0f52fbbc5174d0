"""Metrics that compare generated speech with its recording, implemented as torchmetrics.

Except in `CodebookUse`, `update(fake, real)` takes two tensors of shape (batch, samples), or
two lists of utterances whose lengths may differ from one pair to the next.
"""

from lt_tts.metrics.codebooks import CodebookUse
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
    "CodebookUse",
    "MelCepstralDistortion",
    "MelDistance",
    "PitchError",
    "STFTDistance",
    "VoicingF1",
    "Wav2VecDistances",
]
