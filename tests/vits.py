"""A tiny VITS, and a short adaptation of one."""

from tests.cli.commands import command, merge_overrides
from tests.voices import HOP

NETWORK = (
    "{width:16,hidden:32,encoder_layers:1,couplings:2,coupling_layers:2,posterior_layers:2,"
    "speaker_width:8,channels:32,upsample_factors:[8,8],kernels:[3],dilations:[[1]]}"
)


def tiny_vits(*overrides):
    """Return the arguments that train a tiny VITS for two steps."""
    defaults = [
        "model=vits",
        f"model.generator={NETWORK}",
        "model.discriminators={scale:{channels:[4,8]},period:{periods:[2,3],channels:[4,8]}}",
        "data.text.phonemes=false",
        "data.batch_size=4",
        "data.segment_length=1024",
        f"data.mel={{n_fft:256,hop_length:{HOP // 2},n_mels:32}}",
        "trainer.accelerator=cpu",
        "trainer.max_steps=2",
        "samples.count=0",
        "logger=none",
    ]
    return merge_overrides(defaults, overrides)


def train_vits(*overrides, status=0):
    """Train a tiny VITS in this process."""
    return command("train", *tiny_vits(*overrides), status=status)


def adapt(*overrides, status=0):
    """Run `experiment=clone` for four steps in this process. It needs an `init_from`."""
    defaults = [
        "experiment=clone",
        "trainer.accelerator=cpu",
        "trainer.max_steps=4",
        "scores.names=[]",
        "samples.count=0",
        "logger=none",
        "model.timbre.width=16",
    ]
    return command("train", *merge_overrides(defaults, overrides), status=status)
