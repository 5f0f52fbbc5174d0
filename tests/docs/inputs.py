"""Tiny stand-ins for the files that the manual assumes a reader has."""

import json
import shutil
from pathlib import Path

import numpy as np
import soundfile
import torch

from lt_tts.data.readers import DEMO_CORPUS
from tests.docs.runner import parse_overrides
from tests.preparing.readings import record
from tests.recipes import tiny_recipe
from tests.whisper import write_whisper

CLIPS = sorted((DEMO_CORPUS / "wavs").glob("*.flac"))
TEXTS = dict(
    row.split("|")[:2] for row in (DEMO_CORPUS / "metadata.csv").read_text("utf-8").splitlines()
)


def write_corpus(folder, clips, speakers=("anna",)):
    """Write a corpus of demo clips, which `speakers` take turns to read."""
    (folder / "wavs").mkdir(parents=True)
    rows = ["id|speaker|text"]
    for index, clip in enumerate(clips):
        shutil.copy(clip, folder / "wavs")
        rows.append(f"{clip.stem}|{speakers[index % len(speakers)]}|{TEXTS[clip.stem]}")
    (folder / "metadata.csv").write_text("\n".join(rows) + "\n", "utf-8")


def write_home(home):
    """Write the corpora that the manual names as `~/...`."""
    for name in ("my_voice", "commands", "LJSpeech-1.1"):
        write_corpus(home / name, CLIPS[:6])
    for name in ("new_voice", "recordings", "VCTK"):
        write_corpus(home / name, CLIPS[5:9], speakers=["ben"])
    for speaker, clips in (("anna", CLIPS[:3]), ("ben", CLIPS[3:6])):
        (home / "people" / speaker).mkdir(parents=True)
        for clip in clips:
            shutil.copy(clip, home / "people" / speaker)


def write_inputs():
    """Write the files that the manual names by relative paths, in the current folder."""
    samples, rate = soundfile.read(CLIPS[10])
    Path("more_takes").mkdir()
    soundfile.write("take1.wav", samples[:rate], rate)
    soundfile.write("more_takes/take2.wav", samples[rate : 2 * rate], rate)
    np.save("predicted.npy", np.full((80, 20), -5, dtype="float32"))
    Path("chapter.md").write_text("# One\n\nIt *is* late.\n")
    Path("lines.txt").write_text("first|Hello there.\nsecond|See the sea.\n")


def write_mixture():
    """Write the two corpora of the page on mixtures. The second stands in for a German one."""
    write_corpus(Path("english"), CLIPS[:6], speakers=["anna"])
    write_corpus(Path("german"), CLIPS[6:10], speakers=["uwe"])
    rows = [f"{clip.stem}|uwe|Guten Morgen, Gruppe {n}." for n, clip in enumerate(CLIPS[6:10])]
    Path("german/metadata.csv").write_text("\n".join(["id|speaker|text", *rows]) + "\n")


def write_long_recordings():
    """Write the inputs of `lt-tts prepare`, with their texts."""
    # The test's replacement for Whisper needs exact samples, so these are really WAV files.
    # lt_tts recognizes a format by its contents.
    record("reading.wav", 0, 1, 2, 3, 4).rename("reading.m4a")
    record("tuesday.wav", 5, text=False).rename("tuesday.m4a")
    record("chapters/1.wav", 6, 7)


def write_faulty_corpus():
    """Write the corpus whose problems docs/data.md shows."""
    folder = Path("interviews")
    write_corpus(folder, CLIPS[:8], speakers=("anna", "ben"))
    (folder / "wavs" / CLIPS[3].name).unlink()
    metadata = folder / "metadata.csv"
    metadata.write_text(metadata.read_text("utf-8").replace(TEXTS[CLIPS[6].stem], ""), "utf-8")


def write_pretrained_models():
    """Write tiny models in folders that are named like Hub ids, and so take their place."""
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    for name in ("openai/whisper-small", "openai/whisper-tiny"):
        write_whisper(name, seconds=10)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "conv_dim": [4] * 7}
    config = Wav2Vec2Config(num_hidden_layers=2, num_attention_heads=2, **sizes)
    Wav2Vec2Model(config).save_pretrained("facebook/wav2vec2-base-960h")
    for group in ("model", "data"):
        Path("conf", group).mkdir(parents=True)


def write_hifigan_checkpoint():
    """Write a generator in the original HiFi-GAN's format, with the sizes of the tiny recipe."""
    [override] = [
        text for text in tiny_recipe("hifigan", None) if text.startswith("model.generator=")
    ]
    sizes = parse_overrides([override])[0].value()
    factors = [8, 8, 2, 2]
    config = {
        "resblock": "1",
        "resblock_kernel_sizes": sizes["kernels"],
        "resblock_dilation_sizes": sizes["dilations"],
        "upsample_rates": factors,
        "upsample_kernel_sizes": [2 * factor for factor in factors],
        "upsample_initial_channel": sizes["channels"],
        "num_mels": 80,
        "n_fft": 1024,
        "hop_size": 256,
        "win_size": 1024,
        "sampling_rate": 22_050,
        "fmin": 0,
        "fmax": 8000,
    }
    weights = {}

    def add_layer(name, shape, out_channels):
        weights[f"{name}.weight_v"] = torch.randn(shape)
        weights[f"{name}.weight_g"] = torch.rand(shape[0], 1, 1)
        weights[f"{name}.bias"] = torch.zeros(out_channels)

    channels = sizes["channels"]
    add_layer("conv_pre", (channels, 80, 7), channels)
    block = 0
    for stage, factor in enumerate(factors):
        add_layer(f"ups.{stage}", (channels, channels // 2, 2 * factor), channels // 2)
        channels //= 2
        for kernel, dilations in zip(sizes["kernels"], sizes["dilations"], strict=True):
            for index in range(len(dilations)):
                for group in ("convs1", "convs2"):
                    name = f"resblocks.{block}.{group}.{index}"
                    add_layer(name, (channels, channels, kernel), channels)
            block += 1
    add_layer("conv_post", (1, channels, 7), 1)

    folder = Path("UNIVERSAL_V1")
    folder.mkdir()
    torch.save({"generator": weights}, folder / "g_02500000")
    (folder / "config.json").write_text(json.dumps(config))
