"""What a run logs to wandb, always offline, and to TensorBoard."""

import csv
from pathlib import Path
from types import SimpleNamespace

import pytest
import soundfile
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lt_tts
from lt_tts.training import dashboards
from tests.cli.commands import TRAIN, metric, run, saved_steps, tiny, train
from tests.cli.wandb_file import offline_runs

FREQUENT_LOGGING = (
    "run_dir=run",
    "trainer.log_every_n_steps=2",
    "trainer.val_check_interval=3",
    "trainer.accumulate_grad_batches=2",
    "samples.count=1",
    "data.batch_size=4",
)
EXPECTED_METRICS = [
    "train/log_magnitude",
    "train/adversarial",
    "train/discriminator_real",
    "val/log_magnitude",
    "val/adversarial",
    "val/discriminator_real",
    "val/mel_l1_best",
    "optim/generator_lr",
    "optim/generator_grad_norm",
    "optim/generator_loss_scale",
    "optim/generator_skipped",
    "optim/discriminator_lr",
    "optim/discriminator_grad_norm",
    "optim/discriminator_loss_scale",
    "optim/discriminator_skipped",
    "time/step_seconds",
    "time/epoch_seconds",
    "time/audio_seconds_per_second",
]


def read_metric_names():
    """Return the columns of metrics.csv, after checking that it has the expected ones."""
    with Path("run/metrics.csv").open() as file:
        names = next(csv.reader(file))[1:]
    assert set(EXPECTED_METRICS) <= set(names)
    return names


def test_wandb_has_every_metric_at_the_right_step_across_a_resume():
    for limit, devices in [(6, 2), (10, 1)]:
        limits = (f"trainer.max_steps={limit}", f"trainer.devices={devices}")
        output = run([*TRAIN, *tiny("logger=wandb", *FREQUENT_LOGGING, *limits)])
        assert len([line for line in output.splitlines() if "wandb" in line]) == 1
    first, second = offline_runs("run")
    assert first.run.run_id == second.run.run_id
    assert second.run.resume  # Otherwise syncing it would replace the first part.
    assert second.config["data"]["mel"]["f_max"] == 8000
    assert second.config["trainer"]["max_steps"] == 10
    assert (first.config["effective_batch_size"], second.config["effective_batch_size"]) == (16, 8)
    generator = lt_tts.build(*tiny()).module.generator
    size = sum(parameter.numel() for parameter in generator.parameters())
    assert first.config["parameters"]["generator"] == {"total": size, "trainable": size}
    for part, devices in [(first, 2), (second, 1)]:
        assert part.command[0] == TRAIN[1]
        assert part.command[-1] == f"trainer.devices={devices}"
    assert list(first.series("train/log_magnitude")) == [2, 4, 6]
    assert list(second.series("val/mel_l1")) == [9, 10]
    for name in read_metric_names():
        assert first.series(name) | second.series(name) == pytest.approx(metric("run", name))
    seconds = (
        first.series("time/audio_seconds_per_second")[4] * first.series("time/step_seconds")[4]
    )
    assert seconds == pytest.approx(2 * 2 * 4 * 1024 / 22_050)

    for part, steps in [(first, [3, 6]), (second, [9, 10])]:
        for kind, suffix in [("real", "wav"), ("generated", "wav"), ("spectrogram", "png")]:
            logged = part.series(f"samples/demo_11/{kind}.path")
            assert list(logged) == (steps[:1] if kind == "real" else steps)
            for step, path in logged.items():
                written = Path(f"run/samples/step-{step:08d}/demo_11_{kind}.{suffix}")
                assert (part.files / path).read_bytes() == written.read_bytes()
    assert soundfile.info("run/samples/step-00000003/demo_11_generated.wav").duration == 0.5


