"""Text to speech with Kokoro, by the toolkit that the argument names: `lt_tts` or `kokoro-onnx`.

Both use the published float32 weights and the same voice, and neither trims silence.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.speed.rounds import read_settings, serve

REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
SAMPLE_RATE = 24_000

Speak = Callable[[str], np.ndarray]


def load_lt_tts(settings: SimpleNamespace, voice_file: str) -> Speak:
    """Return lt_tts's speaking function."""
    import lt_tts

    return lt_tts.load(f"kokoro:{voice_file}@en-us", device=settings.device).speak


def load_kokoro_onnx(settings: SimpleNamespace, voice_file: str) -> Speak:
    """Return kokoro-onnx's speaking function."""
    import onnxruntime
    from kokoro_onnx import Kokoro

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    # Otherwise its idle threads would keep spinning during the other runner's round.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    archive = Path(settings.inputs, "voices.npz")
    np.savez(archive, voice=np.fromfile(voice_file, "<f4").reshape(-1, 1, 256))
    kokoro = Kokoro.from_session(session, str(archive))
    return lambda text: kokoro.create(text, "voice", lang="en-us", trim=False)[0]


def main() -> None:
    """Serve rounds that each speak all of the texts."""
    settings = read_settings()
    voice_file = settings.kokoro_voice or hf_hub_download(REPOSITORY, "voices/af_heart.bin")
    load = load_lt_tts if sys.argv[1] == "lt_tts" else load_kokoro_onnx
    speak = load(settings, voice_file)
    serve(lambda: sum(len(speak(text)) for text in settings.texts) / SAMPLE_RATE)


if __name__ == "__main__":
    main()
