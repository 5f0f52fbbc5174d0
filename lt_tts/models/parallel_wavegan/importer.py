"""The ParallelWaveGAN project's generators: Parallel WaveGAN, MelGAN, its multi-band form and
HiFi-GAN. All of them take mels that are standardized by a file of statistics."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from lt_tts.artifacts.import_source import Converted, Source, renamed
from lt_tts.audio.mel import MelStatistics
from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import UserError, import_extra, require_choice
from lt_tts.models.hifigan.importer import BLOCK

# A network's settings, and the rules that give their names for its weights.
_Translation = tuple[dict[str, Any], dict[str, Any]]

_FIRST_LAYERS = ("first_conv.weight", "melgan.1.weight", "input_conv.weight")
_LAYER_PARTS = {
    "dilated": "conv",
    "condition": "conv1x1_aux",
    "residual": "conv1x1_out",
    "skip": "conv1x1_skip",
}
_LAST_WITH_THE_OLD_CUTOFF = [0, 4, 2]
_UNUSED = re.compile(r"^(mean|scale|pqmf\..*)$")
_KEYS = """
    sampling_rate sampling_rate_for_feats fft_size hop_size win_length window num_mels fmin fmax
    log_base generator_type generator_params pqmf_params version
"""
_TRAINING_KEYS = """
    discriminator_* generator_optimizer_* generator_scheduler_* generator_grad_norm *_steps *_loss
    *_loss_params lambda_* batch_size train_* dev_* trim_* global_gain_scale format allow_cache
    pin_memory num_workers num_save_intermediate_results remove_short_samples outdir config pretrain
    resume verbose rank distributed world_size update_prediction_after_generator_update
