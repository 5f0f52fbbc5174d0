"""The registry of runtimes, which speak with a voice's weights on the CPU without torch.

A model family that has one keeps it in a package called `runtime`, and its own `__init__.py` must
then not import torch. Such families can be found and imported before all the others.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from lt_tts.artifacts.info import ModelInfo
from lt_tts.controls import Control


@dataclass(frozen=True)
class VoiceRuntime:
    """A way to run one kind of voice network in ONNX Runtime.

    Args:
        synthesizer: The import path of a `Synthesizer` class. It takes the network's arguments and
            its folded state dict as NumPy arrays, and raises a `LookupError`, a `TypeError` or a
            `ValueError` if they do not fit each other.
        control_specs: The same as the network's `control_specs`.
    """

    synthesizer: str
    control_specs: Mapping[str, Control]


_RUNTIMES: dict[str, VoiceRuntime] = {}


def register_runtime(network: str, runtime: VoiceRuntime) -> None:
    """Use `runtime` to speak with the network whose registered name is `network`."""
    _RUNTIMES[network] = runtime


def registered_runtimes() -> Mapping[str, VoiceRuntime]:
    """Return every runtime, by the registered name of its network."""
    import_runtime_families()
    return _RUNTIMES


@cache
def import_runtime_families() -> None:
    """Import each folder of `lt_tts.models` that has a runtime."""
    models = import_module("lt_tts.models")
    for folder in models.__path__:
        for package in sorted(Path(folder).glob("*/runtime")):
            import_module(f"{models.__name__}.{package.parent.name}")


def find_runtime(info: ModelInfo) -> VoiceRuntime | None:
    """Return the runtime of a voice, or None if it has none, or if that cannot or must not run."""
    is_installed = find_spec("onnx") and find_spec("onnxruntime")
    if info.kind != "voice" or not is_installed or os.environ.get("LT_TTS_CPU_KERNELS") == "0":
        return None
    description = info.networks[info.role]
    # Beside a `_target_`, `name` is just an argument.
    return None if "_target_" in description else registered_runtimes().get(description.get("name"))
