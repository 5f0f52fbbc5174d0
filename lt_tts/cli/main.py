"""Choosing a subcommand, and turning a user's mistake into a few lines and exit status 2."""

import errno
import io
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from keyword import iskeyword

from lt_tts.cli.startup import lasting_imports
from lt_tts.errors import UserError, suggestion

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
USER_ERROR = 2

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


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


def reporting_errors(run: Callable[[], int]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a transcript may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("lt_tts")
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [_Terminal()]
    try:
        return run()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return USER_ERROR
    except OSError as error:  # from a library's own files, such as a dashboard's
        if error.errno not in _DISK_ERRORS:
            raise
        print(
            f"Error: {error.strerror}: {error.filename or 'a file of this command'}. Free some "
            "space or check the permissions, then run the same command again.",
            file=sys.stderr,
        )
        return USER_ERROR
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because the progress bar swaps both streams while it is drawn.
        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        if not getattr(record, "file_only", False):
            try:
                print(record.getMessage(), file=stream, flush=True)
            except (OSError, UnicodeError):
                self.handleError(record)  # a closed terminal must not end a run
