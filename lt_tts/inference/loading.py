"""From a MODEL argument to something that can be called."""

from pathlib import Path
from typing import Any

import torch

from lt_tts.artifacts.checkpoint import weights_of
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.artifacts.weights import fold
from lt_tts.audio import MelTransform
from lt_tts.errors import UserError
from lt_tts.inference.classifier import Classifier
from lt_tts.inference.recognizer import Recognizer
from lt_tts.inference.vocoder import Vocoder
from lt_tts.inference.voice import Voice
from lt_tts.text.alphabet import Alphabet
from lt_tts.text.lexicon import read_lexicon

_COMMANDS = {
    "vocoder": "`lt-tts vocode` and `lt-tts speak --vocoder`",
    "voice": "`lt-tts speak`",
    "recognizer": "`lt-tts transcribe`",
    "classifier": "`lt-tts classify`",
    "network": "`lt_tts.load` and `lt-tts export`",
}


def load(
    model: str | Path,
    *,
    vocoder: str | Path | Vocoder | None = None,
    device: str | torch.device = "cpu",
    trust: bool = False,
    lexicon: str | Path | None = None,
) -> Any:
    """Open a checkpoint, run folder, exported folder or Hub id.

    The result is a `Vocoder`, a `Voice`, a `Recognizer`, a `Classifier` or, for any other task, its
    network. A run folder means its best checkpoint, or a GAN's newest. A voice that gives mels uses
    `vocoder`, or else Griffin-Lim. `trust` allows code from outside lt_tts to be imported and run.
    `lexicon` is a file that tells a voice how to say particular words.
    """
    if vocoder is None and lexicon is None:
        return from_checkpoint(find_usable(model), device, trust)
    if not isinstance(vocoder, Vocoder | None):
        vocoder = load_vocoder(vocoder, device, trust)
    return load_voice(model, vocoder, device, trust, lexicon)


def load_voice(
    model: str | Path,
    vocoder: Vocoder | None,
    device: str | torch.device,
    trust: bool,
    lexicon: str | Path | None,
) -> Voice:
    entries = {} if lexicon is None else read_lexicon(lexicon)
    voice = from_checkpoint(find_usable(model, "voice"), device, trust, vocoder)
    voice._frontend = voice._frontend.with_lexicon(entries)
    return voice


def load_vocoder(model: str | Path, device: str | torch.device, trust: bool) -> Vocoder:
    return from_checkpoint(find_usable(model, "vocoder"), device, trust)


def from_checkpoint(
    found: ModelFile, device: str | torch.device, trust: bool, vocoder: Vocoder | None = None
) -> Any:
    info, network, device = found.info, network_of(found, trust), usable_device(device)
    if info.kind == "network":
        return network.to(device)
    if info.kind == "voice":
        return Voice(network, info, device, found.path, vocoder)
    common = MelTransform(info.mel_config, info.mel_statistics), device, found.path
    if info.kind == "recognizer":
        return Recognizer(network, Alphabet.from_header(info.text), info.longest_seconds, *common)
    if info.kind == "classifier":
        return Classifier(network, info.classes, *common)
    return Vocoder(network, *common)


def find_usable(model: str | Path, needed: str | None = None) -> ModelFile:
    found = find_model(model)
    if (kind := str(found.info.kind)) not in _COMMANDS:
        raise UserError(
            f"{found.path} is not from one of lt_tts's own models, so it does not say how to "
            "build its networks. Build your module, and load the file's state_dict into it."
        )
    if needed not in (None, kind):
        raise UserError(
            f"{found.path} is a {kind}, and a {needed} is needed here. It is for {_COMMANDS[kind]}."
        )
    return found


def network_of(found: ModelFile, trust: bool) -> Any:
    """The model's main network, ready for inference."""
    role = found.info.role
    with torch.random.fork_rng(devices=[]):  # loading should not move the caller's generator
        where = f"The {role} in {found.path}"
        network = build_network(where, found.info.networks[role], trust=trust)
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
