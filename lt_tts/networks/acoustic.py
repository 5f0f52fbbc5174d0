"""The base class of text-to-mel networks."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.audio.mel_config import MelConfig
from lt_tts.networks.voice import Speech, VoiceNetwork
from lt_tts.nn.frames import Scale

#: A batch of `VoiceData`: `symbols`, `timing`, `speaker`, `mel`, `log_pitch`, `frames`.
Batch = Mapping[str, Any]

_GLOBAL_GENERATOR_LOCK = threading.Lock()


@dataclass(frozen=True)
class Reconstruction:
    """The result of a teacher-forced pass, in which the network sees the target mels.

    Args:
        mel: The predicted log-mels, of shape (batch, frames, bins).
        errors: For each loss name, the error of every symbol or frame, and a mask of those that
            count. Both have the shape (batch, symbols) or (batch, frames).
        durations: The frames of each symbol, of shape (batch, symbols), from the batch or from the
            network's aligner.
        attention: Attention weights of shape (batch, frames, symbols), if the network has any.
    """

    mel: Tensor
    errors: dict[str, tuple[Tensor, Tensor]]
    durations: Tensor
    attention: Tensor | None = None


class AcousticNetwork(VoiceNetwork):
    """Base class for voices that predict unnormalized log-mels of shape (batch, frames, bins).

    A subclass implements `forward`, lists the names of its losses in `error_names`, and implements
    either `synthesize` or `speak`. Fine-tuning matches the rows of every embedding called `symbols`
    or `speakers` by name.

    Args:
        n_symbols: The size of the symbol table.
        n_speakers: The number of speakers.
        n_mels: The number of mel bins.
        width: The size of the symbol and speaker embeddings.
    """

    #: Whether the network has the `pitch` control in addition to `speed`.
    controls_pitch = False
    #: The keys of `Reconstruction.errors`.
    error_names: list[str]
    #: The import path of the `VoiceTask` subclass that trains this network, if it needs its own.
    #: It is a string so that inference does not import Lightning.
    task_class: str | None = None
    #: Whether training can use the durations in `data.durations`.
    uses_durations = True
    #: Whether the network implements `extract_durations`, so that `data.durations` can name it.
    teaches_durations = False
    #: The constructor arguments that change which statistics `calibrate` fits.
    calibration_settings: Sequence[str] = ()

    def __init__(self, n_symbols: int, n_speakers: int, n_mels: int, width: int) -> None:
        super().__init__()
        self.symbols = nn.Embedding(n_symbols, width)
        self.speakers = nn.Embedding(n_speakers, width)
        nn.init.zeros_(self.speakers.weight)
        self.mel_scale = Scale(n_mels)

    @property
    def controls(self) -> Mapping[str, float]:  # type: ignore[override]
        if self.controls_pitch:
            return {"speed": 1.0, "pitch": 1.0}
        return {"speed": 1.0}

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        """Fit the normalization statistics to a sample of training frames.

        Args:
            config: The settings of the mels.
            mel: Log-mels of shape (frames, bins).
            log_pitch: The log pitch of the same frames, of shape (frames,).
        """
        self.mel_scale.fit(mel)

    def forward(self, batch: Batch) -> Reconstruction:
        """Run a teacher-forced pass on a training batch."""
        raise NotImplementedError

    def extract_durations(self, batch: Batch) -> list[list[int] | str]:
        """Align a batch of recordings, to provide durations for training another voice.

        Returns:
            For each recording, the frames of each symbol, padding included. For one that cannot be
            aligned, the reason instead, worded to follow the recording's name.
        """
        raise NotImplementedError

    def synthesize(self, batch: Batch, generator: torch.Generator, **controls: float) -> Speech:
        """Call `speak` with the global random number generator set to the state of `generator`."""
        device = batch["symbols"].device
        accelerators = [] if device.type == "cpu" else [device]
        with _GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(accelerators, device_type=device.type):
            initial_state = generator.get_state()
            if accelerators:
                torch.manual_seed(generator.initial_seed())
            torch.set_rng_state(initial_state)
            speech = self.speak(
                batch["symbols"],
                batch["timing"],
                batch["speaker"],
                controls["speed"],
                controls.get("pitch", 1.0),
            )
            final_state = torch.get_rng_state()
        generator.set_state(final_state)
        return speech

    def speak(
        self, symbols: Tensor, timing: Tensor, speaker: Tensor, speed: float, pitch: float
    ) -> Speech:
        """Synthesize one sentence. Unlike `synthesize`, this may use the global generator.

        It runs under a lock, so threads take turns.

        Args:
            symbols: Symbol ids of shape (1, symbols).
            timing: The type of each symbol, of shape (1, symbols).
            speaker: The speaker id, of shape (1,).
            speed: The factor by which the speech is faster.
            pitch: The factor by which the pitch is higher.
        """
        raise NotImplementedError
