"""Rename Piper's weights to those of `Vits`, and infer the network's sizes from their shapes."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_ATTENTION = {"q": "query", "k": "key", "v": "value", "o": "output"}
_Rule = tuple[str, str | Callable[[re.Match[str]], str]]

# Every rule is applied, in order. A name that still starts with `model_` afterwards is not needed.
_RULES: list[_Rule] = [
    (r"\.gamma$", ".weight"),
    (r"\.beta$", ".bias"),
    (r"^model_g\.emb_g", "generator.speakers"),
    (r"^model_g\.enc_p\.emb", "generator.encoder.symbols"),
    (r"^model_g\.enc_p\.proj", "generator.encoder.prior"),
    (r"^model_g\.enc_p\.encoder\.(\w+)\.(\d+)", r"generator.encoder.blocks.\2.\1"),
    (r"attn_layers\.conv_(.)", lambda match: f"attention.{_ATTENTION[match[1]]}"),
    (r"attn_layers\.emb_rel_(.)", lambda match: f"attention.relative_{_ATTENTION[match[1]]}s"),
    (r"ffn_layers\.conv_1", "widen"),
    (r"ffn_layers\.conv_2", "narrow"),
    (r"norm_layers_1", "first_norm"),
    (r"norm_layers_2", "second_norm"),
    (r"^model_g\.dp\.cond", "generator.durations.speaker"),
    (r"^model_g\.dp\.post_(pre|convs|proj)", r"generator.durations.posterior.\1"),
    (r"^model_g\.dp\.(pre|convs|proj)", r"generator.durations.text.\1"),
    (r"^model_g\.dp\.post_flows", "generator.durations.posterior_flow.flows"),
    (r"^model_g\.dp\.flows", "generator.durations.flow.flows"),
    (r"^model_g\.flow\.", "generator.flow."),
    (r"^model_g\.enc_q", "generator.posterior"),
    (r"flows\.0\.m$", "shift"),
    (r"flows\.0\.logs$", "log_scale"),
    (r"\.flows\.(\d+)", lambda match: f".couplings.{int(match[1]) // 2}"),
    (r"\.pre\.", ".input."),
    (r"\.(proj|post)\.", ".output."),
    (r"convs\.convs_sep", "layers.depthwise"),
    (r"convs\.convs_1x1", "layers.pointwise"),
    (r"convs\.norms_1", "layers.first_norms"),
    (r"convs\.norms_2", "layers.second_norms"),
    (r"enc\.in_layers", "wavenet.gates"),
    (r"enc\.res_skip_layers", "wavenet.mixes"),
    (r"enc\.cond_layer", "wavenet.speaker"),
    (r"^model_g\.dec\.cond", "generator.decoder_speaker"),
    (r"^model_g\.dec\.conv_pre", "generator.decoder.input"),
    (r"^model_g\.dec\.conv_post", "generator.decoder.output"),
    (r"^model_g\.dec\.ups\.(\d+)", r"generator.decoder.stages.\1.upsample"),
    (r"^model_d\.discriminators\.0", "discriminator.scale.judge"),
    (
        r"^model_d\.discriminators\.(\d)",
        lambda match: f"discriminator.period.judges.{int(match[1]) - 1}",
    ),
    (r"^(discriminator\..*)\.convs", r"\1.layers"),
    (r"^(discriminator\..*)\.conv_post", r"\1.output"),
]
_RESIDUAL_LAYER = r"^model_g\.dec\.resblocks\.(\d+)\.convs([12]?)\.(\d+)"


def rename_weights(piper_weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the weights under the names that they have in an lt_tts checkpoint."""
    stages = _count_indices(piper_weights, r"model_g\.dec\.ups\.(\d+)")
    total_stacks = _count_indices(piper_weights, _RESIDUAL_LAYER)
    stacks_per_stage = max(1, total_stacks // max(1, stages))

    def residual_layer_name(match: re.Match[str]) -> str:
        stage, stack = divmod(int(match[1]), stacks_per_stage)
        layer = int(match[2] or 1) - 1
        return f"generator.decoder.stages.{stage}.stacks.{stack}.{match[3]}.layers.{layer}"

    weights = {}
    for name, value in piper_weights.items():
        for pattern, replacement in [*_RULES, (_RESIDUAL_LAYER, residual_layer_name)]:
            name = re.sub(pattern, replacement, name)
        if name.startswith("model_"):
            continue
        if name.endswith((".shift", ".log_scale")):
            value = value.flatten()
        weights[name] = value.astype(np.float32, copy=False)
    return weights


def infer_network_settings(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return the arguments of `Vits` that follow from the shapes of the renamed `weights`."""

    def shape(name: str) -> tuple[int, ...]:
        return tuple(weights[f"generator.{name}"].shape)

    def count(prefix: str) -> int:
        return _count_indices(weights, rf"generator\.{prefix}\.(\d+)")

    n_symbols, width = shape("encoder.symbols.weight")
    n_speakers = 1
    speaker_width = 0
    if "generator.speakers.weight" in weights:
        n_speakers, speaker_width = shape("speakers.weight")
    posterior_layers = count("posterior.wavenet.gates")
    upsample_kernels = [
        shape(f"decoder.stages.{stage}.upsample.weight")[2]
        for stage in range(count("decoder.stages"))
    ]
    kernels = [
        shape(f"decoder.stages.0.stacks.{stack}.0.layers.0.weight")[2]
        for stack in range(count("decoder.stages.0.stacks"))
    ]
    return {
        "name": "vits",
        "n_symbols": n_symbols,
        "n_speakers": n_speakers,
        "n_fft": 2 * shape("posterior.input.weight")[1] - 2 if posterior_layers else 1024,
        "width": width,
        "hidden": shape("encoder.blocks.0.widen.weight")[0],
        "heads": width // shape("encoder.blocks.0.attention.relative_keys")[2],
        "encoder_layers": count("encoder.blocks"),
        "couplings": count("flow.couplings"),
        "coupling_layers": count("flow.couplings.0.wavenet.gates"),
        "posterior_layers": posterior_layers,
        "speaker_width": speaker_width,
        "channels": shape("decoder.input.weight")[0],
        "upsample_kernels": upsample_kernels,
        "kernels": kernels,
        "two_layer_blocks": count("decoder.stages.0.stacks.0.0.layers") == 2,
    }


def _count_indices(weights: Mapping[str, np.ndarray], pattern: str) -> int:
    """Count the distinct values of the pattern's first group among the names of `weights`."""
    matches = (re.match(pattern, name) for name in weights)
    return len({match[1] for match in matches if match})
