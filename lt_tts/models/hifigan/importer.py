"""Import the generators of HiFi-GAN and BigVGAN, which share one layout and one config format."""

from collections.abc import Mapping
from typing import Any

from lt_tts.artifacts.vocoder_importers import Conversion, NameRules, VocoderImporter, VocoderSource
from lt_tts.audio import MelConfig
from lt_tts.errors import UserError

#: Matches a residual block of our generator. The groups are its stage, its stack and its index.
BLOCK_PATTERN = r"stages\.(\d+)\.stacks\.(\d+)\.(\d+)"

_MODEL_KEYS = """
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


def _convert(source: VocoderSource) -> Conversion:
    config = source.read_config("config.json")
    source.require_known_keys(config, _MODEL_KEYS, _TRAINING_KEYS)
    factors = config["upsample_rates"]
    source.require_hop(factors, config["hop_size"])
    for kernel, factor in zip(config["upsample_kernel_sizes"], factors, strict=True):
        if (kernel - factor) % 2:
            raise UserError(
                f"In {source.config_path}, an upsampling kernel exceeds its factor by an odd "
                "number, so the network adds samples to its frames. It cannot be imported."
            )
    mel = MelConfig(
        sample_rate=config["sampling_rate"],
        n_fft=config["n_fft"],
        hop_length=config["hop_size"],
        win_length=config["win_size"],
        n_mels=config["num_mels"],
        f_min=config["fmin"],
        f_max=config["fmax"] or config["sampling_rate"] / 2,
    )
    is_bigvgan = "activation_post.act.alpha" in source.weights
    generator = _generator_settings(config, is_bigvgan)
    return Conversion(
        project="BigVGAN" if is_bigvgan else "HiFi-GAN",
        generator=generator,
        mel=mel,
        name_rules=_name_rules(generator, is_bigvgan),
        unused=r"filter$",
    )


def _generator_settings(config: Mapping[str, Any], is_bigvgan: bool) -> dict[str, Any]:
    factors = config["upsample_rates"]
    upsample_kernels = config["upsample_kernel_sizes"]
    if upsample_kernels == [2 * factor for factor in factors]:
        upsample_kernels = None
    two_layer_blocks = str(config["resblock"]) == "1"
    dilations = config["resblock_dilation_sizes"]
    if not is_bigvgan:
        # HiFi-GAN's blocks use a fixed number of dilations, however many the config lists.
        count = 3 if two_layer_blocks else 2
        dilations = [row[:count] for row in dilations]
    settings = {
        "name": "bigvgan" if is_bigvgan else "hifigan",
        "n_mels": config["num_mels"],
        "channels": config["upsample_initial_channel"],
        "upsample_factors": factors,
        "upsample_kernels": upsample_kernels,
        "kernels": config["resblock_kernel_sizes"],
        "dilations": dilations,
        "two_layer_blocks": two_layer_blocks,
    }
    if is_bigvgan:
        settings["snake_beta"] = config["activation"] == "snakebeta"
        settings["snake_log_scale"] = config["snake_logscale"]
        settings["output_bias"] = config.get("use_bias_at_final", True)
        settings["output_tanh"] = config.get("use_tanh_at_final", True)
    return settings


def _name_rules(generator: Mapping[str, Any], is_bigvgan: bool) -> NameRules:
    stacks_per_stage = len(generator["kernels"])
    layers_per_block = 2 if generator["two_layer_blocks"] else 1

    def upsampler_name(stage: int) -> str:
        return f"ups.{stage}.0" if is_bigvgan else f"ups.{stage}"

    def layer_name(stage: int, stack: int, block: int, layer: int) -> str:
        convolutions = f"convs{layer + 1}" if layers_per_block == 2 else "convs"
        return f"resblocks.{stage * stacks_per_stage + stack}.{convolutions}.{block}"

    def activation_name(stage: int, stack: int, block: int, layer: int) -> str:
        index = block * layers_per_block + layer
        return f"resblocks.{stage * stacks_per_stage + stack}.activations.{index}.act"

    return {
        "input": "conv_pre",
        "output": "conv_post",
        "activation": "activation_post.act",
        r"stages\.(\d+)\.upsample": upsampler_name,
        BLOCK_PATTERN + r"\.layers\.(\d+)": layer_name,
        BLOCK_PATTERN + r"\.activations\.(\d+)": activation_name,
    }


IMPORTER = VocoderImporter(["HiFi-GAN", "BigVGAN"], ["conv_pre.weight"], _convert)
