"""`lt-tts export`."""

import logging
from collections.abc import Sequence

from lt_tts.cli.main import add_overwrite_option, parser_for, user_path
from lt_tts.files.ownership import Owner
from lt_tts.inference.exporting import export_model

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    parser = parser_for("export", device=False)
    parser.add_argument("-o", "--output", metavar="DIR", type=user_path, required=True)
    parser.add_argument("--onnx", action="store_true", help="also write and check ONNX graphs")
    parser.add_argument("--piper", action="store_true", help="also write a VITS as Piper loads it")
    add_overwrite_option(parser)
    options = parser.parse_args(arguments)

    owner = Owner("export", options.overwrite)
    export_model(options.model, options.output, options.onnx, options.trust, options.piper, owner)
    log.info("Wrote %s, which any command takes as a MODEL.", options.output)
    return 0
