"""A trained classifier of recordings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.inference.arrays import Array, covering_mel


class Classifier:
    """Get one from `lt_tts.load`. It takes mono floats, and knows only its `classes`."""

    def __init__(
        self,
        network: nn.Module,
        classes: Sequence[str],
        mel: MelTransform,
        device: torch.device,
        path: Path,
    ) -> None:
        #: The checkpoint or exported folder that was opened.
        self.path = path
        self.classes = list(classes)
        self.mel_config: MelConfig = mel.config
        self.sample_rate = mel.config.sample_rate
        self._network, self._mel = network.to(device), mel.to(device)

    def classify(self, audio: Array, sample_rate: int) -> str:
        return next(iter(self.probabilities(audio, sample_rate)))

    @torch.inference_mode()
    def probabilities(self, audio: Array, sample_rate: int) -> dict[str, float]:
        """Of every class, the likeliest first."""
        mel = covering_mel(audio, sample_rate, self._mel).T
        logits = self._network(mel[None], torch.tensor([len(mel)], device=mel.device))
        chances = zip(self.classes, logits[0].softmax(-1).tolist(), strict=True)
        return dict(sorted(chances, key=lambda entry: -entry[1]))

    def mel(self, audio: Array, sample_rate: int) -> np.ndarray:
        """Log-mels (bins, frames), as the exported model.onnx takes them."""
        return covering_mel(audio, sample_rate, self._mel).numpy(force=True)
