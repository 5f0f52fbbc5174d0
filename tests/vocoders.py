"""A tiny version of every vocoder recipe."""

from tests.cli.commands import command, merge_overrides

_STFT = "model.losses.stft.resolutions=[[256,64,256],[512,128,512]]"
_MULTISCALE = "multiscale={scales:2,channels:4,max_channels:8,downsample_factors:[4]}"
_PERIOD = "period={periods:[2,3],channels:[4,8]}"
_HIFIGAN_DISCRIMINATORS = [_PERIOD, "scale={scales:2,channels:2}"]
_RESOLUTION = "resolution={resolutions:[[128,128,128]],channels:2}"
_HIFIGAN_GENERATOR = "{channels:32,kernels:[3,5],dilations:[[1,3],[2]]}"

# By recipe: the generator's settings, each discriminator's settings, and any other overrides.
TINY_VOCODERS = {
    "melgan": ("{channels:32,dilations:[1,3]}", [_MULTISCALE], []),
    "melgan_stft": ("{channels:32,dilations:[1,3]}", [_MULTISCALE], [_STFT]),
    "multiband_melgan": ("{channels:32,dilations:[1,3]}", [_MULTISCALE], [_STFT]),
    "parallel_wavegan": (
        "{layers:4,cycles:2,channels:8,gate_channels:8,skip_channels:8}",
        ["dilated={layers:3,channels:4}"],
        [_STFT],
    ),
    "hifigan": (_HIFIGAN_GENERATOR, _HIFIGAN_DISCRIMINATORS, []),
    "hifigan_v2": ("{channels:16,kernels:[3],dilations:[[1,3]]}", _HIFIGAN_DISCRIMINATORS, []),
    "hifigan_v3": ("{channels:16}", _HIFIGAN_DISCRIMINATORS, []),
    "gan_tts": (
        "{channels:[16,8,8,4],upsample_factors:[4,8,8],noise_channels:4}",
        ["windows={folds:[1,4],channels:4,max_channels:4}"],
        ["model.generator_update.average_batches=1"],
    ),
    "vocos": (
        "{channels:16,hidden:32,layers:2}",
        [_PERIOD, "bands={fft_sizes:[256],channels:2}"],
        # With a fixed length, a run that is trained in stages has the same learning rates.
        [f"model.{role}_update.schedule.length=1000000" for role in ("generator", "discriminator")],
    ),
    "bigvgan": (
        "{channels:16,upsample_factors:[8,8,4],kernels:[3],dilations:[[3]]}",
        [_PERIOD, _RESOLUTION],
        [],
    ),
    "refined_vocos": (
        "{channels:16,hidden:32,layers:1,rounds:2,training_rounds:1}",
        [_PERIOD, _RESOLUTION],
        [_STFT],
    ),
}
# One recipe for settings class of generator.
DISTINCT_VOCODERS = [
    name for name in TINY_VOCODERS if name not in ("melgan_stft", "hifigan_v2", "hifigan_v3")
]


def tiny_vocoder(model, *overrides):
    """Return the arguments that train a tiny version of a recipe for two steps."""
    generator, discriminators, others = TINY_VOCODERS[model]
    defaults = [
        f"model={model}",
        f"model.generator={generator}",
        *(f"model.discriminators.{settings}" for settings in discriminators),
        *others,
        "model.discriminator_start_step=0",
        "model.scores=[mel_l1]",
        "data.batch_size=2",
        "data.segment_length=2048",
        "data.max_evaluation_seconds=0.5",
        "trainer.accelerator=cpu",
        "trainer.max_steps=2",
        "trainer.num_sanity_val_steps=0",
        "samples.count=0",
        "logger=none",
    ]
    return merge_overrides(defaults, overrides)


def train_vocoder(model, *overrides, status=0):
    """Train a tiny version of a recipe in this process."""
    return command("train", *tiny_vocoder(model, *overrides), status=status)
