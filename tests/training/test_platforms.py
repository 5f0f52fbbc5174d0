"""The ways in which clusters, Windows and Macs differ, tensor simulated on Linux."""

import atexit
import os
import signal
import sys
import threading
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback

from lt_tts.tasks.recognizer.module import _ctc_loss
from tests.cli.commands import TRAIN, Process, run, saved_steps, tiny, train
from tests.gpu.simulated import DEVICE, SimulatedGpu, is_on_device
from tests.ranks import free_port

ENDLESS = ("run_dir=run", "trainer.max_steps=-1", "checkpoint.every_n_train_steps=5")


class FailsAlone(Callback):
    """Fails on rank 1, whose exit then hangs as it would while closing NCCL's process group."""

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 1 and trainer.global_rank == 1:
            atexit.register(threading.Event().wait)
            raise RuntimeError("This rank fails alone.")
        if trainer.global_step == 1:
            threading.Event().wait()


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["lt_tts", "torchrun"])
def test_failure_of_one_rank_ends_the_job(launcher):
    settings = tiny("trainer.devices=2", f"+callbacks.fail._target_={__name__}.FailsAlone")
    command = TRAIN if launcher == "lt_tts" else [*torchrun("--shutdown-timeout=2"), TRAIN[1]]
    assert "This rank fails alone." in run([*command, *settings], status=1)


def torchrun(*options):
    """Return the command that starts two ranks with torchrun, on the loopback address."""
    addresses = "--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={free_port()}"
    return [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        *addresses,
        *options,
    ]


@pytest.mark.slow
def test_torchrun_forwards_slurms_warning_signal():
    launcher = torchrun("--signals-to-handle=SIGTERM,SIGINT,SIGUSR1")
    with Process([*launcher, TRAIN[1], *tiny(*ENDLESS, "trainer.devices=2")]) as process:
        process.wait_for_checkpoint("run")
        os.kill(process.popen.pid, signal.SIGUSR1)
        process.popen.wait()
        assert f"Stopped and saved at step {saved_steps('run')[-1]}." in process.output


def test_batch_script_without_srun_is_one_process(monkeypatch):
    for name, value in {"NTASKS": "4", "JOB_ID": "7", "JOB_NAME": "job", "PROCID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    train("run_dir=run", "trainer.precision=16-mixed", "trainer.accelerator=auto")
    assert saved_steps("run") == [4]


@pytest.mark.slow
def test_ranks_behind_a_wrapper_train_and_end_with_their_launcher():
    """In a virtual environment on Windows, python.exe starts the interpreter as its child."""
    wrapper = Path("python").absolute()
    wrapper.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    wrapper.chmod(0o755)
    program = (
        "import sys; from lt_tts.cli.main import main; sys.executable = sys.argv[1]; "
        "sys.exit(main(sys.argv[2:]))"
    )
    arguments = str(wrapper), "train", *tiny(*ENDLESS, "trainer.devices=2")
    with Process([sys.executable, "-c", program, *arguments]) as process:
        process.wait_for_checkpoint("run")
        assert len(process.members()) >= 5
        os.kill(process.popen.pid, signal.SIGKILL)
        process.finish(-signal.SIGKILL)


class WithoutCtc(SimulatedGpu):
    """A device without a CTC loss, like MPS, or CUDA in deterministic mode."""

    def __torch_function__(self, call, types, arguments=(), options=None):
        if getattr(call, "__name__", "") == "ctc_loss" and is_on_device(arguments[0]):
            raise NotImplementedError("ctc_loss")
        return super().__torch_function__(call, types, arguments, options)


@pytest.mark.parametrize("reason", ["is_mps", "deterministic"])
def test_ctc_runs_on_the_cpu_if_the_device_lacks_it(reason, monkeypatch):
    logits = torch.randn(2, 9, 5, requires_grad=True)
    labels_and_lengths = (
        torch.tensor([[1, 2, 3], [4, 4, 0]]),
        torch.tensor([9, 6]),
        torch.tensor([3, 2]),
    )

    def compute_losses_and_gradients(device):
        losses = _ctc_loss(*(tensor.to(device) for tensor in (logits, *labels_and_lengths)))
        assert losses.device == torch.device(device)
        return losses, torch.autograd.grad(losses.sum(), logits)

    expected = compute_losses_and_gradients("cpu")
    with WithoutCtc(), pytest.raises(NotImplementedError):
        compute_losses_and_gradients(DEVICE)
    if reason == "is_mps":
        monkeypatch.setattr(torch.Tensor, "is_mps", True, raising=False)
    else:
        monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    with WithoutCtc():
        actual = compute_losses_and_gradients(DEVICE)
    torch.testing.assert_close(actual, expected)
