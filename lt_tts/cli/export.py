"""`lt-tts export`."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from lt_tts.cli.main import COMMANDS, MODEL_HELP
from lt_tts.inference.exporting import export_model

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("lt-tts export", description=COMMANDS["export"])
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True)
    parser.add_argument("--onnx", action="store_true", help="also write and check ONNX graphs")
    parser.add_argument("--trust", action="store_true", help="allow networks from outside lt_tts")
    options = parser.parse_args(arguments)

    export_model(options.model, options.output.expanduser(), options.onnx, options.trust)
    log.info("Wrote %s, which any command takes as a MODEL.", options.output)
    return 0
