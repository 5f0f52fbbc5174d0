"""HiFi-GAN's and BigVGAN's generators, which share one layout and one config.json."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from lt_tts.artifacts.import_source import Converted, Source, renamed
from lt_tts.audio import MelConfig
from lt_tts.errors import UserError

BLOCK = r"stages\.(\d+)\.stacks\.(\d+)\.(\d+)"

_KEYS = """
    sampling_rate n_fft hop_size win_size num_mels num_freq fmin fmax normalize_volume
    upsample_rates upsample_kernel_sizes upsample_initial_channel resblock_initial_channel
    resblock resblock_kernel_sizes resblock_dilation_sizes activation snake_logscale
    use_bias_at_final use_tanh_at_final use_cuda_kernel
"""
_TRAINING_KEYS = """
    adam_* *batch_size learning_rate lr_decay clip_grad_norm seed segment_size num_gpus num_workers
    dist_config *_for_loss *_melloss cqtd_* mpd_* mrd_* mbd_* discriminator_* resolutions
    use_*_instead_of_mrd use_spectral_norm
"""


def recognises(weights: Mapping[str, Any]) -> bool:
    return "conv_pre.weight" in weights


def convert(source: Source) -> Converted:
    config, is_big = source.config("config.json"), "activation_post.act.alpha" in source.weights
    source.require_known(config, _KEYS + _TRAINING_KEYS)
    factors, upsample_kernels = config["upsample_rates"], config["upsample_kernel_sizes"]
    source.require_hop(factors, config["hop_size"])
    if any((kernel - factor) % 2 for kernel, factor in zip(upsample_kernels, factors, strict=True)):
        raise UserError(
            f"In {source.config_path}, an upsampling kernel exceeds its factor by an odd number, "
            "so the network adds samples to its frames. It cannot be imported."
        )
    rate, two_layers = config["sampling_rate"], str(config["resblock"]) == "1"
    mel = MelConfig(
        sample_rate=rate,
        n_fft=config["n_fft"],
        hop_length=config["hop_size"],
        win_length=config["win_size"],
        n_mels=config["num_mels"],
        f_min=config["fmin"],
        f_max=config["fmax"] or rate / 2,
    )
    # HiFi-GAN's own blocks read only so many dilations, however many are listed.
    depth = None if is_big else 3 if two_layers else 2
    usual_kernels = upsample_kernels == [2 * factor for factor in factors]
    generator = {
        "name": "bigvgan" if is_big else "hifigan",
        "n_mels": mel.n_mels,
        "channels": config["upsample_initial_channel"],
        "upsample_factors": factors,
        "upsample_kernels": None if usual_kernels else upsample_kernels,
        "kernels": config["resblock_kernel_sizes"],
        "dilations": [row[:depth] for row in config["resblock_dilation_sizes"]],
        "two_layer_blocks": two_layers,
    }
    if is_big:
        generator |= {
            "snake_beta": config["activation"] == "snakebeta",
            "snake_log_scale": config["snake_logscale"],
            "output_bias": config.get("use_bias_at_final", True),
            "output_tanh": config.get("use_tanh_at_final", True),
        }
    stacks = len(config["resblock_kernel_sizes"])

    def layer(stage: int, stack: int, block: int, place: int) -> str:
        return f"resblocks.{stage * stacks + stack}.convs{place + 1 if two_layers else ''}.{block}"

    def activation(stage: int, stack: int, block: int, place: int) -> str:
        number = block * (1 + two_layers) + place
        return f"resblocks.{stage * stacks + stack}.activations.{number}.act"

    rules: dict[str, Any] = {
        "input": "conv_pre",
        "output": "conv_post",
        "activation": "activation_post.act",
        r"stages\.(\d+)\.upsample": lambda stage: f"ups.{stage}.0" if is_big else f"ups.{stage}",
        BLOCK + r"\.layers\.(\d+)": layer,
        BLOCK + r"\.activations\.(\d+)": activation,
    }
    project = "BigVGAN" if is_big else "HiFi-GAN"
    return Converted(project, generator, mel, partial(renamed, rules=rules), re.compile(r"filter$"))
