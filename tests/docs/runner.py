"""Run the code blocks of a page in order, the way a reader would, but with tiny models.

Every block is handled by its language, and every shell command by its program. Anything that has
no handler is an error, so no part of a page can be skipped by accident.
"""

import argparse
import io
import itertools
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

import lt_tts
from lt_tts.cli.main import main
from tests.cli.commands import ROOT, Process
from tests.recipes import tiny_recipe
from tests.studio.client import StudioProcess
from tests.vits import tiny_vits

DOCUMENTED_SERVER = "http://127.0.0.1:8000"

# These come after a command's own overrides. Hydra still applies the earlier ones, so a misspelled
# key is an error even if it is one of these.
SHORT_RUN = [
    "trainer.accelerator=cpu",
    "trainer.devices=1",
    "trainer.num_nodes=1",
    "trainer.max_steps=2",
    "trainer.num_sanity_val_steps=0",
    "samples.count=0",
]
NO_PRETRAINED_METRICS = "scores.names=[]"
# The recipes that are too large to run as they are, and the keys that shrink them.
LARGE_MODELS = {"melgan", "melgan_stft", "hifigan", "vocos", "codec", "fastspeech2", "tacotron2"}
SIZE_KEYS = (
    "model.generator",
    "model.network",
    "model.discriminators",
    "model.scores",
    "data.batch_size",
    "data.segment_length",
    "data.max_evaluation_seconds",
)


