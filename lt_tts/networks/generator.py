"""The base class of a vocoder's generator."""

from torch import nn


class Generator(nn.Module):
    """Base class for networks that turn mels (batch, bins, frames) into (batch, frames * hop).

    A generator that needs noise takes it as the second argument of `forward`, and draws its own if
    that argument is omitted.
    """

    #: The number of frames on either side of its own frame that an output sample depends on.
    context_frames: int
    #: The size of the standard normal noise that `forward` takes, or 0 if it takes none.
    noise_channels = 0
    #: Whether the noise has the shape (batch, frames, noise_channels), not (batch, noise_channels).
    noise_per_frame = False
