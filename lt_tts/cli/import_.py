"""`lt-tts import`."""

import argparse
import logging
import shlex
from collections.abc import Sequence

from lt_tts.artifacts.export_folder import ExportFolder
from lt_tts.cli.main import COMMANDS, add_overwrite_option, user_path
from lt_tts.errors import UserError
from lt_tts.files.ownership import Owner
from lt_tts.inference.exporting import export_model
from lt_tts.inference.importing import import_vocoder
from lt_tts.models.vits.piper import importer as piper
from lt_tts.training.recipes import nearest_recipe

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("lt-tts import", description=COMMANDS["import"])
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="a Piper voice (piper:NAME, .onnx or .ckpt), or a vocoder from HiFi-GAN, BigVGAN, "
        "ParallelWaveGAN or Vocos",
    )
    add("--config", metavar="FILE", type=user_path, help="its config, if that is not beside it")
    add("--stats", metavar="FILE", type=user_path, help="ParallelWaveGAN's statistics, likewise")
    add("-o", "--output", metavar="DIR", type=user_path, required=True)
    add_overwrite_option(parser)
    options = parser.parse_args(arguments)

    owner = Owner("import", options.overwrite)
    if options.file.startswith(piper.hub.SCHEME) or piper.is_voice(user_path(options.file)):
        return _import_voice(options, owner)
    inputs = filter(None, [user_path(options.file), options.config, options.stats])
    destination = ExportFolder(options.output, owner, inputs)
    info, generator = import_vocoder(user_path(options.file), options.config, options.stats)
    destination.write(info, 0, generator)
    description, mel = info.networks["generator"], info.mel_config
    log.info(
        "Wrote %s: %s's %s, %s parameters, for %d mel bins at %d Hz.",
        *(options.output, info.imported_from, description["name"]),
        *(f"{sum(p.numel() for p in generator.parameters()):,}", mel.n_mels, mel.sample_rate),
    )
    overrides = [*nearest_recipe(description, mel.hop_length), f"init_from={options.output}"]
    log.info("To use it: lt-tts vocode %s some.wav -o out", shlex.quote(str(options.output)))
    log.info("To fine-tune it: lt-tts train %s data.path=FOLDER", shlex.join(overrides))
    return 0


def _import_voice(options: argparse.Namespace, owner: Owner) -> int:
    if options.config or options.stats:
        raise UserError("A Piper voice's config lies beside it. Leave out --config and --stats.")
    export_model(options.file, options.output, onnx=False, trust=False, owner=owner)
    folder = shlex.quote(str(options.output))
    log.info("Wrote %s", options.output)
    log.info('To use it: lt-tts speak %s "Hello there." -o speech.wav', folder)
    log.info(
        "To make it yours: lt-tts train experiment=clone init_from=%s data.path=FOLDER", folder
    )
    return 0
