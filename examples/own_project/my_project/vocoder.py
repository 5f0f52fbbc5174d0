"""New parts for lt_tts's vocoder task: a generator, a discriminator, a loss and a dataset."""

import torch
from torch import nn

from lt_tts.networks import Generator


class FrameGenerator(Generator):
    """Turns mels (batch, bins, frames) into audio (batch, frames * hop_length)."""

    mel_settings = ("n_mels", "hop_length")  # These arguments come from data.mel.
    context_frames = 1

    def __init__(self, n_mels, hop_length, channels=32, activation=None):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(n_mels, channels, 3, padding=1),
            activation or nn.ReLU(),
            nn.Conv1d(channels, hop_length, 1),
        )

    def forward(self, mel):
        return self.layers(mel).mT.flatten(1).tanh()


class SmallDiscriminator(nn.Module):
    """Returns, for its one sub-discriminator, the feature maps and then the scores."""

    def __init__(self, channels=8):
        super().__init__()
        self.first = nn.Conv1d(1, channels, 16, 8)
        self.last = nn.Conv1d(channels, 1, 3)

    def forward(self, audio):
        features = self.first(audio[:, None]).relu()
        return [[features, self.last(features)]]


def level_loss(fake, real):
    """Return the difference in level for each waveform of (batch, samples)."""
    return (fake.std(dim=1) - real.std(dim=1)).abs()


class Hums(torch.utils.data.Dataset):
    """One second of a sawtooth wave at each of `count` pitches, in place of a corpus."""

    def __init__(self, count, lowest_hertz=100):
        self.hertz = [lowest_hertz + 10 * index for index in range(count)]

    def __len__(self):
        return len(self.hertz)

    def __getitem__(self, index):
        cycles = torch.arange(16_000) * self.hertz[index] / 16_000
        return {"audio": 0.5 * (cycles % 1 - 0.5), "sample_rate": 16_000}
