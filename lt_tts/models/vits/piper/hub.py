"""Download Piper's published voices from the Hugging Face Hub."""

import json
from pathlib import Path
from typing import Any

from lt_tts.errors import UserError, first_sentence, suggest_choice

SCHEME = "piper:"
REPOSITORY = "rhasspy/piper-voices"


def catalogue() -> dict[str, Any]:
    """Return the language, quality, speakers and files of each published voice, by its name."""
    return json.loads(_download_file("voices.json").read_bytes())


def download(name: str) -> tuple[Path, str]:
    """Download a voice with its config. Return the path of its .onnx and its model card's URL."""
    voices = catalogue()
    if name not in voices:
        raise UserError(f"Piper has no voice called {name!r}. {suggest_choice(name, voices)}")
    graph_file = next(file for file in voices[name]["files"] if file.endswith(".onnx"))
    _download_file(f"{graph_file}.json")
    folder = graph_file.rpartition("/")[0]
    model_card = f"https://huggingface.co/{REPOSITORY}/blob/main/{folder}/MODEL_CARD"
    return _download_file(graph_file), model_card


def _download_file(file: str) -> Path:
    """Download into the Hub's cache, which is also used when there is no network."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, file))
    except Exception as error:  # The error classes differ between releases of the client.
        raise UserError(
            f"{file} did not come from {REPOSITORY} on the Hugging Face Hub "
            f"({first_sentence(error)}). Check the network, or download a voice's .onnx and "
            ".onnx.json elsewhere and give that path."
        ) from error
