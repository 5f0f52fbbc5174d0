"""What `lt-tts import` refuses, and fine-tuning. tests/peers compares outputs with the peers'."""

import argparse
import json
import shlex
from pathlib import Path

import pytest
import torch
import yaml

from tests.cli.commands import command, load_weights
from tests.vocoders import tiny_vocoder

CONFIG = {
    "resblock": "2",
    "resblock_kernel_sizes": [3],
    "resblock_dilation_sizes": [[1, 4]],
    "upsample_rates": [120],
    "upsample_kernel_sizes": [124],
    "upsample_initial_channel": 4,
    "num_mels": 20,
    "n_fft": 512,
    "hop_size": 120,
    "win_size": 480,
    "sampling_rate": 16_000,
    "fmin": 50,
    "fmax": None,
}
SHAPES = {
    "conv_pre": (4, 20, 7),
    "ups.0": (4, 2, 124),
    "resblocks.0.convs.0": (2, 2, 3),
    "resblocks.0.convs.1": (2, 2, 3),
    "conv_post": (1, 2, 7),
}


def save(config=CONFIG, **changed):
    weights = {}
    for layer, shape in SHAPES.items():
        weights[f"{layer}.weight_v"] = torch.randn(shape)
        weights[f"{layer}.weight_g"] = torch.rand(shape[0], 1, 1)
        weights[f"{layer}.bias"] = torch.randn(2 if layer == "ups.0" else shape[0])
    torch.save({"generator": weights | changed}, "g_1")
    Path("config.json").write_text(json.dumps(config))


def import_error(*arguments):
    err = command("import", *(arguments or ["g_1"]), "-o", "out", status=2).err
    assert not Path("out").exists()
    return err


def test_the_printed_command_fine_tunes_those_weights_with_their_mels():
    save()
    out = command("import", "g_1", "-o", "out").out
    model, *printed, _corpus = shlex.split(out.partition("lt-tts train ")[2])
    small = tiny_vocoder(model.removeprefix("model="), "run_dir=run", "trainer.max_steps=1")
    small = [o for o in small if not o.startswith(("model.generator=", "data.segment_length"))]
    command("train", *small, *printed, "model.generator_optimizer.lr=0")
    command("export", "run", "-o", "again")
    torch.testing.assert_close(load_weights("again"), load_weights("out"))
    mel = yaml.safe_load(Path("run/config.yaml").read_text())["data"]["mel"]
    assert (mel["sample_rate"], mel["win_length"], mel["f_min"], mel["f_max"]) == (
        16e3,
        480,
        50,
        8e3,
    )


@pytest.mark.parametrize(
    ("config", "changed", "message"),
    [
        (CONFIG | {"upsample_initial_channel": 8}, {}, "conv_pre.bias is [4], not [8]"),
        (CONFIG | {"resblock": "1"}, {}, "is missing"),
        (CONFIG | {"hop_size": 256}, {}, "upsamples by 120 and has a hop of 256"),
        (CONFIG | {"upsample_kernel_sizes": [121]}, {}, "by an odd number"),
        ({k: v for k, v in CONFIG.items() if k != "fmin"}, {}, "has no 'fmin'"),
        (CONFIG | {"preemphasis": 0.97, "adam_b1": 0.8}, {}, "has preemphasis, which lt_tts"),
        ([], {}, "holds no settings"),
        (CONFIG, {"cond.weight": torch.ones(2)}, "cond.weight is unexpected"),
        (CONFIG, {"conv_post.bias": torch.tensor([torch.nan])}, "NaN in conv_post.bias"),
        (CONFIG, {"options": argparse.Namespace()}, "argparse.Namespace"),
    ],
)
def test_mismatched_weights_and_config_are_refused(config, changed, message):
    save(config, **changed)
    assert message in import_error()


def test_wrong_kind_of_file_is_explained(trained):
    save()
    assert "would be overwritten" in command("import", "g_1", "-o", ".", status=2).err
    assert "takes no statistics" in import_error("g_1", "--stats", "config.json")
    assert "holds no PyTorch weights" in import_error("config.json")
    assert "is lt_tts's own" in import_error(next(trained.glob("checkpoints/*.ckpt")))
    assert "is a folder" in import_error(".")
    torch.save({"mpd": {}, "msd": {}}, "do_1")
    assert "give the generator's file" in import_error("do_1")
    Path("config.json").rename("v1.json")
    assert "Name it with --config" in import_error()
    command("import", "g_1", "--config", "v1.json", "-o", "out")


def test_parallel_wavegan_needs_its_statistics_and_runs_no_code_from_its_config():
    torch.save({"model": {"generator": {"melgan.1.weight": torch.ones(1)}}}, "a.pkl")
    config = {"sampling_rate": 22_050, "fft_size": 1024, "hop_size": 256, "win_length": None}
    config |= {"num_mels": 80, "fmin": 0, "fmax": None, "generator_type": "MelGANGenerator"}
    tagged = "outdir: !!python/object/apply:os.mkdir [made]\n"
    Path("config.yml").write_text(yaml.dump(config | {"generator_params": {}}) + tagged)
    assert "Name it with --stats" in import_error("a.pkl")
    assert not Path("made").exists()
    Path("stats.h5").write_text("not HDF5")
    assert "each of 80 bins" in import_error("a.pkl")
    Path("config.yml").write_text(
        yaml.dump(config | {"generator_params": {"use_causal_conv": True}})
    )
    assert "use_causal_conv: True" in import_error("a.pkl")
    for more in ({"htk": True, "generator_params": {}}, {"generator_params": {"htk": True}}):
        Path("config.yml").write_text(yaml.dump(config | {"batch_max_steps": 8192} | more))
        assert "has htk, which lt_tts does not know" in import_error("a.pkl")
