"""Where a step would make the host wait for a GPU, found on a CPU by the calls that read tensors.

tests/gpu counts the same with CUDA's own detector.
"""

import traceback
from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode

from lt_tts.engine.lifecycle import StepObserver
from tests.cli.commands import command
from tests.recipes import MODELS, SEQUENCE_MODELS, tiny_recipe

READS = {"item", "tolist", "cpu", "numpy", "__bool__", "__int__", "__float__", "__index__"}
SIZED_BY_VALUES = {"nonzero", "masked_select", "unique", "bincount", "equal", "ctc_loss"}
# docs/performance.md names these.
EXCEPTIONS = {"search.py", "recognizer/module.py"}
# Checks that are made on a CPU alone, and RAdam's step count, which stays on the host.
HARMLESS = {
    ("transducer.py", "__bool__"),
    ("classifier/module.py", "__bool__"),
    ("update.py", "item"),
}


class Waits(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.places = Counter()

    def __torch_function__(self, call, types, arguments=(), options=None):
        name = getattr(call, "__name__", "")
        if name in READS | SIZED_BY_VALUES or (name == "__getitem__" and has_mask(arguments[1])):
            self.note(name)
        return call(*arguments, **options or {})

    def note(self, name):
        files = [frame.filename for frame in traceback.extract_stack()]
        ours = [file for file in files if "/lt_tts/" in file and "/tests/" not in file]
        *_, folder, file = ours[-1].split("/")
        self.places[f"{folder}/{file}" if file == "module.py" else file, name] += 1


def has_mask(index):
    parts = index if isinstance(index, tuple) else [index]
    return any(torch.is_tensor(part) and part.dtype == torch.bool for part in parts)


class ThirdStep(StepObserver):
    """From its batch's arrival until it has been logged."""

    watch = None

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2:
            self.watch.__enter__()

    def after_step(self, trainer, _module):
        if trainer.global_step == 3:
            self.watch.__exit__(None, None, None)


def waits_of(watch, model, tones, *overrides):
    """In a step of two micro-batches, which is clipped and logged."""
    ThirdStep.watch = watch
    settings = [
        *("trainer.max_steps=4", "trainer.log_every_n_steps=1", "trainer.limit_val_batches=0"),
        *("trainer.accumulate_grad_batches=2", "trainer.gradient_clip_val=1"),
        f"+callbacks.third._target_={__name__}.ThirdStep",
    ]
    command("train", *tiny_recipe(model, tones, *settings, *overrides))
    return {place: count for place, count in watch.places.items() if place[0] not in EXCEPTIONS}


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_each_update_waits_once(model, tones):
    updates = 1 if model in SEQUENCE_MODELS else 2
    waits = waits_of(Waits(), model, tones)
    waits = {place: count for place, count in waits.items() if place not in HARMLESS}
    assert waits == {("gradients.py", "tolist"): updates}
