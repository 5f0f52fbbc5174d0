"""A generator of the published size: by `Vocoder.decode`, or with `onnx` as it is exported.

With `command`, the process keeps freed memory, as that of `lt-tts` does.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.rounds import given_settings, serve
from benchmarks.speed.runners.speech import RATE, sentences
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.weights import fold
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.inference import Vocoder
from lt_tts.inference.onnx_export import checked_graphs
from lt_tts.runtime import keep_freed_memory

settings, (name, runtime) = given_settings(), sys.argv[1:]
if runtime == "command":
    keep_freed_memory()
config = MelConfig(n_mels=100 if name == "vocos" else 80)
network = fold(build_network(name, {"name": name}, trust=False)).requires_grad_(False)

if runtime == "onnx":
    import onnxruntime

    info = ModelInfo(kind="vocoder", networks={}, mel=config)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # in the others' rounds
    session = onnxruntime.InferenceSession(checked_graphs(network, info)["model.onnx"], options)

    def decode(mel: np.ndarray) -> np.ndarray:
        return session.run(None, {"mel": mel[None]})[0][0]
else:
    device = torch.device(settings.device)
    decode = Vocoder(network, MelTransform(config), device, Path(name)).decode

mels = [mel.numpy() for mel in sentences(settings, config.n_mels)]
serve(lambda: sum(len(decode(mel)) for mel in mels) / RATE, network.parameters())
