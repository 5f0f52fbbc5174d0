"""Tests that logging, validation, samples and checkpoints happen at the requested steps."""

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.utils.data import DataLoader

from lt_tts import UserError
from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.artifacts.models import find_model
from lt_tts.engine import Checkpoints, Image, Samples, Schedule, StepLoader, UpdateConfig
from tests.engine.toys import Recorder, build, examples, make_trainer


@pytest.fixture(params=["step loader", "plain loader"])
def run(request):
    """Return a function that trains a module and returns its logger.

    An epoch has 5 steps of 3 micro-batches. With a plain DataLoader, the last step has only 2.
    """

    def run(module=None, resume=None, **options):
        module = module or build("gan", discriminator_start_step=6)
        logger = Recorder()
        trainer = make_trainer(accumulate_grad_batches=3, logger=logger, **options)
        if request.param == "step loader":
            loader = StepLoader(examples(28), trainer, batch_size=2)
        else:
            loader = DataLoader(examples(28), batch_size=2)
        trainer.fit(module, loader, DataLoader(examples(3), batch_size=2), ckpt_path=resume)
        for name in ("val/l2", "train/l2"):  # No step may be logged twice.
            assert len(logger.series(name)) == sum(name in row for _, row in logger.rows)
        return logger

    return run


def saved_steps(folder):
    return [step for step, _ in list_checkpoints(folder)]


def with_fixed_scores(module, scores):
    """Make the module's validation metric `score` equal to `scores[global_step]`."""
    module.scores = lambda batch: {"score": torch.tensor([scores[module.global_step]])}
    return module


def test_step_intervals(run, tmp_path):
    checkpoints = Checkpoints(tmp_path, every_n_train_steps=3, start_step=5, keep_last=-1)
    logger = run(max_steps=17, val_check_interval=7, log_every_n_steps=4, callbacks=[checkpoints])
    assert list(logger.series("train/l2")) == [4, 8, 12, 16, 17]
    assert list(logger.series("train/adversarial")) == [8, 12, 16, 17]
    assert list(logger.series("val/l2")) == [7, 14, 17]
    assert saved_steps(tmp_path) == [6, 9, 12, 15, 17]
    states = torch.load(tmp_path / "step-00000017.ckpt")["optimizer_states"]
    assert [int(state["state"][0]["step"]) for state in states] == [17, 11]


def test_epoch_intervals(run, tmp_path):
    module = build("gan", discriminator_start_step=6)
    module.log_every_n_epochs = 1
    checkpoints = Checkpoints(tmp_path, every_n_epochs=3, keep_last=-1)
    logger = run(
        module,
        max_epochs=5,
        check_val_every_n_epoch=2,
        log_every_n_steps=0,
        callbacks=[checkpoints],
    )
    assert logger.series("epoch") == {5: 0, 10: 1, 15: 2, 20: 3, 25: 4}
    assert list(logger.series("time/epoch_seconds")) == [5, 10, 15, 20, 25]
    assert list(logger.series("val/l2")) == [10, 20, 25]
    assert saved_steps(tmp_path) == [15, 25]


def test_fractional_validation_interval(run):
    assert list(run(max_epochs=2, val_check_interval=0.45).series("val/l2")) == [2, 4, 5, 7, 9, 10]


def test_validation_logs_same_losses_as_training(run):
    logger = run(max_steps=8, val_check_interval=2, log_every_n_steps=2)
    for name in (
        "l2",
        "adversarial",
        "feature_matching",
        "discriminator_real",
        "discriminator_loss",
    ):
        assert list(logger.series(f"val/{name}")) == list(logger.series(f"train/{name}"))
    assert list(logger.series("val/adversarial")) == [8]


def test_validation_can_be_disabled(run, tmp_path):
    checkpoints = Checkpoints(tmp_path, every_n_train_steps=4, monitor="val/l2")
    assert not run(max_steps=9, limit_val_batches=0, callbacks=[checkpoints]).series("val/l2")
    assert saved_steps(tmp_path) == [8, 9]


def test_max_time_validates_and_saves_last_step(run, tmp_path):
    class ExpireTimer(Callback):
        def on_train_batch_start(self, trainer, module, *_):
            if trainer.global_step == 3:
                timer = next(c for c in trainer.callbacks if type(c).__name__ == "Timer")
                timer._offset = 1e6

    logger = run(max_time="00:01:00:00", callbacks=[ExpireTimer(), Checkpoints(tmp_path)])
    (last,) = saved_steps(tmp_path)
    assert last in (3, 4)  # With a plain loader, the unfinished step is dropped.
    assert list(logger.series("val/l2")) == [last]


def test_early_stopping_saves_last_step(run, tmp_path):
    module = with_fixed_scores(build("tokens"), {2: 1.0, 4: 2.0, 6: 3.0})
    stopping = EarlyStopping("val/score", patience=2, check_on_train_epoch_end=False)
    run(module, max_steps=20, val_check_interval=2, callbacks=[stopping, Checkpoints(tmp_path)])
    assert saved_steps(tmp_path) == [6]


