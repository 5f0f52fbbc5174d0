"""Every vocoder's recipe, shrunk."""

from tests.cli.commands import command, overridden

_STFT = "model.losses.stft.resolutions=[[256,64,256],[512,128,512]]"
_MELGAN_JUDGE = "multiscale={scales:2,channels:4,max_channels:8,downsample_factors:[4]}"
_PERIOD_JUDGE = "period={periods:[2,3],channels:[4,8]}"
_HIFIGAN_JUDGES = [_PERIOD_JUDGE, "scale={scales:2,channels:2}"]
_RESOLUTION_JUDGE = "resolution={resolutions:[[128,128,128]],channels:2}"
_FUSION = "{channels:32,kernels:[3,5],dilations:[[1,3],[2]]}"

# The generator, the discriminators, and other overrides.
SHRUNK = {
    "melgan": ("{channels:32,dilations:[1,3]}", [_MELGAN_JUDGE], []),
    "melgan_stft": ("{channels:32,dilations:[1,3]}", [_MELGAN_JUDGE], [_STFT]),
    "multiband_melgan": ("{channels:32,dilations:[1,3]}", [_MELGAN_JUDGE], [_STFT]),
    "parallel_wavegan": (
        "{layers:4,cycles:2,channels:8,gate_channels:8,skip_channels:8}",
        ["dilated={layers:3,channels:4}"],
        [_STFT],
    ),
    "hifigan": (_FUSION, _HIFIGAN_JUDGES, []),
    "hifigan_v2": ("{channels:16,kernels:[3],dilations:[[1,3]]}", _HIFIGAN_JUDGES, []),
    "hifigan_v3": ("{channels:16}", _HIFIGAN_JUDGES, []),
    "gan_tts": (
        "{channels:[16,8,8,4],upsample_factors:[4,8,8],noise_channels:4}",
        ["windows={folds:[1,4],channels:4,max_channels:4}"],
        ["model.generator_update.average_batches=1"],
    ),
    "vocos": (
        "{channels:16,hidden:32,layers:2}",
        [_PERIOD_JUDGE, "bands={fft_sizes:[256],channels:2}"],
        # A run that is trained in stages then has the rates of one that is not.
        [f"model.{role}_update.schedule.length=1000000" for role in ("generator", "discriminator")],
    ),
    "bigvgan": (
        "{channels:16,upsample_factors:[8,8,4],kernels:[3],dilations:[[3]]}",
        [_PERIOD_JUDGE, _RESOLUTION_JUDGE],
        [],
    ),
    "refined_vocos": (
        "{channels:16,hidden:32,layers:1,rounds:2,training_rounds:1}",
        [_PERIOD_JUDGE, _RESOLUTION_JUDGE],
        [_STFT],
    ),
}
# One recipe for each class of generator.
DISTINCT = [name for name in SHRUNK if name not in ("melgan_stft", "hifigan_v2", "hifigan_v3")]


def tiny_vocoder(model, *overrides):
    generator, discriminators, others = SHRUNK[model]
    defaults = [
        f"model={model}",
        f"model.generator={generator}",
        *(f"model.discriminators.{each}" for each in discriminators),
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
    return overridden(defaults, overrides)


def train_vocoder(model, *overrides, status=0):
    return command("train", *tiny_vocoder(model, *overrides), status=status)
