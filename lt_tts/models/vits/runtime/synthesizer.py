"""Speak with a VITS by running its graphs over windows of a sentence, one after another."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lt_tts.controls import STANDARD_CONTROLS, Control
from lt_tts.errors import require_number
from lt_tts.inference.noise import TorchNoise
from lt_tts.inference.synthesizer import Synthesizer
from lt_tts.inference.windows import map_windows
from lt_tts.models.vits import constants
from lt_tts.models.vits.runtime.audio import build_flow, build_stages
from lt_tts.models.vits.runtime.layers import Weights
from lt_tts.models.vits.runtime.text import build_text_graph
from lt_tts.models.vits.runtime.timbre import TimbreStep
from lt_tts.models.vits.tokenizer import PiperFrontend
from lt_tts.text.frontend import Sentence, TextFrontend

if TYPE_CHECKING:
    from lt_tts.inference.vocoder import Vocoder

# This is a little over a second. Much longer windows would no longer fit in the processor's cache.
_WINDOW_FRAMES = 112
# A window is lengthened to this multiple of its context, which is computed twice.
_WINDOW_CONTEXTS = 32


class VitsSynthesizer:
    """A `Synthesizer` that gives the same audio as `Vits.synthesize`, up to rounding.

    Args:
        settings: The arguments of the `Vits`.
        arrays: Its state dict, with weight norm folded.
    """

    gives_audio = True
    frontend_class: type[TextFrontend] = PiperFrontend
    fixed_in_onnx: Sequence[str] = ()

    def __init__(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.controls: Mapping[str, float] = {
            "speed": 1.0,
            "noise": settings.get("noise", constants.DEFAULT_NOISE),
            "duration_noise": settings.get("duration_noise", constants.DEFAULT_DURATION_NOISE),
        }
        for name, value in self.controls.items():
            require_number(name, value)

        weights = Weights(arrays)
        self._speakers = weights["speakers.weight"].copy() if "speakers" in weights else None
        self._text_graph = build_text_graph(weights)
        self._flow = build_flow(weights)
        self._stages = build_stages(weights / "decoder", settings)
        self._timbre = None
        if settings.get("timbre"):
            self._timbre = TimbreStep(weights / "timbre", **settings["timbre"])
        for name in sorted(set(arrays) - weights.used):
            if not name.startswith(constants.TRAINING_ONLY_PREFIXES):
                raise ValueError(f"{name} is unexpected")

    def control_spec(self, name: str) -> Control | None:
        return constants.CONTROL_SPECS.get(name) or STANDARD_CONTROLS.get(name)

    def use_vocoder(self, vocoder: "Vocoder") -> None:
        raise NotImplementedError("VITS gives audio by itself.")

    def share_weights(self, other: Synthesizer) -> None:
        if not isinstance(other, VitsSynthesizer):
            return
        # Clones of one voice keep its flow and its decoder.
        twins = {step.graph.digest: step for step in [other._flow, *other._stages]}
        self._flow, *self._stages = (
            twins.get(step.graph.digest, step) for step in [self._flow, *self._stages]
        )

    def synthesize(
        self,
        sentence: Sentence,
        speaker_id: int,
        controls: Mapping[str, Any],
        seed: int,
        in_pieces: bool,
    ) -> Iterator[np.ndarray]:
        pieces = self._generate(np.array(sentence.encoded.ids), speaker_id, controls, seed)
        if in_pieces:
            yield from pieces
        else:
            yield np.concatenate(list(pieces))

    def _generate(
        self, symbols: np.ndarray, speaker_id: int, controls: Mapping[str, Any], seed: int
    ) -> Iterator[np.ndarray]:
        speaker = {} if self._speakers is None else {"speaker": self._speakers[[speaker_id]]}
        noise = TorchNoise(seed)
        duration_noise = noise.normal(len(symbols), 2) * float(controls["duration_noise"])
        prior, lengths = self._text_graph(symbols=symbols, noise=duration_noise, **speaker)
        lengths = np.nan_to_num(lengths[:, 0]).clip(*constants.LENGTH_RANGE)
        durations = np.ceil(lengths / float(controls["speed"])).astype(np.int64)

        mean, log_std = np.hsplit(prior, 2)
        mean = mean.repeat(durations, axis=0)
        std = (float(controls["noise"]) * np.exp(log_std)).repeat(durations, axis=0)
        n_frames = len(mean)
        blocks = iter([mean + noise.normal(*mean.shape) * std])

        rows_per_frame = 1
        for step, inputs in [(self._flow, speaker), *((stage, {}) for stage in self._stages)]:
            max_rows = max(_WINDOW_FRAMES * rows_per_frame, _WINDOW_CONTEXTS * step.context)
            blocks = map_windows(
                partial(step.run, **inputs),
                blocks,
                n_frames * rows_per_frame,
                step.context,
                max_rows,
            )
            rows_per_frame *= step.factor
        samples = (block.ravel() for block in blocks)
        if self._timbre is None:
            return samples
        return _apply_timbre(self._timbre, _join_frames(samples, rows_per_frame, mean), n_frames)


def _join_frames(pieces: Iterator[np.ndarray], hop: int, mean: np.ndarray) -> Iterator[np.ndarray]:
    """Yield rows that hold the samples of a whole frame, followed by the mean of its prior."""
    pending = np.zeros(0, np.float32)
    for piece in pieces:
        pending = np.concatenate([pending, piece])
        count = len(pending) // hop
        yield np.hstack([pending[: count * hop].reshape(count, hop), mean[:count]])
        pending, mean = pending[count * hop :], mean[count:]


def _apply_timbre(
    timbre: TimbreStep, rows: Iterator[np.ndarray], n_frames: int
) -> Iterator[np.ndarray]:
    silence = constants.SILENT_FRAMES * timbre.output_hop
    total_samples = n_frames * timbre.output_hop
    position = 0
    for piece in map_windows(timbre, rows, n_frames, timbre.context, _WINDOW_FRAMES):
        is_first = position == 0
        position += len(piece)
        yield np.pad(
            piece, (silence if is_first else 0, silence if position == total_samples else 0)
        )
