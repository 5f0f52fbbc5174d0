"""The analysis, alignment and losses of a Kokoro clone, on signals with known answers."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lt_tts.models.kokoro.cloning import alignment
from lt_tts.models.kokoro.cloning.analysis import LEADING_FRAMES, TRAILING_FRAMES, RecordingAnalyzer
from lt_tts.models.kokoro.cloning.spectral import SpectralLosses

RATE = 24_000


def vowel(hertz, seconds):
    times = np.arange(round(seconds * RATE)) / RATE
    return sum(np.sin(2 * np.pi * k * hertz * times) / k for k in range(1, 20)) / 10


def silence(seconds):
    return np.zeros(round(seconds * RATE))


def hiss(seconds, level, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE))


def two_words(lead=0.5, trail=0.5):
    """Return a word with an unvoiced middle, a pause of 0.5 seconds, and a higher word."""
    first = [vowel(120, 0.3), hiss(0.1, 0.03), vowel(120, 0.3)]
    return np.concatenate([silence(lead), *first, silence(0.5), vowel(160, 0.5), silence(trail)])


@pytest.mark.parametrize(
    ("lead", "trail", "gain", "noise"), [(0, 0, 1, 0), (2, 3, 0.01, 0), (0.5, 0.5, 1, 0.005)]
)
def test_analysis_ignores_margins_level_and_noise(lead, trail, gain, noise):
    samples = two_words(lead, trail)
    samples = gain * (samples + hiss(len(samples) / RATE, noise, seed=1))
    recording = RecordingAnalyzer.for_recordings([samples])(samples)

    frames = len(recording.pitch)
    assert frames % 2 == 0
    assert len(recording.audio) == 300 * frames
    assert abs(frames - (LEADING_FRAMES + 1.7 * 80 + TRAILING_FRAMES)) <= 3
    first, unvoiced, pause, second = (LEADING_FRAMES + round(80 * t) for t in (0.1, 0.35, 1, 1.5))
    positions = [0, first, unvoiced, pause, second, -1]
    assert recording.pitch[positions].tolist() == pytest.approx([0, 120, 120, 0, 160, 0], rel=0.05)
    assert recording.is_voiced[positions].tolist() == [False, True, False, False, True, False]
    assert recording.audio[300 * first : 300 * (first + 8)].std() == pytest.approx(0.085, rel=0.1)
    assert recording.energy[pause] < -4 < 5 < recording.energy[first]


def test_a_click_before_the_speech_is_trimmed():
    samples = two_words(lead=1)
    clean = RecordingAnalyzer()(samples)
    samples[2400:2450] = 0.9
    torch.testing.assert_close(RecordingAnalyzer()(samples).pitch, clean.pitch)


@pytest.mark.parametrize("samples", [silence(1), hiss(0.005, 0.1), hiss(1, 0.1)])
def test_analysis_of_audio_without_speech_is_finite(samples):
    recording = RecordingAnalyzer.for_recordings([samples])(samples)
    assert all(tensor.isfinite().all() for tensor in vars(recording).values())


def path_cost(path, distances, is_silent, is_free):
    """Return what `_search_path` minimizes, or infinity if the path is not allowed."""
    if not is_silent[: path[0]].all() or not is_silent[path[-1] + 1 :].all():
        return np.inf
    cost = distances[np.arange(len(path)), path].sum()
    for row, (source, column) in enumerate(itertools.pairwise(path), start=1):
        skipped = (~is_silent[source + 1 : column]).sum()
        if skipped >= alignment._MAX_ADVANCE:
            return np.inf
        stays = source == column and not is_free[row, column]
        cost += alignment._WARP_PENALTY * (stays + skipped**2)
    return cost


@pytest.mark.parametrize("seed", range(12))
def test_path_search_matches_brute_force(seed):
    random = np.random.default_rng(seed)
    rows = 2 + seed % 4
    distances = 3 * random.random((rows, 7), np.float32)
    is_silent = random.random(7) < 0.25
    is_free = random.random((rows, 7)) < 0.3
    paths = itertools.combinations_with_replacement(range(7), rows)
    best = min(path_cost(list(path), distances, is_silent, is_free) for path in paths)

    path, is_found = alignment._search_path(distances, is_silent, is_free)
    assert is_found == np.isfinite(best)
    if is_found:
        assert path_cost(path, distances, is_silent, is_free) == pytest.approx(best)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(1, 6), min_size=2, max_size=9), st.integers(0, 20), st.integers(0, 99))
def test_transferred_durations_are_positive_and_fill_the_recording(values, extra_units, seed):
    durations = torch.tensor(values)
    units = len(values) + extra_units
    generator = torch.Generator().manual_seed(seed)
    indices = torch.randint(2 * sum(values), (2 * units,), generator=generator).sort().values
    transferred = alignment.transfer_durations(durations, indices)
    assert transferred.min() >= 1
    assert transferred.sum() == units

    slower = torch.arange(2 * sum(values)).repeat_interleave(3)
    assert torch.equal(alignment.transfer_durations(durations, slower), 3 * durations)


def fit_losses(noise_level=0.0):
    """Return losses for recordings that end at 7 kHz, and a clean and a noisy recording."""
    clean = RecordingAnalyzer()(two_words())
    analyzer = RecordingAnalyzer(torch.full((1025,), noise_level**2))
    noise = torch.from_numpy(hiss(len(clean.audio) / RATE, noise_level, seed=2)).float()
    losses = SpectralLosses()
    losses.fit(7000, analyzer.noise, [clean], [clean])
    return losses, clean, clean.audio + noise


def test_a_voice_is_not_rewarded_for_background_noise():
    losses, clean, recorded = fit_losses(0.003)
    noisy = clean.audio + 0.003 * torch.randn(len(recorded))
    losses.eval()
    assert (
        losses(clean.audio, recorded, clean.is_pause)["mel"]
        < losses(noisy, recorded, clean.is_pause)["mel"]
    )


def test_only_the_high_band_loss_hears_a_whistle_above_the_band():
    losses, clean, recorded = fit_losses()
    times = torch.arange(len(recorded), dtype=torch.float64) / RATE
    whistle = 0.01 * torch.hann_window(len(times)) * (2 * torch.pi * 9600 * times).sin().float()
    assert max(losses(clean.audio, recorded, clean.is_pause).values()) < 1e-6
    values = losses(clean.audio + whistle, recorded, clean.is_pause)
    assert values.pop("high_band") > 0.1
    assert max(values.values()) < 1e-3


def test_covariance_loss_restores_variation_and_rests_in_validation():
    losses, clean, recorded = fit_losses()
    # At 0, the speech is one steady vowel. At 1, it is the recording.
    steady = torch.from_numpy(vowel(140, len(recorded) / RATE)).float()
    share = torch.tensor(0.5, requires_grad=True)
    values = [
        losses(torch.lerp(steady, recorded, share), recorded, clean.is_pause)["covariance"]
        for _ in range(2)
    ]
    assert 0 < values[0] < values[1]
    assert torch.autograd.grad(values[1], share)[0] < 0

    error = losses.covariance_error.clone()
    assert losses.eval()(steady, recorded, clean.is_pause)["covariance"] == 0
    assert torch.equal(losses.covariance_error, error)
