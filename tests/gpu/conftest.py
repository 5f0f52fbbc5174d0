from pathlib import Path

import pytest
from lightning.pytorch.strategies import SingleDeviceStrategy

from tests.gpu.simulated import DEVICE, SimulatedGpu
from tests.recipes import tiny_recipe
from tests.voices import tone_corpus


@pytest.fixture
def pretend(monkeypatch):
    """A run is put on the pretend GPU, which acts within `with pretend`."""
    monkeypatch.setattr(SingleDeviceStrategy, "root_device", property(lambda _: DEVICE))
    return SimulatedGpu()


@pytest.fixture
def recipe(tones, vits):
    """Gives the arguments that train a shrunk model, which may be any of `EVERY_MODEL`."""

    def arguments(model, *overrides):
        if model != "adaptation":
            return tiny_recipe(model, tones, *overrides)
        if not Path("me").exists():
            tone_corpus(Path("me"), 4, ("me",))
        base = "model=vits_adapt", "data.path=me", f"init_from={vits}", "scores.names=[]"
        return [*base, "logger=none", "trainer.accelerator=cpu", *overrides]

    return arguments
