"""From a MODEL argument to something that can be called."""

from pathlib import Path

import torch
from torch import nn
from torch.nn.utils import parametrize

import lt_tts.networks  # noqa: F401 (registers the networks' names)
from lt_tts.artifacts.checkpoint import weights_of
from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.run_folder import Found, find_model
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.errors import UserError
from lt_tts.inference.vocoder import Vocoder


def load(model: str | Path, *, device: str | torch.device = "cpu", trust: bool = False) -> Vocoder:
    """Open a checkpoint or a run folder. A folder means its best checkpoint, or a GAN's newest.

    `trust` allows a network class from outside lt_tts to be imported and built.
    """
    found = find_model(model)
    header = found.header
    if header.get("kind") != "vocoder":
        raise UserError(
            f"{found.path} is not from one of lt_tts's own models, so it does not say how to "
            "build its networks. Build your module, and load the file's state_dict into it."
        )
    mel = MelTransform(MelConfig(**header["mel"]), header["mel_statistics"])
    generator = _network(found, "generator", trust)
    return Vocoder(generator, mel, _usable_device(device), found.path)


def _network(found: Found, role: str, trust: bool) -> nn.Module:
    with torch.random.fork_rng(devices=[]):  # loading should not move the caller's generator
        network = build_network(
            f"The {role} in {found.path}", found.header["networks"][role], trust=trust
        )
    network.load_state_dict(weights_of(found.checkpoint, role, prefer_average=True))
    network.eval()
    for module in list(network.modules()):
        for name in list(getattr(module, "parametrizations", ())):
            parametrize.remove_parametrizations(module, name)
    return network.requires_grad_(False)


def _usable_device(device: str | torch.device) -> torch.device:
    try:
        return torch.zeros(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"Cannot use the device {device} ({reason}). Try cpu.") from error
