import math
from pathlib import Path

import pytest

from lt_tts.metrics.vocoder_scores import PAIRED
from tests.cli.commands import metric
from tests.cli.test_configs import composed, planned
from tests.speech import DEMO_CLIPS, speech, write
from tests.tasks.test_vocoder_recipes import trained_on_a_rank
from tests.vocoders import tiny_vocoder, train_vocoder

WHOLE = ("model.scores=null", "data.max_evaluation_seconds=2", "data.validation_size=3")


@pytest.mark.parametrize("name", PAIRED)
def test_each_score_is_ranked_from_its_good_end(name):
    plan = planned(composed(*tiny_vocoder("melgan", f"checkpoint.monitor=val/{name}"))[0])
    plan.checkpoints.choose_mode(plan.setup.module)
    assert plan.checkpoints.mode == ("max" if name in ("voicing_f1", "stoi", "pesq") else "min")


def test_stoi_chooses_the_best_checkpoint_even_if_it_is_not_listed():
    train_vocoder(
        *("refined_vocos", "run_dir=run", "checkpoint.monitor=val/stoi", "checkpoint.keep_last=1"),
        *("data.max_evaluation_seconds=2", "trainer.max_steps=5", "trainer.val_check_interval=1"),
    )
    scores = metric("run", "val/stoi")
    best = max(scores, key=scores.get)
    assert best != min(scores, key=scores.get)
    assert Path(f"run/checkpoints/step-{best:08d}-stoi-{scores[best]:.4f}.ckpt").exists()


def test_two_ranks_report_what_one_does(two_ranks, tmp_path):
    frozen = (*WHOLE, "trainer.max_steps=1", "model.generator_optimizer.lr=0")
    train_vocoder("refined_vocos", "run_dir=one", *frozen)
    options = (*frozen, "trainer.devices=2", f"data.cache_dir={tmp_path}")
    config, _ = composed(*tiny_vocoder("refined_vocos", *options))
    for _, _, figures in two_ranks.run(trained_on_a_rank, config, tmp_path / "two"):
        for name in PAIRED:
            assert figures[f"val/{name}"] == pytest.approx(
                metric("one", f"val/{name}")[1], rel=1e-4
            )


def test_a_score_with_nothing_to_count_is_nan_and_ends_no_run():
    for index in range(len(DEMO_CLIPS)):
        write(Path(f"short/{index}.wav"), speech(index)[9000:15_000])
    options = ("data.path=short", "checkpoint.monitor=val/stoi", "trainer.num_sanity_val_steps=1")
    err = train_vocoder("vocos", "run_dir=run", *options).err
    assert math.isnan(metric("run", "val/stoi")[2])
    assert "val/stoi is not a number" in err
