"""Adapting a generator's settings to a hop length, or to the settings of a saved generator."""

import json
import logging
import math
from collections.abc import Mapping
from typing import Any

from lt_tts.artifacts.class_names import convert_description, known_networks
from lt_tts.artifacts.registry import get_class_key, get_free_settings, with_defaults
from lt_tts.audio.mel_config import MelConfig, synthesis_mel_config

# A generator is given these from data.mel, so its section of the config does not set them.
_MEL_ARGUMENTS = ("n_mels", "n_fft", "hop_length", "centered", "mel")

log = logging.getLogger(__name__)


def fit_upsampling(description: Mapping[str, Any], mel: MelConfig) -> dict[str, list[int]]:
    """Return the `upsample_factors` that replace a network's own, or an empty dict if those stay.

    Recipes are written for a hop of 256. Where the default hop is shorter, their last large
    factors are halved, which keeps the number of stages. Any other mismatch is left for the caller
    to report.
    """
    recipe_hop = MelConfig().hop_length
    default_hop = synthesis_mel_config(mel.sample_rate).hop_length
    if mel.hop_length == recipe_hop or mel.hop_length != default_hop:
        return {}

    settings = with_defaults(description, trust=True)
    factors = settings.get("upsample_factors")
    bands = settings.get("bands", 1)
    if not isinstance(factors, list) or not all(isinstance(n, int) for n in [*factors, bands]):
        return {}
    if math.prod(factors) * bands != recipe_hop:
        return {}

    while math.prod(factors) * bands > mel.hop_length:
        large_stages = [stage for stage, factor in enumerate(factors) if factor > 2]
        if not large_stages:
            return {}
        factors[large_stages[-1]] //= 2
    log.info("The hop is %d, so the upsample_factors are %s.", mel.hop_length, factors)
    return {"upsample_factors": factors}


def list_matching_overrides(configured: Mapping[str, Any], saved: Mapping[str, Any]) -> list[str]:
    """Return the command-line overrides that make `model.generator` match a saved generator.

    Args:
        configured: The generator's description in the config.
        saved: The description in a checkpoint or an export. Its class is imported only if the
            config names it too.
    """
    configured = convert_description(configured, known_networks(), to="name")
    saved = convert_description(saved, known_networks(), to="name")
    class_key = get_class_key(saved)
    is_same_class = configured[get_class_key(configured)] == saved[class_key]

    ignored = {*_MEL_ARGUMENTS, *get_free_settings(saved, trust=is_same_class)}
    saved = with_defaults(saved, trust=is_same_class)
    wanted = {key: value for key, value in saved.items() if key not in ignored}
    if not is_same_class:
        wanted = convert_description(wanted, known_networks(), to="_target_")
        return ["~model.generator", f"+model.generator={_format_value(wanted)}"]

    current = with_defaults(configured, trust=True)
    overrides = []
    for key, value in wanted.items():
        if key != class_key and current.get(key, value) != value:
            prefix = "" if key in configured else "+"
            overrides.append(f"{prefix}model.generator.{key}={_format_value(value)}")
    return overrides


def _format_value(value: Any) -> str:
    """Write a value in Hydra's override grammar."""
    return json.dumps(value, separators=(",", ":")).replace('"', "")


def prime_factors(number: int) -> list[int]:
    """Return the prime factors of a number, largest first."""
    factors = []
    divisor = 2
    while number > 1:
        if number % divisor == 0:
            factors.append(divisor)
            number //= divisor
        else:
            divisor += 1
    return factors[::-1]


def balanced_factors(number: int, count: int) -> list[int]:
    """Split a number into at most `count` factors of similar size, largest first."""
    factors = [1] * count
    for prime in prime_factors(number):
        factors[factors.index(min(factors))] *= prime
    return sorted((factor for factor in factors if factor > 1), reverse=True)
