"""Training with `compile=true`.

With TEST_COMPILER=inductor these use torch's real compiler, which takes minutes for each test.
"""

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


class GraphCounter(Callback):
    """Records the shapes of each step's batch, and the number of compiled graphs after it."""

    steps = None

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        shapes = tuple(value.shape for value in batch.values() if torch.is_tensor(value))
        self.steps.append((shapes, counters["stats"]["unique_graphs"]))


def check_compiled_once(model, tones, *overrides):
    """Check that new batch shapes do not recompile, and that the run resumes uncompiled."""

    def train(*more):
        common = "run_dir=run", "trainer.log_every_n_steps=1"
        command("train", *tiny_recipe(model, tones, *common, *overrides, *more))

    torch.compiler.reset()
    counters.clear()
    GraphCounter.steps = []
    settings = [
        "compile=true",
        "trainer.max_steps=10",
        "trainer.limit_val_batches=0",
        f"+callbacks.graphs._target_={__name__}.GraphCounter",
    ]
    if model == "tacotron2":  # Smaller batches have more different lengths.
        settings.append("data.batch_size=4")
    train(*settings)
    shapes, graphs = zip(*GraphCounter.steps, strict=True)
    # Tacotron's odd and even lengths have graphs of their own. The transducer's first length
    # happens to equal its width, which the compiler assumes will always hold.
    last_compiling_step = {"tacotron2": 4, "rnnt": 1}.get(model, 0)
    assert 0 < graphs[last_compiling_step] == graphs[-1], graphs
    assert (
        len(set(shapes) - set(shapes[: last_compiling_step + 1])) > 2
        or model not in SEQUENCE_MODELS
    )
    lt_tts.load("run")
    train("trainer.max_steps=11")
    assert list(metric("run", "time/step_seconds")) == list(range(1, 12))


# GAN-TTS takes a minute to trace, so only the GPU tests compile it.
@pytest.mark.parametrize("model", [model for model in MODELS if model != "gan_tts"])
def test_model_is_compiled_once_and_resumes_uncompiled(model, tones, monkeypatch):
    backend = os.environ.get("TEST_COMPILER", "eager")
    compile_ = partialmethod(torch.nn.Module.compile, backend=backend)
    monkeypatch.setattr(torch.nn.Module, "compile", compile_)
    check_compiled_once(model, tones)


def test_large_network_stays_uncompiled_on_cpu(tones, monkeypatch):
    compiled = []
    monkeypatch.setattr(torch.nn.Module, "compile", lambda self, **_: compiled.append(self))
    large = "compile=true", "model.generator.channels=512", "trainer.max_steps=1"
    out = command("train", *tiny_recipe("melgan", tones, *large)).out
    assert "MelGANGenerator stays uncompiled" in out
    assert len(compiled) == 1  # Only the small discriminator is compiled.
