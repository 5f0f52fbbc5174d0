"""Recording the pretrained bases of a run's networks, whose weights its checkpoints leave out."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from lt_tts.artifacts.base_weights import Base
from lt_tts.artifacts.checkpoint import BASES
from lt_tts.artifacts.pretrained import find_pretrained_models, pin_description
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.engine.module import EngineModule
from lt_tts.engine.seeding import derive_seed, preserve_random_state, reseed


def record_bases(module: EngineModule, resumed: ModelFile | None) -> None:
    """Find the networks that were built from pretrained models, and pin them in `model_info`."""
    info = module.model_info
    assert info
    descriptions = dict(info.networks)
    for role, network in module._networks().items():
        if not isinstance(descriptions.get(role), Mapping):
            continue
        models = find_pretrained_models(network, descriptions[role])
        if not models:
            continue
        if resumed:  # The Hub may have a newer revision than the run started from.
            models |= resumed.header.get(BASES, {}).get(role, {}).get("models", {})
        descriptions[role] = pin_description(descriptions[role], models)
        cpu = torch.device("cpu")
        with preserve_random_state(cpu):
            reseed(derive_seed("a second copy of the network"), cpu)
            module._bases[role] = Base.measure(models, descriptions[role])
    if module._bases:
        module.model_info = replace(info, networks=descriptions)
