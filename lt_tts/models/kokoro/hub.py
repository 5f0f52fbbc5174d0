"""Download Kokoro's published weights and voices from the Hugging Face Hub."""

import glob
import logging
from pathlib import Path

from lt_tts.artifacts.hub import download_file, find_cached_files
from lt_tts.errors import UserError, first_sentence

REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
#: The makers' model card, which states the license of the weights and of the voices.
MODEL_CARD = "https://huggingface.co/hexgrad/Kokoro-82M"

_WEIGHTS = "onnx/model.onnx"

log = logging.getLogger(__name__)


def download_weights() -> Path:
    """Return the path of the published ONNX file, which is downloaded once."""
    if cached := _find_in_cache(_WEIGHTS):
        return cached
    log.info("Downloading Kokoro (326 MB, Apache-2.0) from %s.", REPOSITORY)
    return _download(_WEIGHTS, "kokoro:VOICE@path/to/model.onnx")


def download_voice(name: str) -> Path:
    """Return the path of a published voice's file, which is downloaded once."""
    file = f"voices/{name}.bin"
    return _find_in_cache(file) or _download(file, f"kokoro:path/to/{name}.bin")


def _find_in_cache(file: str) -> Path | None:
    """The files of a release never change, so the Hub is not asked whether a copy is current."""
    return next(iter(find_cached_files(REPOSITORY, glob.escape(file))), None)


def _download(file: str, local_example: str) -> Path:
    try:
        return download_file(REPOSITORY, file)
    except Exception as error:  # The error classes differ between releases of the client.
        raise UserError(
            f"{file} did not come from {REPOSITORY} on the Hugging Face Hub "
            f"({first_sentence(error)}). Check the network, or download it elsewhere and give "
            f"{local_example}."
        ) from error
