"""Choosing a subcommand, and turning a user's mistake into a few lines and exit status 2."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword
from pathlib import Path

from lt_tts.errors import UserError, suggestion
from lt_tts.runtime import keep_freed_memory, lasting_imports
from lt_tts.terminal import reporting_errors

COMMANDS = {
    "prepare": "cut long recordings into a corpus of clips with their text",
    "train": "train a model; takes Hydra overrides such as model=melgan data.path=FOLDER",
    "speak": "read text aloud with a trained voice",
    "serve": "answer OpenAI's speech route and Home Assistant's Wyoming with voices",
    "vocode": "turn audio files or .npy mels into audio with a trained vocoder",
    "transcribe": "write down what is said in audio files, with a trained recogniser",
    "classify": "name the speaker or the class of audio files, with a trained classifier",
    "evaluate": "score models on recordings that are new to them, and write a page for listening",
    "check": "list what a corpus holds, and what is wrong with it",
    "export": "write a model's weights as safetensors, and as ONNX",
    "import": "turn a Piper voice or another project's vocoder into an exported folder",
}
_MODEL_HELP = (
    "a run folder, a .ckpt file, an exported folder, a Piper voice or a Hugging Face Hub id"
)
LEXICON_HELP = "rows of word|respelling or word|/phonemes/"


def parser_for(command: str, models: str | None = None, device: bool = True) -> ArgumentParser:
    """For a command that takes a MODEL, or with `models="+"` several."""
    parser = ArgumentParser(f"lt-tts {command}", description=COMMANDS[command])
    name = "models" if models else "model"
    parser.add_argument(name, metavar="MODEL", nargs=models, help=_MODEL_HELP)
    parser.add_argument("--trust", action="store_true", help="allow networks from outside lt_tts")
    if device:
        parser.add_argument("--device", default="cpu", help="such as cpu (the default) or cuda")
    return parser


def add_overwrite_option(parser: ArgumentParser) -> None:
    """Every command that has -o has this option."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that this command did not write, or that were edited since",
    )


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: lt-tts COMMAND [--help] ...\n")
        print("\n".join(f"  {name:12}{summary}" for name, summary in COMMANDS.items()))
        return 0

    def run() -> int:
        if command not in COMMANDS:
            raise UserError(f"There is no command {command!r}. {suggestion(command, COMMANDS)}")
        keep_freed_memory()
        with lasting_imports():
            module = import_module(f"lt_tts.cli.{command}{'_' * iskeyword(command)}")
        return module.run(rest)

    return reporting_errors(run)
