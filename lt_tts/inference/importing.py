"""Other projects' vocoders, as lt_tts's networks and mel settings. Internal."""

from pathlib import Path

from torch import nn

from lt_tts.artifacts.import_source import Converted, Source
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import build_network, with_defaults
from lt_tts.artifacts.weights import fold
from lt_tts.audio import MelTransform
from lt_tts.errors import UserError, abridged
from lt_tts.models.hifigan import importer as hifigan
from lt_tts.models.parallel_wavegan import importer as parallel_wavegan
from lt_tts.models.vocos import importer as vocos

_PROJECTS = (hifigan, parallel_wavegan, vocos)


def import_vocoder(
    file: Path, config: Path | None, statistics: Path | None
) -> tuple[ModelInfo, nn.Module]:
    """The vocoder's description, and its generator with folded weights."""
    source = Source(file, config, statistics)
    project = next((each for each in _PROJECTS if each.recognises(source.weights)), None)
    if project is None:
        raise UserError(
            f"{file} is not a generator of HiFi-GAN, BigVGAN, ParallelWaveGAN or Vocos: it holds "
            f"{abridged(source.weights, 4) or 'no weights'}. Of HiFi-GAN's two files, give the g_*."
        )
    try:
        converted: Converted = project.convert(source)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        fault = f"has no {error}" if isinstance(error, KeyError) else f"cannot be used ({error})"
        raise UserError(
            f"{source.config_path} {fault}. Give the config that {file.name} was trained with."
        ) from error
    if statistics and converted.statistics is None:
        raise UserError(f"{converted.project} takes no statistics. Leave out --stats.")
    description = with_defaults(converted.generator)
    generator = fold(build_network(str(source.config_path), description, trust=False))
    _load(generator, converted, source)
    MelTransform(converted.mel)  # which refuses settings with empty bins
    info = ModelInfo(
        kind="vocoder",
        imported_from=converted.project,
        networks={"generator": description},
        mel=converted.mel,
        mel_statistics=converted.statistics,
    )
    return info, generator


def _load(generator: nn.Module, converted: Converted, source: Source) -> None:
    """Every weight of the file must find a place, and every place a weight."""
    own, left, found = generator.state_dict(), dict(source.weights), {}
    faults = []
    for name, place in own.items():
        theirs = converted.name_of(name)
        values = left.pop(theirs, None)
        if values is None:
            faults.append(f"{theirs} is missing")
        elif values.squeeze().shape != place.squeeze().shape:
            faults.append(f"{theirs} is {list(values.shape)}, not {list(place.shape)}")
        else:
            found[name] = values.reshape(place.shape)
    faults += [f"{name} has no place" for name in left if not converted.unused.search(name)]
    if faults:
        raise UserError(
            f"{source.path} does not fit {source.config_path}: {abridged(faults, 3)}. Give the "
            "config that it was trained with."
        )
    if broken := [converted.name_of(name) for name, w in found.items() if not w.isfinite().all()]:
        raise UserError(f"{source.path} holds NaN in {abridged(broken, 3)}. Try an earlier one.")
    generator.load_state_dict(found)
