"""Import another project's vocoder as an lt_tts generator with its mel settings."""

import re
from pathlib import Path

from torch import nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import build_network, with_defaults
from lt_tts.artifacts.vocoder_importers import (
    Conversion,
    VocoderImporter,
    VocoderSource,
    vocoder_importers,
)
from lt_tts.artifacts.weights import find_non_finite, fold_parametrizations
from lt_tts.audio import MelTransform
from lt_tts.errors import UserError, format_list


def import_vocoder(
    file: Path, config: Path | None, statistics: Path | None
) -> tuple[ModelInfo, nn.Module]:
    """Return the description of the vocoder in `file`, and its generator with folded weights.

    Args:
        file: The generator's weights.
        config: Its config, or None to look next to `file`.
        statistics: Its mel statistics, or None to look next to `file`.
    """
    source = VocoderSource(file, config, statistics)
    importer = _choose_importer(source)
    try:
        conversion = importer.convert(source)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        problem = f"has no {error}" if isinstance(error, KeyError) else f"cannot be used ({error})"
        raise UserError(
            f"{source.config_path} {problem}. Give the config that {file.name} was trained with."
        ) from error
    if statistics and conversion.statistics is None:
        raise UserError(f"{conversion.project} takes no statistics. Leave out --stats.")

    description = with_defaults(conversion.generator)
    generator = build_network(str(source.config_path), description, trust=False)
    fold_parametrizations(generator)
    _load_weights(generator, conversion, source)
    MelTransform(conversion.mel)  # This refuses settings that leave a mel bin empty.
    info = ModelInfo(
        kind="vocoder",
        imported_from=conversion.project,
        networks={"generator": description},
        mel=conversion.mel,
        mel_statistics=conversion.statistics,
    )
    return info, generator


def importable_projects() -> str:
    """Return the projects whose vocoders can be imported, as a phrase."""
    *others, last = [name for importer in vocoder_importers() for name in importer.projects]
    return f"{', '.join(others)} or {last}"


def _choose_importer(source: VocoderSource) -> VocoderImporter:
    for importer in vocoder_importers():
        if any(name in source.weights for name in importer.marker_weights):
            return importer
    raise UserError(
        f"{source.path} is not a generator of {importable_projects()}: it holds "
        f"{format_list(source.weights, 4) or 'no weights'}. If the generator and the discriminator "
        "were saved separately, give the generator's file, such as g_02500000."
    )


def _load_weights(generator: nn.Module, conversion: Conversion, source: VocoderSource) -> None:
    """Load the source's weights strictly: none may be missing, unexpected or of another shape."""
    remaining = dict(source.weights)
    weights = {}
    mismatches = []
    for name, target in generator.state_dict().items():
        source_name = conversion.source_name(name)
        value = remaining.pop(source_name, None)
        if value is None:
            mismatches.append(f"{source_name} is missing")
        elif value.squeeze().shape != target.squeeze().shape:
            mismatches.append(f"{source_name} is {list(value.shape)}, not {list(target.shape)}")
        else:
            weights[name] = value.reshape(target.shape)
    for source_name in remaining:
        if not re.search(conversion.unused, source_name):
            mismatches.append(f"{source_name} is unexpected")
    if mismatches:
        raise UserError(
            f"{source.path} does not fit {source.config_path}: {format_list(mismatches, 3)}. Give "
            "the config that it was trained with."
        )

    non_finite = find_non_finite(weights)
    if non_finite:
        names = format_list(map(conversion.source_name, non_finite), 3)
        raise UserError(f"{source.path} holds NaN in {names}. Try an earlier one.")
    generator.load_state_dict(weights)
