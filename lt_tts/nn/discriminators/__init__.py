"""Discriminators that several model families share."""

from lt_tts.nn.discriminators.period import MultiPeriodDiscriminator
from lt_tts.nn.discriminators.spectrogram import (
    MultiBandDiscriminator,
    MultiResolutionDiscriminator,
)

__all__ = ["MultiBandDiscriminator", "MultiPeriodDiscriminator", "MultiResolutionDiscriminator"]
