"""Import the released weights and the training checkpoints of Vocos."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lt_tts.artifacts.vocoder_importers import Conversion, NameRules, VocoderImporter, VocoderSource
from lt_tts.audio import MelConfig

_SUPPORTED_CLASSES = {
    "feature_extractor": "MelSpectrogramFeatures",
    "backbone": "VocosBackbone",
    "head": "ISTFTHead",
}
_FEATURE_KEYS = "sample_rate n_fft hop_length n_mels padding f_min f_max norm mel_scale"
_BACKBONE_KEYS = (
    "input_channels dim intermediate_dim num_layers layer_scale_init_value adanorm_num_embeddings"
)
_HEAD_KEYS = "dim n_fft hop_length padding"

_NAME_RULES: NameRules = {
    "input": "backbone.embed",
    "input_norm": "backbone.norm",
    "output_norm": "backbone.final_layer_norm",
    "output": "head.out",
    r"blocks\.(\d+)\.depthwise": "backbone.convnext.{}.dwconv".format,
    r"blocks\.(\d+)\.norm": "backbone.convnext.{}.norm".format,
    r"blocks\.(\d+)\.widen": "backbone.convnext.{}.pwconv1".format,
    r"blocks\.(\d+)\.narrow": "backbone.convnext.{}.pwconv2".format,
    r"blocks\.(\d+)\.scale": "backbone.convnext.{}.gamma".format,
}
# Everything outside the backbone and the head's layer: windows, filters and discriminators.
_UNUSED = r"^(?!backbone\.|head\.out\.)"


def _convert(source: VocoderSource) -> Conversion:
    config = source.read_config("config.yaml")
    is_training_config = "model" in config
    parts = config["model"]["init_args"] if is_training_config else config
    classes = {part: parts[part]["class_path"].rpartition(".")[2] for part in _SUPPORTED_CLASSES}
    source.require_values(classes, **_SUPPORTED_CLASSES)

    features = parts["feature_extractor"].get("init_args", {})
    backbone = parts["backbone"].get("init_args", {})
    head = parts["head"].get("init_args", {})
    source.require_known_keys(features, _FEATURE_KEYS)
    source.require_known_keys(backbone, _BACKBONE_KEYS)
    source.require_known_keys(head, _HEAD_KEYS)

    mel = _mel_config(features)
    source.require_values(backbone, adanorm_num_embeddings=None)
    source.require_values(
        {"padding": "same", **head}, n_fft=mel.n_fft, padding=features.get("padding", "center")
    )
    source.require_hop([head["hop_length"]], mel.hop_length)
    generator = {
        "name": "vocos",
        "n_mels": mel.n_mels,
        "n_fft": mel.n_fft,
        "hop_length": mel.hop_length,
        "centered": mel.centered,
        "channels": backbone["dim"],
        "hidden": backbone["intermediate_dim"],
        "layers": backbone["num_layers"],
    }
    return Conversion(
        project="Vocos", generator=generator, mel=mel, name_rules=_NAME_RULES, unused=_UNUSED
    )


def _mel_config(features: Mapping[str, Any]) -> MelConfig:
    """Translate the arguments of Vocos's `MelSpectrogramFeatures`."""
    defaults = MelConfig.preset("vocos")
    sample_rate = features.get("sample_rate", defaults.sample_rate)
    n_fft = features.get("n_fft", defaults.n_fft)
    return replace(
        defaults,
        sample_rate=sample_rate,
        n_fft=n_fft,
        win_length=n_fft,
        hop_length=features.get("hop_length", defaults.hop_length),
        n_mels=features.get("n_mels", defaults.n_mels),
        f_min=features.get("f_min") or 0,
        f_max=features.get("f_max") or sample_rate // 2,
        scale=features.get("mel_scale", "htk"),
        equal_area=features.get("norm") == "slaney",
        centered=features.get("padding", "center") == "center",
    )


IMPORTER = VocoderImporter(["Vocos"], ["backbone.embed.weight"], _convert)
