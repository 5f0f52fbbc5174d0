"""The measurements of one clip, compared with the faults that were added to it."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyloudnorm
import pytest
import soundfile
import soxr

from lt_tts.audio.files import Sound
from lt_tts.quality import Meter, find_faults, read_accepted
from tests.quality.faulty import (
    CHANGES,
    RATE,
    as_larger_speaker,
    mix,
    with_clipping,
    with_echo,
    with_noise,
)
from tests.speech import speech, tone, write


def measure(samples, rate=RATE):
    return Meter(Path("cache")).measure(Sound(samples, rate))


def kinds(clips):
    return [[fault.kind for fault in faults] for faults in find_faults(list(map(measure, clips)))]


@pytest.mark.parametrize("snr_db", [0, 10, 20])
def test_noise_is_measured_whatever_the_level_and_padding(snr_db):
    # White noise is added at the rate of the analysis, so that all of it is in the measured band.
    noisy = with_noise(soxr.resample(speech(), RATE, 16_000), snr_db)
    assert measure(noisy, 16_000).snr_db == pytest.approx(snr_db, abs=2)
    assert measure(np.pad(noisy / 100, 16_000), 16_000).snr_db == pytest.approx(snr_db, abs=2)


def test_hum_is_noise_and_not_music():
    phases = 2 * np.pi * 60 * np.arange(len(speech())) / RATE
    hum = sum(np.sin(number * phases) / number for number in range(1, 12))
    assert kinds([mix(speech(), hum, 5)]) == [["noise"]]


@pytest.mark.parametrize("rt60", [0.5, 0.7, 1.0])
def test_echo_is_close_to_the_rt60_of_a_diffuse_room(rt60):
    times = [measure(with_echo(speech(index), rt60)).echo_seconds for index in range(5)]
    assert np.median(times) == pytest.approx(rt60, rel=0.25)


def test_loudness_matches_pyloudnorm():
    expected = pyloudnorm.Meter(RATE).integrated_loudness(speech())
    assert measure(speech()).loudness == pytest.approx(expected, abs=0.3)


def test_clipping_is_found_after_attenuation_and_encoding():
    clipped = with_clipping(speech(), 0.05)
    assert measure(clipped / 10).clipped == pytest.approx(0.05, abs=0.005)
    encoded, _ = soundfile.read(write(Path("a.mp3"), clipped / 2))
    assert kinds([encoded]) == [["clipping"]]


def test_coarse_quantization_is_not_clipping():
    assert measure(np.round(speech()[5000:15_000] * 16) / 128).clipped == 0


@pytest.mark.parametrize("kind", ["noise", "echo", "music", "clipping"])
def test_a_single_clip_gets_its_fault(kind):
    [faults] = find_faults([measure(CHANGES[kind](speech()))])
    assert [(fault.kind, fault.is_harmful) for fault in faults] == [(kind, True)]


def test_low_level_is_only_a_warning():
    [[fault]] = find_faults([measure(speech() / 60)])
    assert (fault.kind, fault.is_harmful) == ("level", False)
    assert kinds([speech() / 10]) == [[]]
    assert kinds([speech() / 10, speech(1), speech(2)]) == [["level"], [], []]


def test_excerpts_without_silence_have_no_faults():
    excerpts = []
    for index in range(12):
        excerpts += [speech(index)[5000:][: round(seconds * RATE)] for seconds in (0.5, 1.6)]
    assert not any(kinds(excerpts))
    assert measure(excerpts[0]).describe().endswith("LUFS")
    assert measure(excerpts[0]).snr_db is None


@pytest.mark.parametrize("count", [1, 4])
def test_other_speaker_is_told_from_the_main_one(count):
    others = [as_larger_speaker(speech(index)) for index in range(count)]
    main = [speech(index) for index in range(count, 12)]
    assert kinds(others + main) == [["speaker"]] * count + [[]] * len(main)


def test_clean_clip_among_noisy_ones_is_not_another_speaker():
    noisy = [with_noise(speech(index), 0) for index in range(1, 8)]
    assert kinds([speech(), *noisy]) == [[]] + [["noise"]] * 7


@pytest.mark.parametrize("rate", [1000, 8000, 96_000])
def test_odd_signals_give_finite_measurements(rate):
    click = np.zeros(2 * rate)
    click[[0, -1]] = 1
    signals = [np.zeros(2 * rate), np.ones(2 * rate), np.ones(1), click, tone(200, 2, rate)]
    with np.errstate(divide="raise", invalid="raise"):
        clips = [measure(signal, rate) for signal in 2 * signals]
        assert len(find_faults(clips)) == len(clips)
    for clip in clips:
        assert all(value is None or np.isfinite(value) for value in clip.to_dict().values())
    assert find_faults([]) == []


def test_cache_is_shared_and_keyed_by_content():
    with ThreadPoolExecutor(4) as pool:
        first = list(pool.map(measure, [speech(index % 2) for index in range(4)]))
    assert first[:2] == first[2:] == [measure(speech(0)), measure(speech(1))]

    [path] = Path("cache").iterdir()
    with closing(sqlite3.connect(path)) as connection, connection:
        assert connection.execute("UPDATE clips SET loudness = 5").rowcount == 2
    assert measure(speech().astype(np.float64)).loudness == 5
    assert measure(speech(), 24_000).loudness < 0

    path.write_bytes(b"damaged" * 1000)
    assert measure(speech()) == first[0]
    assert Meter(path / "not a folder").measure(Sound(speech(), RATE)) == first[0]


def test_accepted_list_may_come_from_any_editor():
    assert read_accepted(Path()) == set()
    Path("accepted.txt").write_bytes("one \r\n\r\ncafé 2".encode("utf-16"))
    assert read_accepted(Path()) == {"one", "café 2"}
