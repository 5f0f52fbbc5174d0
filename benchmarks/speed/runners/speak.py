"""Text to audio, by lt_tts or by Piper. The first round's readings are kept, to be scored."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.speed.rounds import given_settings, serve

PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

settings, toolkit = given_settings(), sys.argv[1]


def ours() -> tuple[Callable[[str], np.ndarray], int]:
    import lt_tts

    model = settings.voice or f"piper:{Path(PIPER_VOICE).stem}"
    voice = lt_tts.load(model, vocoder=settings.vocoder, device=settings.device)
    return voice.speak, voice.sample_rate


def piper() -> tuple[Callable[[str], np.ndarray], int]:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from piper import PiperConfig, PiperVoice

    model, config = (
        hf_hub_download("rhasspy/piper-voices", PIPER_VOICE + s) for s in ("", ".json")
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # in the other's round
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    voice = PiperVoice(session, PiperConfig.from_dict(json.loads(Path(config).read_text("utf-8"))))

    def speak(text: str) -> np.ndarray:
        return np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])

    return speak, voice.config.sample_rate


speak, rate = {"lt_tts": ours, "Piper": piper}[toolkit]()
kept = Path(settings.material, toolkit)


def work() -> float:
    readings = list(map(speak, settings.texts))
    if not kept.exists():
        kept.mkdir()
        for number, audio in enumerate(readings):
            soundfile.write(kept / f"{number}.wav", audio, rate)
    return sum(map(len, readings)) / rate


serve(work)
