import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from lt_tts import UserError
from lt_tts.engine import UpdateConfig
from tests.engine.toys import build, examples, fit, weights


def changed_by_fine_tuning(pattern):
    module = build("regression", middle=nn.BatchNorm1d(6), update=UpdateConfig(train_only=pattern))
    before = weights(module)
    fit(module, examples(8), max_steps=4, validation=DataLoader(examples(2), batch_size=2))
    return {name for name, value in weights(module).items() if not torch.equal(value, before[name])}


def test_only_what_is_chosen_changes_not_even_running_statistics(two_ranks):
    assert changed_by_fine_tuning("3") == {"network.3.weight", "network.3.bias"}
    for changed in two_ranks.run(changed_by_fine_tuning, ["*.original0", "3.bias"]):
        assert changed == {"network.0.parametrizations.weight.original0", "network.3.bias"}


@pytest.mark.parametrize("setting", ["train_only", "no_weight_decay"])
def test_a_pattern_that_matches_nothing_is_an_error(setting):
    with pytest.raises(UserError, match=f"{setting} pattern 'decoder' matches no parameter"):
        module = build("regression", update=UpdateConfig(**{setting: ["3", "decoder"]}))
        fit(module, examples(4), max_steps=1)
