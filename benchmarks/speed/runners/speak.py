"""Text to speech, by the toolkit that the argument names: `lt_tts` or `Piper`.

The first round's audio is saved, so that the driver can score it.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import soundfile

from benchmarks.speed.rounds import read_settings, serve

PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

Speak = Callable[[str], np.ndarray]


def load_lt_tts(settings: SimpleNamespace) -> tuple[Speak, int]:
    """Return lt_tts's speaking function and its sample rate."""
    import lt_tts

    model = settings.voice or f"piper:{Path(PIPER_VOICE).stem}"
    voice = lt_tts.load(model, vocoder=settings.vocoder, device=settings.device)
    return voice.speak, voice.sample_rate


def load_piper(settings: SimpleNamespace) -> tuple[Speak, int]:
    """Return Piper's speaking function and its sample rate."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from piper import PiperConfig, PiperVoice

    model = hf_hub_download("rhasspy/piper-voices", PIPER_VOICE)
    config = hf_hub_download("rhasspy/piper-voices", f"{PIPER_VOICE}.json")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    # Otherwise its idle threads would keep spinning during the other runner's round.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    voice = PiperVoice(session, PiperConfig.from_dict(json.loads(Path(config).read_text("utf-8"))))

    def speak(text: str) -> np.ndarray:
        return np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])

    return speak, voice.config.sample_rate


def main() -> None:
    """Serve rounds that each speak all of the texts."""
    settings = read_settings()
    toolkit = sys.argv[1]
    speak, sample_rate = load_piper(settings) if toolkit == "Piper" else load_lt_tts(settings)
    output_folder = Path(settings.inputs, toolkit)

    def work() -> float:
        outputs = [speak(text) for text in settings.texts]
        if not output_folder.exists():
            output_folder.mkdir()
            for index, audio in enumerate(outputs):
                soundfile.write(output_folder / f"{index}.wav", audio, sample_rate)
        return sum(len(audio) for audio in outputs) / sample_rate

    serve(work)


if __name__ == "__main__":
    main()
