"""ONNX graphs that take any length, checked against PyTorch before they are handed over."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.errors import UserError, import_extra
from lt_tts.networks.acoustic.parallel import ParallelNetwork
from lt_tts.text.timing import timing_of

_TRACED_LENGTH, _CHECKED_LENGTHS = 24, (7, 83)
_TOLERANCE = 1e-3  # of the largest value, or of 1
_OPSET = 18

log = logging.getLogger(__name__)


class _VocoderGraph(nn.Module):
    output, unit = "audio", "frames"

    def __init__(self, generator: nn.Module, header: Mapping[str, Any]) -> None:
        super().__init__()
        self.generator = generator
        self.transform = MelTransform(MelConfig(**header["mel"]), header["mel_statistics"])
        self._noise = getattr(generator, "noise_channels", 0)
        self._per_frame = getattr(generator, "noise_per_frame", False)

    def forward(self, mel: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.generator(self.transform.standardized(mel), *([] if noise is None else [noise]))

    def example(self, length: int) -> dict[str, Tensor]:
        """The mels of a buzz in a little noise, which are as loud as those of speech."""
        config = self.transform.config
        cycles = torch.arange(length * config.hop_length + config.n_fft) * 140 / config.sample_rate
        audio = 0.2 * (cycles % 1 - 0.5) + 0.003 * torch.randn(len(cycles))
        inputs = {"mel": self.transform.without_padding(audio[None])[..., :length].contiguous()}
        if self._noise:
            inputs["noise"] = torch.randn(1, *[length] * self._per_frame, self._noise)
        return inputs

    def length_axes(self) -> dict[str, int]:
        return {"mel": 2, "noise": 1} if self._per_frame else {"mel": 2}


class _VoiceGraph(nn.Module):
    output, unit = "mel", "symbols"

    def __init__(self, network: ParallelNetwork, header: Mapping[str, Any]) -> None:
        super().__init__()
        self.network = network
        self._symbols, self._speakers = header["text"]["symbols"], len(header["speakers"])

    def forward(
        self,
        symbols: Tensor,
        timing: Tensor,
        speaker: Tensor,
        speed: Tensor,
        pitch: Tensor | None = None,
    ) -> Tensor:
        shift = 0.0 if pitch is None else pitch.log()
        return self.network.predict(symbols, timing, speaker, speed, shift)[0].mT

    def example(self, length: int) -> dict[str, Tensor]:
        ids = torch.randint(1, len(self._symbols), (1, length))
        ids[0, 1] = len(self._symbols) - 1  # the table is sorted, so this is not a pause
        inputs = {
            "symbols": ids,
            "timing": torch.tensor([timing_of([self._symbols[at] for at in ids[0]])]),
            "speaker": torch.randint(self._speakers, (1,)),
            "speed": 0.8 + 0.4 * torch.rand(1),
        }
        return inputs | (
            {"pitch": 0.8 + 0.4 * torch.rand(1)} if self.network.controls_pitch else {}
        )

    def length_axes(self) -> dict[str, int]:
        return {"symbols": 1, "timing": 1}


def checked_graph(network: nn.Module, header: Mapping[str, Any]) -> bytes:
    graph: _VocoderGraph | _VoiceGraph
    if header["kind"] == "vocoder":
        graph = _VocoderGraph(network, header)
    elif isinstance(network, ParallelNetwork):
        graph = _VoiceGraph(network, header)
    else:
        raise UserError("A voice that speaks frame by frame has no ONNX form. Leave out --onnx.")
    import_extra("onnxscript", "onnx", "--onnx")
    runtime = import_extra("onnxruntime", "onnx", "--onnx")
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        encoded = _traced(graph.eval())
        session = runtime.InferenceSession(encoded, providers=["CPUExecutionProvider"])
        gaps = [_gap(graph, session, length) for length in _CHECKED_LENGTHS]
    log.info(
        "ONNX Runtime agrees with PyTorch to %.1e, at %d and %d %s.",
        *(max(gaps), *_CHECKED_LENGTHS, graph.unit),
    )
    return encoded


def _traced(graph: _VocoderGraph | _VoiceGraph) -> bytes:
    inputs, axes = graph.example(_TRACED_LENGTH), graph.length_axes()
    try:
        with _quiet():
            program = torch.onnx.export(
                graph,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=[graph.output],
                dynamic_shapes=[{axes[n]: graph.unit} if n in axes else None for n in inputs],
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(f"This network has no ONNX form ({reason}). Leave out --onnx.") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto.SerializeToString()


def _gap(graph: _VocoderGraph | _VoiceGraph, session: Any, length: int) -> float:
    inputs = graph.example(length)
    expected = graph(**inputs).numpy()
    refusal = f"Nothing was written: at {length} {graph.unit}, the ONNX graph"
    try:
        [result] = session.run(None, {name: values.numpy() for name, values in inputs.items()})
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        reason = str(error).splitlines()[0]
        raise UserError(f"{refusal} fails ({reason}). Leave out --onnx.") from error
    gap = float(np.abs(result - expected).max()) if result.shape == expected.shape else np.inf
    if not gap <= _TOLERANCE * max(1.0, np.abs(expected).max()):
        raise UserError(f"{refusal} differs from PyTorch by {gap:.2g}. Leave out --onnx.")
    return gap


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings, and on packages that lt_tts does not use."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(earlier)
