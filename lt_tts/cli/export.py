"""The `lt-tts export` command. Each exporter that the model's network declares is a flag."""

import argparse
import logging
from collections.abc import Sequence

from lt_tts.artifacts.registry import registered_networks
from lt_tts.cli.main import (
    add_overwrite_option,
    build_parser,
    unknown_flags,
    user_path,
)
from lt_tts.files.ownership import Owner
from lt_tts.inference.exporting import available_exporters, export_model
from lt_tts.inference.onnx_export import ONNX_EXPORTER

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    parser = build_parser("export", device=False)
    parser.epilog = "A network from outside lt_tts adds a flag for each of its own exporters."
    parser.allow_abbrev = False
    parser.add_argument("-o", "--output", metavar="DIR", type=user_path, required=True)
    add_overwrite_option(parser)
    for name, description in _describe_shipped_formats().items():
        _add_format_flag(parser, f"--{name}", description)
    for flag in unknown_flags(parser, arguments):
        _add_format_flag(parser, flag, argparse.SUPPRESS)
    options = parser.parse_args(arguments)

    owner = Owner("export", options.overwrite)
    formats = options.formats or ()
    export_model(options.model, options.output, owner, formats=formats, trust=options.trust)
    log.info("Wrote %s, which any command takes as a MODEL.", options.output)
    return 0


def _describe_shipped_formats() -> dict[str, str]:
    descriptions = {"onnx": ONNX_EXPORTER.description}
    for network_class in registered_networks().values():
        for name, exporter in available_exporters(network_class).items():
            descriptions.setdefault(name, f"{network_class.__name__}: {exporter.description}")
    return descriptions


def _add_format_flag(parser: argparse.ArgumentParser, flag: str, description: str) -> None:
    parser.add_argument(
        flag, action="append_const", dest="formats", const=flag.removeprefix("--"), help=description
    )
