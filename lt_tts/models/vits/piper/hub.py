"""Download Piper's published voices from the Hugging Face Hub."""

import glob
import json
from pathlib import Path
from typing import Any

from lt_tts.artifacts.hub import download_file, find_cached_files
from lt_tts.errors import UserError, first_sentence, suggest_choice

SCHEME = "piper:"
REPOSITORY = "rhasspy/piper-voices"

_CATALOGUE = "voices.json"


def catalogue() -> dict[str, Any]:
    """Return the language, quality, speakers and files of each published voice, by its name."""
    try:
        path = _download_file(_CATALOGUE)
    except UserError:
        earlier_copies = find_cached_files(REPOSITORY, _CATALOGUE)
        if not earlier_copies:
            raise
        path = earlier_copies[0]
    return json.loads(path.read_bytes())


def download(name: str) -> tuple[Path, str]:
    """Download a voice with its config. Return the path of its .onnx and its model card's URL.

    A voice that has been downloaded stays at that commit, and needs no network.
    """
    for config in find_cached_files(REPOSITORY, f"**/{glob.escape(name)}.onnx.json"):
        graph = config.with_suffix("")
        if graph.is_file():
            # Voices are filed by language family, locale, speaker and quality.
            return graph, _locate_model_card("/".join(graph.parts[-5:]))

    voices = catalogue()
    if name not in voices:
        raise UserError(f"Piper has no voice called {name!r}. {suggest_choice(name, voices)}")
    graph_file = next(file for file in voices[name]["files"] if file.endswith(".onnx"))
    _download_file(f"{graph_file}.json")
    return _download_file(graph_file), _locate_model_card(graph_file)


def _locate_model_card(graph_file: str) -> str:
    folder = graph_file.rpartition("/")[0]
    return f"https://huggingface.co/{REPOSITORY}/blob/main/{folder}/MODEL_CARD"


def _download_file(file: str) -> Path:
    """Download into the Hub's cache, which is also used when there is no network."""
    try:
        return download_file(REPOSITORY, file)
    except Exception as error:  # The error classes differ between releases of the client.
        raise UserError(
            f"{file} did not come from {REPOSITORY} on the Hugging Face Hub "
            f"({first_sentence(error)}). Check the network, or download a voice's .onnx and "
            ".onnx.json elsewhere and give that path."
        ) from error
