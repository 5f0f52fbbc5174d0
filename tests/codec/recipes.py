"""A tiny version of every codec recipe."""

from tests.cli.commands import command, merge_overrides

_QUANTIZER = "codebooks:3,codebook_size:16,codebook_dim:4"

TINY_CODECS = {
    "codec": [
        f"model.generator={{encoder_channels:2,decoder_channels:16,strides:[8,5,8],{_QUANTIZER}}}",
        "model.discriminators.period={periods:[2],channels:[4,8]}",
        "model.discriminators.bands={fft_sizes:[128],channels:2}",
        "model.losses.multi_scale_mel.scales=[[64,10],[256,40]]",
    ],
    "spectral_codec": [
        f"model.generator={{channels:16,encoder_layers:1,decoder_layers:1,rounds:2,{_QUANTIZER}}}",
        "model.discriminators.resolution={resolutions:[[128,128,128]],channels:2}",
        # With a fixed length, a run that is trained in stages has the same learning rates.
        "model.generator_update.schedule={length:1000,warmup_steps:0}",
    ],
}


def tiny_codec(model, *overrides):
    """Return the arguments that train a tiny version of a recipe for two steps."""
    defaults = [
        f"model={model}",
        *TINY_CODECS[model],
        "model.discriminator_start_step=0",
        "model.scores=[mel_l1]",
        "data.mel.sample_rate=16000",
        "data.batch_size=2",
        "data.segment_length=1280",
        "data.max_evaluation_seconds=0.5",
        "trainer.accelerator=cpu",
        "trainer.max_steps=2",
        "trainer.num_sanity_val_steps=0",
        "samples.count=0",
        "logger=none",
    ]
    return merge_overrides(defaults, overrides)


def train_codec(model, *overrides, status=0):
    """Train a tiny version of a recipe in this process."""
    return command("train", *tiny_codec(model, *overrides), status=status)
