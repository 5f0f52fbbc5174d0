"""Training in real processes: signals, several devices and several nodes."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.cli.commands import TRAIN, Process, load_weights, metric, run, saved_steps, tiny, train
from tests.engine.toys import assert_close, assert_identical
from tests.ranks import free_port

ENDLESS = (
    "run_dir=run",
    "trainer.max_steps=-1",
    "checkpoint.every_n_train_steps=5",
    "trainer.val_check_interval=7",
)
DOUBLE_PRECISION = ("trainer.precision=64-true", "data.validation_size=3")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_to_the_process_group_saves_and_stops(number):
    with Process([*TRAIN, *tiny(*ENDLESS, "data.num_workers=2")]) as process:
        process.wait_for_checkpoint("run")
        assert "Another run is using run" in train(*ENDLESS, status=2).err
        os.killpg(process.popen.pid, number)
        output = process.finish(128 + number)
    step = saved_steps("run")[-1]
    assert f"Stopped and saved at step {step}." in output
    assert "Traceback" not in output
    for folder in ("run", "undisturbed"):
        train(f"run_dir={folder}", f"trainer.max_steps={step + 3}")
    assert_identical(load_weights("run"), load_weights("undisturbed"))


@pytest.mark.parametrize("target", [0, 2], ids=["the launcher", "the second rank"])
@pytest.mark.slow
def test_sigterm_stops_both_ranks(target):
    with Process([*TRAIN, *tiny(*ENDLESS, "trainer.devices=2")]) as process:
        process.wait_for_checkpoint("run")
        os.kill(process.members()[target], signal.SIGTERM)
        output = process.finish(143)
    assert output.count(f"Stopped and saved at step {saved_steps('run')[-1]}.") == 1


@pytest.mark.parametrize(("target", "status"), [(0, -9), (2, 137)], ids=["the launcher", "a rank"])
@pytest.mark.slow
def test_killing_one_process_ends_the_others(target, status):
    with Process([*TRAIN, *tiny(*ENDLESS, "trainer.devices=2")]) as process:
        process.wait_for_checkpoint("run")
        os.kill(process.members()[target], signal.SIGKILL)
        output = process.finish(status)
    assert "Traceback" not in output
    assert ("may be out of memory: lower data.batch_size (now 2)" in output) == (status == 137)
    step = saved_steps("run")[-1]
    assert f"Resuming from step {step}" in train("run_dir=run", f"trainer.max_steps={step + 1}").out


def test_terminal_shows_a_bar_with_the_time_left():
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        [*TRAIN, *tiny()], stdout=terminal, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        output = b""
        with suppress(OSError):  # Linux raises this when the other end has closed.
            while chunk := os.read(screen, 4096):
                output += chunk
    os.close(screen)
    assert process.returncode == 0, output.decode()
    assert re.search(r"━.* step 4/4, 0:00:00 left, .* discriminator loss \d", output.decode())


def test_mistake_is_reported_once_for_all_ranks():
    output = run([*TRAIN, *tiny("trainer.devices=2", "data.path=nowhere")], status=2)
    assert output.count("There is no corpus") == len(output.splitlines()) == 1


def assert_same_as_one_process(folder):
    train("run_dir=single", "data.batch_size=4", *DOUBLE_PRECISION)
    assert_close(load_weights(folder), load_weights("single"))
    for name in ("train/generator_loss", "val/mel_l1", "val/adversarial"):
        assert metric(folder, name) == pytest.approx(metric("single", name))


def run_nodes(make_command, make_environment=lambda node: {}):
    """Run two nodes at the same time on this machine, and return the output of each."""
    with ExitStack() as stack:
        processes = []
        for node in (0, 1):
            process = Process(make_command(node), f"node{node}", **make_environment(node))
            processes.append(stack.enter_context(process))
        return [process.finish() for process in processes]


TWO_NODES = tiny("run_dir=run", "trainer.num_nodes=2", *DOUBLE_PRECISION)


@pytest.mark.slow
def test_two_nodes_under_torchrun_match_one_process():
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--nproc-per-node=1",
        "--master-addr=127.0.0.1",
        "--local-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    first, second = run_nodes(lambda node: [*launcher, f"--node-rank={node}", TRAIN[1], *TWO_NODES])
    assert "Finished at step 4" in first
    assert "step 4" not in second
    assert_same_as_one_process("run")


@pytest.mark.slow
def test_two_nodes_with_sruns_variables_match_one_process():
    job = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "SLURM_JOB_ID": "7",
        "SLURM_NTASKS": "2",
        "SLURM_NNODES": "2",
        "SLURM_NTASKS_PER_NODE": "1",
        "SLURM_STEP_ID": "0",
        "SLURM_LOCALID": "0",
        "SLURM_JOB_NAME": "melgan",
    }
    run_nodes(
        lambda _: [*TRAIN, *TWO_NODES],
        lambda node: job | {"SLURM_PROCID": str(node), "SLURM_NODEID": str(node)},
    )
    assert_same_as_one_process("run")


def test_launcher_that_disagrees_with_the_config_is_refused(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert "started 4 processes, but trainer.devices=1" in train(status=2).err
