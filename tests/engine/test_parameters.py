"""Tests for selecting parameters with `train_only` and `no_weight_decay`."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from lt_tts import UserError
from lt_tts.engine import UpdateConfig
from tests.engine.toys import build, examples, fit, weights


def find_changed_weights(pattern):
    """Train with `train_only=pattern`, and return the names of the tensors that changed."""
    module = build("regression", middle=nn.BatchNorm1d(6), update=UpdateConfig(train_only=pattern))
    before = weights(module)
    fit(module, examples(8), max_steps=4, validation=DataLoader(examples(2), batch_size=2))
    return {name for name, value in weights(module).items() if not torch.equal(value, before[name])}


def test_train_only_freezes_other_parameters_and_running_statistics(two_ranks):
    assert find_changed_weights("3") == {"network.3.weight", "network.3.bias"}
    for changed in two_ranks.run(find_changed_weights, ["*.original0", "3.bias"]):
        assert changed == {"network.0.parametrizations.weight.original0", "network.3.bias"}


@pytest.mark.parametrize("setting", ["train_only", "no_weight_decay"])
def test_pattern_without_matches_raises(setting):
    with pytest.raises(UserError, match=f"{setting} pattern 'decoder' matches no parameter"):
        module = build("regression", update=UpdateConfig(**{setting: ["3", "decoder"]}))
        fit(module, examples(4), max_steps=1)
