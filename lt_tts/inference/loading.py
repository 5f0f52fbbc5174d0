"""From a MODEL argument to something that can be called."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

import lt_tts.networks  # noqa: F401 (registers the networks' names)
from lt_tts.artifacts.checkpoint import weights_of
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.run_folder import Found
from lt_tts.artifacts.weights import fold
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.errors import UserError
from lt_tts.inference.classifier import Classifier
from lt_tts.inference.pairing import renderer
from lt_tts.inference.recognizer import Recognizer
from lt_tts.inference.vocoder import Vocoder
from lt_tts.inference.voice import Voice
from lt_tts.networks.acoustic.base import AcousticNetwork
from lt_tts.networks.listeners.transducer import Transducer
from lt_tts.text.alphabet import Alphabet
from lt_tts.text.reader import TextReader

_COMMANDS = {
    "vocoder": "`lt-tts vocode` and `lt-tts speak --vocoder`",
    "voice": "`lt-tts speak`",
    "recognizer": "`lt-tts transcribe`",
    "classifier": "`lt-tts classify`",
}


def load(
    model: str | Path,
    *,
    vocoder: str | Path | Vocoder | None = None,
    device: str | torch.device = "cpu",
    trust: bool = False,
) -> Any:
    """Open a checkpoint, run folder, exported folder or Hub id.

    The result is a `Vocoder`, a `Voice`, a `Recognizer` or a `Classifier`. A run folder means its
    best checkpoint, or a GAN's newest. A voice uses `vocoder`, or else Griffin-Lim. `trust` allows
    a network class from outside lt_tts to be imported and built.
    """
    if vocoder is not None:
        paired = vocoder if isinstance(vocoder, Vocoder) else load_vocoder(vocoder, device, trust)
        return load_voice(model, paired, device, trust)
    return opened(find_usable(model), device, trust)


def opened(
    found: Found, device: str | torch.device, trust: bool, vocoder: Vocoder | None = None
) -> Any:
    if (kind := found.header["kind"]) == "voice":
        return _voice(found, vocoder, device, trust)
    return {"vocoder": _vocoder, "recognizer": _recognizer, "classifier": _classifier}[kind](
        found, device, trust
    )


def load_vocoder(model: str | Path, device: str | torch.device, trust: bool) -> Vocoder:
    return _vocoder(find_usable(model, "vocoder"), device, trust)


def load_voice(
    model: str | Path, vocoder: Vocoder | None, device: str | torch.device, trust: bool
) -> Voice:
    return _voice(find_usable(model, "voice"), vocoder, device, trust)


def find_usable(model: str | Path, needed: str | None = None) -> Found:
    found = find_model(model)
    kind = found.header.get("kind")
    if kind not in _COMMANDS:
        raise UserError(
            f"{found.path} is not from one of lt_tts's own models, so it does not say how to "
            "build its networks. Build your module, and load the file's state_dict into it."
        )
    if needed not in (None, kind):
        raise UserError(
            f"{found.path} is a {kind}, and a {needed} is needed here. It is for {_COMMANDS[kind]}."
        )
    return found


def _vocoder(found: Found, device: str | torch.device, trust: bool) -> Vocoder:
    network = network_of(found, "generator", trust)
    return Vocoder(network, _mel_of(found), usable_device(device), found.path)


def _recognizer(found: Found, device: str | torch.device, trust: bool) -> Recognizer:
    network, header = network_of(found, "network", trust), found.header
    assert isinstance(network, Transducer)
    alphabet, longest = Alphabet.from_header(header["text"]), header["longest_seconds"]
    return Recognizer(network, alphabet, longest, _mel_of(found), usable_device(device), found.path)


def _classifier(found: Found, device: str | torch.device, trust: bool) -> Classifier:
    network, classes = network_of(found, "network", trust), found.header["classes"]
    return Classifier(network, classes, _mel_of(found), usable_device(device), found.path)


def _mel_of(found: Found) -> MelTransform:
    return MelTransform(MelConfig(**found.header["mel"]), found.header["mel_statistics"])


def _voice(found: Found, vocoder: Vocoder | None, device: str | torch.device, trust: bool) -> Voice:
    header, usable = found.header, usable_device(device)
    mel, reader = MelConfig(**header["mel"]), TextReader.from_header(header["text"])
    render, network = renderer(mel, vocoder, usable), network_of(found, "network", trust)
    assert isinstance(network, AcousticNetwork)
    return Voice(network, reader, header["speakers"], mel, render, usable, found.path)


def network_of(found: Found, role: str, trust: bool) -> nn.Module:
    with torch.random.fork_rng(devices=[]):  # loading should not move the caller's generator
        network = build_network(
            f"The {role} in {found.path}", found.header["networks"][role], trust=trust
        )
    weights = weights_of(found.checkpoint, role, prefer_average=True)
    if not any("parametrizations." in name for name in weights):
        fold(network)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        reason = str(error).splitlines()[1].strip()[:200]
        raise UserError(
            f"The weights in {found.path} do not fit the {role} that it describes ({reason}). If "
            "its settings or that class were edited, put them back."
        ) from error
    return fold(network).requires_grad_(False)


def usable_device(device: str | torch.device) -> torch.device:
    try:
        return torch.zeros(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"Cannot use the device {device} ({reason}). Try cpu.") from error
