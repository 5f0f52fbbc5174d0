"""Exports on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from lt_tts.artifacts.export import CONFIG, WEIGHTS, read_export
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.errors import UserError, first_sentence, path_advice

_ID = re.compile(
    r"(?P<scheme>hf://)?(?P<id>(?P<owner>\w[\w.-]*)/[\w.-]+)(@(?P<revision>.+))?", re.A
)


def is_hub_id(model: str) -> bool:
    """What could be a mistyped path is not sent to a server, unless it begins with hf://."""
    if not (match := _ID.fullmatch(model)):
        return False
    is_local = match["owner"] == "runs" or os.path.lexists(match["owner"])
    return bool(match["scheme"]) or not (is_local or model.endswith((".ckpt", ".onnx")))


def download_export(model: str) -> ModelFile:
    """Into the Hub's own cache, which serves when there is no network."""
    from huggingface_hub import hf_hub_download

    match = _ID.fullmatch(model)
    assert match

    def fetch(name: str, revision: str | None) -> Path:
        try:
            return Path(hf_hub_download(match["id"], name, revision=revision)).parent
        except Exception as error:  # its HTTP library, and so its errors, differ between releases
            reason = first_sentence(error)
            advice = "" if match["scheme"] else path_advice(Path(model))
            raise UserError(
                f"{model} is not a file or folder here, and its {name} did not come from the "
                f"Hugging Face Hub ({reason}). A private model needs HF_TOKEN. {advice}"
            ) from error

    folder = fetch(CONFIG, match["revision"])
    if '"lt_tts"' in (folder / CONFIG).read_text("utf-8", "replace"):  # or gigabytes come in vain
        fetch(WEIGHTS, folder.name)  # the folder is named for its commit
    return read_export(folder, model)
