"""A user's networks, written against the first release's docs.

The pinned checkpoints name these classes, and their outputs are recorded. If a change to lt_tts
needs an edit here, it breaks users' programs too, and CHANGELOG.md must give the upgrade step.
"""

import torch
from torch import nn

from lt_tts.artifacts.registry import register_network  # noqa: F401
from lt_tts.networks.acoustic import AcousticNetwork, Reconstruction, Speech
from lt_tts.networks.generator import Generator


class Upsampler(Generator):
    """A vocoder that maps each mel frame to its samples with one linear layer."""

    mel_settings = ("n_mels", "hop_length")
    context_frames = 0

    def __init__(self, n_mels, hop_length, gain=0.1):
        super().__init__()
        self.layer = nn.Linear(n_mels, hop_length)
        self.gain = gain

    def forward(self, mel):
        return (self.gain * self.layer(mel.mT)).flatten(1).tanh()


class Lookup(AcousticNetwork):
    """An acoustic model that uses each symbol's embedding as its mel frames."""

    controls_pitch = True

    def __init__(self, n_symbols, n_speakers, n_mels):
        super().__init__(n_symbols, n_speakers, n_mels, n_mels)
        self.error_names = ["mel"]

    def forward(self, batch):
        mel = self.symbols(batch["symbols"]).mean(1, keepdim=True).expand_as(batch["mel"])
        mask = torch.arange(mel.shape[1]) < batch["frames"][:, None]
        errors = {"mel": ((mel - batch["mel"]).abs().mean(-1), mask)}
        return Reconstruction(mel, errors, torch.ones_like(batch["symbols"]))

    def speak(self, symbols, timing, speaker, speed, pitch):
        mel = self.symbols(symbols)[0].repeat_interleave(round(4 / speed), 0) * pitch - 4
        return Speech(mel + 0.1 * torch.randn_like(mel), torch.zeros(len(mel), symbols.shape[1]))
