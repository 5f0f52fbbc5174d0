"""Tiny voices, and a corpus in which each letter is a tone, so that speech can be checked."""

import random
from itertools import groupby

import numpy as np

from tests.cli.commands import command, merge_overrides
from tests.speech import write

RATE = 8000
HOP = 128
#: The frequency at which each letter is strongest.
HERTZ = {"a": 500, "b": 1000, "c": 1600, "d": 2300, "e": 3100}
#: Each speaker's average pitch, in hertz.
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
    """Return the arguments that train a tiny version of a recipe for two steps."""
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
    return merge_overrides(defaults, overrides)


def train_voice(model, *overrides, status=0):
    """Train a tiny version of a recipe in this process."""
    return command("train", *tiny_voice(model, *overrides), status=status)


def synthesize_letter(letter, frames, pitch):
    """Return harmonics of `pitch` that are strongest around the letter's frequency."""
    seconds = np.arange(frames * HOP) / RATE
    if letter == " ":
        return np.zeros_like(seconds)
    harmonics = np.arange(pitch, RATE / 2, pitch)[:, None]
    levels = 0.02 + 0.15 * np.exp(-(((harmonics - HERTZ[letter]) / 150) ** 2))
    return (levels * np.sin(2 * np.pi * harmonics * seconds + harmonics**2)).sum(axis=0)


def count_frames(letter):
    """Return a letter's duration in the corpus, in frames."""
    return {"a": 9, "b": 5, "c": 7, "d": 5, "e": 8, " ": 4}[letter]


def tone_corpus(folder, count=40, speakers=("high", "low"), letters="abcde", words=2):
    """Write a corpus of random words to `folder`, the same on every call, and return the folder."""
    rng = random.Random(0)
    noise_rng = np.random.default_rng(0)
    rows = ["id|speaker|text"]
    for number in range(count):
        text = " ".join("".join(rng.sample(letters, rng.randint(2, 4))) for _ in range(words))
        speaker = speakers[number % len(speakers)]
        pitch = PITCHES.get(speaker, 190) * rng.uniform(0.85, 1.15)
        tones = [synthesize_letter(letter, count_frames(letter), pitch) for letter in f" {text} "]
        samples = np.concatenate(tones)
        samples += noise_rng.normal(0, 1e-3, len(samples))
        write(folder / f"wavs/u{number}.wav", samples, RATE)
        rows.append(f"u{number}|{speaker}|{text}")
    (folder / "metadata.csv").write_text("\n".join(rows) + "\n")
    return folder


def recognize_tones(samples):
    """Return the letters in audio, by the strongest band of each frame. It uses none of lt_tts."""
    windows = np.lib.stride_tricks.sliding_window_view(samples, 256)[::HOP] * np.hanning(256)
    power = np.abs(np.fft.rfft(windows)) ** 2
    frequencies = np.fft.rfftfreq(256, 1 / RATE)
    band_powers = [power[:, abs(frequencies - hertz) < 200].sum(axis=1) for hertz in HERTZ.values()]
    bands = np.stack(band_powers, axis=1)
    is_loud = bands.max(axis=1) > 0.1 * np.median(bands.max(axis=1))
    frame_letters = [list(HERTZ)[band] for band in bands.argmax(axis=1)[is_loud]]

    # A letter counts if it lasts three frames, and if it differs from the one before it.
    text = ""
    for letter, run in groupby(frame_letters):
        if len(list(run)) >= 3 and not text.endswith(letter):
            text += letter
    return text
