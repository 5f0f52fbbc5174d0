"""Read Kokoro's published weights and voices as a `Kokoro` model."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lt_tts.artifacts import export
from lt_tts.artifacts.checkpoint import FORMAT_VERSION, HEADER
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.models import ModelFormat
from lt_tts.artifacts.registry import with_defaults
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import UserError, require_path
from lt_tts.models.kokoro import hub, voices
from lt_tts.models.kokoro.frontend import KokoroFrontend
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.models.kokoro.names import SCHEME, KokoroName, parse_name
from lt_tts.models.kokoro.weights import is_weights_file, read_weights

#: Kokoro makes no mels. These have its sample rate and frames, for training and for pictures.
KOKORO_MEL = MelConfig(
    sample_rate=SAMPLE_RATE,
    n_fft=2048,
    hop_length=FRAME_LENGTH,
    win_length=1200,
    f_max=SAMPLE_RATE // 2,
)

_DEFAULT_LANGUAGE = "en-us"

log = logging.getLogger(__name__)


def build_base_model(
    styles: Tensor | np.ndarray, language: str, weights: Path | None = None
) -> ModelFile:
    """Return the published network with the given voice, in the structure of a checkpoint.

    Args:
        styles: The style vectors, of shape (rows, 256) or (256,).
        language: The language that the voice reads.
        weights: A local .onnx or .pth file. By default, the published ONNX file is downloaded.
    """
    # The language is checked before the long download.
    frontend = KokoroFrontend.for_language(language)
    styles = torch.as_tensor(styles, dtype=torch.float32).reshape(-1, voices.STYLE_SIZE)
    state_dict = read_weights(weights or hub.download_weights()) | {"styles": styles}
    info = ModelInfo(
        kind="voice",
        networks={"generator": with_defaults({"name": "kokoro", "style_rows": len(styles)})},
        mel=KOKORO_MEL,
        text=frontend.to_header(),
        speakers=["default"],
        imported_from=f"Kokoro's {weights.name}" if weights else "Kokoro-82M",
        licence_at=hub.MODEL_CARD,
    )
    checkpoint = {
        HEADER: info.to_header() | {"format": FORMAT_VERSION},
        "state_dict": {f"generator.{name}": value for name, value in state_dict.items()},
        "global_step": 0,
    }
    return ModelFile(Path(str(info.imported_from)), checkpoint)


def load_named_model(model: str) -> ModelFile:
    """Return the model that a name such as `kokoro:af_heart` stands for."""
    return _load(parse_name(model), Path(model))


def _load(name: KokoroName, path: Path) -> ModelFile:
    if name.weights:
        require_path("file of weights", name.weights)
        _refuse_exported_graph(name.weights)
    styles = [voices.read_styles(voice, name.weights) for voice, _ in name.voices]
    blend = voices.blend_styles(styles, [share for _, share in name.voices])
    model_file = build_base_model(blend, _choose_language(name), name.weights)

    title = _describe(name)
    # The record leaves out local folders, because an export may be shared.
    source = f"{SCHEME}{title}@{name.weights.name}" if name.weights else f"{SCHEME}{title}"
    model_file.header["imported_from"] = source
    return replace(model_file, path=path, name=title)


def _choose_language(name: KokoroName) -> str:
    """Return the language that was asked for, or else that of the first voice."""
    first_voice = name.voices[0][0]
    language = name.language or voices.native_language(first_voice)
    if language is None:
        log.info(
            "The name of %s gives no language, so it reads %s. For another, add one such as @es.",
            first_voice,
            _DEFAULT_LANGUAGE,
        )
    return language or _DEFAULT_LANGUAGE


def _describe(name: KokoroName) -> str:
    """Return a short name for a voice or a blend, with its language if one was asked for."""
    is_even = len({share for _, share in name.voices}) == 1
    terms = []
    for voice, share in name.voices:
        terms.append(voices.short_name(voice) + ("" if is_even else f":{share:.3g}"))
    blend = "+".join(terms)
    return f"{blend}@{name.language}" if name.language else blend


def _is_kokoro_file(path: Path) -> bool:
    if export.is_part_of_export(path):
        return False
    return voices.is_voice_file(path) or is_weights_file(path) or _is_exported_file(path)


def _read_file(path: Path) -> ModelFile:
    _refuse_exported_graph(path)
    if is_weights_file(path):
        raise UserError(
            f"{path} holds Kokoro's weights, and no voice. Name one before it, as in "
            f"{SCHEME}af_heart@{path}."
        )
    return _load(KokoroName([(str(path), 1.0)], None, None), path)


def _is_exported_file(path: Path) -> bool:
    return path.absolute().parent.name == "kokoro" and export.find_export_of(path) is not None


def _refuse_exported_graph(path: Path) -> None:
    if _is_exported_file(path):
        raise UserError(
            f"{path} is for kokoro-onnx. Give {export.find_export_of(path)} as the MODEL, which "
            "holds the same voice."
        )


KOKORO_FORMAT = ModelFormat(
    description="a Kokoro voice (kokoro:NAME or kokoro:FILE)",
    scheme=SCHEME,
    download=load_named_model,
    matches=_is_kokoro_file,
    read=_read_file,
    fine_tuning_recipe="experiment=clone_kokoro",
)
