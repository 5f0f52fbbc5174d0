"""TEST_COMPILER=inductor runs these with torch's real compiler, which takes minutes for each."""

import os
from functools import partialmethod

import pytest
import torch
from lightning.pytorch import Callback
from torch._dynamo.utils import counters

import lt_tts
from tests.cli.commands import command, metric
from tests.recipes import MODELS, SEQUENCE_MODELS, tiny_recipe

pytestmark = pytest.mark.slow


class Graphs(Callback):
    """Notes each step's shapes, and how many graphs there are after it."""

    steps = None

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        shapes = tuple(value.shape for value in batch.values() if torch.is_tensor(value))
        self.steps.append((shapes, counters["stats"]["unique_graphs"]))


def check_compiled_once(model, tones, *overrides):
    def train(*more):
        common = "run_dir=run", "trainer.log_every_n_steps=1"
        command("train", *tiny_recipe(model, tones, *common, *overrides, *more))

    torch.compiler.reset()
    counters.clear()
    Graphs.steps = []
    watched = f"+callbacks.graphs._target_={__name__}.Graphs"
    more_lengths = ["data.batch_size=4"] * (model == "tacotron2")
    train(
        "compile=true",
        "trainer.max_steps=10",
        "trainer.limit_val_batches=0",
        watched,
        *more_lengths,
    )
    shapes, graphs = zip(*Graphs.steps, strict=True)
    # Tacotron's odd and even lengths have graphs of their own. The transducer's first length
    # happens to equal its width, which the compiler takes for a rule.
    settled = {"tacotron2": 4, "rnnt": 1}.get(model, 0)
    assert 0 < graphs[settled] == graphs[-1], graphs
    assert len(set(shapes) - set(shapes[: settled + 1])) > 2 or model not in SEQUENCE_MODELS
    lt_tts.load("run")
    train("trainer.max_steps=11")
    assert list(metric("run", "time/step_seconds")) == list(range(1, 12))


@pytest.mark.parametrize("model", MODELS)
def test_it_is_compiled_once_and_resumes_uncompiled(model, tones, monkeypatch):
    backend = os.environ.get("TEST_COMPILER", "eager")
    compile_ = partialmethod(torch.nn.Module.compile, backend=backend)
    monkeypatch.setattr(torch.nn.Module, "compile", compile_)
    check_compiled_once(model, tones)


def test_a_large_network_stays_uncompiled_on_a_cpu(tones, monkeypatch):
    compiled = []
    monkeypatch.setattr(torch.nn.Module, "compile", lambda self, **_: compiled.append(self))
    large = "compile=true", "model.generator.channels=512", "trainer.max_steps=1"
    out = command("train", *tiny_recipe("melgan", tones, *large)).out
    assert "MelGANGenerator stays uncompiled" in out
    assert len(compiled) == 1  # the small discriminator
