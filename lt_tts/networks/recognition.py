"""What the networks that take mels have in common."""

import torch
from torch import Tensor, nn

from lt_tts.audio.mel_config import MelConfig
from lt_tts.nn.frames import Scale


class RecognitionNetwork(nn.Module):
    """Takes plain log-mels, as (batch, frames, bins).

    Fine-tuning moves the rows of every layer called `symbols` or `classes` by name.
    """

    silence: Tensor

    def __init__(self, n_mels: int) -> None:
        super().__init__()
        # The corpus's scale and not each utterance's, which a stream could not know in time.
        self.mel_scale = Scale(n_mels)
        self.register_buffer("silence", torch.zeros(()))

    def calibrate(self, config: MelConfig, mel: Tensor) -> None:
        """Fit the scale to a sample of training frames, (frames, bins)."""
        self.mel_scale.fit(mel)
        self.silence.fill_(config.silence)
