"""Import the generators of the ParallelWaveGAN project.

These are Parallel WaveGAN, MelGAN, Multi-band MelGAN and HiFi-GAN. All of them take mels that are
standardized with a separate file of statistics.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from lt_tts.artifacts.vocoder_importers import Conversion, NameRules, VocoderImporter, VocoderSource
from lt_tts.audio.mel_config import MelConfig, MelStatistics
from lt_tts.errors import UserError, import_extra, require_choice
from lt_tts.models.hifigan.importer import BLOCK_PATTERN

_Config = Mapping[str, Any]
# A generator's settings, and the rules that find its weights in the source.
_Translation = tuple[dict[str, Any], NameRules]

# Up to this version of the project, the filter bank had another default cutoff.
_LAST_VERSION_WITH_OLD_CUTOFF = [0, 4, 2]
_UNUSED = r"^(mean|scale|pqmf\..*)$"
_MODEL_KEYS = """
    sampling_rate sampling_rate_for_feats fft_size hop_size win_length window num_mels fmin fmax
    log_base generator_type generator_params pqmf_params version
"""
_TRAINING_KEYS = """
    discriminator_* generator_optimizer_* generator_scheduler_* generator_grad_norm *_steps *_loss
    *_loss_params lambda_* batch_size train_* dev_* trim_* global_gain_scale format allow_cache
    pin_memory num_workers num_save_intermediate_results remove_short_samples outdir config pretrain
    resume verbose rank distributed world_size update_prediction_after_generator_update
