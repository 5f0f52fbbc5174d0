"""Tests of measuring a speaker's durations and pitch, and of fitting an adapter to them."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from lt_tts.audio import MelConfig
from lt_tts.models.vits.adaptation.alignment import SymbolAlignment, align_symbols
from lt_tts.models.vits.adaptation.pairs import ReferencePair
from lt_tts.models.vits.adaptation.prosody_fitting import (
    build_prosody_example,
    fit_durations,
    fit_intonation,
)
from lt_tts.models.vits.prosody import ProsodyAdapter
from lt_tts.models.vits.timbre import EnvelopeAnalyzer
from tests.voices import HOP, RATE, synthesize_letter

MEL = MelConfig(sample_rate=RATE, n_fft=512, win_length=512, hop_length=HOP, f_max=4000)
ALPHABET = "abc_,"
BASE_FRAMES = 3


def say(letters, frames, pitch, noise=1e-3):
    tones = [synthesize_letter(*sound, pitch) for sound in zip(letters, frames, strict=True)]
    samples = np.concatenate(tones)
    return torch.tensor(samples + np.random.default_rng(0).normal(0, noise, len(samples))).float()


def align(recording):
    """Align a recording of "ab cde" with a voice that gives each letter ten frames."""
    durations = [3, 10, 10, 10, 10, 10, 10, 4]
    output = SimpleNamespace(
        audio=say(" ab cde ", durations, 125)[None], durations=torch.tensor([durations])
    )
    analyzer = EnvelopeAnalyzer(RATE, HOP, HOP, 14, 3600)
    return align_symbols(ReferencePair(output, recording), analyzer, MEL)


@pytest.mark.parametrize("noise", [1e-3, 8e-3])
def test_alignment_finds_durations_and_pitch_between_silence_and_clicks(noise):
    recording = say(" ab cde ", [90, 22, 8, 25, 15, 30, 9, 120], 140, noise)
    recording[[10 * HOP, -10 * HOP]] = 0.9
    alignment = align(recording)
    assert alignment.recorded_frames.tolist() == pytest.approx([3, 22, 8, 25, 15, 30, 9, 4], abs=2)
    letters = [1, 2, 4, 5, 6]
    assert alignment.recorded_pitch[letters].exp().tolist() == pytest.approx([140] * 5, rel=0.03)
    assert alignment.synthesized_pitch[letters].exp().tolist() == pytest.approx([125] * 5, rel=0.03)


def test_a_long_pause_counts_as_one_second():
    alignment = align(say("ab cde", [10, 10, 4 * RATE // HOP, 10, 10, 10], 140))
    assert alignment.recorded_frames[3].item() == pytest.approx(RATE / HOP, abs=3)


def test_a_silent_recording_gives_finite_durations():
    assert align(torch.zeros(RATE)).recorded_frames.isfinite().all()


def encode(text):
    return torch.eye(len(ALPHABET))[[ALPHABET.index(symbol) for symbol in text]][None]


def build_examples(count_frames, letters, pitch_fall=math.nan):
    """Return random texts, which the voice reads evenly and at one pitch between silent ends."""
    rng = np.random.default_rng(0)
    examples = []
    for _ in range(150):
        text = "".join(rng.choice(list(letters), 80))
        output = SimpleNamespace(
            encoded=encode(text),
            lengths=torch.full((1, 80), BASE_FRAMES - 0.5),
            durations=torch.full((1, 80), BASE_FRAMES),
        )
        alignment = SymbolAlignment(
            torch.tensor([float(count_frames(symbol, rng)) for symbol in text]),
            5 + rng.normal(0, 0.1) - pitch_fall * torch.linspace(0, 1, 80),
            functional.pad(torch.full((76,), 4.6), (2, 2), value=math.nan),
        )
        examples.append(build_prosody_example(output, text, alignment))
    return examples


@torch.no_grad()
def apply(adapter, text, padding=0):
    """Return the frames of each symbol, and the first channel of its prior."""
    encoded = encode(text + "a" * padding)
    mask = (torch.arange(encoded.shape[1]) < len(text)).float()[None, :, None]
    lengths = torch.full(encoded.shape[:2], BASE_FRAMES - 0.5)
    lengths, prior = adapter(encoded, mask, lengths, torch.zeros_like(encoded).repeat(1, 1, 2))
    return lengths[0, : len(text)].ceil(), prior[0, : len(text), 0]


def test_durations_and_pauses_carry_over_to_a_new_text():
    frames = {"a": 8, "b": 2, "c": 4, "_": 1, ",": 40}
    adapter = ProsodyAdapter(len(ALPHABET))
    fit_durations(adapter, build_examples(lambda symbol, _: frames[symbol], "abc_" * 5 + ","))
    text = "ab_ca,_bbac"
    expected = [frames[symbol] for symbol in text]
    assert apply(adapter, text)[0].tolist() == pytest.approx(expected, rel=0.1, abs=1)


def test_hesitations_do_not_drag_out_the_speech():
    def count_frames(_, rng):
        return 60 if rng.random() < 0.05 else 6

    adapter = ProsodyAdapter(len(ALPHABET))
    fit_durations(adapter, build_examples(count_frames, "abc_"))
    # With the hesitations, the speaker's mean is 8.7 frames.
    assert 6 < apply(adapter, "abc_" * 20)[0].mean() < 7.5


def test_falling_intonation_carries_over_to_another_length_and_ignores_padding():
    adapter = ProsodyAdapter(len(ALPHABET))
    adapter.pitch_direction[0] = 1
    fit_intonation(adapter, build_examples(lambda *_: 3, "abc_", pitch_fall=0.3))
    text = "abc_" * 30
    _, pitch = apply(adapter, text)
    torch.testing.assert_close(
        pitch[2:-2], torch.linspace(0.15, -0.15, 120)[2:-2], atol=0.02, rtol=0
    )
    torch.testing.assert_close(apply(adapter, text, padding=9)[1], pitch)


def test_unvoiced_recordings_leave_the_intonation_as_it_is():
    adapter = ProsodyAdapter(len(ALPHABET))
    adapter.pitch_direction[0] = 1
    fit_intonation(adapter, build_examples(lambda *_: 3, "abc_"))
    assert not apply(adapter, "abc_")[1].any()
