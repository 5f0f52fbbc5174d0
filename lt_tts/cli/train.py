"""The `lt-tts train` command, whose arguments are parsed by Hydra."""

from collections.abc import Sequence

from lt_tts.training.api import run_command


def run(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command(arguments)[0]
