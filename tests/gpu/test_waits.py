"""Tests for how often a step makes the host wait, on the simulated GPU and on CUDA."""

import warnings
from collections import Counter
from contextlib import contextmanager

import pytest
import torch

from lt_tts.engine.lifecycle import StepObserver
from tests.cli.commands import command
from tests.codec.recipes import TINY_CODECS
from tests.gpu.simulated import DEVICE, SimulatedGpu
from tests.recipes import EVERY_MODEL
from tests.vocoders import DISTINCT_VOCODERS

MICRO_BATCHES = 2
UPDATE_FILE = "engine/gradients.py"
SEARCH_FILE = "nn/aligner.py"
CTC_FILE = "tasks/recognizer/module.py"


def get_expected_waits(model):
    """Return the documented number of waits in a step, by the file that causes them."""
    # All micro-batches but the first run twice, because their losses must be counted in advance.
    passes = 2 * MICRO_BATCHES - 1
    if model in DISTINCT_VOCODERS or model in TINY_CODECS:
        return {UPDATE_FILE: 2}
    if model in ("speaker_id", "adaptation"):
        return {UPDATE_FILE: 1}
    if model == "rnnt":
        return {UPDATE_FILE: 1, CTC_FILE: passes}
    return {UPDATE_FILE: 2 if model == "vits" else 1, SEARCH_FILE: 2 * passes}


class WatchThirdStep(StepObserver):
    """Enters `counter` when the third step's last batch arrives, and exits it after logging."""

    counter = None

    def on_train_batch_start(self, trainer, module, *_):
        if trainer.global_step == 2 and len(module._lifecycle.pending_batches) == MICRO_BATCHES - 1:
            self.waits = self.counter.__enter__()

    def after_step(self, trainer, _module):
        if trainer.global_step == 3:
            self.counter.__exit__(None, None, None)
            WatchThirdStep.waits = dict(self.waits)


def count_waits(counter, recipe, model, *overrides):
    """Train with clipping and logging, and return the waits that `counter` saw in one step."""
    WatchThirdStep.counter = counter
    settings = [
        "trainer.max_steps=4",
        "trainer.log_every_n_steps=1",
        "trainer.limit_val_batches=0",
        f"trainer.accumulate_grad_batches={MICRO_BATCHES}",
        "trainer.gradient_clip_val=1",
        "samples.count=0",
        f"+callbacks.third._target_={__name__}.WatchThirdStep",
    ]
    command("train", *recipe(model, *settings, *overrides))
    return WatchThirdStep.waits


@contextmanager
def count_simulated_waits(gpu):
    gpu.waits = Counter()
    yield gpu.waits
    gpu.waits = None


@contextmanager
def count_cuda_waits():
    waits = Counter()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        yield waits
        torch.cuda.set_sync_debug_mode("default")
    for warning in caught:
        if "synchronizing" in str(warning.message):
            waits[warning.filename.rpartition("/lt_tts/")[2]] += 1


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
def test_simulation_counts_blocking_operations(call, count):
    with SimulatedGpu() as gpu, count_simulated_waits(gpu) as waits:
        call(torch.ones(2, 2, device=DEVICE))
    assert waits.total() == count


@pytest.mark.slow
@pytest.mark.parametrize("model", EVERY_MODEL)
def test_step_waits_as_often_as_documented(model, recipe, simulated_gpu):
    with simulated_gpu:
        assert count_waits(
            count_simulated_waits(simulated_gpu), recipe, model
        ) == get_expected_waits(model)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("model", [model for model in EVERY_MODEL if model != "rnnt"])
def test_cuda_reports_same_number_of_waits(model, recipe):
    waits = count_waits(count_cuda_waits(), recipe, model, "trainer.accelerator=cuda")
    assert sum(waits.values()) == sum(get_expected_waits(model).values()), waits
