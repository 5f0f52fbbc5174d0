"""The averages of Kokoro's published voices, from which a clone starts.

`mean_voices.csv` has one row for each language and sex: a name such as `af_mean`, and a style
vector. The vector is the mean, over the published voices whose names start with the same two
letters, of their style for a sentence of 51 phonemes. The voices are by hexgrad, under the
Apache License 2.0: https://huggingface.co/hexgrad/Kokoro-82M.
"""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor


@cache
def read_mean_voices() -> dict[str, Tensor]:
    """Return each mean voice's style, of shape (1, 256), by name."""
    voices = {}
    for line in Path(__file__).with_suffix(".csv").read_text("ascii").splitlines():
        name, *values = line.split(",")
        voices[name] = torch.tensor([[float(value) for value in values]])
    return voices
