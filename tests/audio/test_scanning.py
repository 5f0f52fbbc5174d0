"""Tests of decoding recordings and detecting their defects."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import resample_poly

from lt_tts.audio.files import UnusableAudio, open_audio, read_audio
from lt_tts.audio.scanning import scan
from tests.speech import DEMO_CLIPS, speech, tone, write

ENCODINGS = [
    ("a.WAV", {"subtype": "PCM_U8"}),
    ("a.WAV", {"subtype": "PCM_16"}),
    ("a.WAV", {"subtype": "PCM_24"}),
    ("a.WAV", {"subtype": "PCM_32"}),
    ("a.WAV", {"subtype": "FLOAT"}),
    ("a.WAV", {"subtype": "DOUBLE"}),
    ("a.wav", {"subtype": "ULAW"}),
    ("a.wav", {"format": "RF64"}),
    ("a.wav", {"format": "WAVEX"}),
    ("a.wav", {"endian": "BIG"}),
    ("a.flac", {"subtype": "PCM_24"}),
    ("a.aiff", {}),
    ("a.mp3", {}),
    ("a.ogg", {}),
    ("a.opus", {"format": "OGG", "subtype": "OPUS"}),
]


def decode(path, span=None, rate=None):
    """Return the mono samples that `scan` produces."""
    blocks = []
    scan(Path(path), span, rate, blocks.append)
    return np.concatenate(blocks)


@pytest.mark.parametrize(("name", "options"), ENCODINGS)
def test_encoding_is_read_and_truncation_is_detected(name, options):
    voice = speech() / 2
    path = write(Path(name), np.stack([1.5 * voice, 0.5 * voice], axis=1), 24_000, **options)
    samples = decode(path)
    assert len(samples) == len(voice)
    assert np.std(samples - voice) < 0.2 * np.std(voice)
    assert scan(path)[:3] == (len(voice) / 24_000, 24_000, 0)
    os.truncate(path, path.stat().st_size * 4 // 5)
    with pytest.raises(UnusableAudio, match="is truncated"):
        scan(path)


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000])
def test_wav_written_to_pipe_is_not_truncated(size):
    raw = bytearray(write(Path("a.wav"), speech()).read_bytes())
    raw[4:8] = raw[40:44] = struct.pack("<I", size)
    Path("a.wav").write_bytes(raw)
    assert np.array_equal(decode("a.wav"), speech())


def test_untagged_vbr_mp3_is_read_to_its_end():
    noise = np.random.default_rng(0).normal(0, 0.2, 8000)
    samples = np.concatenate([noise, np.zeros(200_000), speech()])
    raw = write(Path("a.mp3"), samples, bitrate_mode="VARIABLE", compression_level=0.5).read_bytes()
    # Start at the second MPEG frame, which drops the header that states the length.
    Path("a.mp3").write_bytes(raw[raw.index(b"\xff\xf3", 100) :])
    assert len(soundfile.read("a.mp3")[0]) < 0.7 * len(samples)
    assert 0 <= len(read_audio(Path("a.mp3"))[0]) - len(samples) < 2000


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
def test_concatenated_mp3s_are_not_read_only_in_part(rate):
    path = write(Path("a.mp3"), speech(), rate)
    assert len(read_audio(path)[0]) == len(speech())
    path.write_bytes(path.read_bytes() + write(Path("b.mp3"), speech()[:rate], rate).read_bytes())
    for read in (scan, read_audio):
        with pytest.raises(UnusableAudio, match="several MP3 files joined"):
            read(path)


@pytest.mark.parametrize("tag_count", [1, 2])
def test_mp3_length_header_is_found_after_id3_tags(tag_count):
    tag = b"ID3\3\0\0\0\0\2\0" + bytes(256)
    path = write(Path("a.mp3"), speech())
    expected = decode(path)
    path.write_bytes(tag * tag_count + path.read_bytes())
    assert np.array_equal(decode(path), expected)
    os.truncate(path, path.stat().st_size * 4 // 5)
    with pytest.raises(UnusableAudio, match="its end is missing"):
        scan(path)


@pytest.mark.parametrize("format_name", ["FLAC", "WAV"])
def test_other_format_with_mp3_suffix_is_read_as_that_format(format_name):
    path = write(Path("a.mp3"), speech(), format=format_name)
    assert scan(path).seconds == len(speech()) / 22_050
    with open_audio(path) as file:
        assert file.knows_length
    assert np.array_equal(decode(path, (3, 5)), speech()[3 * 22_050 : 5 * 22_050])


@pytest.mark.parametrize(("channels", "rate"), [(1, 44_100), (6, 11_025)])
def test_blockwise_resampling_matches_whole_signal(channels, rate):
    samples = np.tile(speech(), 6)
    write(Path("a.wav"), np.stack([samples] * channels, axis=1), rate, subtype="FLOAT")
    expected = soxr.resample(samples, rate, 16_000)
    np.testing.assert_allclose(decode("a.wav", rate=16_000), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg"])
def test_span_matches_slice_of_whole_file(name):
    whole = decode(write(Path(name), speech(), 20_000 if name != "a.mp3" else 24_000))
    rate = scan(Path(name)).rate
    np.testing.assert_allclose(decode(name, (1.5, 3)), whole[rate * 3 // 2 : 3 * rate], atol=1e-5)
    for end in (None, len(whole) / rate + 0.2):
        np.testing.assert_allclose(decode(name, (4, end)), whole[4 * rate :], atol=1e-5)
    for span in ((1500, 3000), (1, 30)):
        with pytest.raises(UnusableAudio, match="which are in seconds"):
            decode(name, span)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(9000), "is silent"),
        (np.full(9000, 0.3), "is silent"),
        (speech() / 2000, "is silent"),
        (np.stack([speech(), -speech()] * 2, axis=1), "channels cancel"),
        (speech()[:2000], "too short"),
        (speech() * 32_768, "full scale is 1"),
        (np.append(speech(), np.inf), "NaN or infinite"),
        (np.zeros(0), "no samples"),
    ],
)
def test_unusable_samples_are_rejected(samples, message):
    with pytest.raises(UnusableAudio, match=message):
        scan(write(Path("a.wav"), samples, subtype="FLOAT"))


def test_non_audio_files_are_rejected():
    os.mkfifo("pipe.wav")
    Path("link.wav").symlink_to("gone.wav")
    Path("empty.wav").touch()
    for name in ("text.mp3", "memo.m4a"):
        Path(name).write_text("words " * 99)
    messages = {
        "pipe.wav": "is missing",
        "link.wav": "broken link",
        "empty.wav": "empty file",
        "text.mp3": "no known format",
        "memo.m4a": "cut short",
    }
    for name, message in messages.items():
        with pytest.raises(UnusableAudio, match=message):
            scan(Path(name))


def test_clipping_is_distinguished_from_peak_normalization():
    loud = speech() / np.abs(speech()).max()
    assert scan(write(Path("a.wav"), loud)).clipped == 0
    clipped = (5 * loud).clip(-1, 1)
    fraction = np.mean(np.abs(clipped) == 1)
    assert scan(write(Path("a.wav"), clipped)).clipped == pytest.approx(fraction, rel=0.05)


@pytest.mark.parametrize(
    "resample", [soxr.resample, lambda x, old, new: resample_poly(x, new, old)]
)
@pytest.mark.parametrize(("old", "new"), [(8000, 16_000), (16_000, 22_050), (22_050, 48_000)])
def test_upsampling_is_detected(resample, old, new):
    for index in range(5):
        original = soxr.resample(speech(index), 22_050, old) / 2
        assert scan(write(Path("a.wav"), resample(original, old, new), new)).upsampled_from == old


def test_speech_and_tones_are_not_reported_as_upsampled():
    tones = [write(Path(f"{hz}.wav"), tone(hz, 1, 44_100), 44_100) for hz in (100, 440, 1000)]
    assert {scan(path).upsampled_from for path in DEMO_CLIPS + tones} == {0}
