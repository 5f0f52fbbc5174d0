"""Tests for training networks that are compiled with `torch.compile`."""

import pytest
import torch

from tests.engine.toys import ORDERS, assert_close, build, examples, fit, weights


@pytest.mark.parametrize("order", ORDERS)
def test_compiled_networks_learn_the_same_weights(order):
    torch.compiler.reset()
    results = []
    for compiled in (False, True):
        task = build("melgan", update_order=order, discriminator_start_step=1)
        if compiled:
            # This backend traces forward and backward like the default, but needs no compiler.
            task.generator.compile(backend="aot_eager")
            task.discriminator.compile(backend="aot_eager")
        fit(task, examples(8), max_steps=4)
        results.append(weights(task))
    assert_close(*results)