@pytest.mark.filterwarnings("ignore:Using ModelCheckpoint with manual")
def test_lightning_model_checkpoint_intervals(run, tmp_path):
    rolling = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=4, save_top_k=-1)
    best = ModelCheckpoint(tmp_path / "best", "{step}", monitor="val/score")
    module = with_fixed_scores(
        build("gan", discriminator_start_step=5), {3: 2.0, 6: 1.0, 9: 3.0, 12: 4.0}
    )
    run(module, max_steps=12, val_check_interval=3, callbacks=[rolling, best])
    assert {path.stem for path in tmp_path.glob("*.ckpt")} == {"step=4", "step=8", "step=12"}
    assert best.best_model_path.endswith("step=6.ckpt")


SCORES = {2: 0.1, 4: 0.9, 6: 0.2, 8: 0.5, 10: 0.3, 12: 0.8, 14: float("nan"), 16: 0.7, 17: 0.6}


@pytest.mark.parametrize("stops", [[17], [8, 12, 17]])
def test_best_and_newest_checkpoints_are_kept(run, tmp_path, stops):
    folder = tmp_path / "checkpoints"
    best = {}
    for limit in stops:
        checkpoints = Checkpoints(
            folder,
            every_n_train_steps=5,
            keep_last=2,
            save_top_k=2,
            monitor="val/score",
            mode="min",
        )
        module = with_fixed_scores(build("gan", discriminator_start_step=6), SCORES)
        resume = list_checkpoints(folder)[-1][1] if saved_steps(folder) else None
        logger = run(module, resume, max_steps=limit, val_check_interval=2, callbacks=[checkpoints])
        best |= logger.series("val/score_best")
    assert [path.name for _, path in list_checkpoints(folder)] == [
        "step-00000008-score-0.5000.ckpt",
        "step-00000010-score-0.3000.ckpt",
        "step-00000015.ckpt",
        "step-00000017-score-0.6000.ckpt",
    ]
    assert best == pytest.approx({8: 0.5, 10: 0.3, 12: 0.3, 16: 0.3, 17: 0.3})
    assert find_model(tmp_path).step == 17


@pytest.mark.parametrize(("mode", "best"), [("min", 2), ("max", 4)])
def test_run_folder_loads_best_checkpoint(run, tmp_path, mode, best):
    checkpoints = Checkpoints(tmp_path / "checkpoints", keep_last=1, monitor="val/score", mode=mode)
    run(
        with_fixed_scores(build("tokens"), SCORES),
        max_steps=12,
        val_check_interval=2,
        callbacks=[checkpoints],
    )
    assert saved_steps(tmp_path / "checkpoints") == [best, 12]
    assert find_model(tmp_path).step == best


def test_unknown_monitor_raises_after_saving(run, tmp_path):
    with pytest.raises(UserError, match=r"val/los, which is not logged\. Did you mean val/loss"):
        run(build("tokens"), max_steps=9, callbacks=[Checkpoints(tmp_path, monitor="val/los")])
    assert saved_steps(tmp_path) == [5]


def test_checkpoints_of_another_run_are_not_overwritten(run, tmp_path):
    run(max_steps=3, callbacks=[Checkpoints(tmp_path)])
    with pytest.raises(UserError, match="holds checkpoints from after step 0"):
        run(max_steps=5, callbacks=[Checkpoints(tmp_path)])
    assert saved_steps(tmp_path) == [3]


@pytest.mark.parametrize(
    ("interval", "expected"),
    [({}, [4, 8, 11]), ({"every_n_steps": 3}, [3, 6, 9, 11]), ({"every_n_epochs": 1}, [5, 10, 11])],
)
def test_sample_intervals(run, tmp_path, interval, expected):
    module = build("gan")
    module.sample = lambda batch: {"noise": Image(torch.rand(4, 4))}
    run(module, max_steps=11, val_check_interval=4, callbacks=[Samples(tmp_path, {}, **interval)])
    files = sorted(tmp_path.glob("step-*/noise.png"))
    assert [int(path.parent.name[5:]) for path in files] == expected
    assert len({path.read_bytes() for path in files}) == 1


def test_discriminator_schedule_starts_with_discriminator(run):
    update = UpdateConfig(schedule=Schedule(warmup_steps=4))
    module = build(
        "gan", discriminator_start_step=6, generator_update=update, discriminator_update=update
    )
    logger = run(module, max_steps=10, log_every_n_steps=1)
    rates = [0.005, 0.01, 0.015, 0.02]
    assert list(logger.series("optim/generator_lr").values()) == pytest.approx(rates + [0.02] * 6)
    assert logger.series("optim/discriminator_lr") == pytest.approx(dict(enumerate(rates, start=7)))


def test_module_log_uses_global_step(run):
    module = build("gan", discriminator_start_step=3)
    module.after_update = lambda role: module.log(f"custom/{role}", float(module.global_step))
    logger = run(module, max_steps=9, log_every_n_steps=4)
    assert (
        logger.series("custom/generator")
        == logger.series("custom/discriminator")
        == {4: 4.0, 8: 8.0}
    )
