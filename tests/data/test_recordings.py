"""Tests for decoding, preprocessing and caching the audio of a corpus."""

import os
import pickle
import shutil
import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pyloudnorm
import pytest
import soundfile

from lt_tts import UserError
from lt_tts.audio import MelConfig
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from tests.data.corpora import make_folder, write_file
from tests.speech import folder_of_speech, speech, strongest_hz, tone, write


def prepare(folder, **settings):
    return Recordings.prepare(DataConfig(path=str(folder), validation_size=0, **settings))


def audio_by_id(recordings):
    return {clip.utterance.id: recordings.audio[clip] for clip in recordings.split.train}


def test_audio_is_downmixed_and_resampled_to_the_most_common_rate(tmp_path):
    write(tmp_path / "one.wav", tone(440, 1, 16_000), 16_000, subtype="FLOAT")
    write(tmp_path / "two.flac", tone(300, 1, 16_000), 16_000)
    write(
        tmp_path / "stereo.wav", np.stack([tone(1000, 1, 44_100), np.zeros(44_100)], axis=1), 44_100
    )
    recordings = prepare(tmp_path)
    audio = audio_by_id(recordings)
    assert recordings.mel == MelConfig(sample_rate=16_000)
    assert np.array_equal(audio["one"], tone(440, 1, 16_000))
    assert len(audio["stereo"]) == 16_000
    assert strongest_hz(audio["stereo"], 16_000) == 1000
    assert np.abs(audio["stereo"][1000:-1000]).max() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("rates", "settings", "inherited", "expected"),
    [
        ({48_000: 2, 8000: 1}, None, None, MelConfig(sample_rate=24_000)),
        ({16_000: 1}, None, None, MelConfig(sample_rate=16_000)),
        ({8000: 1}, {"sample_rate": 22_050}, None, MelConfig()),
        ({22_050: 1}, {"n_fft": 512, "f_max": None}, None, MelConfig(n_fft=512, win_length=512)),
        ({8000: 1}, None, MelConfig(n_mels=40), MelConfig(n_mels=40)),
        ({8000: 1}, "vocos", MelConfig(n_mels=40), MelConfig.preset("vocos")),
        (
            {8000: 1},
            {"preset": "vocos", "sample_rate": 16_000},
            None,
            replace(MelConfig.preset("vocos"), sample_rate=16_000, f_max=8000),
        ),
    ],
)
def test_precedence_of_mel_settings(rates, settings, inherited, expected):
    assert DataConfig(mel=settings).mel_config(Counter(rates), inherited) == expected


def test_cache_is_reused_until_a_file_changes(tmp_path):
    corpus = folder_of_speech(tmp_path / "corpus", 2)
    cache = tmp_path / "cache"
    tone_file = write(corpus / "tone.wav", tone(200, 1, 22_050))
    listing = sorted(corpus.iterdir())
    first = prepare(corpus, cache_dir=str(cache))
    (store_file,) = cache.rglob("*.f32")
    modification_time = store_file.stat().st_mtime_ns
    assert np.array_equal(audio_by_id(prepare(corpus, cache_dir=str(cache)))["demo_01"], speech(0))
    assert store_file.stat().st_mtime_ns == modification_time
    assert sorted(corpus.iterdir()) == listing

    times = tone_file.stat()
    write(tone_file, tone(300, 1, 22_050))
    os.utime(tone_file, ns=(times.st_atime_ns, times.st_mtime_ns))
    second = prepare(corpus, cache_dir=str(cache))
    assert strongest_hz(audio_by_id(second)["tone"], 22_050) == 300
    assert second.identity() != first.identity()


def test_truncated_cache_is_rebuilt(tmp_path):
    corpus = folder_of_speech(tmp_path / "corpus", 2)
    cache = tmp_path / "cache"
    prepare(corpus, cache_dir=str(cache))
    os.truncate(next(cache.rglob("*.f32")), 4000)
    assert np.array_equal(audio_by_id(prepare(corpus, cache_dir=str(cache)))["demo_02"], speech(1))


def test_moved_corpus_keeps_its_identity(tmp_path):
    before = prepare(folder_of_speech(tmp_path / "here", 3)).identity()
    assert prepare(shutil.move(tmp_path / "here", tmp_path / "there")).identity() == before


def test_pickled_recordings_do_not_contain_the_samples(tmp_path):
    pickled = pickle.dumps(prepare(folder_of_speech(tmp_path, 3)))
    assert len(pickled) < 10_000
    assert np.array_equal(audio_by_id(pickle.loads(pickled))["demo_03"], speech(2))


