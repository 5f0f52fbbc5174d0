"""Sweeps under Hydra's parallel launchers and under a wandb agent."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest
import yaml

import lt_tts
from lt_tts.training.config import TrainerConfig
from lt_tts.training.sweep import reserve_gpus
from tests.cli.commands import ROOT, TRAIN, Process, run, saved_steps, tiny
from tests.cli.test_sweep import LR, read_sweep_table
from tests.cli.wandb_file import offline_runs

ENDLESS = ("run_dir=sweep", "trainer.max_steps=-1", "checkpoint.every_n_train_steps=5")


def wait_for_the_other_job(folder):
    """Block until two jobs have called this, as a callback's `_target_`, at the same time."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, f"gpu-{os.environ.get('CUDA_VISIBLE_DEVICES')}-{os.getpid()}").touch()
    while len(list(Path(folder).iterdir())) < 2:
        time.sleep(0.1)


@pytest.mark.parametrize(
    "launcher",
    [
        ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
        ["hydra/launcher=submitit_local"],
    ],
)
@pytest.mark.slow
def test_parallel_jobs_each_have_a_folder_a_gpu_and_a_dashboard(launcher):
    barrier = f"+callbacks.barrier={{_target_:{__name__}.wait_for_the_other_job,folder:met}}"
    jobs = tiny(
        f"{LR}=1e-3,2e-3", "run_dir=sweep", "logger=wandb", "trainer.accelerator=auto", barrier
    )
    run([*TRAIN, "-m", *launcher, *jobs], CUDA_VISIBLE_DEVICES="3,5")
    assert sorted(path.name[:5] for path in Path("met").iterdir()) == ["gpu-3", "gpu-5"]
    assert [(job[LR], job["state"]) for job in read_sweep_table("sweep")] == [
        ("0.001", "done"),
        ("0.002", "done"),
    ]
    rows = read_sweep_table("sweep")
    (first,) = offline_runs(rows[0]["run_dir"])
    (second,) = offline_runs(rows[1]["run_dir"])
    assert first.run.run_id != second.run.run_id
    assert first.run.run_group == second.run.run_group != ""


@pytest.mark.slow
def test_sigterm_saves_every_parallel_job():
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    with Process([*TRAIN, "-m", *launcher, *tiny("seed=0,1,2", *ENDLESS)]) as process:
        for seed in (0, 1):
            process.wait_for_checkpoint(f"sweep/seed-{seed}")
        os.kill(process.popen.pid, signal.SIGTERM)
        assert process.finish(143).count("Stopped and saved") == 2
    assert [job["state"] for job in read_sweep_table("sweep")] == ["stopped"] * 3


@pytest.mark.slow
def test_requeued_job_resumes():
    """submitit's own local scheduler starts the job again after the signal that SLURM sends."""
    pid = f"+callbacks.pid={{_target_:{__name__}.write_launchers_pid}}"
    jobs = tiny("seed=0", *ENDLESS, "trainer.max_time=15s", pid)
    with Process([*TRAIN, "-m", "hydra/launcher=submitit_local", *jobs]) as process:
        process.wait_for_checkpoint("sweep/job")
        os.kill(int(Path("pid").read_text()), signal.SIGUSR2)
        process.finish()
    log = Path("sweep/job/train.log").read_text()
    step = log.partition("Stopped and saved at step ")[2].partition(".")[0]
    assert f"Resuming from step {step} " in log
    assert saved_steps("sweep/job")[-1] > int(step)


def write_launchers_pid():
    """Write the id of the rank's parent to `pid`. It is used as a callback's `_target_`."""
    Path("pid").write_text(str(os.getppid()))


def test_job_waits_for_a_free_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    order = []
    trainer = TrainerConfig(accelerator="auto", devices=2)

    def second():
        with reserve_gpus(trainer, "0,1,2", tmp_path):
            order.append("second")

    with reserve_gpus(trainer, "0,1,2", tmp_path):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0,1"
        thread = threading.Thread(target=second)
        thread.start()
        thread.join(0.5)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_wandb_agent_trial_has_its_id_folder_and_model():
    """The command is built by the agent's own code."""
    from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

    sweep = yaml.safe_load((ROOT / "examples/wandb_sweep.yaml").read_text())
    values = {name: {"value": bounds["max"]} for name, bounds in sweep["parameters"].items()}
    arguments = create_sweep_command_args({"args": values})["args_no_hyphens"]
    fixed = [word for word in create_sweep_command(sweep["command"]) if "=" in word]
    small = (
        "trainer.max_steps=1",
        "samples.count=0",
        "model.scores=[mel_l1]",
        "model.discriminator_start_step=0",
    )
    agent = {"WANDB_SWEEP_ID": "sweep1", "WANDB_RUN_ID": "trial7"}
    run([*TRAIN, *fixed, *arguments, *small, "logger.log_model=true"], **agent)
    (trial,) = offline_runs("runs/demo-demo-sweep/trial7")
    assert (trial.run.run_id, trial.run.sweep_id) == ("trial7", "sweep1")
    assert trial.series(sweep["metric"]["name"])
    (artifact,) = trial.artifacts
    for entry in artifact.manifest.contents:
        Path(entry.path).write_bytes(Path(entry.local_path).read_bytes())
    assert lt_tts.load(".").sample_rate == 22_050
