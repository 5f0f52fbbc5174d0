import os
import signal
import threading
import time
from pathlib import Path

import pytest
import yaml

import lt_tts
from tests.cli.commands import ROOT, TRAIN, Process, run, saved_steps, tiny
from tests.cli.test_sweep import LR, table
from tests.cli.wandb_file import offline_runs

ENDLESS = ("run_dir=sweep", "trainer.max_steps=-1", "checkpoint.every_n_train_steps=5")


def wait_for_the_other_job(folder):
    """Used as a callback's _target_. Jobs that ran in turn would never both get past it."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, f"gpu-{os.environ.get('CUDA_VISIBLE_DEVICES')}-{os.getpid()}").touch()
    while len(list(Path(folder).iterdir())) < 2:
        time.sleep(0.1)


@pytest.mark.parametrize(
    "launcher",
    [
        ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
        pytest.param(["hydra/launcher=submitit_local"], marks=pytest.mark.slow),
    ],
)
def test_jobs_run_at_once_each_with_its_own_folder_gpu_and_dashboard(launcher):
    meet = f"+callbacks.meet={{_target_:{__name__}.wait_for_the_other_job,folder:met}}"
    jobs = tiny(
        f"{LR}=1e-3,2e-3", "run_dir=sweep", "logger=wandb", "trainer.accelerator=auto", meet
    )
    run([*TRAIN, "-m", *launcher, *jobs], CUDA_VISIBLE_DEVICES="3,5")
    assert sorted(path.name[:5] for path in Path("met").iterdir()) == ["gpu-3", "gpu-5"]
    assert [(job[LR], job["state"]) for job in table("sweep")] == [
        ("0.001", "done"),
        ("0.002", "done"),
    ]
    (first,), (second,) = (offline_runs(job["run_dir"]) for job in table("sweep"))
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
    assert [job["state"] for job in table("sweep")] == ["stopped"] * 3


@pytest.mark.slow
def test_a_requeued_job_resumes():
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
    Path("pid").write_text(str(os.getppid()))


def test_a_job_waits_for_a_free_gpu(tmp_path, monkeypatch):
    from lt_tts.training.config import TrainerConfig
    from lt_tts.training.sweep import reserve_gpus

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    order, trainer = [], TrainerConfig(accelerator="auto", devices=2)

    def second():
        with reserve_gpus(trainer, "0,1,2", tmp_path):
            order.append("second")

    with reserve_gpus(trainer, "0,1,2", tmp_path):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0,1"
        (thread := threading.Thread(target=second)).start()
        thread.join(0.5)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_a_wandb_agents_trial_has_its_id_its_folder_and_its_model():
    """The command is built by the agent's own code."""
    from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

    sweep = yaml.safe_load((ROOT / "examples/wandb_sweep.yaml").read_text())
    values = {name: {"value": each["max"]} for name, each in sweep["parameters"].items()}
    arguments = create_sweep_command_args({"args": values})["args_no_hyphens"]
    fixed = [each for each in create_sweep_command(sweep["command"]) if "=" in each]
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
