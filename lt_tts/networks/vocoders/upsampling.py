"""Fitting a recipe's upsampling factors to the shorter default hop of a low sample rate."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from lt_tts.artifacts.registry import with_defaults
from lt_tts.audio.mel_config import MelConfig, for_synthesis

log = logging.getLogger(__name__)


def fitted_upsampling(description: Mapping[str, Any], mel: MelConfig) -> dict[str, list[int]]:
    """The `upsample_factors` that replace a network's own, or an empty dict if those stay.

    Recipes are written for HiFi-GAN's hop of 256. Where the default hop is shorter, their last
    large factors are halved, which keeps the number of stages. Any other mismatch is left for
    the caller to report.
    """
    usual_hop, settings = MelConfig().hop_length, with_defaults(description, trust=True)
    if mel.hop_length == usual_hop or mel.hop_length != for_synthesis(mel.sample_rate).hop_length:
        return {}
    factors, bands = settings.get("upsample_factors"), settings.get("bands", 1)
    if not isinstance(factors, list) or not all(isinstance(n, int) for n in [*factors, bands]):
        return {}
    if math.prod(factors) * bands != usual_hop:
        return {}
    while math.prod(factors) * bands > mel.hop_length:
        large = [stage for stage, factor in enumerate(factors) if factor > 2]
        if not large:
            return {}
        factors[large[-1]] //= 2
    log.info("The hop is %d, so the upsample_factors are %s.", mel.hop_length, factors)
    return {"upsample_factors": factors}