class Runner:
    """Runs code blocks in the current folder. Python blocks share one namespace.

    Args:
        monkeypatch: Undoes the page's `cd` and `export` commands when the test ends.
    """

    def __init__(self, monkeypatch):
        self.namespace = {"__name__": "__main__"}
        self._monkeypatch = monkeypatch
        self._script = ""
        self._server_url = None
        self._servers = ExitStack()
        self._programs = {
            "lt-tts": self._run_lt_tts,
            "python": self._run_python_script,
            "torchrun": self._run_torchrun,
            "srun": self._run_srun,
            "cd": self._change_folder,
            "export": self._export_python_path,
            # These are checked but not run. Their docstrings say why.
            "pip": check_pip,
            "make": check_make,
            "pytest": check_pytest,
        }
        for name in ("train", "build"):
            monkeypatch.setattr(lt_tts, name, _with_tiny_model(getattr(lt_tts, name)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._servers.close()

    def only_parse_commands(self):
        """From now on, compose the configs and parse the flags of `lt-tts`, but run nothing."""
        self._programs["lt-tts"] = check_lt_tts

    def run_page(self, page):
        """Run every block of `page`. An error gets a note that says which block raised it."""
        for block in page.blocks:
            try:
                self._run_block(block)
            except BaseException as error:
                error.add_note(f"In the code block at {page.path}:{block.line}")
                raise

    def run_shell(self, code):
        """Run the commands in `code`, and return what the last one printed."""
        # Earlier blocks are expanded again, because they may have set variables.
        already_run = len(expand_commands(self._script, self._programs))
        self._script += f"{code}\n"
        output = None
        for program, *arguments in expand_commands(self._script, self._programs)[already_run:]:
            output = self._programs[program](arguments)
        return output

    def _run_block(self, block):
        if block.title:
            Path(block.title).write_text(block.code, "utf-8")
        elif block.language == "bash":
            self.run_shell(block.code)
        elif block.language == "console":
            prompt, _, expected = block.code.partition("\n")
            output = self.run_shell(prompt.removeprefix("$ "))
            assert output == expected, f"The page shows other output than this:\n{output}"
        elif block.language == "python":
            self._run_python(block.code)
        else:
            raise AssertionError(
                f"A {block.language!r} block cannot be run. Mark it as bash, console or python. If "
                'it shows a file, add title="PATH" and a later command that reads the file.'
            )

    def _run_python(self, code):
        for url in re.findall(r"https?://[^/\"']+", code):
            assert url == DOCUMENTED_SERVER, f"A code block may not contact {url}."
            assert self._server_url, "This block needs an earlier `lt-tts serve`."
            code = code.replace(url, self._server_url)
        code = re.sub(r"max_steps=\d{4,}", "max_steps=2", code)
        exec(code, self.namespace)

    def _run_lt_tts(self, arguments):
        name, *rest = arguments
        if name == "train":
            return run_training(rest)
        if name == "serve":
            return self._start_server(rest)
        if name == "studio":
            return start_studio(rest)
        if name == "evaluate":
            return run_lt_tts(*arguments, "--limit", "2")
        if name == "check" and rest == ["interviews"]:  # this corpus shows what problems look like
            return run_lt_tts(*arguments, status=1)
        return run_lt_tts(*arguments)

    def _start_server(self, arguments):
        """Start a real server, but always on free ports of the loopback address."""
        self._servers.close()
        addresses = ["--host", "127.0.0.1", "--port", "0"]
        if "--wyoming-port" in arguments:
            addresses += ["--wyoming-host", "127.0.0.1", "--wyoming-port", "0"]
        server = Process([sys.executable, "-m", "lt_tts", "serve", *arguments, *addresses])
        self._servers.enter_context(server)

        def find_url():
            return re.search(r"(http://127\.0\.0\.1:\d+)/v1", server.output)

        server.wait_until(lambda: find_url() or server.popen.poll() is not None)
        assert server.popen.poll() is None, server.output
        self._server_url = find_url()[1]

    def _run_python_script(self, arguments):
        if arguments[0] == "train.py":
            run_training(arguments[1:])
        else:
            check_benchmark(arguments)

    def _run_torchrun(self, arguments):
        """Parse torchrun's flags and run its script here, because there is no second machine."""
        from torch.distributed.run import parse_args

        options = parse_args(arguments)
        self._run_python_script([options.training_script, *options.training_script_args])

    def _run_srun(self, arguments):
        """Run the command that follows srun's flags, which only SLURM could check."""
        program, *rest = itertools.dropwhile(lambda word: word.startswith("--"), arguments)
        self._programs[program](rest)

    def _change_folder(self, arguments):
        """Work in a copy of a folder of the repository."""
        [folder] = arguments
        self._monkeypatch.chdir(shutil.copytree(ROOT / folder, folder))

    def _export_python_path(self, arguments):
        [assignment] = arguments
        name, _, folder = assignment.partition("=")
        assert name == "PYTHONPATH"
        self._monkeypatch.syspath_prepend(Path(folder).absolute())


def expand_commands(script, programs):
    """Return the arguments of each command in `script`, after bash has expanded them.

    Nothing is executed. Each of `programs` is replaced by a function that prints its arguments,
    and any other program is not found.
    """
    preamble = ["set -eu", "PATH=/nonexistent", "NODE_RANK=0", "MASTER_ADDR=127.0.0.1"]
    for program in programs:
        preamble.append(f"{program}() {{ printf '%s\\0' {program} \"$@\"; printf '\\1'; }}")
    result = subprocess.run(
        ["bash", "-c", "\n".join([*preamble, script])], capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr
    return [words.split("\0")[:-1] for words in result.stdout.split("\1")[:-1]]


def run_lt_tts(*arguments, status=0):
    """Run `lt-tts` in this process and return its output. Its errors go to the real stderr."""
    with redirect_stdout(io.StringIO()) as output:
        actual_status = main(list(arguments))
    assert actual_status == status, "The captured stderr has the command's error."
    return output.getvalue()


def start_studio(arguments):
    """Start a real studio on a free port, and close it again once its page has loaded."""
    with StudioProcess(*arguments) as studio:
        assert "<title>lt-tts studio" in studio.client.http.get("/").text


def run_training(arguments):
    """Run `lt-tts train` with a tiny model."""
    if "--cfg" in arguments:
        return run_lt_tts("train", *arguments)
    if "-m" in arguments:
        # Each job of a sweep is a new process, so all are composed but only the first is run.
        jobs = expand_sweep([word for word in arguments if word != "-m"])
        for job in jobs:
            run_lt_tts("train", *job, "--cfg", "all")
        if "hydra/launcher=submitit_slurm" in arguments:  # there is no cluster to submit it to
            return None
        return run_lt_tts("train", "-m", *shrink(jobs[0]))
    if any(word.startswith("sweep=") for word in arguments):
        arguments = [*arguments, "hydra.sweeper.n_trials=1"]
    return run_lt_tts("train", *shrink(arguments))


def expand_sweep(overrides):
    """Return the overrides of each job in a sweep."""
    choices = []
    for text, override in zip(overrides, parse_overrides(overrides), strict=True):
        if override.is_sweep_override():
            key = override.get_key_element()
            choices.append([f"{key}={value}" for value in override.sweep_string_iterator()])
        else:
            choices.append([text])
    return [list(job) for job in itertools.product(*choices)]


def parse_overrides(overrides):
    """Parse overrides with Hydra. It cannot parse `~` in a path, which lt_tts quotes for it."""
    return OverridesParser.create().parse_overrides([text.replace("~/", "") for text in overrides])


def shrink(arguments):
    """Add overrides that make a training command run in about a second."""
    settings = dict(word.split("=", 1) for word in arguments if "=" in word)
    model = settings.get("model", None if "experiment" in settings else "melgan")
    sizes = []
    if model in LARGE_MODELS:
        for override in tiny_recipe(model, None):
            key = override.partition("=")[0]
            is_size = ".".join(key.split(".")[:2]) in SIZE_KEYS
            is_replaced = f"{key}._target_" in settings
            if is_size and not is_replaced:
                sizes.append(override)
    elif model == "vits_finetune":  # its generator has the sizes of the base voice
        sizes = [text for text in tiny_vits() if text.startswith("model.discriminators")]
        sizes += ["data.batch_size=1", "data.segment_length=2048", NO_PRETRAINED_METRICS]
    elif settings.get("experiment") == "clone":
        sizes = [NO_PRETRAINED_METRICS]
    elif settings.get("experiment") == "clone_kokoro":  # the stand-in texts may not be spoken
        sizes = [NO_PRETRAINED_METRICS, "model.check_texts=false", "model.max_minutes=0.05"]

    # The sizes go before the documented overrides, so that those win, and after any flags.
    first_override = next(index for index, word in enumerate(arguments) if "=" in word)
    logger = [] if "logger" in settings else ["logger=none"]
    flags = arguments[:first_override]
    return [*flags, *sizes, *arguments[first_override:], *SHORT_RUN, *logger]


def _with_tiny_model(function):
    return lambda *overrides: function(*shrink(overrides))


def check_pip(arguments):
    """Check the requested packages and extras. Installing would change the test's environment."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    match arguments:
        case ["install", "-e", target] if re.fullmatch(r"\.\[.+\]", target):
            assert set(target[2:-1].split(",")) <= set(project["optional-dependencies"])
        case ["install", package]:
            assert package in [re.match(r"[\w-]+", line)[0] for line in project["dependencies"]]
        case _:
            raise AssertionError(f"Cannot check `pip {' '.join(arguments)}`.")


def check_make(arguments):
    """Check the targets and variables. Running would build an environment and start these tests."""
    makefile = (ROOT / "Makefile").read_text("utf-8")
    for word in arguments:
        name, is_variable, _ = word.partition("=")
        pattern = rf"^{name} *\??=" if is_variable else rf"^{name}:"
        assert re.search(pattern, makefile, re.MULTILINE), f"The Makefile has no {name}."


def check_pytest(arguments):
    """Check that the test files exist. They are part of this test suite already."""
    for path in arguments:
        assert (ROOT / path).is_file(), f"There is no {path}."


class _ArgumentsParsed(BaseException):
    """Stops a script as soon as it has parsed its arguments."""


@contextmanager
def stop_after_parsing():
    """Expect the block to parse a command line, and leave it as soon as that succeeds."""

    def stopping(name):
        parse = getattr(argparse.ArgumentParser, name)

        def parse_and_stop(parser, *arguments):
            parse(parser, *arguments)
            raise _ArgumentsParsed

        return mock.patch.object(argparse.ArgumentParser, name, parse_and_stop)

    with stopping("parse_args"), stopping("parse_intermixed_args"), pytest.raises(_ArgumentsParsed):
        yield


def check_lt_tts(arguments):
    """Compose the config of each training job, or parse the flags of another command."""
    name, *rest = arguments
    if name == "train":
        for job in expand_sweep([word for word in rest if word != "-m"]):
            run_lt_tts("train", *job, "--cfg", "all")
        return
    with stop_after_parsing():
        main(arguments)


def check_benchmark(arguments):
    """Parse a benchmark's arguments. Running it would install other toolkits or take minutes."""
    if arguments[0] == "-m":
        _, module, *rest = arguments
    else:
        script, *rest = arguments
        module = script.removesuffix(".py").replace("/", ".")
    assert module.startswith("benchmarks."), f"Cannot run {module}."

    with mock.patch.object(sys, "argv", [module, *rest]):
        if module == "benchmarks.speed":  # it checks the names of its cases after argparse is done
            from benchmarks.speed.__main__ import parse_arguments

            parse_arguments()
            return
        with stop_after_parsing():
            runpy.run_module(module, run_name="__main__")
