"""The entry point of `lt-tts`, and the arguments that its commands share."""

import pkgutil
import re
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from lt_tts.errors import UserError, suggest_choice
from lt_tts.runtime import freeze_imports, keep_freed_memory, limit_shape_caches
from lt_tts.terminal import run_reporting_errors

COMMANDS = {
    "studio": "record, review, train and hear your own voice in the browser",
    "prepare": "cut long recordings into a corpus of clips with their text",
    "train": "train a model; takes Hydra overrides such as model=melgan data.path=FOLDER",
    "speak": "read text aloud with a trained voice",
    "serve": "serve voices over OpenAI's speech API and Home Assistant's Wyoming",
    "vocode": "turn audio files or .npy mels into audio with a trained vocoder or codec",
    "transcribe": "transcribe audio files with a trained recognizer",
    "classify": "identify the speaker or the class of audio files with a trained classifier",
    "evaluate": "score models on held-out recordings, and write a page for listening",
    "check": "summarize a corpus, and list its problems",
    "export": "write a model as safetensors, ONNX or another format",
    "import": "convert another project's voice or vocoder to an exported folder",
}
LEXICON_HELP = "rows of word|respelling or word|/phonemes/"

# Any other command is the function `run` in the module that is named after it.
_ENTRY_POINTS = {
    "transcribe": "lt_tts.cli.recognition:transcribe",
    "classify": "lt_tts.cli.recognition:classify",
    "import": "lt_tts.cli.import_:run",
}
_MODEL_HELP = (
    "a run folder, a .ckpt file, an exported folder, a published voice or a Hugging Face Hub id"
)
_LONG_FLAG = re.compile(r"(--[A-Za-z][\w-]*)(=.*)?", re.DOTALL)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or in `sys.argv`, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print("usage: lt-tts COMMAND [--help] ...\n")
        for name, summary in COMMANDS.items():
            print(f"  {name:12}{summary}")
        return 0
    return run_reporting_errors(lambda: _run_command(arguments[0], arguments[1:]))


def _run_command(name: str, arguments: Sequence[str]) -> int:
    if name not in COMMANDS:
        raise UserError(f"There is no command {name!r}. {suggest_choice(name, COMMANDS)}")
    keep_freed_memory()
    if name in ("speak", "serve"):
        limit_shape_caches()
    # Only the chosen command is imported, so that inference starts without Lightning.
    with freeze_imports():
        run = pkgutil.resolve_name(_ENTRY_POINTS.get(name, f"lt_tts.cli.{name}:run"))
    return run(list(arguments))


def build_parser(command: str, models: str | None = None, device: bool = True) -> ArgumentParser:
    """Return the parser of a command that takes a MODEL.

    Args:
        command: The command's name.
        models: `"+"` if it takes several, which are then stored as `models` instead of `model`.
        device: Whether it has the `--device` option.
    """
    parser = ArgumentParser(f"lt-tts {command}", description=COMMANDS[command])
    destination = "models" if models else "model"
    parser.add_argument(destination, metavar="MODEL", nargs=models, help=_MODEL_HELP)
    parser.add_argument("--trust", action="store_true", help="allow networks from outside lt_tts")
    if device:
        parser.add_argument("--device", default="cpu", help="such as cpu (the default) or cuda")
    return parser


def add_overwrite_option(parser: ArgumentParser) -> None:
    """Add `--overwrite`, which every command with `-o` has."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that this command did not write, or that were edited since",
    )


def user_path(text: str) -> Path:
    """Convert an argument to a path, expanding a `~` that the shell has left alone."""
    return Path(text).expanduser()


def known_flags(parser: ArgumentParser) -> list[str]:
    """Return the flags that `parser` accepts."""
    return [flag for action in parser._actions for flag in action.option_strings]


def unknown_flags(parser: ArgumentParser, arguments: Sequence[str]) -> list[str]:
    """Return the long flags in `arguments` that `parser` does not have.

    A model can declare flags of its own, which are known only once it has been loaded. A command
    therefore adds these to its parser provisionally, and checks them against the model later.
    """
    flags: list[str] = []
    for argument in arguments:
        if argument == "--":
            break
        match = _LONG_FLAG.fullmatch(argument)
        if match and match[1] not in [*known_flags(parser), *flags]:
            flags.append(match[1])
    return flags
