"""Loading the pretrained models that some metrics use, from a folder or the Hugging Face Hub."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from lt_tts.artifacts.hub import download_file
from lt_tts.errors import UserError, first_sentence, import_extra

log = logging.getLogger(__name__)

#: The sample rate that all of these models expect.
SAMPLE_RATE = 16_000

# The names under which a model may keep its weights, in the order that transformers prefers.
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# A large model splits its weights among several files, which this one lists.
_WEIGHT_INDEX = "model.safetensors.index.json"


@contextmanager
def quiet_transformers(purpose: str) -> Iterator[Any]:
    """Import `transformers`, and disable its progress bars and warnings inside this context.

    Args:
        purpose: What the package is needed for. It appears in the error if the package is missing.
    """
    transformers = import_extra("transformers", "metrics", purpose)
    settings = transformers.utils.logging
    verbosity = settings.get_verbosity()
    progress_bars_enabled = settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield transformers
    finally:
        settings.set_verbosity(verbosity)
        if progress_bars_enabled:
            settings.enable_progress_bar()


def load_pretrained(
    name: str, model_type: str, model_class: str, processor_class: str
) -> tuple[Any, Any]:
    """Load a frozen float32 model in eval mode, and the processor that prepares its input.

    Args:
        name: A Hugging Face Hub id, or a folder.
        model_type: The `model_type` that the model's config must have, such as "whisper".
        model_class: The name of the model's class in `transformers`.
        processor_class: The name of the processor's class in `transformers`.
    """
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    purpose = f"Scoring with {name}"
    with quiet_transformers(purpose) as transformers:
        missing_file = announce_download(name)
        try:
            actual_type = transformers.AutoConfig.from_pretrained(source).model_type
        except Exception as error:  # The client's own errors for a lost connection come through.
            raise make_load_error(name, error) from error
    if actual_type != model_type:
        raise UserError(f"{name} is a {actual_type} model. Give a {model_type} one.")
    if missing_file:
        _download_weights(name, missing_file)

    # Building a model draws random numbers, which must not affect training.
    with quiet_transformers(purpose) as transformers, torch.random.fork_rng([]):
        try:
            model = getattr(transformers, model_class).from_pretrained(source, dtype=torch.float32)
            processor = getattr(transformers, processor_class).from_pretrained(source)
        except Exception as error:  # The client's own errors for a lost connection come through.
            raise make_load_error(name, error) from error
    return model.eval().requires_grad_(False), processor


def _download_weights(name: str, file: str) -> None:
    """Download a model's weights with progress, which `transformers` would not report."""
    path = find_file(name, file)
    if file == _WEIGHT_INDEX:
        for shard in sorted(set(json.loads(path.read_bytes())["weight_map"].values())):
            find_file(name, shard)


def announce_download(name: str) -> str | None:
    """Log the name and the size of the model `name`, unless its weights are on this machine.

    Returns:
        The name of the file that has to be downloaded: the weights, or the index of several files.

    Raises:
        UserError: If the model is not on this machine, and the Hub does not offer it.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    if Path(name).expanduser().is_dir():
        return None
    try:
        for file in (*_WEIGHT_FILES, _WEIGHT_INDEX):
            if isinstance(try_to_load_from_cache(name, file), str):
                return None
        for file in _WEIGHT_FILES:
            with suppress(EntryNotFoundError):
                megabytes = (get_hf_file_metadata(hf_hub_url(name, file)).size or 0) / 1e6
                log.info("Downloading %s (%.0f MB) from the Hugging Face Hub.", name, megabytes)
                return file
    except Exception as error:  # The error classes differ between releases of the client.
        raise make_load_error(name, error) from error
    # Only models of several gigabytes split their weights.
    log.info("Downloading %s, which may be several gigabytes, from the Hugging Face Hub.", name)
    return _WEIGHT_INDEX


def find_file(name: str, file: str) -> Path:
    """Return the path of a file of the model `name`, which is a folder or a Hub id."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder / file
    try:
        return download_file(name, file)
    except Exception as error:  # The error classes differ between releases of the client.
        raise make_load_error(name, error) from error


def make_load_error(name: str, error: Exception) -> UserError:
    """Return the error to raise when the model `name` could not be loaded because of `error`."""
    return UserError(
        f"Cannot load {name} ({first_sentence(error)}). Check the network and try again, or give "
        "another Hugging Face Hub id, or a folder that holds such a model."
    )
