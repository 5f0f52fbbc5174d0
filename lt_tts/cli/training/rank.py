"""One process of a supervised job: `python -m lt_tts.cli.training.rank CONFIG.json`."""

import json
import sys
from pathlib import Path

from lt_tts.cli.main import reporting_errors
from lt_tts.cli.startup import lasting_imports
from lt_tts.cli.training.launch import end_with_parent


def _run() -> int:
    end_with_parent()
    config = json.loads(Path(sys.argv[1]).read_text())
    with lasting_imports():
        from lt_tts.cli.training.job import train

    return train(config)


if __name__ == "__main__":
    sys.exit(reporting_errors(_run))
