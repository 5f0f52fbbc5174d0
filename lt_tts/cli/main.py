"""Choosing a subcommand, and turning a user's mistake into a few lines and exit status 2."""

import sys
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword

from lt_tts.errors import UserError, suggestion
from lt_tts.startup import lasting_imports
from lt_tts.terminal import reporting_errors

COMMANDS = {
    "train": "train a model; takes Hydra overrides such as model=melgan data.path=FOLDER",
    "speak": "read text aloud with a trained voice",
    "vocode": "turn audio files or .npy mels into audio with a trained vocoder",
    "transcribe": "write down what is said in audio files, with a trained recogniser",
    "classify": "name the speaker or the class of audio files, with a trained classifier",
    "evaluate": "score models on recordings that are new to them, and write a page for listening",
    "check": "list what a corpus holds, and what is wrong with it",
    "export": "write a model's weights as safetensors, and as ONNX",
    "import": "turn another project's vocoder into an exported folder",
}
MODEL_HELP = "a run folder, a .ckpt file, an exported folder or a Hugging Face Hub id"
OVERWRITE_HELP = "replace audio files that lt_tts did not write"


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: lt-tts COMMAND [--help] ...\n")
        print("\n".join(f"  {name:12}{summary}" for name, summary in COMMANDS.items()))
        return 0

    def run() -> int:
        if command not in COMMANDS:
            raise UserError(f"There is no command {command!r}. {suggestion(command, COMMANDS)}")
        with lasting_imports():
            module = import_module(f"lt_tts.cli.{command}{'_' * iskeyword(command)}")
        return module.run(rest)

    return reporting_errors(run)
