"""Fixtures for the tests on real and simulated GPUs."""

from pathlib import Path

import pytest
from lightning.pytorch.strategies import SingleDeviceStrategy

from tests.gpu.simulated import DEVICE, SimulatedGpu
from tests.recipes import tiny_recipe
from tests.voices import tone_corpus


@pytest.fixture
def simulated_gpu(monkeypatch):
    """Make Trainers use the simulated GPU. The result must be entered as a context manager."""
    monkeypatch.setattr(SingleDeviceStrategy, "root_device", property(lambda _: DEVICE))
    return SimulatedGpu()


@pytest.fixture
def recipe(tones, vits):
    """Return a function that gives the arguments to train a tiny version of any `EVERY_MODEL`."""

    def arguments(model, *overrides):
        if model != "adaptation":
            return tiny_recipe(model, tones, *overrides)
        if not Path("me").exists():
            tone_corpus(Path("me"), 4, ("me",))
        return [
            "model=vits_adapt",
            "data.path=me",
            f"init_from={vits}",
            "scores.names=[]",
            "logger=none",
            "trainer.accelerator=cpu",
            *overrides,
        ]

    return arguments
