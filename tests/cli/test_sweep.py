"""Sweeps with `--multirun` and with Optuna."""

import csv
import os
import signal
from pathlib import Path

import pytest

from lt_tts.artifacts.models import find_model
from tests.cli.commands import TRAIN, Process, load_weights, metric, run, saved_steps, tiny, train
from tests.cli.wandb_file import offline_runs
from tests.engine.toys import assert_close

LR = "model.generator_optimizer.lr"


def read_sweep_table(folder):
    """Return the rows of a sweep's sweep.csv."""
    with Path(folder, "sweep.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_two_jobs_with_two_devices_each():
    exact = "trainer.precision=64-true"
    output = run(
        [*TRAIN, "-m", *tiny(f"{LR}=1e-3,2e-3", "trainer.devices=2", "logger=wandb", exact)]
    )
    jobs = read_sweep_table("runs/melgan_stft-demo-sweep")
    assert [(job[LR], job["state"]) for job in jobs] == [("0.001", "done"), ("0.002", "done")]
    for job in jobs:
        train(f"run_dir=single-{job['job']}", f"{LR}={job[LR]}", "data.batch_size=4", exact)
        assert_close(load_weights(job["run_dir"]), load_weights(f"single-{job['job']}"))
        assert job["val/mel_l1"] == f"{metric(job['run_dir'], 'val/mel_l1')[4]:.4f}"
        printed_rows = [line.split() for line in output.splitlines()]
        assert [job["job"], job[LR], job["val/mel_l1"], "done"] in printed_rows
    (first,) = offline_runs(jobs[0]["run_dir"])
    (second,) = offline_runs(jobs[1]["run_dir"])
    assert first.run.run_id != second.run.run_id
    assert first.run.run_group == second.run.run_group != ""
    assert {path.name for path in Path().iterdir() if path.is_dir()} == {
        "runs",
        "single-0",
        "single-1",
    }


@pytest.mark.slow
def test_sweep_continues_after_a_failed_job_but_stops_on_sigterm():
    endless = (
        "run_dir=sweep",
        "trainer.max_steps=-1",
        "checkpoint.every_n_train_steps=5",
        "trainer.devices=2",
    )
    with Process([*TRAIN, "-m", *tiny("data.batch_size=0,2,3", *endless)]) as process:
        process.wait_for_checkpoint("sweep/data.batch_size-2")
        os.kill(process.popen.pid, signal.SIGTERM)
        output = process.finish(143)
    assert [job["state"] for job in read_sweep_table("sweep")] == ["failed", "stopped"]
    assert f"Stopped and saved at step {saved_steps('sweep/data.batch_size-2')[-1]}." in output


@pytest.mark.slow
def test_optuna_search_runs_and_resumes():
    search = [*TRAIN, *tiny("sweep=learning_rate", "run_dir=search")]
    run([*search, "hydra.sweeper.n_trials=1"])
    output = run([*search, "hydra.sweeper.n_trials=2"])
    assert output.count("Nothing to do at step 4") == output.count("Finished at step 4") == 1
    jobs = read_sweep_table("search")
    assert len({job[LR] for job in jobs}) == len({job["val/mel_l1"] for job in jobs}) == 2
    for job in jobs:
        used = find_model(job["run_dir"]).header["config"]["model"]["generator_optimizer"]["lr"]
        assert 5e-5 <= used == float(job[LR]) <= 5e-3
    best = min(jobs, key=lambda job: float(job["val/mel_l1"]))
    assert f"Best: job {best['job']}, in {best['run_dir']}" in output
