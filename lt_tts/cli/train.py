"""`lt-tts train`."""

from collections.abc import Sequence

from lt_tts.training.api import run_command


def run(arguments: Sequence[str]) -> int:
    return run_command(arguments)[0]
