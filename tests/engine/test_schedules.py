"""Tests for learning rate schedules."""

import pytest
import torch
from torch.optim import lr_scheduler

from lt_tts import UserError
from lt_tts.engine import Checkpoints, Schedule, UpdateConfig
from tests.engine.toys import SGD, Recorder, build, examples, fit


@pytest.mark.parametrize(
    ("options", "torch_scheduler", "settings"),
    [
        ({"kind": "exponential", "gamma": 0.9}, "ExponentialLR", {"gamma": 0.9}),
        (
            {"kind": "exponential", "gamma": 0.5, "every": 3},
            "StepLR",
            {"gamma": 0.5, "step_size": 3},
        ),
        (
            {"kind": "piecewise", "gamma": 0.5, "milestones": [2, 7]},
            "MultiStepLR",
            {"gamma": 0.5, "milestones": [2, 7]},
        ),
        (
            {"kind": "polynomial", "length": 8, "power": 2},
            "PolynomialLR",
            {"total_iters": 8, "power": 2},
        ),
        (
            {"kind": "cosine", "length": 11, "final": 0.1},
            "CosineAnnealingLR",
            {"T_max": 11, "eta_min": 0.1},
        ),
    ],
)
def test_schedule_matches_torch_scheduler(options, torch_scheduler, settings):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    scheduler = getattr(lr_scheduler, torch_scheduler)(optimizer, **settings)
    for time in range(12):
        expected = pytest.approx(optimizer.param_groups[0]["lr"])
        assert Schedule(**options).factor(step=time, epoch=99) == expected
        assert Schedule(**options, unit="epoch").factor(step=99, epoch=time) == expected
        optimizer.step()
        scheduler.step()


def test_decay_starts_after_warmup_and_stays_at_final_value():
    schedule = Schedule(kind="polynomial", warmup_steps=2, length=4, final=0.2)
    factors = [schedule.factor(step, 0) for step in range(9)]
    assert factors == pytest.approx([0.5, 1, 1, 0.8, 0.6, 0.4, 0.2, 0.2, 0.2])


def test_piecewise_schedule_with_one_gamma_per_milestone():
    schedule = Schedule(kind="piecewise", milestones=[1, 3], gamma=[0.5, 0.1])
    assert [schedule.factor(step, 0) for step in range(4)] == pytest.approx([1, 0.5, 0.5, 0.05])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "cosin"}, "Did you mean cosine"),
        ({"kind": "exponential"}, "needs gamma"),
        ({"gamma": 0.5}, "constant schedule has no use for gamma"),
        ({"kind": "piecewise", "milestones": [1, 2], "gamma": [0.5]}, "one for each milestone"),
    ],
)
def test_invalid_schedule_settings_raise(settings, message):
    with pytest.raises(UserError, match=message):
        Schedule(**settings)


def record_factors(schedule, **options):
    """Train with `schedule`, and return the learning rate factor of each step."""
    module = build("regression", optimizer=SGD, update=UpdateConfig(schedule=schedule))
    logger = Recorder()
    fit(module, examples(16), logger=logger, log_every_n_steps=1, **options)
    return [rate / 0.05 for rate in logger.series("optim/lr").values()]


@pytest.mark.parametrize(
    "limit", [{"max_steps": 8}, {"max_epochs": 2}, {"max_epochs": 4, "accumulate_grad_batches": 2}]
)
def test_schedule_without_length_spans_the_run(limit):
    factors = record_factors(Schedule(kind="polynomial", default_length=2), **limit)
    assert factors == pytest.approx([1 - step / 8 for step in range(8)])


def test_extending_a_run_stretches_its_schedule(tmp_path):
    schedule = Schedule(kind="polynomial")
    record_factors(schedule, max_steps=4, callbacks=[Checkpoints(tmp_path)])
    factors = record_factors(schedule, max_steps=8, resume=tmp_path / "step-00000004.ckpt")
    assert factors == pytest.approx([1 - step / 8 for step in range(4, 8)])


def test_endless_run_requires_schedule_length():
    with pytest.raises(UserError, match="needs a length, or a run with max_steps"):
        record_factors(Schedule(kind="cosine"), max_epochs=-1)
