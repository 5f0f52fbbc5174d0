"""Vocoding by an lt_tts generator of its published size.

The arguments are the generator's name and a runtime. `torch` calls `Vocoder.decode`. `command`
does the same in a process that keeps freed memory, as `lt-tts` does. `onnx` runs the exported
graph.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.speed.rounds import read_settings, serve
from benchmarks.speed.runners.inputs import SAMPLE_RATE, load_sentence_mels
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.weights import fold_parametrizations
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.inference import Vocoder
from lt_tts.inference.onnx_export import build_onnx_files
from lt_tts.runtime import keep_freed_memory


def build_onnx_decoder(
    network: nn.Module, config: MelConfig, threads: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Export the generator, and return a function that runs it in ONNX Runtime."""
    import onnxruntime

    info = ModelInfo(kind="vocoder", networks={}, mel=config)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Otherwise its idle threads would keep spinning during the other runners' rounds.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(build_onnx_files(network, info)["model.onnx"], options)
    return lambda mel: session.run(None, {"mel": mel[None]})[0][0]


def main() -> None:
    """Serve rounds that each vocode three sentences."""
    settings = read_settings()
    name, runtime = sys.argv[1:]
    if runtime == "command":
        keep_freed_memory()
    config = MelConfig(n_mels=100 if name == "vocos" else 80)
    network = fold_parametrizations(build_network(name, {"name": name}, trust=False))
    network.requires_grad_(False)
    if runtime == "onnx":
        decode = build_onnx_decoder(network, config, settings.threads)
    else:
        device = torch.device(settings.device)
        decode = Vocoder(network, MelTransform(config), device, Path(name)).decode
    mels = [mel.numpy() for mel in load_sentence_mels(settings, config.n_mels)]
    serve(lambda: sum(len(decode(mel)) for mel in mels) / SAMPLE_RATE, network.parameters())


if __name__ == "__main__":
    main()
