"""A vocoder's validation metrics, and ranking checkpoints by them."""

import math
from pathlib import Path

import pytest

from lt_tts.metrics.vocoder_scores import PAIRED_METRICS
from tests.cli.commands import metric
from tests.cli.test_configs import compose_config, plan_config
from tests.speech import DEMO_CLIPS, speech, write
from tests.tasks.test_vocoder_recipes import train_on_rank
from tests.vocoders import tiny_vocoder, train_vocoder

ALL_METRICS = ("model.scores=null", "data.max_evaluation_seconds=2", "data.validation_size=3")


@pytest.mark.parametrize("name", PAIRED_METRICS)
def test_each_metric_is_ranked_in_its_own_direction(name):
    plan = plan_config(compose_config(*tiny_vocoder("melgan", f"checkpoint.monitor=val/{name}"))[0])
    plan.checkpoints.choose_mode(plan.setup.module)
    assert plan.checkpoints.mode == ("max" if name in ("voicing_f1", "stoi", "pesq") else "min")


def test_monitored_metric_is_computed_even_if_not_listed():
    train_vocoder(
        "refined_vocos",
        "run_dir=run",
        "checkpoint.monitor=val/stoi",
        "checkpoint.keep_last=1",
        "data.max_evaluation_seconds=2",
        "trainer.max_steps=5",
        "trainer.val_check_interval=1",
    )
    scores = metric("run", "val/stoi")
    best = max(scores, key=scores.get)
    assert best != min(scores, key=scores.get)
    assert Path(f"run/checkpoints/step-{best:08d}-stoi-{scores[best]:.4f}.ckpt").exists()


def test_two_ranks_report_the_same_metrics_as_one(two_ranks, tmp_path):
    frozen = (*ALL_METRICS, "trainer.max_steps=1", "model.generator_optimizer.lr=0")
    train_vocoder("refined_vocos", "run_dir=one", *frozen)
    options = (*frozen, "trainer.devices=2", f"data.cache_dir={tmp_path}")
    config, _ = compose_config(*tiny_vocoder("refined_vocos", *options))
    for _, _, metrics in two_ranks.run(train_on_rank, config, tmp_path / "two"):
        for name in PAIRED_METRICS:
            assert metrics[f"val/{name}"] == pytest.approx(
                metric("one", f"val/{name}")[1], rel=1e-4
            )


def test_metric_with_nothing_to_score_is_nan_and_the_run_continues():
    for index in range(len(DEMO_CLIPS)):
        write(Path(f"short/{index}.wav"), speech(index)[9000:15_000])
    options = ("data.path=short", "checkpoint.monitor=val/stoi", "trainer.num_sanity_val_steps=1")
    err = train_vocoder("vocos", "run_dir=run", *options).err
    assert math.isnan(metric("run", "val/stoi")[2])
    assert "val/stoi is not a number" in err
