"""Tests for identity, intonation and pace, on synthetic vowels whose answers are known."""

import math

import numpy as np
import pytest
import scipy.signal
import torch

from lt_tts.audio.files import Sound
from lt_tts.metrics.delivery import measure_intonation, measure_pace
from lt_tts.metrics.identity import (
    Comparison,
    IdentityScores,
    Reference,
    SpeakerProfile,
    sample_references,
)
from lt_tts.metrics.voice_scores import VoiceMetrics
from tests.speech import DEMO_CLIPS, speech

RATE = 16_000
#: The first three formants of each vowel, in hertz.
FORMANTS = {
    "a": (730, 1090, 2440),
    "e": (530, 1840, 2480),
    "i": (270, 2290, 3010),
    "o": (570, 840, 2410),
    "u": (300, 870, 2240),
}
# An alignment is arbitrary within a steady vowel, so each one is short.
TEXT = "aioueaieoaui"
EVEN = [0.1] * len(TEXT)


def one_wave(position):
    return 0.2 * np.sin(2 * np.pi * position)


def say(seconds=EVEN, melody=one_wave, hertz=120, rate=RATE):
    """Synthesize `TEXT`, with a duration for each vowel.

    `melody` maps the position in the text, from 0 to 1, to the log of a factor of the pitch.
    """
    boundaries = np.round(np.cumsum([0, *seconds]) * rate).astype(int)
    positions = np.interp(np.arange(boundaries[-1]), boundaries, np.linspace(0, 1, len(boundaries)))
    source = scipy.signal.sawtooth(2 * np.pi * np.cumsum(hertz * np.exp(melody(positions))) / rate)
    vowels = []
    for vowel, samples in zip(TEXT, np.split(source, boundaries[1:-1]), strict=True):
        filters = [scipy.signal.iirpeak(peak, peak / 100, rate) for peak in FORMANTS[vowel]]
        filtered = sum(scipy.signal.lfilter(*coefficients, samples) for coefficients in filters)
        vowels.append(0.1 * filtered / filtered.std())
    return Sound(np.concatenate(vowels).astype(np.float32), rate)


def pad(sound, before, after, noise=0.0):
    samples = np.pad(sound.samples, (round(before * sound.rate), round(after * sound.rate)))
    samples += np.random.default_rng(0).normal(0, noise, len(samples))
    return Sound(samples, sound.rate)


@pytest.mark.parametrize("phase", [0, 60, 90, 180])
def test_intonation_of_two_waves_is_the_cosine_of_their_phase(phase):
    def melody(position):
        return 0.5 * one_wave(position + phase / 360)

    # The rhythm, the pitch, its range, the sample rate and the silence must not matter.
    other = pad(say([0.15, 0.08] * 6, melody, 170, 22_050), 0.5, 0.1)
    assert measure_intonation(other, say()) == pytest.approx(math.cos(math.radians(phase)), abs=0.1)


def test_intonation_follows_the_words_and_not_the_clock():
    def melody(position):
        return 0.15 * np.sin(6 * np.pi * position)

    uneven = say([0.2] * 6 + [0.06] * 6, melody)
    assert measure_intonation(uneven, say(melody=melody)) > 0.8


def test_intonation_without_a_melody():
    monotone = say(melody=np.zeros_like)
    silence = Sound(np.zeros(800, np.float32), RATE)
    noise = Sound(np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32), RATE)
    for sound in (monotone, silence, noise):
        assert measure_intonation(sound, say()) == 0
        assert measure_intonation(say(), sound) is None


def test_long_audio_is_aligned_at_a_coarser_step(monkeypatch):
    monkeypatch.setattr("lt_tts.metrics.delivery._MAX_ALIGNED_FRAMES", 60)
    assert measure_intonation(say([0.15] * 12), say()) > 0.95


