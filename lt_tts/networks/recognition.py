"""Base classes for the networks of classifiers and recognizers."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from lt_tts.audio.mel_config import MelConfig
from lt_tts.nn.frames import Scale

#: The id of a transducer's blank symbol, which also stands for the start of a transcript.
BLANK = 0


class RecognitionNetwork(nn.Module):
    """Base class for networks that take unnormalized log-mels of shape (batch, frames, bins).

    Fine-tuning matches the rows of every layer called `symbols` or `classes` by name.

    Args:
        n_mels: The number of mel bins.
    """

    #: The log-mel value of silence, which is used as padding.
    silence: Tensor

    def __init__(self, n_mels: int) -> None:
        super().__init__()
        # Inputs are normalized with the statistics of the corpus, because a stream cannot know
        # those of its own utterance in advance.
        self.mel_scale = Scale(n_mels)
        self.register_buffer("silence", torch.zeros(()))

    def calibrate(self, config: MelConfig, mel: Tensor) -> None:
        """Fit the input normalization to training frames `mel`, of shape (frames, bins)."""
        self.mel_scale.fit(mel)
        self.silence.fill_(config.silence)


class Search(Protocol):
    """A search for the transcript of one utterance, which consumes encoder steps as they arrive."""

    def advance(self, encoded: Tensor) -> None:
        """Consume further encoder outputs, of shape (steps, width)."""

    @property
    def best(self) -> list[int]:
        """The symbol ids of the most likely transcript so far."""


class TransducerNetwork(RecognitionNetwork):
    """The interface through which a streaming transducer is trained and used as a recognizer."""

    #: A layer from encoder outputs to logits for an auxiliary CTC loss, or None.
    ctc: nn.Module | None

    @property
    def stride(self) -> int:
        """The number of mel frames in one encoder step."""
        raise NotImplementedError

    def forward(self, mel: Tensor, frames: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Compute the logits of every pair of an encoder step and a label prefix.

        Args:
            mel: Log-mels of shape (batch, frames, bins).
            frames: The length of each utterance, of shape (batch,).
            labels: Symbol ids of shape (batch, labels).

        Returns:
            Logits of shape (batch, steps, labels + 1, symbols), and the two results of `encode`.
        """
        raise NotImplementedError

    def encode(self, mel: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Encode whole utterances to (batch, steps, width), and return their numbers of steps."""
        raise NotImplementedError

    def initial_state(self, batch_size: int) -> Tensor:
        """Return the encoder's state before the first frame."""
        raise NotImplementedError

    def encode_chunk(self, mel: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Encode the next frames of a stream, a multiple of `stride`, and return the new state."""
        raise NotImplementedError

    def closing_frames(self, frames: int) -> int:
        """Return how many frames of silence must follow an utterance of `frames` frames."""
        raise NotImplementedError

    def create_search(self, beam: int) -> Search:
        """Start a search that keeps `beam` hypotheses. With 1, it is greedy."""
        raise NotImplementedError


class EncoderDecoderNetwork(nn.Module):
    """The interface of a recognizer that transcribes a window of audio at a time, as Whisper does.

    It computes its own features, and has its own tokenizer.
    """

    #: The sample rate of the audio that it takes.
    sample_rate: int
    #: The duration of the longest audio that it takes.
    window_seconds: float

    def transcribe(self, audio: np.ndarray, language: str | None, beam: int) -> tuple[str, str]:
        """Return the transcript of `audio`, of shape (samples,), and the code of its language.

        If `language` is None, it is detected.
        """
        raise NotImplementedError

    def get_language_code(self, language: str) -> str:
        """Return the network's code for a language, or raise a `UserError` if it has none."""
        raise NotImplementedError

    def normalize(self, text: str, language: str) -> str:
        """Return `text` in the form in which errors are counted, given its language's code."""
        raise NotImplementedError

    def merge_adapters(self) -> None:
        """Fold any adapters into the weights, which makes inference faster."""

    @classmethod
    def adopt(cls, network: nn.Module) -> "EncoderDecoderNetwork | None":
        """Return another library's `network` as one of this class, or None if it is not one."""
        return None

    def standalone_arguments(self) -> dict[str, Any]:
        """Return the arguments that build the same layers without a pretrained base."""
        raise NotImplementedError
