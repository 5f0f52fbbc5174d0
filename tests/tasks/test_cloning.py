"""`experiment=clone_kokoro`, on a tiny Kokoro. tests/peers runs it on the published one."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import torch
from lightning.pytorch.strategies import SingleDeviceStrategy

from lt_tts import load
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.models.kokoro import Kokoro
from lt_tts.models.kokoro.cloning import readings
from lt_tts.models.kokoro.cloning.task import CloningTask
from tests.cli.commands import TRAIN, command, load_weights, merge_overrides, metric, run
from tests.gpu.simulated import DEVICE, SimulatedGpu
from tests.kokoro_files import write_tiny_kokoro

pytestmark = pytest.mark.slow

DEFAULTS = [
    "experiment=clone_kokoro",
    "data.path=me",
    "init_from=base",
    "model.network.equalizer_width=4",
    "model.check_texts=false",  # A network with random weights cannot tell texts apart.
    "model.crop_seconds=0.5",
    "trainer.accelerator=cpu",
    "trainer.max_steps=2",
    "scores.names=[]",
    "samples.count=0",
    "logger=none",
]


def clone(*overrides, status=0):
    return command("train", *merge_overrides(DEFAULTS, overrides), status=status)


def add_recording(name, samples, rate, text):
    Path("me").mkdir(exist_ok=True)
    soundfile.write(f"me/{name}.wav", samples, rate)
    Path(f"me/{name}.txt").write_text(text)


@pytest.fixture(autouse=True)
def _base_and_corpus(_in_scratch_folder, _seeded):
    write_tiny_kokoro("base", style_rows=510)
    for utterance in read_corpus(DEMO_CORPUS).utterances[:5]:
        add_recording(utterance.id, *soundfile.read(utterance.audio), utterance.text)


def test_clone_learns_resumes_exactly_and_exports():
    common = ["trainer.val_check_interval=4", "model.optimizer.lr=1e-3", "data.batch_size=2"]
    extras = ["samples.count=1", "scores.names=[pace]", "validate_at_start=true"]
    clone(*common, *extras, "run_dir=whole", "trainer.max_steps=12")
    clone(*common, "run_dir=parts", "trainer.max_steps=5")
    # A resumed run needs neither its base nor another alignment.
    Path("base").rename("moved")
    assert "Aligning" not in clone(*common, "run_dir=parts", "trainer.max_steps=12").out
    torch.testing.assert_close(load_weights("parts"), load_weights("whole"), rtol=0, atol=0)
    # A random network gives all symbols one duration, so tests/peers checks those instead.
    for name in ("mel", "pitch", "energy"):
        assert metric("whole", f"val/{name}")[12] < metric("whole", f"val/{name}")[0]
    samples = {path.stem.rpartition("_")[2] for path in Path("whole/samples").rglob("*.wav")}
    assert samples == {"real", "generated"}

    command("export", "whole", "-o", "exported")
    assert np.array_equal(load("exported").speak("Hello."), load("whole").speak("Hello."))
    [checkpoint] = Path("parts/checkpoints").glob("*12*.ckpt")
    module = CloningTask.load_from_checkpoint(checkpoint)
    assert torch.equal(module.network.styles, load_weights("parts")["network.styles"])

    clone("init_from=exported", "run_dir=again", "model.optimizer.lr=0.0")
    np.testing.assert_allclose(load("again").speak("Hi."), load("whole").speak("Hi."), atol=1e-5)


def test_retraining_reads_only_the_corrected_text_again(monkeypatch):
    clone("run_dir=run")
    transcript = min(Path("me").glob("*.txt"))
    transcript.write_text(transcript.read_text().replace(" ", ", ", 1))
    assert "retrain=true" in clone("run_dir=run", status=2).err

    read_text = Mock(wraps=readings.read_text)
    monkeypatch.setattr(readings, "read_text", read_text)
    clone("run_dir=run", "retrain=true")
    assert read_text.call_count == 1
    clone("run_dir=fresh", "data.cache_dir=empty")
    assert read_text.call_count == 6
    torch.testing.assert_close(load_weights("run"), load_weights("fresh"), rtol=0, atol=0)


def test_run_stops_when_validation_stops_improving():
    settings = ["run_dir=run", "trainer.max_steps=50", "trainer.val_check_interval=2"]
    clone(*settings, "model.optimizer.lr=0.0")
    assert list(metric("run", "val/loss")) == [2, 4, 6, 8]


def test_a_skipped_step_leaves_the_running_covariance_intact(monkeypatch):
    decode = Kokoro.decode
    failures = [torch.nan]

    def fail_once(network, *arguments, **options):
        audio = decode(network, *arguments, **options)
        return audio * failures.pop() if network.training and failures else audio

    monkeypatch.setattr(Kokoro, "decode", fail_once)
    clone("run_dir=run", "trainer.max_steps=3")
    error = load_weights("run")["spectral_losses.covariance_error"]
    assert not failures
    assert error.isfinite().all()
    assert error.any()


def test_learning_rate_factors_choose_what_trains():
    clone("run_dir=run", "model.lr_factors.prosody=0")
    base = load_weights("base")
    changed = set()
    for name, tensor in load_weights("run").items():
        name = name.removeprefix("network.")
        before = base.get(f"generator.{name}")
        is_folded = ".source_block." in name and ".norm." in name
        if before is not None and not is_folded and not torch.equal(tensor, before):
            part = name.partition(".")[0]
            changed.add(name.partition(".norm.")[2] if part == "generator" else part)
    assert changed == {"styles", "text_encoder", "decoder", "bias"}


def test_two_ranks_train_as_one_with_accumulation():
    common = merge_overrides(DEFAULTS, ["model.loss_weights.covariance=0", "model.crop_seconds=30"])
    run([*TRAIN, *common, "run_dir=two", "trainer.devices=2", "trainer.log_every_n_steps=1"])
    command(
        "train",
        *common,
        "run_dir=one",
        "trainer.accumulate_grad_batches=2",
        "trainer.log_every_n_steps=1",
    )
    # The prosody's losses draw no noise.
    for name in ("train/duration", "train/energy", "val/pitch"):
        assert metric("two", name) == pytest.approx(metric("one", name), rel=1e-3)


def test_mixed_precision_trains():
    clone("run_dir=run", "trainer.precision=bf16-mixed")
    assert np.isfinite(metric("run", "val/loss")[2])


@pytest.mark.parametrize("precision", ["32-true", "16-mixed"])
def test_clone_trains_and_speaks_on_a_simulated_gpu(precision, monkeypatch):
    monkeypatch.setattr(SingleDeviceStrategy, "root_device", property(lambda _: DEVICE))
    monkeypatch.setattr("lt_tts.training.plan.find_first_device", lambda _: DEVICE)
    with SimulatedGpu():
        clone("run_dir=run", f"trainer.precision={precision}", "samples.count=1")
        audio = load("run", device=DEVICE).speak("Hi.")
    assert np.isfinite(metric("run", "val/loss")[2])
    assert audio.shape == load("run").speak("Hi.").shape


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_clone_trains_on_a_gpu_and_resumes_on_the_cpu(precision):
    clone("run_dir=run", "trainer.accelerator=cuda", f"trainer.precision={precision}")
    clone("run_dir=run", "trainer.max_steps=3")
    assert np.isfinite([metric("run", "val/loss")[step] for step in (2, 3)]).all()


def test_recordings_that_kokoro_cannot_learn_from_are_listed():
    samples, rate = soundfile.read("me/demo_01.wav")
    add_recording("long", np.resize(samples, 29 * rate), rate, "the quick brown fox, " * 24)
    padded = np.pad(samples[rate // 2 : rate], (0, 3 * rate))
    add_recording("cut", padded, rate, "Most of these many words are missing from the recording.")
    warnings = clone("run_dir=run").err
    assert "at most 510 phonemes at once: long" in warnings
    assert "do not seem to say their texts: cut" in warnings


def test_unsupported_requests_are_refused(vits, offline):
    Path("two").mkdir()
    rows = [f"../me/demo_0{number}.wav|{'ab'[number % 2]}|Hello there." for number in range(1, 6)]
    Path("two/metadata.csv").write_text("\n".join(rows))
    for overrides, message in [
        ([f"init_from={vits}"], "is not a Kokoro voice"),
        (["data.path=two", "data.columns=[id,speaker,text]"], "Give it one speaker's recordings"),
        (["data.mel.n_mels=20"], "Leave data.mel out"),
        (["data.text.language=de"], "Kokoro cannot read the language 'de'"),
        (["init_from=null", "data.text.language=de"], "Kokoro cannot read the language 'de'"),
        (["init_from=null"], "Hugging Face Hub"),
        (["data.text.phonemes=false"], "Kokoro reads phonemes"),
        (["+model.lr_factors.stile=1"], "Did you mean style?"),
        (["model.crop_seconds=0"], "model.crop_seconds must be"),
    ]:
        assert message in clone(*overrides, status=2).err
