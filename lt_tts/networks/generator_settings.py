"""Fitting a recipe's upsampling factors to the shorter default hop of a low sample rate."""

import json
import logging
import math
from collections.abc import Mapping
from typing import Any

from lt_tts.artifacts.registry import name_key, with_defaults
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


# The overrides that make a recipe's generator the same as another.

# These come from data.mel, or do not change what the weights mean.
_NOT_COMPARED = ["n_mels", "n_fft", "hop_length", "centered", "mel"]
_NOT_COMPARED += ["identity_shortcuts", "rounds", "training_rounds"]


def overrides_to_match(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    is_same_class = ours[name_key(ours)] == theirs[name_key(theirs)]
    have, want = (with_defaults(each, trust=is_same_class) for each in (ours, theirs))
    want = {key: value for key, value in want.items() if key not in _NOT_COMPARED}
    if not is_same_class:
        return ["~model.generator", f"+model.generator={_written(want)}"]
    return [
        f"{'' if key in ours else '+'}model.generator.{key}={_written(value)}"
        for key, value in want.items()
        if key != name_key(theirs) and have.get(key, value) != value
    ]


def _written(value: Any) -> str:
    return json.dumps(value, separators=(",", ":")).replace('"', "")


# Ways to write a hop as a product.


def prime_factors(number: int) -> list[int]:
    """Largest first."""
    factors: list[int] = []
    while (rest := number // math.prod(factors)) > 1:
        factors.append(next(factor for factor in range(2, rest + 1) if rest % factor == 0))
    return factors[::-1]


def even_factors(number: int, count: int) -> list[int]:
    """At most `count` factors of similar size, largest first."""
    factors = [1] * count
    for prime in prime_factors(number):
        factors[factors.index(min(factors))] *= prime
    return sorted((factor for factor in factors if factor > 1), reverse=True)
