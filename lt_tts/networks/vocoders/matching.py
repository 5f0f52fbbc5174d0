"""The overrides that make a recipe's generator the same as another."""

import json
from collections.abc import Mapping
from typing import Any

from lt_tts.artifacts.registry import name_key, with_defaults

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
