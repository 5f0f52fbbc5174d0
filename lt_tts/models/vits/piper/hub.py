"""Piper's published voices, on the Hugging Face Hub."""

import json
from pathlib import Path
from typing import Any

from lt_tts.errors import UserError, first_sentence, suggestion

SCHEME, REPOSITORY = "piper:", "rhasspy/piper-voices"


def catalogue() -> dict[str, Any]:
    """Each voice's language, quality, speakers and files, by its name."""
    return json.loads(_fetch("voices.json").read_bytes())


def download(name: str) -> tuple[Path, str]:
    """The voice's .onnx, with its config beside it, and the address of its model card."""
    if name not in (voices := catalogue()):
        raise UserError(f"Piper has no voice called {name!r}. {suggestion(name, voices)}")
    graph = next(file for file in voices[name]["files"] if file.endswith(".onnx"))
    _fetch(f"{graph}.json")
    card = f"https://huggingface.co/{REPOSITORY}/blob/main/{graph.rpartition('/')[0]}/MODEL_CARD"
    return _fetch(graph), card


def _fetch(file: str) -> Path:
    """Into the Hub's own cache, which serves when there is no network."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, file))
    except Exception as error:  # its HTTP library, and so its errors, differ between releases
        reason = first_sentence(error)
        raise UserError(
            f"{file} did not come from {REPOSITORY} on the Hugging Face Hub ({reason}). Check the "
            "network, or download a voice's .onnx and .onnx.json elsewhere and give that path."
        ) from error
