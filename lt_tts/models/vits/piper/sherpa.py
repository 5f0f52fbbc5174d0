"""Describe an exported Piper voice to sherpa-onnx, which does not read Piper's JSON config."""

from collections.abc import Mapping
from typing import Any

TOKENS_FILE = "tokens.txt"


def build_tokens(config: Mapping[str, Any]) -> bytes:
    """Return the table of symbols and ids for a voice with this Piper config."""
    lines = []
    for symbol, ids in config["phoneme_id_map"].items():
        # sherpa-onnx exits on a symbol of several characters, and takes any whitespace for a space.
        is_readable = len(symbol) == 1 and (symbol == " " or not symbol.isspace())
        if is_readable:
            lines.append(f"{symbol} {ids[0]}\n")
    return "".join(lines).encode()


def add_metadata(graph: bytes, config: Mapping[str, Any]) -> bytes:
    """Return an ONNX file with the settings that sherpa-onnx looks for. Piper ignores them."""
    import onnx

    metadata = {
        "model_type": "vits",
        "comment": "piper",  # This selects Piper's inputs.
        "language": config["language"]["code"],
        "n_speakers": config["num_speakers"],
        "sample_rate": config["audio"]["sample_rate"],
    }
    if config["phoneme_type"] == "espeak":
        metadata |= {"has_espeak": 1, "voice": config["espeak"]["voice"]}
    else:
        blank, start, end = (config["phoneme_id_map"][symbol][0] for symbol in "_^$")
        metadata |= {"frontend": "characters", "add_blank": 1, "use_eos_bos": 1}
        metadata |= {"blank_id": blank, "pad_id": blank, "bos_id": start, "eos_id": end}
    model = onnx.load_model_from_string(graph)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    return model.SerializeToString()
