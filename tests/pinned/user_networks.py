"""A user's networks, written against the first release's docs. Pinned checkpoints name them."""

import torch
from torch import nn

from lt_tts.artifacts.registry import register_network  # noqa: F401
from lt_tts.networks.acoustic import AcousticNetwork, Reconstruction, Speech
from lt_tts.networks.generator import Generator


class Upsampler(Generator):
    mel_settings = ("n_mels", "hop_length")
    context_frames = 0

    def __init__(self, n_mels, hop_length, gain=0.1):
        super().__init__()
        self.layer, self.gain = nn.Linear(n_mels, hop_length), gain

    def forward(self, mel):
        return (self.gain * self.layer(mel.mT)).flatten(1).tanh()


class Lookup(AcousticNetwork):
    controls_pitch = True

    def __init__(self, n_symbols, n_speakers, n_mels):
        super().__init__(n_symbols, n_speakers, n_mels, n_mels)
        self.error_names = ["mel"]

    def forward(self, batch):
        mel = self.symbols(batch["symbols"]).mean(1, keepdim=True).expand_as(batch["mel"])
        counted = torch.arange(mel.shape[1]) < batch["frames"][:, None]
        errors = {"mel": ((mel - batch["mel"]).abs().mean(-1), counted)}
        return Reconstruction(mel, errors, torch.ones_like(batch["symbols"]))

    def speak(self, symbols, timing, speaker, speed, pitch):
        mel = self.symbols(symbols)[0].repeat_interleave(round(4 / speed), 0) * pitch - 4
        return Speech(mel + 0.1 * torch.randn_like(mel), torch.zeros(len(mel), symbols.shape[1]))