"""
# Of `generator_params`. Those that are not read show in the shapes of the weights.
_COMMON_KEYS = "in_channels out_channels kernel_size bias use_weight_norm use_causal_conv "
_UPSAMPLING_KEYS = "upsample_scales nonlinear_activation nonlinear_activation_params "


def recognises(weights: Mapping[str, Any]) -> bool:
    return any(name in weights for name in _FIRST_LAYERS)


def convert(source: Source) -> Converted:
    config = source.config("config.yml", "config.yaml")
    translators = {
        "ParallelWaveGANGenerator": _parallel_wavegan,
        "MelGANGenerator": _melgan,
        "HiFiGANGenerator": _hifigan,
    }
    kind = config.get("generator_type", "ParallelWaveGANGenerator")
    require_choice(f"The generator_type in {source.config_path}", kind, translators)
    source.require_known(config, _KEYS + _TRAINING_KEYS)
    source.require(config, window="hann")
    source.require(config["generator_params"], use_causal_conv=False, bias=True)
    generator, rules = translators[kind](source, config, config["generator_params"])
    rate, base = config["sampling_rate"], config.get("log_base", 10)
    require_choice(f"The log_base in {source.config_path}", str(base), ("10", "10.0", "None"))
    mel = MelConfig(
        sample_rate=rate,
        n_fft=config["fft_size"],
        hop_length=config["hop_size"],
        win_length=config["win_length"] or config["fft_size"],
        n_mels=config["num_mels"],
        f_min=config["fmin"] or 0,
        f_max=config["fmax"] or rate / 2,
        log="log10" if base else "ln",
        floor=1e-10,
        centered=True,
        standardize=True,
    )
    source.require(config, sampling_rate_for_feats=None)
    source.require_hop([*generator["upsample_factors"], generator.get("bands", 1)], mel.hop_length)
    return Converted(
        *("ParallelWaveGAN", generator | {"n_mels": mel.n_mels}, mel),
        *(partial(renamed, rules=rules), _UNUSED, _statistics(source, mel.n_mels)),
    )


def _parallel_wavegan(source: Source, _: Mapping, given: Mapping[str, Any]) -> _Translation:
    upsampling = given.get("upsample_params", {})
    own = "layers stacks *_channels aux_context_window dropout upsample_net upsample_params"
    source.require_known(given, f"{_COMMON_KEYS} {own} upsample_conditional_features")
    # Its class writes the last three into the config.
    own = "interpolate_mode freq_axis_kernel_size use_causal_conv aux_channels aux_context_window"
    source.require_known(upsampling, _UPSAMPLING_KEYS + own)
    source.require(given, upsample_net="ConvInUpsampleNetwork", in_channels=1, out_channels=1)
    source.require(
        upsampling, nonlinear_activation=None, interpolate_mode="nearest", freq_axis_kernel_size=1
    )
    generator = {
        "name": "parallel_wavegan",
        "upsample_factors": upsampling.get("upsample_scales", [4, 4, 4, 4]),
        "layers": given.get("layers", 30),
        "cycles": given.get("stacks", 3),
        "kernel": given.get("kernel_size", 3),
        "channels": given.get("residual_channels", 64),
        "gate_channels": given.get("gate_channels", 128),
        "skip_channels": given.get("skip_channels", 64),
        "mel_context": given.get("aux_context_window", 2),
    }
    return generator, {
        "input": "first_conv",
        "mel_input": "upsample_net.conv_in",
        r"stretches\.(\d+)\.smooth": lambda at: f"upsample_net.upsample.up_layers.{2 * at + 1}",
        "mix": "last_conv_layers.1",
        "output": "last_conv_layers.3",
        **{
            rf"layers\.(\d+)\.{ours}": f"conv_layers.{{}}.{theirs}".format
            for ours, theirs in _LAYER_PARTS.items()
        },
    }


def _melgan(source: Source, config: Mapping[str, Any], given: Mapping[str, Any]) -> _Translation:
    own = "channels stacks stack_kernel_size pad pad_params use_final_nonlinear_activation"
    source.require_known(given, _COMMON_KEYS + _UPSAMPLING_KEYS + own)
    _require_leaky_relu(source, given, 0.2)
    source.require(
        given, stack_kernel_size=3, pad="ReflectionPad1d", use_final_nonlinear_activation=True
    )
    factors, blocks = given.get("upsample_scales", [8, 8, 2, 2]), given.get("stacks", 3)
    generator = {
        "name": "melgan",
        "channels": given.get("channels", 512),
        "upsample_factors": factors,
        "dilations": [3**block for block in range(blocks)],
    }
    if (bands := given.get("out_channels", 1)) > 1:
        version = [int(part) for part in re.findall(r"\d+", str(config.get("version", 0)))]
        is_old = version <= _LAST_WITH_THE_OLD_CUTOFF
        pqmf = config.get("pqmf_params", {"cutoff_ratio": 0.15} if is_old else {})
        source.require_known(pqmf, "taps cutoff_ratio beta")
        generator |= {
            "name": "multiband_melgan",
            "bands": bands,
            "pqmf_taps": pqmf.get("taps", 62),
            "pqmf_cutoff": pqmf.get("cutoff_ratio", 0.142),
            "pqmf_beta": pqmf.get("beta", 9.0),
        }

    # Theirs is one flat sequence, in which paddings and activations have numbers too.
    def upsampler(stage: int) -> int:
        return 3 + stage * (2 + blocks)

    def in_block(part: str) -> Any:
        return lambda stage, block: f"melgan.{upsampler(stage) + 1 + block}.{part}"

    block = r"stages\.(\d+)\.blocks\.(\d+)\."
    return generator, {
        "input": "melgan.1",
        "output": f"melgan.{upsampler(len(factors)) + 1}",
        r"stages\.(\d+)\.upsample": lambda stage: f"melgan.{upsampler(stage)}",
        block + "dilated": in_block("stack.2"),
        block + "mix": in_block("stack.4"),
        block + "shortcut": in_block("skip_layer"),
    }


def _hifigan(source: Source, _: Mapping, given: Mapping[str, Any]) -> _Translation:
    own = "channels upsample_kernel_sizes resblock_kernel_sizes resblock_dilations"
    source.require_known(given, f"{_COMMON_KEYS} {_UPSAMPLING_KEYS} {own} use_additional_convs")
    _require_leaky_relu(source, given, 0.1)
    source.require(given, out_channels=1)
    kernels = given.get("resblock_kernel_sizes", [3, 7, 11])
    generator = {
        "name": "hifigan",
        "channels": given.get("channels", 512),
        "upsample_factors": given.get("upsample_scales", [8, 8, 2, 2]),
        "kernels": kernels,
        "dilations": given.get("resblock_dilations", [[1, 3, 5]] * 3),
        "two_layer_blocks": given.get("use_additional_convs", True),
    }

    def layer(stage: int, stack: int, block: int, place: int) -> str:
        return f"blocks.{stage * len(kernels) + stack}.convs{place + 1}.{block}.1"

    return generator, {
        "input": "input_conv",
        "output": "output_conv.1",
        r"stages\.(\d+)\.upsample": "upsamples.{}.1".format,
        BLOCK + r"\.layers\.(\d+)": layer,
    }


def _require_leaky_relu(source: Source, given: Mapping[str, Any], slope: float) -> None:
    source.require(
        given,
        nonlinear_activation="LeakyReLU",
        nonlinear_activation_params={"negative_slope": slope},
    )


def _statistics(source: Source, bins: int) -> MelStatistics:
    path = source.given_or_beside(source.statistics_path, "--stats", ("stats.h5", "stats.npy"))
    try:
        if path.suffix == ".npy":
            rows = np.load(path, allow_pickle=False)
        else:
            with import_extra("h5py", "import", f"Reading {path.name}").File(path) as file:
                rows = np.stack([file["mean"][()], file["scale"][()]])
        mean, std = rows.astype(float).reshape(2, bins)
        if not (np.isfinite(rows).all() and std.min() > 0):
            raise ValueError
    except (OSError, KeyError, ValueError, EOFError) as error:
        raise UserError(
            f"{path} does not hold a mean and a scale for each of {bins} bins. Give the stats.h5 "
            f"or stats.npy that {source.path.name} was trained with."
        ) from error
    return {"mean": mean.tolist(), "std": std.tolist()}
