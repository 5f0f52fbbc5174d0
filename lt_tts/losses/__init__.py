"""Losses, as one value per example."""

from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss
from lt_tts.losses.transducer import transducer_loss

__all__ = ["MelLoss", "MultiResolutionSTFTLoss", "transducer_loss"]
