"""Import each peer's own generator at its published size, with random weights, as it saves them."""

import json
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml

import lt_tts
from tests.cli.commands import command
from tests.peers.packages import marks, peer, stirred
from tests.speech import speech

pytestmark = marks

V1 = {
    "resblock": "1",
    "upsample_rates": [8, 8, 2, 2],
    "upsample_kernel_sizes": [16, 16, 4, 4],
    "upsample_initial_channel": 512,
    "resblock_kernel_sizes": [3, 7, 11],
    "resblock_dilation_sizes": [[1, 3, 5]] * 3,
    **{"num_mels": 80, "n_fft": 1024, "hop_size": 256, "win_size": 1024},
    **{"sampling_rate": 22_050, "fmin": 0, "fmax": 8000},
}
V3 = V1 | {
    "resblock": "2",
    "upsample_rates": [8, 8, 4],
    "upsample_kernel_sizes": [16, 16, 8],
    "upsample_initial_channel": 256,
    "resblock_kernel_sizes": [3, 5, 7],
    "resblock_dilation_sizes": [[1, 2], [2, 6], [3, 12]],
}
BIGVGAN = {"activation": "snakebeta", "snake_logscale": True, "num_mels": 100}
BIGVGAN |= {"sampling_rate": 24_000, "fmax": 12_000}
AUDIO = speech()[8000 : 8000 + 24 * 256]


def import_vocoder(file, *options):
    """Return the imported vocoder, and the overrides that are printed for fine-tuning it."""
    out = command("import", file, "-o", "out", *options).out
    return lt_tts.load("out"), shlex.split(out.partition("lt-tts train ")[2])[:-2]


def assert_same_audio(actual, expected):
    expected = expected.detach().flatten().numpy()
    assert expected.std() > 3e-3, "the output is too quiet for the comparison to mean anything"
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=0)


@torch.no_grad()
def scale_gains(network, factor):
    for name, parameter in network.named_parameters():
        if name.endswith(("weight_g", "original0")):
            parameter.mul_(factor)
    return network


def save_as_hifigan(network, config):
    torch.save({"generator": network.state_dict()}, "g_02500000")
    Path("config.json").write_text(json.dumps(config))


def assert_hifigan_mels(vocoder, config):
    keys = ("n_fft", "num_mels", "sampling_rate", "hop_size", "win_size", "fmin", "fmax")
    expected = peer("bigvgan").mel_spectrogram(torch.tensor(AUDIO)[None], *map(config.get, keys))
    np.testing.assert_allclose(vocoder.mel(AUDIO, vocoder.sample_rate), expected[0], atol=5e-3)
    return expected


@pytest.mark.parametrize(
    ("config", "recipe"),
    [(V1, "hifigan"), (V1 | {"upsample_initial_channel": 128}, "hifigan_v2"), (V3, "hifigan_v3")],
)
def test_hifigan(config, recipe):
    """HiFi-GAN has no package. Coqui ships its generator, under the same names."""
    sizes = {key: config[key] for key in config if key.endswith(("_sizes", "_channel"))}
    network = peer("TTS.vocoder.models.hifigan_generator").HifiganGenerator(
        80, 1, config["resblock"], upsample_factors=config["upsample_rates"], **sizes
    )
    save_as_hifigan(scale_gains(stirred(network), 1.3), config)
    vocoder, overrides = import_vocoder("g_02500000")
    mel = assert_hifigan_mels(vocoder, config)
    assert_same_audio(vocoder.decode(mel[0]), network(mel))
    assert overrides == [f"model={recipe}"]


@pytest.mark.parametrize(
    "config",
    [
        V1 | BIGVGAN,
        V3 | BIGVGAN | {"activation": "snake", "snake_logscale": False},
        V1
        | BIGVGAN
        | {"use_tanh_at_final": False, "use_bias_at_final": False, "upsample_initial_channel": 192}
        | {"upsample_rates": [8, 4, 2, 2, 2, 2], "upsample_kernel_sizes": [16, 8, 4, 4, 4, 4]}
        | {"sampling_rate": 44_100, "hop_size": 512, "n_fft": 2048, "win_size": 2048, "fmax": None},
    ],
    ids=["base", "plain snake", "version 2"],
)
def test_bigvgan(config):
    network = stirred(peer("bigvgan").BigVGAN(peer("bigvgan.env").AttrDict(config)))
    save_as_hifigan(network, config)
    vocoder, overrides = import_vocoder("g_02500000")
    mel = assert_hifigan_mels(vocoder, config)
    assert_same_audio(vocoder.decode(mel[0]), network(mel))
    assert (overrides == ["model=bigvgan"]) == (config == V1 | BIGVGAN)


@pytest.mark.parametrize(("padding", "lightning"), [("center", False), ("same", True)])
def test_vocos(padding, lightning):
    framing = {"n_fft": 1024, "hop_length": 256, "padding": padding}
    backbone = {"input_channels": 100, "dim": 512, "intermediate_dim": 1536, "num_layers": 8}
    parts = {
        role: {"class_path": f"vocos.{path}", "init_args": arguments}
        for role, path, arguments in (
            ("feature_extractor", "feature_extractors.MelSpectrogramFeatures", framing),
            ("backbone", "models.VocosBackbone", backbone),
            ("head", "heads.ISTFTHead", {"dim": 512, **framing}),
        )
    }
    Path("config.yaml").write_text(yaml.dump(parts))
    network = stirred(peer("vocos").Vocos.from_hparams("config.yaml"))
    saved = network.state_dict()
    if lightning:
        Path("config.yaml").write_text(yaml.dump({"model": {"init_args": parts}}))
        saved = {"state_dict": saved | {"multiperioddisc.weight": torch.ones(3)}, "epoch": 7}
    torch.save(saved, "pytorch_model.bin")
    vocoder, overrides = import_vocoder("pytorch_model.bin")
    mel = network.feature_extractor(torch.tensor(AUDIO)[None])
    np.testing.assert_allclose(vocoder.mel(AUDIO, 24_000), mel[0], atol=5e-3)
    # With centered frames, the Vocos package drops the last frame's samples.
    assert_same_audio(vocoder.decode(mel[0])[: len(AUDIO)], network.decode(mel))
    assert overrides == ["model=vocos"]


