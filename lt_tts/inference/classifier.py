"""A trained classifier of recordings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.inference.inputs import Array, compute_mel


class Classifier:
    """A classifier, as returned by `lt_tts.load`. It takes float audio of shape (samples,).

    It always chooses one of its `classes`, even for a recording that belongs to none of them.

    Args:
        network: The trained network.
        classes: The class names, in the order of the network's logits.
        mel: The transform that the network was trained with.
        device: The device to compute on.
        path: The checkpoint or exported folder that was opened.
    """

    def __init__(
        self,
        network: nn.Module,
        classes: Sequence[str],
        mel: MelTransform,
        device: torch.device,
        path: Path,
    ) -> None:
        self.path = path
        self.classes = list(classes)
        self.mel_config: MelConfig = mel.config
        self.sample_rate = mel.config.sample_rate
        self._network = network.to(device)
        self._mel = mel.to(device)

    def classify(self, audio: Array, sample_rate: int) -> str:
        """Return the most likely class of `audio`."""
        return next(iter(self.probabilities(audio, sample_rate)))

    @torch.inference_mode()
    def probabilities(self, audio: Array, sample_rate: int) -> dict[str, float]:
        """Return the probability of every class, the most likely first."""
        mel = compute_mel(audio, sample_rate, self._mel).T
        logits = self._network(mel[None], torch.tensor([len(mel)], device=mel.device))
        probabilities = zip(self.classes, logits[0].softmax(-1).tolist(), strict=True)
        return dict(sorted(probabilities, key=lambda item: -item[1]))

    def mel(self, audio: Array, sample_rate: int) -> np.ndarray:
        """Return log-mels of shape (bins, frames), as the exported model.onnx takes them."""
        return compute_mel(audio, sample_rate, self._mel).numpy(force=True)
