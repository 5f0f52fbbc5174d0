"""Loss functions for speech. Each returns one value per example, as the engine expects."""

from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss, MultiScaleMelLoss
from lt_tts.losses.transducer import transducer_loss

__all__ = ["MelLoss", "MultiResolutionSTFTLoss", "MultiScaleMelLoss", "transducer_loss"]
