"""The `lt-tts import` command, which converts another project's model to an exported folder."""

import argparse
import logging
import shlex
from collections.abc import Sequence

from lt_tts.artifacts.export_folder import ExportFolder
from lt_tts.artifacts.models import ModelFormat, find_model_format, model_formats
from lt_tts.cli.main import COMMANDS, add_overwrite_option, user_path
from lt_tts.errors import UserError
from lt_tts.files.ownership import Owner
from lt_tts.inference.exporting import export_model
from lt_tts.inference.importing import import_vocoder, importable_projects
from lt_tts.training.recipes import find_nearest_recipe

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    options = _parse_arguments(arguments)
    owner = Owner("import", options.overwrite)
    model_format = find_model_format(options.file)
    if model_format:
        _import_voice(options, model_format, owner)
    else:
        _import_vocoder(options, owner)
    return 0


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("lt-tts import", description=COMMANDS["import"])
    voices = ", ".join(model_format.description for model_format in model_formats())
    parser.add_argument(
        "file", metavar="FILE", help=f"{voices}, or a vocoder from {importable_projects()}"
    )
    parser.add_argument(
        "--config", metavar="FILE", type=user_path, help="a vocoder's config, if not next to it"
    )
    parser.add_argument(
        "--stats", metavar="FILE", type=user_path, help="its mel statistics, if not next to it"
    )
    parser.add_argument("-o", "--output", metavar="DIR", type=user_path, required=True)
    add_overwrite_option(parser)
    return parser.parse_args(arguments)


def _import_voice(options: argparse.Namespace, model_format: ModelFormat, owner: Owner) -> None:
    if options.config or options.stats:
        raise UserError("A voice's config is read from next to it. Leave out --config and --stats.")
    export_model(options.file, options.output, owner, trust=False)
    folder = shlex.quote(str(options.output))
    log.info("Wrote %s", options.output)
    log.info('To use it: lt-tts speak %s "Hello there." -o speech.wav', folder)
    log.info(
        "To make it yours: lt-tts train %s init_from=%s data.path=FOLDER",
        model_format.fine_tuning_recipe,
        folder,
    )


def _import_vocoder(options: argparse.Namespace, owner: Owner) -> None:
    file = user_path(options.file)
    inputs = [path for path in (file, options.config, options.stats) if path]
    destination = ExportFolder(options.output, owner, inputs)
    info, generator = import_vocoder(file, options.config, options.stats)
    destination.write(info, 0, generator)

    description = info.networks["generator"]
    parameter_count = sum(parameter.numel() for parameter in generator.parameters())
    log.info(
        "Wrote %s: %s's %s, %s parameters, for %d mel bins at %d Hz.",
        options.output,
        info.imported_from,
        description["name"],
        f"{parameter_count:,}",
        info.mel_config.n_mels,
        info.mel_config.sample_rate,
    )
    overrides = find_nearest_recipe(description, info.mel_config.hop_length)
    fine_tuning = shlex.join([*overrides, f"init_from={options.output}"])
    log.info("To use it: lt-tts vocode %s some.wav -o out", shlex.quote(str(options.output)))
    log.info("To fine-tune it: lt-tts train %s data.path=FOLDER", fine_tuning)
