"""One process of a supervised job: `python -m lt_tts.training.rank CONFIG.json`."""

import json
import os
import sys
import threading
import traceback
from pathlib import Path

from lt_tts.runtime import lasting_imports
from lt_tts.terminal import reporting_errors


def _end_with_launcher(pipe: int) -> None:
    """A killed launcher cannot end its ranks, but its end of their standard input closes."""
    os.read(pipe, 1)
    os._exit(1)


def _run() -> int:
    threading.Thread(target=_end_with_launcher, args=(0,), daemon=True).start()
    job = json.loads(Path(sys.argv[1]).read_text())
    sys.argv = job["argv"]  # dashboards record the command from it
    with lasting_imports():
        from lt_tts.training.job import train

    return train(job["config"])


if __name__ == "__main__":
    try:
        status = reporting_errors(_run)
    except Exception:
        traceback.print_exc()
        status = 1
    if status in (1, 2):  # an ordinary exit closes NCCL's group, which waits for the other ranks
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
