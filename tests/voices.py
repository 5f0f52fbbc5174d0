"""Very small voices, and a corpus in which each letter is a tone, so that speech can be checked."""

import random

import numpy as np

from tests.cli.commands import command, overridden
from tests.speech import write

RATE, HOP = 8000, 128
HERTZ = {"a": 500, "b": 1000, "c": 1600, "d": 2300, "e": 3100}
PITCHES = {"high": 250, "low": 125}

NETWORKS = {
    "fastspeech": "{width:32,hidden:48,kernels:[3,1],encoder_layers:1,decoder_layers:1}",
    "fastspeech2": "{width:32,hidden:48,kernels:[3,1],encoder_layers:1,decoder_layers:1,"
    "prosody_layers:1,prosody_kernel:3,predictor_dropout:0.1}",
    "conv_voice": "{width:32,hidden:48,encoder_layers:1,decoder_layers:2,predictor_width:16,"
    "dropout:0.05,decoder_dropout:0}",
    "tacotron2": "{width:32,encoder_layers:1,prenet_width:16,decoder_width:48,attention_width:24,"
    "location_filters:8,location_kernel:7,postnet_width:16,postnet_layers:2,reduction:3,"
    "dropout:0.05}",
}


def tiny_voice(model, *overrides):
    defaults = [
        f"model={model}",
        f"model.network={NETWORKS[model]}",
        "model.optimizer.lr=0.01",
        "model.update.schedule.warmup_steps=5",
        "data.batch_size=8",
        f"data.mel={{n_fft:512,hop_length:{HOP},n_mels:64}}",
        "trainer.accelerator=cpu",
        "trainer.max_steps=2",
        "samples.count=0",
        "logger=none",
    ]
    return overridden(defaults, overrides)


def train_voice(model, *overrides, status=0):
    return command("train", *tiny_voice(model, *overrides), status=status)


def sing(letter, frames, pitch):
    """Harmonics of `pitch`, strongest round the letter's own frequency."""
    seconds = np.arange(frames * HOP) / RATE
    overtones = np.arange(pitch, RATE / 2, pitch)[:, None]
    if letter == " ":
        return 0 * seconds
    levels = 0.02 + 0.15 * np.exp(-(((overtones - HERTZ[letter]) / 150) ** 2))
    return (levels * np.sin(2 * np.pi * overtones * seconds + overtones**2)).sum(axis=0)


def frames_of(letter):
    return {"a": 9, "b": 5, "c": 7, "d": 5, "e": 8, " ": 4}[letter]


def tone_corpus(folder, count=40, speakers=("high", "low"), letters="abcde", words=2):
    chance, rows = random.Random(0), ["id|speaker|text"]
    hiss = np.random.default_rng(0)
    for number in range(count):
        text = " ".join("".join(chance.sample(letters, chance.randint(2, 4))) for _ in range(words))
        speaker = speakers[number % len(speakers)]
        pitch = PITCHES.get(speaker, 190) * chance.uniform(0.85, 1.15)
        samples = np.concatenate([sing(c, frames_of(c), pitch) for c in f" {text} "])
        write(folder / f"wavs/u{number}.wav", samples + hiss.normal(0, 1e-3, len(samples)), RATE)
        rows.append(f"u{number}|{speaker}|{text}")
    (folder / "metadata.csv").write_text("\n".join(rows) + "\n")
    return folder


def heard(samples):
    """The letters in `samples`, by the strongest band of each frame, with no part of lt_tts."""
    windows = np.lib.stride_tricks.sliding_window_view(samples, 256)[::HOP] * np.hanning(256)
    power, hertz = np.abs(np.fft.rfft(windows)) ** 2, np.fft.rfftfreq(256, 1 / RATE)
    bands = np.stack([power[:, abs(hertz - at) < 200].sum(axis=1) for at in HERTZ.values()], axis=1)
    loud = bands.max(axis=1) > 0.1 * np.median(bands.max(axis=1))
    letters = [list(HERTZ)[band] for band in bands.argmax(axis=1)[loud]]
    steady = [a for a, b, c in zip(letters, letters[1:], letters[2:], strict=False) if a == b == c]
    return "".join(a for a, before in zip(steady, ["", *steady], strict=False) if a != before)
