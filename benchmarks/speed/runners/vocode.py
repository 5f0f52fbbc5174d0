"""lt_tts's `Vocoder.decode`, on a generator of the published size."""

import sys
from pathlib import Path

import torch

import lt_tts.networks  # noqa: F401 (registers the networks' names)
from benchmarks.speed.runners.speech import RATE, sentences
from benchmarks.speed.turns import given_settings, serve
from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.weights import fold
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.inference import Vocoder

settings, name = given_settings(), sys.argv[1]
bins = 100 if name == "vocos" else 80
network = fold(build_network(name, {"name": name}, trust=False)).requires_grad_(False)
transform = MelTransform(MelConfig(n_mels=bins))
vocoder = Vocoder(network, transform, torch.device(settings.device), Path(name))
mels = [mel.numpy() for mel in sentences(settings, bins)]
serve(lambda: sum(len(vocoder.decode(mel)) for mel in mels) / RATE, network.parameters())