"""
# Keys of `generator_params`. Those that are not read are verified by the shapes of the weights.
_COMMON_KEYS = "in_channels out_channels kernel_size bias use_weight_norm use_causal_conv"
_UPSAMPLING_KEYS = "upsample_scales nonlinear_activation nonlinear_activation_params"


def _convert(source: VocoderSource) -> Conversion:
    config = source.read_config("config.yml", "config.yaml")
    translators = {
        "ParallelWaveGANGenerator": _translate_parallel_wavegan,
        "MelGANGenerator": _translate_melgan,
        "HiFiGANGenerator": _translate_hifigan,
    }
    generator_type = config.get("generator_type", "ParallelWaveGANGenerator")
    require_choice(f"The generator_type in {source.config_path}", generator_type, translators)
    source.require_known_keys(config, _MODEL_KEYS, _TRAINING_KEYS)
    source.require_values(config, window="hann")
    source.require_values(config["generator_params"], use_causal_conv=False, bias=True)
    generator, name_rules = translators[generator_type](source, config)

    log_base = config.get("log_base", 10)
    require_choice(f"The log_base in {source.config_path}", str(log_base), ("10", "10.0", "None"))
    mel = MelConfig(
        sample_rate=config["sampling_rate"],
        n_fft=config["fft_size"],
        hop_length=config["hop_size"],
        win_length=config["win_length"] or config["fft_size"],
        n_mels=config["num_mels"],
        f_min=config["fmin"] or 0,
        f_max=config["fmax"] or config["sampling_rate"] / 2,
        log="log10" if log_base else "ln",
        floor=1e-10,
        centered=True,
        standardize=True,
    )
    source.require_values(config, sampling_rate_for_feats=None)
    source.require_hop([*generator["upsample_factors"], generator.get("bands", 1)], mel.hop_length)
    return Conversion(
        project="ParallelWaveGAN",
        generator={**generator, "n_mels": mel.n_mels},
        mel=mel,
        name_rules=name_rules,
        unused=_UNUSED,
        statistics=_read_statistics(source, mel.n_mels),
    )


def _translate_parallel_wavegan(source: VocoderSource, config: _Config) -> _Translation:
    params = config["generator_params"]
    upsampling = params.get("upsample_params", {})
    source.require_known_keys(
        params,
        _COMMON_KEYS,
        "layers stacks *_channels aux_context_window dropout",
        "upsample_net upsample_params upsample_conditional_features",
    )
    source.require_known_keys(
        upsampling,
        _UPSAMPLING_KEYS,
        "interpolate_mode freq_axis_kernel_size",
        # The project's generator adds these to the section when it is built.
        "use_causal_conv aux_channels aux_context_window",
    )
    source.require_values(
        params, upsample_net="ConvInUpsampleNetwork", in_channels=1, out_channels=1
    )
    source.require_values(
        upsampling, nonlinear_activation=None, interpolate_mode="nearest", freq_axis_kernel_size=1
    )
    generator = {
        "name": "parallel_wavegan",
        "upsample_factors": upsampling.get("upsample_scales", [4, 4, 4, 4]),
        "layers": params.get("layers", 30),
        "cycles": params.get("stacks", 3),
        "kernel": params.get("kernel_size", 3),
        "channels": params.get("residual_channels", 64),
        "gate_channels": params.get("gate_channels", 128),
        "skip_channels": params.get("skip_channels", 64),
        "mel_context": params.get("aux_context_window", 2),
    }

    def smoother_name(stage: int) -> str:
        return f"upsample_net.upsample.up_layers.{2 * stage + 1}"

    return generator, {
        "input": "first_conv",
        "mel_input": "upsample_net.conv_in",
        r"stretches\.(\d+)\.smooth": smoother_name,
        "mix": "last_conv_layers.1",
        "output": "last_conv_layers.3",
        r"layers\.(\d+)\.dilated": "conv_layers.{}.conv".format,
        r"layers\.(\d+)\.condition": "conv_layers.{}.conv1x1_aux".format,
        r"layers\.(\d+)\.residual": "conv_layers.{}.conv1x1_out".format,
        r"layers\.(\d+)\.skip": "conv_layers.{}.conv1x1_skip".format,
    }


def _translate_melgan(source: VocoderSource, config: _Config) -> _Translation:
    params = config["generator_params"]
    source.require_known_keys(
        params,
        _COMMON_KEYS,
        _UPSAMPLING_KEYS,
        "channels stacks stack_kernel_size pad pad_params use_final_nonlinear_activation",
    )
    _require_leaky_relu(source, params, 0.2)
    source.require_values(
        params, stack_kernel_size=3, pad="ReflectionPad1d", use_final_nonlinear_activation=True
    )
    factors = params.get("upsample_scales", [8, 8, 2, 2])
    blocks_per_stage = params.get("stacks", 3)
    generator = {
        "name": "melgan",
        "channels": params.get("channels", 512),
        "upsample_factors": factors,
        "dilations": [3**block for block in range(blocks_per_stage)],
    }
    bands = params.get("out_channels", 1)
    if bands > 1:
        generator |= {"name": "multiband_melgan", "bands": bands, **_pqmf_settings(source, config)}

    # The source is one flat `Sequential`, in which paddings and activations have indices too.
    def upsampler_index(stage: int) -> int:
        return 3 + stage * (2 + blocks_per_stage)

    def block_name(stage: int, block: int) -> str:
        return f"melgan.{upsampler_index(stage) + 1 + block}"

    block_pattern = r"stages\.(\d+)\.blocks\.(\d+)\."
    return generator, {
        "input": "melgan.1",
        "output": f"melgan.{upsampler_index(len(factors)) + 1}",
        r"stages\.(\d+)\.upsample": lambda stage: f"melgan.{upsampler_index(stage)}",
        block_pattern + "dilated": lambda stage, block: f"{block_name(stage, block)}.stack.2",
        block_pattern + "mix": lambda stage, block: f"{block_name(stage, block)}.stack.4",
        block_pattern + "shortcut": lambda stage, block: f"{block_name(stage, block)}.skip_layer",
    }


def _pqmf_settings(source: VocoderSource, config: _Config) -> dict[str, Any]:
    version = [int(part) for part in re.findall(r"\d+", str(config.get("version", 0)))]
    default = {"cutoff_ratio": 0.15} if version <= _LAST_VERSION_WITH_OLD_CUTOFF else {}
    pqmf = config.get("pqmf_params", default)
    source.require_known_keys(pqmf, "taps cutoff_ratio beta")
    return {
        "pqmf_taps": pqmf.get("taps", 62),
        "pqmf_cutoff": pqmf.get("cutoff_ratio", 0.142),
        "pqmf_beta": pqmf.get("beta", 9.0),
    }


def _translate_hifigan(source: VocoderSource, config: _Config) -> _Translation:
    params = config["generator_params"]
    source.require_known_keys(
        params,
        _COMMON_KEYS,
        _UPSAMPLING_KEYS,
        "channels upsample_kernel_sizes resblock_kernel_sizes resblock_dilations",
        "use_additional_convs",
    )
    _require_leaky_relu(source, params, 0.1)
    source.require_values(params, out_channels=1)
    kernels = params.get("resblock_kernel_sizes", [3, 7, 11])
    generator = {
        "name": "hifigan",
        "channels": params.get("channels", 512),
        "upsample_factors": params.get("upsample_scales", [8, 8, 2, 2]),
        "kernels": kernels,
        "dilations": params.get("resblock_dilations", [[1, 3, 5]] * 3),
        "two_layer_blocks": params.get("use_additional_convs", True),
    }

    def layer_name(stage: int, stack: int, block: int, layer: int) -> str:
        return f"blocks.{stage * len(kernels) + stack}.convs{layer + 1}.{block}.1"

    return generator, {
        "input": "input_conv",
        "output": "output_conv.1",
        r"stages\.(\d+)\.upsample": "upsamples.{}.1".format,
        BLOCK_PATTERN + r"\.layers\.(\d+)": layer_name,
    }


def _require_leaky_relu(source: VocoderSource, params: _Config, slope: float) -> None:
    source.require_values(
        params,
        nonlinear_activation="LeakyReLU",
        nonlinear_activation_params={"negative_slope": slope},
    )


def _read_statistics(source: VocoderSource, n_mels: int) -> MelStatistics:
    path = source.locate(source.statistics_path, "--stats", ("stats.h5", "stats.npy"))
    invalid = UserError(
        f"{path} does not hold a mean and a scale for each of {n_mels} bins. Give the stats.h5 "
        f"or stats.npy that {source.path.name} was trained with."
    )
    try:
        if path.suffix == ".npy":
            rows = np.load(path, allow_pickle=False)
        else:
            h5py = import_extra("h5py", "import", f"Reading {path.name}")
            with h5py.File(path) as file:
                rows = np.stack([file["mean"][()], file["scale"][()]])
        rows = rows.astype(float).reshape(2, n_mels)
    except (OSError, KeyError, ValueError, EOFError) as error:
        raise invalid from error
    mean, std = rows
    if not np.isfinite(rows).all() or std.min() <= 0:
        raise invalid
    return {"mean": mean.tolist(), "std": std.tolist()}


IMPORTER = VocoderImporter(
    ["ParallelWaveGAN"], ["first_conv.weight", "melgan.1.weight", "input_conv.weight"], _convert
)
