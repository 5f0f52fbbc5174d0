"""What `Voice`, `speak` and `export` ask of a voice's network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.errors import UserError


@dataclass(frozen=True)
class Speech:
    """One sentence, as `mel` or as `audio`."""

    mel: Any = None  # (frames, bins)
    alignment: Any = None  # (frames, symbols)
    fault: str | None = None  # completes "The voice ..."
    audio: Any = None  # (samples,)


class VoiceNetwork(nn.Module):
    """Turns symbols into mels, or into audio if `gives_audio` is set."""

    gives_audio = False
    #: The keyword arguments of `synthesize`, such as speed or noise, each with its default.
    controls: Mapping[str, float] = {}
    #: The controls that keep their defaults in an ONNX graph, and are none of its inputs.
    fixed_in_onnx: Sequence[str] = ()

    def synthesize(self, batch: Mapping[str, Any], generator: torch.Generator, **_: Any) -> Speech:
        """Say one sentence. It is given a value for each of `controls`.

        Args:
            batch: `symbols` (1, symbols), their types in `timing`, and `speaker` (1,).
            generator: On the CPU. All noise comes from it, so that threads do not share any.
        """
        raise NotImplementedError

    def onnx_forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """`synthesize` in a form that can be traced: to (1, bins, frames), or (1, samples).

        `inputs` holds the batch, and each control with shape (1,).
        """
        raise UserError(f"{type(self).__name__} has no ONNX form. Leave out --onnx.")


def normal_like(like: Tensor, generator: torch.Generator) -> Tensor:
    """Noise from a generator on the CPU, so that a seed gives the same on every device."""
    return torch.randn(like.shape, generator=generator).to(like)
