"""The interface through which a text-to-speech network is spoken, served and exported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.controls import STANDARD_CONTROLS, Control
from lt_tts.errors import UserError
from lt_tts.networks.export import Exporter
from lt_tts.text.frontend import TextFrontend


@dataclass(frozen=True)
class Speech:
    """One synthesized sentence. Either `mel` or `audio` is set.

    Args:
        mel: A log-mel spectrogram of shape (frames, bins).
        alignment: The weight of each symbol in each frame, of shape (frames, symbols).
        fault: A problem to warn about, worded to follow "The voice", such as "did not stop".
        audio: A waveform of shape (samples,).
    """

    mel: Any = None
    alignment: Any = None
    fault: str | None = None
    audio: Any = None


class VoiceNetwork(nn.Module):
    """Base class for networks that turn symbols into a mel spectrogram or a waveform.

    A subclass implements `synthesize`, and declares what it can do in the attributes below. The
    commands read these declarations, so they treat a network from another project like a shipped
    one.
    """

    #: Whether `synthesize` returns audio. If not, it returns mels for a vocoder or Griffin-Lim.
    gives_audio = False
    #: The class that tokenizes text for this network, in training and in inference.
    frontend_class: type[TextFrontend] = TextFrontend
    #: The keyword arguments of `synthesize` and their defaults. Each is a flag of `lt-tts speak`.
    controls: Mapping[str, float] = {}
    #: The help text and the valid range of any of the `controls`. Others accept any number.
    control_specs: Mapping[str, Control] = {}
    #: The formats that `lt-tts export` offers in addition to `--onnx`, by flag name.
    exporters: Mapping[str, Exporter] = {}
    #: The controls that keep their defaults in an ONNX graph instead of becoming its inputs.
    fixed_in_onnx: Sequence[str] = ()

    def synthesize(self, batch: Mapping[str, Any], generator: torch.Generator, **_: Any) -> Speech:
        """Synthesize one sentence. Each of the `controls` is passed as a keyword argument.

        Args:
            batch: The symbol ids in `symbols` and their types in `timing`, both of shape
                (1, symbols), and the speaker id in `speaker`, of shape (1,).
            generator: A CPU generator. Draw all noise from it, so that the result depends only on
                the seed even when several threads synthesize at once.
        """
        raise NotImplementedError

    def onnx_forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Compute the same as `synthesize`, in a form that the ONNX exporter can trace.

        Args:
            inputs: The entries of `synthesize`'s batch, and each control with shape (1,).

        Returns:
            Mels of shape (1, bins, frames), or audio of shape (1, samples).
        """
        raise UserError(f"{type(self).__name__} has no ONNX form. Leave out --onnx.")

    def control_spec(self, name: str) -> Control | None:
        """Return the declaration of the control `name`, or None if it has only a default."""
        return self.control_specs.get(name) or STANDARD_CONTROLS.get(name)


def normal_like(like: Tensor, generator: torch.Generator) -> Tensor:
    """Draw standard normal noise with the shape, dtype and device of `like`.

    The noise is drawn on the CPU, so a seed gives the same values on every device.
    """
    return torch.randn(like.shape, generator=generator).to(like)
