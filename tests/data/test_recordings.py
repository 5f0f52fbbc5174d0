import os
import pickle
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from lt_tts import UserError
from lt_tts.audio import MelConfig
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from tests.speech import folder_of_speech, speech, strongest_hz, tone, write


def prepare(folder, **settings):
    return Recordings.prepare(DataConfig(path=str(folder), validation_size=0, **settings))


def audio_by_id(recordings):
    return {clip.utterance.id: recordings.audio[clip] for clip in recordings.split.train}


def test_audio_is_mixed_and_resampled_to_the_commonest_rate(tmp_path):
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
    ("rates", "given", "inherited", "expected"),
    [
        ({48_000: 2, 8000: 1}, None, None, MelConfig(sample_rate=24_000)),
        ({8000: 1}, None, None, MelConfig(sample_rate=8000, f_max=4000)),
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
def test_where_mel_settings_come_from(rates, given, inherited, expected):
    assert DataConfig(mel=given).mel_config(Counter(rates), inherited) == expected


def test_the_cache_is_reused_until_a_file_changes(tmp_path):
    corpus, cache = folder_of_speech(tmp_path / "corpus", 2), tmp_path / "cache"
    changing = write(corpus / "tone.wav", tone(200, 1, 22_050))
    listing = sorted(corpus.iterdir())
    first = prepare(corpus, cache_dir=cache)
    (built,) = cache.rglob("*.f32")
    written = built.stat().st_mtime_ns
    assert np.array_equal(audio_by_id(prepare(corpus, cache_dir=cache))["demo_01"], speech(0))
    assert built.stat().st_mtime_ns == written
    assert sorted(corpus.iterdir()) == listing

    times = changing.stat()
    write(changing, tone(300, 1, 22_050))
    os.utime(changing, ns=(times.st_atime_ns, times.st_mtime_ns))
    second = prepare(corpus, cache_dir=cache)
    assert strongest_hz(audio_by_id(second)["tone"], 22_050) == 300
    assert second.identity() != first.identity()


def test_a_cut_cache_is_rebuilt(tmp_path):
    corpus, cache = folder_of_speech(tmp_path / "corpus", 2), tmp_path / "cache"
    prepare(corpus, cache_dir=cache)
    os.truncate(next(cache.rglob("*.f32")), 4000)
    assert np.array_equal(audio_by_id(prepare(corpus, cache_dir=cache))["demo_02"], speech(1))


def test_a_moved_corpus_is_the_same_corpus(tmp_path):
    before = prepare(folder_of_speech(tmp_path / "here", 3)).identity()
    assert prepare(shutil.move(tmp_path / "here", tmp_path / "there")).identity() == before


def test_a_worker_gets_the_caches_path_not_its_samples(tmp_path):
    sent = pickle.dumps(prepare(folder_of_speech(tmp_path, 3)))
    assert len(sent) < 10_000
    assert np.array_equal(audio_by_id(pickle.loads(sent))["demo_03"], speech(2))


def test_unusable_files_are_named_and_too_many_are_refused(tmp_path, caplog):
    folder_of_speech(tmp_path, 3)
    (tmp_path / "text.wav").write_text("not audio")
    write(tmp_path / "empty.wav", np.zeros(0))
    write(tmp_path / "nan.wav", np.full(100, np.nan), subtype="FLOAT")
    write(tmp_path / "demo_01.wav", speech(0))
    with pytest.raises(UserError, match=r"data\.max_left_out=1"):
        prepare(tmp_path)
    for _cold_then_warm in range(2):
        caplog.clear()
        assert sorted(audio_by_id(prepare(tmp_path, max_left_out=1))) == [
            "demo_01",
            "demo_02",
            "demo_03",
        ]
        for complaint in (
            "text.wav: the file cannot be read",
            "empty.wav: the file holds no",
            "nan.wav: the file holds NaN",
            "was used at",
        ):
            assert complaint in caplog.text