def test_unusable_files_are_reported_and_too_many_are_an_error(tmp_path, caplog):
    folder_of_speech(tmp_path, 3)
    (tmp_path / "text.wav").write_text("not audio")
    write(tmp_path / "empty.wav", np.zeros(0))
    write(tmp_path / "nan.wav", np.full(100, np.nan), subtype="FLOAT")
    write(tmp_path / "demo_01.wav", speech(0))
    with pytest.raises(UserError, match=r"data\.max_left_out=1"):
        prepare(tmp_path)
    # The second pass uses the cache.
    for _ in range(2):
        caplog.clear()
        assert sorted(audio_by_id(prepare(tmp_path, max_left_out=1))) == [
            "demo_01",
            "demo_02",
            "demo_03",
        ]
        for message in (
            "text.wav: the file cannot be read",
            "empty.wav: the file holds no",
            "nan.wav: the file holds NaN",
            "was used at",
        ):
            assert message in caplog.text


def test_only_new_recordings_are_decoded(tmp_path, caplog):
    caplog.set_level("INFO", "lt_tts")
    corpus = folder_of_speech(tmp_path / "corpus", 4)
    prepare(corpus)
    caplog.clear()
    write(corpus / "added.flac", speech(9))
    shutil.copy(corpus / "demo_01.flac", corpus / "copy.flac")
    (corpus / "demo_02.flac").unlink()
    (corpus / "demo_03.flac").touch()
    audio = audio_by_id(prepare(corpus))
    assert "Caching 1 recordings" in caplog.text
    expected = {"added": 9, "copy": 0, "demo_01": 0, "demo_03": 2, "demo_04": 3}
    assert audio.keys() == expected.keys()
    assert all(np.array_equal(audio[name], speech(index)) for name, index in expected.items())


def test_segments_are_cut_from_their_recording(tmp_path):
    write(tmp_path / "long.flac", speech())
    make_folder(tmp_path, wav__scp="r long.flac", segments="a r 0 1\nb r 2 4")
    audio = audio_by_id(prepare(tmp_path))
    assert np.array_equal(audio["a"], speech()[:22_050])
    assert np.array_equal(audio["b"], speech()[44_100:88_200])


def test_trimming_and_loudness_normalization(tmp_path, caplog):
    write(tmp_path / "quiet.wav", np.pad(speech() / 30, 50_000), subtype="FLOAT")
    write(tmp_path / "spiky.wav", np.append(speech(1) / 30, 0.9), subtype="FLOAT")
    assert len(audio_by_id(prepare(tmp_path))["quiet"]) == len(speech()) + 100_000
    audio = audio_by_id(prepare(tmp_path, trim_db=40, loudness=-23))
    assert len(audio["quiet"]) == pytest.approx(len(speech()), abs=0.3 * 22_050)
    measured = pyloudnorm.Meter(22_050).integrated_loudness(audio["quiet"].astype(float))
    assert measured == pytest.approx(-23, abs=0.25)
    assert np.abs(audio["spiky"]).max() == pytest.approx(0.99)
    assert "1 recordings stay under data.loudness" in caplog.text
    with pytest.raises(UserError, match="loudness, in LUFS, must be a number, from -70 to -5"):
        prepare(tmp_path, loudness=23)


def test_long_recording_is_cut_into_pieces_in_bounded_memory(tmp_path):
    minute = np.resize(np.concatenate([speech(i) for i in range(20)]), 60 * 22_050)
    with soundfile.SoundFile(tmp_path / "hour.wav", "w", 22_050, 1) as file:
        for _ in range(60):
            file.write(minute)
    tracemalloc.start()
    recordings = Recordings.prepare(DataConfig(path=str(tmp_path), cache_dir="c", loudness=-30))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * minute.nbytes / 8
    assert (len(recordings.split.train), len(recordings.split.validation)) == (342, 18)
    piece = audio_by_id(recordings)["hour@3070"]
    assert np.corrcoef(piece, minute[220_500:441_000])[0, 1] > 0.9999

    # A run continues even if its cache and its corpus are deleted.
    shutil.rmtree("c")
    (tmp_path / "hour.wav").unlink()
    assert len(recordings.audio[recordings.split.validation[0]]) == 220_500


def test_unavoidable_copy_of_a_test_utterance_gets_a_warning(tmp_path, caplog):
    corpus = folder_of_speech(tmp_path / "corpus", 1)
    shutil.copy(corpus / "demo_01.flac", corpus / "again.flac")
    prepare(corpus, test_ids=str(write_file(tmp_path / "test.txt", "again")))
    assert "inflates their scores: again = demo_01" in caplog.text
