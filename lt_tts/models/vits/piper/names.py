"""Piper's weights under our names, and the sizes of the network that they fit."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

_ATTENTION = {"q": "query", "k": "key", "v": "value", "o": "output"}
_Rule = tuple[str, str | Callable[[re.Match[str]], str]]

# Applied in order. A name that no rule gives a role is not a weight of the voice.
_RULES: list[_Rule] = [
    (r"\.gamma$", ".weight"),
    (r"\.beta$", ".bias"),
    (r"^model_g\.emb_g", "generator.speakers"),
    (r"^model_g\.enc_p\.emb", "generator.encoder.symbols"),
    (r"^model_g\.enc_p\.proj", "generator.encoder.prior"),
    (r"^model_g\.enc_p\.encoder\.(\w+)\.(\d+)", r"generator.encoder.blocks.\2.\1"),
    (r"attn_layers\.conv_(.)", lambda found: f"attention.{_ATTENTION[found[1]]}"),
    (r"attn_layers\.emb_rel_(.)", lambda found: f"attention.relative_{_ATTENTION[found[1]]}s"),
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
    (r"\.flows\.(\d+)", lambda found: f".couplings.{int(found[1]) // 2}"),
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
    (r"^model_d\.discriminators\.(\d)", lambda n: f"discriminator.period.judges.{int(n[1]) - 1}"),
    (r"^(discriminator\..*)\.convs", r"\1.layers"),
    (r"^(discriminator\..*)\.conv_post", r"\1.output"),
]
_RESIDUAL = r"^model_g\.dec\.resblocks\.(\d+)\.convs([12]?)\.(\d+)"


def renamed(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    stages = _count(theirs, r"model_g\.dec\.ups\.(\d+)")
    stacks = max(1, _count(theirs, _RESIDUAL) // max(1, stages))

    def residual(found: re.Match[str]) -> str:
        (stage, stack), layer = divmod(int(found[1]), stacks), int(found[2] or 1) - 1
        return f"generator.decoder.stages.{stage}.stacks.{stack}.{found[3]}.layers.{layer}"

    ours = {}
    for name, values in theirs.items():
        for pattern, replacement in [*_RULES, (_RESIDUAL, residual)]:
            name = re.sub(pattern, replacement, name)
        if not name.startswith("model_"):
            is_affine = name.endswith((".shift", ".log_scale"))
            ours[name] = (values.flatten() if is_affine else values).float().clone()
    return ours


def sizes(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """The arguments of the `vits` network that the shapes decide."""

    def shape(name: str) -> tuple[int, ...]:
        return tuple(weights[f"generator.{name}"].shape)

    def count(prefix: str) -> int:
        return _count(weights, rf"generator\.{prefix}\.(\d+)")

    symbols, width = shape("encoder.symbols.weight")
    has_speakers = "generator.speakers.weight" in weights
    speakers, speaker_width = shape("speakers.weight") if has_speakers else (1, 0)
    stages, stacks = range(count("decoder.stages")), range(count("decoder.stages.0.stacks"))
    posterior_layers = count("posterior.wavenet.gates")
    return {
        "name": "vits",
        "n_symbols": symbols,
        "n_speakers": speakers,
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
        "upsample_kernels": [shape(f"decoder.stages.{at}.upsample.weight")[2] for at in stages],
        "kernels": [shape(f"decoder.stages.0.stacks.{at}.0.layers.0.weight")[2] for at in stacks],
        "two_layer_blocks": count("decoder.stages.0.stacks.0.0.layers") == 2,
    }


def _count(names: Mapping[str, Tensor], numbered: str) -> int:
    return len({found[1] for name in names if (found := re.match(numbered, name))})
