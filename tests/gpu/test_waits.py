"""How often a step makes the host wait: on the pretend GPU, and by CUDA's own detector."""

import warnings
from collections import Counter
from contextlib import contextmanager

import pytest
import torch

from lt_tts.engine.lifecycle import StepObserver
from tests.cli.commands import command
from tests.gpu.simulated import DEVICE, SimulatedGpu
from tests.recipes import EVERY_MODEL
from tests.vocoders import DISTINCT

MICRO_BATCHES = 2
UPDATE, SEARCH, CTC = (
    "engine/gradients.py",
    "networks/acoustic/search.py",
    "tasks/recognizer/module.py",
)


def allowed(model):
    """As docs/performance.md states. All but the first micro-batch run twice, to be counted."""
    passes = 2 * MICRO_BATCHES - 1
    if model in DISTINCT:
        return {UPDATE: 2}
    if model in ("speaker_id", "adaptation"):
        return {UPDATE: 1}
    if model == "rnnt":
        return {UPDATE: 1, CTC: passes}
    return {UPDATE: 2 if model == "vits" else 1, SEARCH: 2 * passes}


class ThirdStep(StepObserver):
    """From the arrival of its last batch, when the work starts, until it has been logged."""

    watch = None

    def on_train_batch_start(self, trainer, module, *_):
        if trainer.global_step == 2 and len(module._lifecycle.pending_batches) == MICRO_BATCHES - 1:
            self.waits = self.watch.__enter__()

    def after_step(self, trainer, _module):
        if trainer.global_step == 3:
            self.watch.__exit__(None, None, None)
            ThirdStep.waits = dict(self.waits)


def waits_of(watch, recipe, model, *overrides):
    """In a step that is clipped and logged."""
    ThirdStep.watch = watch
    settings = [
        *("trainer.max_steps=4", "trainer.log_every_n_steps=1", "trainer.limit_val_batches=0"),
        *(f"trainer.accumulate_grad_batches={MICRO_BATCHES}", "trainer.gradient_clip_val=1"),
        *("samples.count=0", f"+callbacks.third._target_={__name__}.ThirdStep"),
    ]
    command("train", *recipe(model, *settings, *overrides))
    return ThirdStep.waits


@contextmanager
def pretend_waits(gpu):
    gpu.waits = Counter()
    yield gpu.waits
    gpu.waits = None


@contextmanager
def cuda_waits():
    waits = Counter()
    with warnings.catch_warnings(record=True, action="always") as heard:
        torch.cuda.set_sync_debug_mode("warn")
        yield waits
        torch.cuda.set_sync_debug_mode("default")
    places = (each.filename for each in heard if "synchronizing" in str(each.message))
    waits.update(place.rpartition("/lt_tts/")[2] for place in places)


@pytest.mark.parametrize(
    ("call", "count"),
    [
        (lambda x: x.sum().item(), 1),
        (lambda x: x.cpu().to(DEVICE), 2),
        (lambda x: x[x > 0], 1),
        (lambda x: x[[0, 1]], 1),
        (lambda x: x.__setitem__((0, 1), 5), 1),
        (lambda x: torch.tensor([1.0], device=DEVICE), 1),
        (lambda x: x[0, 1].fill_(5) + torch.ones(2).sum().item(), 0),
        (lambda x: torch.ones(2).to(DEVICE, non_blocking=True) @ x, 0),
    ],
)
def test_the_pretend_gpu_counts_what_blocks(call, count):
    with SimulatedGpu() as gpu, pretend_waits(gpu) as waits:
        call(torch.ones(2, 2, device=DEVICE))
    assert waits.total() == count


@pytest.mark.slow
@pytest.mark.parametrize("model", EVERY_MODEL)
def test_a_step_waits_as_often_as_stated(model, recipe, pretend):
    with pretend:
        assert waits_of(pretend_waits(pretend), recipe, model) == allowed(model)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("model", [model for model in EVERY_MODEL if model != "rnnt"])
def test_cuda_counts_the_same(model, recipe):
    waits = waits_of(cuda_waits(), recipe, model, "trainer.accelerator=cuda")
    assert sum(waits.values()) == sum(allowed(model).values()), waits