@pytest.mark.slow
def test_sweep_records_the_users_command_and_logger_arguments():
    logger_settings = (
        "logger.notes=a note",
        "logger.job_type=trial",
        "+logger.prefix=mine",
        "+logger.version=v1",
    )
    arguments = [
        "-m",
        *tiny("logger=wandb", "run_dir=sweep", "trainer.max_steps=1", *logger_settings),
    ]
    arguments.append("logger.log_model=all")
    run([*TRAIN, *arguments])
    (job,) = offline_runs("sweep/job")
    assert job.command == [TRAIN[1], *arguments]
    assert (job.run.notes, job.run.job_type, job.run.run_id) == ("a note", "trial", "v1")
    uploaded = set()
    for artifact in job.artifacts:
        uploaded.update(entry.path for entry in artifact.manifest.contents)
    assert {"model.ckpt", "model.safetensors"} <= uploaded
    assert list(job.series("mine-val/mel_l1")) == [1]
    assert "Did you mean notes" in train("logger=wandb", "+logger.note=x", status=2).err


def test_tensorboard_has_every_metric_across_a_resume():
    for limit in (6, 10):
        train("logger=tensorboard", *FREQUENT_LOGGING, f"trainer.max_steps={limit}")
    board = EventAccumulator("run/tensorboard", size_guidance={"images": 0, "audio": 0}).Reload()
    for name in read_metric_names():
        assert {event.step: event.value for event in board.Scalars(name)} == pytest.approx(
            metric("run", name)
        )
    assert [event.step for event in board.Audio("samples/demo_11/generated")] == [3, 6, 9, 10]
    assert [event.step for event in board.Images("samples/demo_11/spectrogram")] == [3, 6, 9, 10]
    assert b"max_steps: 10" in board.Tensors("config/text_summary")[-1].tensor_proto.string_val[0]


@pytest.fixture
def requested_modes(monkeypatch, tmp_path):
    """Record the modes of `wandb.init`. An online one fails here, before anything connects."""
    modes = []
    real_init = wandb.init
    real_setup = wandb.setup
    settings = SimpleNamespace(
        mode="online", api_key=None, identity_token_file=None, base_url="https://wandb.invalid"
    )

    def init(mode, **options):
        modes.append(mode)
        if mode != "offline":
            raise wandb.errors.CommError("timed out")
        return real_init(mode=mode, **options)

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("NETRC", raising=False)
    monkeypatch.setattr(wandb, "init", init)
    monkeypatch.setattr(wandb, "setup", lambda: SimpleNamespace(settings=settings))
    yield modes
    monkeypatch.setattr(wandb, "setup", real_setup)
    wandb.teardown()


def test_wandb_is_offline_without_a_login(requested_modes):
    assert "wandb is offline (nobody is logged in)" in train("run_dir=run", "logger=wandb").out
    assert requested_modes == ["offline"]


def test_wandb_is_offline_without_a_network(requested_modes):
    Path(".netrc").write_text(f"machine wandb.invalid login user password {'0' * 40}\n")
    assert "wandb is offline (it could not connect" in train("run_dir=run", "logger=wandb").out
    assert requested_modes == ["online", "offline"]
    assert list(offline_runs("run")[0].series("val/mel_l1")) == [4]


def test_login_under_wandbs_previous_host_is_found(monkeypatch, tmp_path):
    """This only reads the file, and connects to nothing."""
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    settings = SimpleNamespace(
        api_key=None, identity_token_file=None, base_url=wandb.Settings().base_url
    )
    assert dashboards._find_reason_to_stay_offline(False, settings) == "nobody is logged in"
    Path("netrc").write_text(f"machine api.wandb.ai login user password {'0' * 40}\n")
    assert dashboards._find_reason_to_stay_offline(False, settings) is None


def test_run_continues_when_wandb_fails(requested_modes, monkeypatch):
    monkeypatch.setattr(dashboards, "_find_reason_to_stay_offline", lambda *_: 1 / 0)
    assert "goes on without it" in train("run_dir=run", "logger=wandb").err
    assert saved_steps("run") == [4]
