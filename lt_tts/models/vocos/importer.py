"""Vocos's released weights, and its training checkpoints."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from lt_tts.artifacts.import_source import Converted, Source, renamed
from lt_tts.audio import MelConfig

_CLASSES = {
    "feature_extractor": "MelSpectrogramFeatures",
    "backbone": "VocosBackbone",
    "head": "ISTFTHead",
}
_KEYS = (
    "sample_rate n_fft hop_length n_mels padding f_min f_max norm mel_scale",
    "input_channels dim intermediate_dim num_layers layer_scale_init_value adanorm_num_embeddings",
    "dim n_fft hop_length padding",
)
_BLOCK_PARTS = {
    "depthwise": "dwconv",
    "norm": "norm",
    "widen": "pwconv1",
    "narrow": "pwconv2",
    "scale": "gamma",
}
_RULES: dict[str, Any] = {
    "input": "backbone.embed",
    "input_norm": "backbone.norm",
    "output_norm": "backbone.final_layer_norm",
    "output": "head.out",
    **{
        rf"blocks\.(\d+)\.{ours}": f"backbone.convnext.{{}}.{theirs}".format
        for ours, theirs in _BLOCK_PARTS.items()
    },
}
_UNUSED = re.compile(r"^(?!backbone\.|head\.out\.)")  # windows, filters and discriminators


def recognises(weights: Mapping[str, Any]) -> bool:
    return "backbone.embed.weight" in weights


def convert(source: Source) -> Converted:
    config = source.config("config.yaml")
    parts = config["model"]["init_args"] if "model" in config else config
    source.require({k: parts[k]["class_path"].rpartition(".")[2] for k in _CLASSES}, **_CLASSES)
    features, backbone, head = (parts[key].get("init_args", {}) for key in _CLASSES)
    for settings, known in zip((features, backbone, head), _KEYS, strict=True):
        source.require_known(settings, known)
    usual, padding = MelConfig.preset("vocos"), features.get("padding", "center")
    given = {
        k: features[k] for k in ("sample_rate", "n_fft", "hop_length", "n_mels") if k in features
    }
    mel = replace(
        usual,
        **given,
        win_length=given.get("n_fft", usual.n_fft),
        f_min=features.get("f_min") or 0,
        f_max=features.get("f_max") or given.get("sample_rate", usual.sample_rate) // 2,
        scale=features.get("mel_scale", "htk"),
        equal_area=features.get("norm") == "slaney",
        centered=padding == "center",
    )
    source.require(backbone, adanorm_num_embeddings=None)
    source.require({"padding": "same", **head}, n_fft=mel.n_fft, padding=padding)
    source.require_hop([head["hop_length"]], mel.hop_length)
    generator = {
        "name": "vocos",
        **{key: getattr(mel, key) for key in ("n_mels", "n_fft", "hop_length", "centered")},
        "channels": backbone["dim"],
        "hidden": backbone["intermediate_dim"],
        "layers": backbone["num_layers"],
    }
    return Converted("Vocos", generator, mel, partial(renamed, rules=_RULES), _UNUSED)