MULTI_BAND = {"out_channels": 4, "channels": 384, "upsample_scales": [8, 4, 2], "stacks": 4}
ODD = {"channels": 320, "upsample_scales": [5, 5, 4, 3], "out_channels": 1}


@pytest.mark.parametrize(
    ("kind", "settings", "extra_config", "recipe"),
    [
        ("ParallelWaveGAN", {"out_channels": 1}, {}, "parallel_wavegan"),
        ("MelGAN", {"out_channels": 1}, {"format": "npy"}, "melgan"),
        ("MelGAN", ODD, {"hop_size": 300, "fft_size": 2048, "win_length": 1200}, "melgan"),
        ("MelGAN", MULTI_BAND, {"version": "0.6.1"}, "multiband_melgan"),
        ("MelGAN", MULTI_BAND, {"version": "0.4.0"}, "multiband_melgan"),
        ("HiFiGAN", {"out_channels": 1}, {}, "hifigan"),
        ("HiFiGAN", ODD | {"upsample_kernel_sizes": (10, 10, 8, 6)}, {"hop_size": 300}, "hifigan"),
    ],
)
def test_parallel_wavegan(kind, settings, extra_config, recipe):
    features = {"sampling_rate": 22_050, "fft_size": 1024, "hop_size": 256, "win_length": None}
    features |= {"window": "hann", "num_mels": 80, "fmin": 80, "fmax": 7600}
    config = features | {"format": "hdf5", "generator_params": settings} | extra_config
    if kind != "ParallelWaveGAN":
        config["generator_type"] = f"{kind}Generator"
    Path("config.yml").write_text(yaml.dump(config, Dumper=yaml.Dumper))
    network = stirred(getattr(peer("parallel_wavegan.models"), f"{kind}Generator")(**settings))
    scale_gains(network, 1 if kind == "ParallelWaveGAN" else 1.4)
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [10])
    saved = {"model": {"generator": network.state_dict()}, "steps": 9}
    saved |= {
        "optimizer": {"generator": optimizer.state_dict()},
        "scheduler": schedule.state_dict(),
    }
    torch.save(saved, "checkpoint-9steps.pkl", _use_new_zipfile_serialization=False)
    mel = peer("parallel_wavegan.bin.preprocess").logmelfilterbank(
        AUDIO, **{key: config[key] for key in features}
    )
    if config["format"] == "npy":
        np.save("stats.npy", np.stack([mel.mean(axis=0), mel.std(axis=0)]))
    else:
        with h5py.File("stats.h5", "w") as file:
            file["mean"], file["scale"] = mel.mean(axis=0), mel.std(axis=0)

    vocoder, overrides = import_vocoder("checkpoint-9steps.pkl")
    np.testing.assert_allclose(vocoder.mel(AUDIO, 22_050), mel.T, atol=1e-3)
    expected = peer("parallel_wavegan.utils").load_model("./checkpoint-9steps.pkl").eval()
    noise = np.random.default_rng(0).standard_normal((len(mel) * 256, 1), np.float32)
    noise_input = {"x": noise} if kind == "ParallelWaveGAN" else {}
    assert_same_audio(
        vocoder.decode(mel.T), expected.inference(mel, normalize_before=True, **noise_input)
    )
    assert overrides[0].startswith(f"model={recipe}")


def test_vocos_with_the_mel_settings_that_later_versions_take():
    framing = {"n_fft": 1024, "hop_length": 256, "padding": "center"}
    filters = {"n_mels": 80, "f_min": 50, "f_max": 8000, "norm": "slaney", "mel_scale": "slaney"}
    backbone = {"input_channels": 80, "dim": 8, "intermediate_dim": 8, "num_layers": 1}
    network = peer("vocos").Vocos(
        None,
        peer("vocos.models").VocosBackbone(**backbone),
        peer("vocos.heads").ISTFTHead(8, **framing),
    )
    torch.save(network.state_dict(), "pytorch_model.bin")
    parts = {
        "feature_extractor": {
            "class_path": "MelSpectrogramFeatures",
            "init_args": framing | filters,
        },
        "backbone": {"class_path": "VocosBackbone", "init_args": backbone},
        "head": {"class_path": "ISTFTHead", "init_args": {"dim": 8, **framing}},
    }
    Path("config.yaml").write_text(yaml.dump(parts))
    transforms = peer("torchaudio.transforms")
    expected = transforms.MelSpectrogram(24_000, 1024, hop_length=256, power=1, **filters)
    expected = expected(torch.tensor(AUDIO)).clamp(min=1e-7).log()
    vocoder, _ = import_vocoder("pytorch_model.bin")
    np.testing.assert_allclose(vocoder.mel(AUDIO, 24_000), expected, atol=5e-3)
    parts["head"]["init_args"]["window"] = "hamming"
    Path("config.yaml").write_text(yaml.dump(parts))
    assert "has window" in command("import", "pytorch_model.bin", "-o", "other", status=2).err