def test_pace_ignores_silence_noise_and_clicks_at_the_ends():
    slower = pad(say([0.15] * 12, rate=24_000), 0.1, 0.7)
    clicked = pad(say(), 1, 1)
    clicked.samples[RATE // 2] = 1
    noisy = pad(say(), 1, 0.5, noise=0.006)  # This is only 24 dB below the speech.
    for recording in (say(), clicked, noisy):
        assert measure_pace(slower, recording) == pytest.approx(1.5, abs=0.03)


def test_pace_counts_pauses_within_the_utterance():
    with_pause = np.concatenate([pad(say(), 0, 0.6).samples, say().samples])
    assert measure_pace(Sound(with_pause, RATE), say()) == pytest.approx(3 / 1.2, abs=0.03)


def read_demo(index):
    return Reference(f"text {index}", Sound(speech(index), 22_050))


@pytest.fixture(scope="module")
def profile():
    """Return the profile of the demo's speaker, without the first six clips."""
    return SpeakerProfile(sample_references(range(6, len(DEMO_CLIPS)), read_demo))


def combine(comparisons):
    scores = IdentityScores()
    for index, comparison in enumerate(comparisons):
        scores.add(str(index), "speaker", comparison)
    return list(scores.compute().values())


def measure_identity(profile, change=lambda samples: samples, rate=22_050):
    """Return the identity of the first six demo clips, after `change` and played at `rate`."""
    sounds = [Sound(change(speech(index)).astype(np.float32), round(rate)) for index in range(6)]
    comparisons = [profile.compare(sound, f"text {index}") for index, sound in enumerate(sounds)]
    return np.mean(combine(comparisons))


def test_identity_is_one_for_the_speaker_and_falls_as_the_voice_changes(profile):
    own = measure_identity(profile)
    assert own == pytest.approx(1, abs=0.15)
    for slight, large in ((1.05, 1.3), (0.95, 0.75)):
        assert own > measure_identity(profile, rate=22_050 * slight) > 0.5
        assert measure_identity(profile, rate=22_050 * large) < 0.2
    noise = np.random.default_rng(0).normal
    assert abs(measure_identity(profile, lambda samples: noise(size=len(samples)))) < 0.2
    assert measure_identity(profile, np.zeros_like) == 0


def test_identity_ignores_the_level_and_an_equalizer(profile):
    own = measure_identity(profile)
    quiet = measure_identity(profile, lambda samples: samples / 100)
    bright = measure_identity(profile, lambda samples: scipy.signal.lfilter([1, -0.7], 1, samples))
    assert quiet == pytest.approx(own, abs=0.01)
    assert bright == pytest.approx(own, abs=0.05)


@pytest.mark.parametrize("scatter", [0, 0.1])
@pytest.mark.parametrize(("shared", "foreign", "expected"), [(1, 0, 1), (2, 0, 1), (1.2, 1.6, 0.6)])
def test_identity_is_the_cosine_whatever_the_scatter(scatter, shared, foreign, expected):
    """Neither exaggerating the speaker's traits nor varying less than the speaker is rewarded."""
    signatures = np.random.default_rng(0).normal(0, scatter, (20, 400))
    signatures[:, :2] += shared, foreign  # The speaker's signature is the first axis.
    comparisons = [Comparison(str(index), row, row[0]) for index, row in enumerate(signatures)]
    assert np.mean(combine(comparisons)) == pytest.approx(expected, abs=0.05)
    # Second takes of a text share its effects, which must not pass for traits of the voice.
    assert combine(2 * comparisons) == pytest.approx(2 * combine(comparisons))
    assert combine(2 * comparisons[:1]) == []


def test_a_recording_of_the_same_text_is_not_used(profile):
    sound = read_demo(6).sound
    itself_included = profile.compare(sound, "another text").match
    assert profile.compare(sound, "Text 6!").match < itself_included - 0.05
    pair = SpeakerProfile([read_demo(0), Reference("short", say())])
    assert pair.find_longest_other("text 0").seconds == say().seconds


@pytest.mark.parametrize(("seconds", "count"), [(4, 30), (60, 16)])
def test_references_are_limited_and_skip_unusable_recordings(seconds, count):
    def read(index):
        return Reference(str(index), Sound(np.zeros(seconds), 1)) if index % 2 else None

    texts = [reference.text for reference in sample_references(range(1000), read)]
    assert len(set(texts)) == count
    assert texts == [reference.text for reference in sample_references(range(1000), read)]


def test_metrics_that_cannot_be_measured(profile):
    metrics = VoiceMetrics(["intonation", "pace"], torch.device("cpu"))
    target = read_demo(0)
    assert metrics(target.sound, target, pytest.fail) == {"intonation": 1, "pace": 1}
    assert SpeakerProfile(map(read_demo, range(3))).compare(target.sound, target.text) is None
    broken = Sound(np.full(RATE, np.nan, np.float32), RATE)
    assert np.isnan(list(metrics(broken, target, pytest.fail).values())).tolist() == [True] * 2
    assert math.isnan(profile.compare(broken, target.text).match)
