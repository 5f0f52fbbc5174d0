"""The environment and the fixtures that all tests share."""

import hashlib
import logging
import os
import signal
import sys
from pathlib import Path

import pytest

# Set these before wandb or torch is imported. Every process that a test starts inherits them.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1")
os.environ["HF_HUB_OFFLINE"] = "1"
# Without cached bytecode, each of those processes would compile lt_tts again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
if sys.platform == "linux":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
# Two workers that compile librosa into one numba cache at the same time can corrupt it, after which
# `librosa.yin` crashes every process that calls it. Each worker therefore has a cache of its own.
os.environ["NUMBA_CACHE_DIR"] = str(
    Path(__file__).parent / "__pycache__" / "numba" / os.environ.get("PYTEST_XDIST_WORKER", "gw0")
)

import torch
from filelock import FileLock
from hypothesis import is_hypothesis_test

from tests.cli.commands import train
from tests.ranks import Ranks
from tests.recognition import LEARNING_OVERRIDES, train_recognition
from tests.vits import train_vits
from tests.vocoders import train_vocoder
from tests.voices import tone_corpus, train_voice

# A pytest plugin may have imported torch before the variable above was set.
torch.set_num_threads(1)
# A shell makes a background job ignore SIGINT, which the commands under test would inherit.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# `make test-fast` runs the first case of each test in these folders, unless the test is expensive.
FAST_FOLDERS = {"engine", "networks", "text", "data", "inference"}
EXPENSIVE_MARKERS = {"slow", "peers", "gpu"}
# These fixtures start processes or train for many steps.
EXPENSIVE_FIXTURES = {"two_ranks", "voices", "recognition", "vits"}
# Tests with these words in their names start processes or run torch.compile.
EXPENSIVE_WORDS = {"ranks", "compile", "compiled", "memory"}


def is_expensive(item):
    """Return whether a test probably takes several seconds."""
    markers = {marker.name for marker in item.iter_markers()}
    return bool(
        EXPENSIVE_MARKERS.intersection(markers)
        or EXPENSIVE_FIXTURES.intersection(item.fixturenames)
        or EXPENSIVE_WORDS.intersection(item.originalname.split("_"))
        or is_hypothesis_test(item.function)
    )


@pytest.hookimpl(tryfirst=True)  # The markers must be in place before `-m` is applied.
def pytest_collection_modifyitems(items):
    """Mark a cross-section of the tests `fast`, in addition to those that mark themselves."""
    folders = [Path(__file__).parent / name for name in FAST_FOLDERS]
    selected = set()
    for item in items:
        if item.function in selected or is_expensive(item):
            continue
        if any(item.path.is_relative_to(folder) for folder in folders):
            selected.add(item.function)
            item.add_marker("fast")


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """Keep caches and wandb's files out of the user's home folder."""
    home = tmp_path_factory.mktemp("home")
    for name in ("LT_TTS_CACHE", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        os.environ[name] = str(home / name.lower())


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    """Run each test in an empty working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _seeded():
    """Seed torch, so that a test's random inputs do not depend on the tests before it."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _library_logging():
    """Reset the logger that the command line configures, so that `caplog` works in later tests."""
    yield
    log = logging.getLogger("lt_tts")
    log.handlers = []
    log.propagate = True
    log.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def two_ranks():
    """Start two processes in one process group, which tests can run functions on."""
    with Ranks(2) as ranks:
        yield ranks


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Return the folder of a tiny MelGAN's finished run. Tests must not modify it."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    options = ("data.mel=parallel_wavegan", "model.generator_update.average_decay=0.5")
    train(f"run_dir={folder}", "samples.count=1", "model.generator_optimizer.lr=0.01", *options)
    return folder


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """Return a synthetic corpus in which each letter is spoken as a tone."""
    return tone_corpus(tmp_path_factory.mktemp("corpus") / "tones")


@pytest.fixture(scope="session")
def voices(tmp_path_factory, tones):
    """Return a function from a voice recipe to its run on `tones`. Tests must not modify it."""
    home = tmp_path_factory.mktemp("voices")

    def get_run(model):
        if not (home / model).exists():
            steps = 300 if model == "tacotron2" else 250
            train_voice(
                model,
                f"data.path={tones}",
                f"run_dir={home / model}",
                f"trainer.max_steps={steps}",
                f"model.update.schedule.length={steps}",
                "trainer.log_every_n_steps=5",
                "samples.count=1",
                'samples.texts=["bad, cab"]',
            )
        return home / model

    return get_run


@pytest.fixture(scope="session")
def vocoders(tmp_path_factory):
    """Return a function from a vocoder recipe to its four-step run. Tests must not modify it."""
    home = tmp_path_factory.mktemp("vocoders")

    def get_run(model):
        if not (home / model).exists():
            train_vocoder(model, f"run_dir={home / model}", "trainer.max_steps=4")
        return home / model

    return get_run


@pytest.fixture(scope="session")
def recognition(tmp_path_factory):
    """Return a function from `rnnt` or `speaker_id` to its run. Tests must not modify it."""
    home = tmp_path_factory.mktemp("recognition")
    corpus = tone_corpus(home / "tones", count=120)
    (home / "test.txt").write_text("".join(f"u{number}\n" for number in range(12)))

    def get_run(model):
        if not (home / model).exists():
            data = f"data.path={corpus}", f"data.test_ids={home / 'test.txt'}"
            train_recognition(model, *data, f"run_dir={home / model}", *LEARNING_OVERRIDES[model])
        return home / model

    return get_run


@pytest.fixture(scope="session")
def vits(tmp_path_factory, tones):
    """Return the folder of a two-speaker VITS's finished run. Tests must not modify it."""
    folder = tmp_path_factory.mktemp("vits") / "run"
    train_vits(f"data.path={tones}", f"run_dir={folder}", "trainer.max_steps=6", "samples.count=1")
    return folder


@pytest.fixture
def shared_traces(tmp_path_factory, monkeypatch):
    """Trace an ONNX graph with given weights once in a run. Every export is still checked."""
    import onnx

    from lt_tts.inference import onnx_export

    trace = onnx_export._trace
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent

    def trace_once(graph, report_progress):
        digest = hashlib.sha256(type(graph).__name__.encode())
        for weights in graph.state_dict().values():
            digest.update(weights.numpy().tobytes())
        path = folder / f"{digest.hexdigest()}.onnx"
        with FileLock(f"{path}.lock"):
            if not path.exists():
                onnx.save(trace(graph, report_progress), path)
        return onnx.load(path)

    monkeypatch.setattr(onnx_export, "_trace", trace_once)


@pytest.fixture
def online(monkeypatch):
    """Allow a test to download from the Hugging Face Hub."""
    from huggingface_hub import constants

    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)


@pytest.fixture
def offline(monkeypatch):
    """Simulate a machine with no network and an empty Hugging Face cache."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "hub")
