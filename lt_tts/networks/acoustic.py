"""What every text-to-mel network has in common."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.audio.mel_config import MelConfig
from lt_tts.networks.voice import Speech, VoiceNetwork
from lt_tts.nn.frames import Scale

# The keys that lt_tts.tasks.acoustic.data.Examples documents.
Batch = Mapping[str, Any]

_GLOBAL_GENERATOR = threading.Lock()


@dataclass(frozen=True)
class Reconstruction:
    """A training pass, which is shown the recording."""

    mel: Tensor
    # By loss name: an error for each symbol or frame, and which of them count.
    errors: dict[str, tuple[Tensor, Tensor]]
    durations: Tensor  # (batch, symbols): given, or the aligner's
    attention: Tensor | None = None  # (batch, frames, symbols)


class AcousticNetwork(VoiceNetwork):
    """Takes and gives plain log-mels, as (batch, frames, bins).

    A subclass writes `forward`, lists its losses in `error_names`, and writes `synthesize` or
    `speak`. Fine-tuning moves the rows of every table called `symbols` or `speakers` by name.
    """

    controls_pitch = False
    error_names: list[str]
    #: The import path of a `VoiceTask` subclass that trains this network. It is a string so that
    #: inference does not import Lightning.
    task_class: str | None = None
    #: Whether training can use the durations in `data.durations`.
    uses_durations = True

    def __init__(self, n_symbols: int, n_speakers: int, n_mels: int, width: int) -> None:
        super().__init__()
        self.symbols = nn.Embedding(n_symbols, width)
        self.speakers = nn.Embedding(n_speakers, width)
        nn.init.zeros_(self.speakers.weight)
        self.mel_scale = Scale(n_mels)

    @property
    def controls(self) -> Mapping[str, float]:  # type: ignore[override]
        return {"speed": 1.0, "pitch": 1.0} if self.controls_pitch else {"speed": 1.0}

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        """Fit the scales to a sample of training frames, (frames, bins) and (frames,)."""
        self.mel_scale.fit(mel)

    def forward(self, batch: Batch) -> Reconstruction:
        raise NotImplementedError

    def synthesize(self, batch: Batch, generator: torch.Generator, **controls: float) -> Speech:
        inputs = batch["symbols"], batch["timing"], batch["speaker"]
        device = inputs[0].device
        accelerators = [] if device.type == "cpu" else [device]
        with _GLOBAL_GENERATOR, torch.random.fork_rng(accelerators, device_type=device.type):
            start = generator.get_state()
            if accelerators:
                torch.manual_seed(generator.initial_seed())
            torch.set_rng_state(start)
            speech = self.speak(*inputs, controls["speed"], controls.get("pitch", 1.0))
            end = torch.get_rng_state()
        generator.set_state(end)
        return speech

    def speak(
        self, symbols: Tensor, timing: Tensor, speaker: Tensor, speed: float, pitch: float
    ) -> Speech:
        """A simpler `synthesize` that may use torch's global generator. It runs under a lock."""
        raise NotImplementedError
