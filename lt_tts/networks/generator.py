"""What lt_tts asks of a generator, and the layers that several of them share."""

from torch import nn


class Generator(nn.Module):
    """Turns (batch, bins, frames) into (batch, frames * hop).

    One that needs noise takes it as a second argument, and draws its own if that is left out.
    """

    #: A sample depends on at most this many frames to either side of its own.
    context_frames: int
    #: Normal noise comes as (batch, noise_channels), or as (batch, frames, noise_channels).
    noise_channels = 0
    noise_per_frame = False
