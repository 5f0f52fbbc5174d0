"""Tests of the text-to-mel networks and of the task that they share."""

import pytest
import torch
from torch.nn import functional

from lt_tts.data.datamodules import collate
from tests.cli.commands import load_weights
from tests.cli.test_configs import compose_config, plan_config
from tests.voices import NETWORKS, tiny_voice


def build_setup(*overrides):
    config, _ = compose_config(*overrides)
    return plan_config(config).setup


@pytest.fixture(params=NETWORKS)
def task_and_examples(request, tones):
    setup = build_setup(*tiny_voice(request.param, f"data.path={tones}"))
    # Some parameters start at zero, which would hide padding that leaks through them.
    for parameter in setup.module.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    dataset = setup.data.examples(setup.data._corpus.train)
    return setup.module.eval(), [dataset[index] for index in range(4)]


def accumulate_losses_and_gradient(task, batches):
    """Return the sum and the count of each loss and score, and the gradient of all the sums."""
    task.zero_grad()
    totals = 0
    for batch in batches:
        terms = task.losses(batch) | (task.scores(batch) or {})
        pairs = []
        for term in terms.values():
            pairs.append(term if isinstance(term, tuple) else (term.sum(), len(term)))
        sum(total for total, _ in pairs).backward()
        totals += torch.tensor([[float(total.detach()), float(count)] for total, count in pairs])
    gradient = torch.cat([parameter.grad.flatten() for parameter in task.parameters()])
    return totals, gradient


def test_padding_does_not_change_losses_or_gradients(task_and_examples):
    task, examples = task_and_examples
    assert len({example["frames"] for example in examples}) > 1
    assert len({len(example["symbols"]) for example in examples}) > 1
    batch = collate(examples)
    batch["symbols"] = functional.pad(batch["symbols"], (0, 3))
    batch["timing"] = functional.pad(batch["timing"], (0, 3))
    batch["mel"] = functional.pad(batch["mel"], (0, 0, 0, 7))
    batch["log_pitch"] = functional.pad(batch["log_pitch"], (0, 7))
    for row, example in enumerate(examples):
        batch["mel"][row, example["frames"] :] = 9
        batch["log_pitch"][row, example["frames"] :] = 6

    unpadded = [collate([example]) for example in examples]
    expected_totals, expected_gradient = accumulate_losses_and_gradient(task, unpadded)
    totals, gradient = accumulate_losses_and_gradient(task, [batch])
    torch.testing.assert_close(totals, expected_totals, rtol=1e-4, atol=1e-4)
    assert (gradient - expected_gradient).norm() < 1e-3 * expected_gradient.norm()


@pytest.mark.parametrize(
    ("model", "millions"), [("fastspeech2", 27), ("tacotron2", 28), ("fastspeech", 51)]
)
def test_parameter_counts_match_the_papers(model, millions):
    network = build_setup(f"model={model}").module.network
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == millions


@pytest.mark.parametrize(
    ("override", "is_recalibrated"),
    [("model.network.dropout=0.3", False), ("model.network.prosody_layers=2", True)],
)
def test_fine_tuning_recalibrates_only_if_a_calibration_setting_changes(
    override, is_recalibrated, voices, tones
):
    base = voices("fastspeech2")
    # Audio of another loudness has other statistics, so recalibration is visible.
    fine_tuning = [f"init_from={base}", "init_strict=false", "data.loudness=-40"]
    setup = build_setup(*tiny_voice("fastspeech2", f"data.path={tones}", *fine_tuning, override))
    mean = setup.module.network.mel_scale.mean
    assert torch.equal(mean, load_weights(base)["network.mel_scale.mean"]) != is_recalibrated
