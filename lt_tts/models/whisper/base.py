"""Finding and reading a pretrained Whisper in the format of transformers.

A checkpoint chooses its base and may hold its files, so neither is trusted. Only the settings that
are listed here reach transformers, which has others that download and run code.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lt_tts.artifacts.export import LIBRARY
from lt_tts.artifacts.hub import download_file
from lt_tts.errors import UserError, first_sentence

#: The files, apart from the config and the weights, that the model needs.
TEXT_FILES = (
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "normalizer.json",
)

_WEIGHT_INDEX = "model.safetensors.index.json"
_WEIGHT_FILES = ("model.safetensors", _WEIGHT_INDEX, "pytorch_model.bin")
_TOKEN_KEYS = (
    "decoder_start_token_id",
    "bos_token_id",
    "eos_token_id",
    "pad_token_id",
    "suppress_tokens",
    "begin_suppress_tokens",
)
_CONFIG_KEYS = (
    *_TOKEN_KEYS,
    *(
        f"{part}_{size}"
        for part in ("encoder", "decoder")
        for size in ("layers", "attention_heads", "ffn_dim")
    ),
    "d_model",
    "vocab_size",
    "num_mel_bins",
    "max_source_positions",
    "max_target_positions",
    "activation_function",
    "scale_embedding",
    "tie_word_embeddings",
    "median_filter_width",
    "dropout",
    "attention_dropout",
    "activation_dropout",
)
_GENERATION_KEYS = (
    *_TOKEN_KEYS,
    "alignment_heads",
    "is_multilingual",
    "lang_to_id",
    "task_to_id",
    "max_length",
    "max_initial_timestamp_index",
    "no_timestamps_token_id",
    "prev_sot_token_id",
)


def find_base(name: str, revision: str | None) -> tuple[Path, str | None]:
    """Return the folder of a base, after downloading it if necessary, and its commit on the Hub."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder, None
    if name.startswith(("/", ".", "~")):
        raise UserError(f"There is no folder at {name}. Put the pretrained Whisper there.")
    try:
        folder = download_file(name, "config.json", revision).parent
        read_config(folder)  # Another kind of model is refused before its weights are downloaded.
        _download_rest(name, commit=folder.name)
    except UserError:
        raise
    except Exception as error:  # The error classes differ between releases of the client.
        raise UserError(
            f"{name} is not a folder here, and did not come from the Hugging Face Hub "
            f"({first_sentence(error)}). Check the name and the network."
        ) from error
    return folder, folder.name


def _download_rest(name: str, commit: str) -> None:
    from huggingface_hub.errors import EntryNotFoundError

    for file in TEXT_FILES:
        with suppress(EntryNotFoundError):
            download_file(name, file, commit)
    for file in _WEIGHT_FILES:
        try:
            path = download_file(name, file, commit)
        except EntryNotFoundError:
            continue
        if file == _WEIGHT_INDEX:
            for shard in sorted(set(json.loads(path.read_bytes())["weight_map"].values())):
                download_file(name, shard, commit)
        return


def read_config(folder: Path) -> dict[str, Any]:
    """Return the sizes of the model in `folder`, after checking that it is a Whisper."""
    config = {}
    with suppress(OSError, ValueError):
        config = dict(json.loads((folder / "config.json").read_bytes()))
    if config.get("library") == LIBRARY or (folder / "run.json").exists():
        raise UserError(
            f"{folder} is in lt_tts's format. Start from it with init_from, or run `lt-tts export "
            "--transformers` and give the export's transformers folder as the base."
        )
    if config.get("model_type") != "whisper" or (folder / "adapter_config.json").exists():
        raise UserError(
            f"{folder} does not hold a Whisper in the format of transformers, without adapters. "
            "Give one that does, such as openai/whisper-small."
        )
    return select_config(config)


def read_text_files(folder: Path) -> dict[str, str]:
    """Return the content of those of `TEXT_FILES` that are in `folder`."""
    paths = [folder / name for name in TEXT_FILES]
    files = {path.name: path.read_text("utf-8") for path in paths if path.is_file()}
    has_tokenizer = "tokenizer.json" in files or {"vocab.json", "merges.txt"} <= set(files)
    if not has_tokenizer or "no_timestamps_token_id" not in read_generation_config(files):
        raise UserError(
            f"{folder} lacks Whisper's tokenizer or its generation_config.json. Copy them from "
            "the model that it was trained from."
        )
    return files


def select_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of a config that describe the layers."""
    return {key: config[key] for key in _CONFIG_KEYS if key in config}


def read_generation_config(files: Mapping[str, str]) -> dict[str, Any]:
    """Return the entries of the generation config that describe the special tokens."""
    config = json.loads(files.get("generation_config.json", "{}"))
    return {key: config[key] for key in _GENERATION_KEYS if key in config}
