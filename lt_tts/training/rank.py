"""The main program of each process that `lt_tts.training.launch` starts.

Its argument is a file that the launcher has written, with the config and the user's command line.
"""

import os
import pickle
import sys
import threading
import traceback
from pathlib import Path

from lt_tts.runtime import freeze_imports
from lt_tts.terminal import USER_ERROR, run_reporting_errors


def _exit_with_launcher() -> None:
    """Exit when standard input closes, which it does even if the launcher is killed."""
    os.read(0, 1)
    os._exit(1)


def _run() -> int:
    threading.Thread(target=_exit_with_launcher, daemon=True).start()
    job = Path(sys.argv[1]).read_bytes()
    with freeze_imports():
        from lt_tts.training.job import train

    # Dashboards record the command from `sys.argv`.
    config, sys.argv = pickle.loads(job)
    return train(config)


if __name__ == "__main__":
    try:
        status = run_reporting_errors(_run)
    except Exception:
        traceback.print_exc()
        status = 1
    if status in (1, USER_ERROR):
        # An ordinary exit closes NCCL's process group, which would wait for the other ranks.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
