"""Run the code blocks of the README and of every page in docs/.

A page needs an entry in SETUPS only if it is slow, or if it uses files that `write_home` and
`write_inputs` do not provide.
"""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from tests.books.epubs import write_chapters
from tests.cli.commands import ROOT
from tests.docs import inputs
from tests.docs.pages import MANUAL, Page
from tests.docs.runner import Runner
from tests.kokoro_files import use_packaged_voices
from tests.preparing.readings import replace_models
from tests.studio.client import write_corpus


@dataclass(frozen=True)
class Setup:
    """What a page assumes that the reader already has.

    Args:
        recipes: Runs on ~/my_voice that the page uses without showing how to train them.
        writers: Functions that write more input files.
        prepares: Whether the page runs `lt-tts prepare`, whose pretrained models are replaced.
        uses_kokoro: Whether the page names Kokoro's published voices.
        only_parses: Whether the page's commands are only parsed, because other pages run the same.
        marks: The page's pytest marks.
    """

    recipes: Sequence[str] = ()
    writers: Sequence[Callable[[], None]] = ()
    prepares: bool = False
    uses_kokoro: bool = False
    only_parses: bool = False
    marks: Sequence[pytest.MarkDecorator] = ()


SLOW = [pytest.mark.slow]
# These pages download published models: Piper's voices, or those that `lt-tts evaluate` uses.
DOWNLOADS = [pytest.mark.peers]

SETUPS = {
    "README.md": Setup(prepares=True, marks=DOWNLOADS),
    "books.md": Setup(
        writers=[partial(write_chapters, {"The Lamp": "It is 1984."})], marks=DOWNLOADS
    ),
    "cloning.md": Setup(marks=DOWNLOADS),
    "codec.md": Setup(marks=SLOW),
    "data.md": Setup(writers=[inputs.write_faulty_corpus]),
    "direction.md": Setup(marks=DOWNLOADS),
    "evaluation.md": Setup(
        recipes=["model=hifigan", "model=vocos", "experiment=cpu_voice"], marks=DOWNLOADS
    ),
    "fine_tuning.md": Setup(writers=[inputs.write_pretrained_models], marks=[pytest.mark.peers]),
    "kokoro.md": Setup(uses_kokoro=True, marks=DOWNLOADS),
    "measurements.md": Setup(only_parses=True, marks=SLOW),
    "mixtures.md": Setup(writers=[inputs.write_mixture], marks=SLOW),
    "preparing.md": Setup(prepares=True),
    "scale.md": Setup(only_parses=True, marks=SLOW),
    "serving.md": Setup(recipes=["experiment=clone"], marks=DOWNLOADS),
    "studio.md": Setup(writers=[partial(write_corpus, "me", 8)], marks=DOWNLOADS),
    "text.md": Setup(recipes=["model=conv_voice"]),
    "training.md": Setup(marks=SLOW),
    "vits.md": Setup(marks=DOWNLOADS),
    "vocoders.md": Setup(recipes=["model=tacotron2"]),
    "voices.md": Setup(recipes=["model=melgan"]),
    "weights.md": Setup(
        recipes=["model=hifigan", "model=fastspeech2"],
        writers=[inputs.write_hifigan_checkpoint],
        marks=SLOW,
    ),
}


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """Return a folder of corpora that stands in for the reader's home folder."""
    folder = tmp_path_factory.mktemp("reader")
    inputs.write_home(folder)
    return folder


@pytest.fixture
def runner(home, monkeypatch):
    # Libraries keep using their real caches, which would be slow to rebuild.
    real_cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", real_cache)
    monkeypatch.setenv("HOME", str(home))
    inputs.write_inputs()
    modules = set(sys.modules)
    with Runner(monkeypatch) as runner:
        yield runner
    # A page may have imported a copy of the example project, which other tests must not get.
    for name in set(sys.modules) - modules:
        if name.partition(".")[0] == "my_project":
            del sys.modules[name]


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.name, marks=SETUPS.get(path.name, Setup()).marks)
        for path in MANUAL
        if Page(path).blocks
    ],
)
def test_code_blocks_run(path, runner, monkeypatch, request):
    setup = SETUPS.get(path.name, Setup())
    if setup.marks is DOWNLOADS:
        request.getfixturevalue("online")
    if setup.prepares:
        inputs.write_long_recordings()
        replace_models(monkeypatch)
    if setup.uses_kokoro:
        use_packaged_voices(monkeypatch)
        request.getfixturevalue("shared_traces")
    if setup.only_parses:
        runner.only_parse_commands()
    for write in setup.writers:
        write()
    for recipe in setup.recipes:
        runner.run_shell(f"lt-tts train {recipe} data.path=~/my_voice")
    runner.run_page(Page(path))


def test_engine_examples_learn(runner):
    runner.run_page(Page(ROOT / "docs/engine.md"))
    assert runner.namespace["task"].global_step == 100
    assert runner.namespace["gan"].global_step == 100
    assert runner.namespace["trainer"].callback_metrics["train/l1"] < 0.3


@pytest.mark.parametrize(
    ("language", "code", "message"),
    [
        ("bash", "lt-tts check ~/my_voice --audio-onyl", "--audio-onyl"),
        ("bash", "lt-tts chekc ~/my_voice", "chekc"),
        ("bash", "lt-tts train model=hifigan data.pth=~/my_voice", "data.pth"),
        ("bash", "lt-tts train -m model=melgan,hifgan", "hifgan"),
        ("bash", "lt-tts train -m hydra/launcher=submitit_slurm hydra.launcher.gpu=4", "gpu"),
        ("bash", "srun --nodes=2 python train.py trainer.device=8", "trainer.device"),
        ("bash", "torchrun --nodes=2 train.py", "--nodes"),
        ("bash", "python benchmarks/scale.py --layuot tar", "--layuot"),
        ("bash", "python -m benchmarks.speed melgna", "melgna"),
        ("bash", 'pip install -e ".[server]"', "server"),
        ("bash", "make tests", "tests"),
        ("bash", "unknown-program", "command not found"),
        ("console", "$ lt-tts check ~/my_voice\nOutdated output", "other output"),
        ("python", "from lt_tts import GanModule", "GanModule"),
        ("python", 'url = "http://127.0.0.1:8000/v1"', "needs an earlier"),
        ("yaml", "key: value", "cannot be run"),
    ],
)
def test_mistake_in_block_fails(language, code, message, runner, capsys):
    Path("page.md").write_text(f"```{language}\n{code}\n```\n")
    with pytest.raises((AssertionError, ImportError, SystemExit)) as caught:
        runner.run_page(Page(Path("page.md")))
    assert caught.value.__notes__ == ["In the code block at page.md:1"]
    assert message in f"{caught.value}{capsys.readouterr().err}"
