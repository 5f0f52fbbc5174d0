"""Likeness to a speaker: the cosine of two embeddings from a speaker verification model."""

import numpy as np
import torch

from lt_tts.audio.files import Sound
from lt_tts.metrics.pretrained import RATE, load_pretrained

DEFAULT_MODEL = "microsoft/wavlm-base-plus-sv"
_SHORTEST, _LONGEST = RATE, 30 * RATE


class SpeakerEncoder:
    def __init__(self, name: str, device: torch.device) -> None:
        model, self._reader = load_pretrained(
            name, "wavlm", "WavLMForXVector", "AutoFeatureExtractor"
        )
        self._model, self._device = model.to(device), device

    def __call__(self, sound: Sound) -> np.ndarray:
        """An embedding of length 1."""
        samples = sound.at(RATE)[:_LONGEST]
        samples = np.resize(samples, max(len(samples), _SHORTEST))  # a short one is repeated
        inputs = self._reader(samples, sampling_rate=RATE, return_tensors="pt").input_values
        embedding = self._model(inputs.to(self._device)).embeddings[0]
        return torch.nn.functional.normalize(embedding, dim=0).cpu().numpy()
