"""Tests of the formats that FFmpeg reads and writes."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from lt_tts import UserError
from lt_tts.audio.files import describe_decoding, read_audio, resample
from lt_tts.audio.scanning import read_span, scan
from lt_tts.audio.writing import FORMATS, write_audio
from tests.cli.commands import command
from tests.speech import DEMO_CLIPS, speech, strongest_hz, tone


def encode(name, codec, samples, rate=48_000, video=False, **options):
    """Write a stereo media file with PyAV. A `codec` of None leaves out the audio track."""
    with av.open(name, "w", options=options) as container:
        track = container.add_stream(codec, rate, layout="stereo") if codec else None
        if video:
            video_track = container.add_stream("mpeg4", 1, width=16, height=16)
            container.mux(
                video_track.encode(av.VideoFrame(16, 16, "yuv420p")) + video_track.encode()
            )
        if track:
            frame = av.AudioFrame.from_ndarray(np.stack([samples] * 2), "fltp", "stereo")
            frame.sample_rate = rate
            frame.pts = 0
            container.mux(track.encode(frame) + track.encode())
    return Path(name)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.m4a", "aac"),
        ("a.m4a", "alac"),
        ("a.aac", "aac"),
        ("a.webm", "libopus"),
        ("a.opus", "libopus"),
        ("a.mp4", "aac"),
        ("a.mkv", "flac"),
        ("a.wav", "libmp3lame"),
    ],
)
def test_media_file_and_span_are_read(name, codec):
    samples = np.concatenate([tone(440, 2, 48_000), tone(880, 1, 48_000)])
    path = encode(name, codec, samples, video=name.endswith(("mp4", "mkv")))
    whole, rate = read_audio(path)
    assert scan(path).seconds == pytest.approx(3, abs=0.06)
    part = read_span(path, (2.2, 2.7)).samples
    assert strongest_hz(part, rate) == pytest.approx(880, abs=3)
    np.testing.assert_allclose(part, whole[round(2.2 * rate) : round(2.7 * rate)], atol=0.02)


def test_truncated_silent_and_playlist_files_are_rejected():
    samples = resample(speech(), 22_050, 48_000)
    for options in ({}, {"movflags": "faststart"}):
        path = encode("cut.m4a", "aac", samples, **options)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(UserError, match=r"truncated|cut short"):
            scan(path)
    with pytest.raises(UserError, match="no sound track"):
        scan(encode("silent.mp4", None, samples, video=True))
    encode("other.m4a", "aac", samples)
    Path("list.m4a").write_text("ffconcat version 1.0\nfile other.m4a\n")
    with pytest.raises(UserError, match="cannot be read as audio"):
        scan(Path("list.m4a"))


@pytest.mark.parametrize("rate", [8000, 22_050, 27_000])
@pytest.mark.parametrize("name", FORMATS)
def test_written_audio_is_readable_and_replaceable(name, rate):
    path = Path(f"out.{name}")
    write_audio(path, np.array_split(tone(440, 2, rate), 7), rate)
    samples, file_rate = read_audio(path) if name in ("m4a", "m4b") else soundfile.read(path)
    assert len(samples) / file_rate == pytest.approx(
        2, abs=0.13 if name in ("m4a", "m4b") else 0.01
    )
    assert strongest_hz(samples, file_rate) == pytest.approx(440, abs=1)
    write_audio(path, [tone(440, 1, rate)], rate)
    with pytest.raises(UserError, match="would be overwritten"):
        write_audio(Path(shutil.copy(DEMO_CLIPS[0], path)), [tone(440, 1, rate)], rate)


def test_vocode_writes_requested_file_or_format(trained):
    source = encode("in.m4a", "aac", tone(440, 1, 48_000))
    command("vocode", trained, source, "-o", "new.mp3")
    command("vocode", trained, source, "-o", "out", "--format", "flac")
    assert [soundfile.info(name).format for name in ("new.mp3", "out/in.flac")] == ["MP3", "FLAC"]
    result = command("vocode", trained, source, source, "-o", "a.wav", status=2)
    assert "several inputs" in result.err
    assert "is a file" in command("vocode", trained, source, "-o", __file__, status=2).err


def write_adts(name, parts):
    """Join AAC streams, as a broadcast does. Each part is two seconds of (hertz, rate, layout)."""
    with Path(name).open("wb") as file:
        for hertz, rate, layout in parts:
            with av.open(file, "w", "adts") as container:
                track = container.add_stream("aac", rate, layout=layout)
                container.mux(encode_track(track, tone(hertz, 2, rate)))
    return Path(name)


def encode_track(track, samples):
    frame = av.AudioFrame.from_ndarray(np.stack([samples] * track.channels), "fltp", track.layout)
    frame.sample_rate = track.rate
    frame.pts = 0
    return track.encode(frame) + track.encode()


@pytest.mark.parametrize(
    "formats",
    [
        [(48_000, "stereo"), (44_100, "stereo")],
        [(44_100, "mono"), (48_000, "mono")],
        [(48_000, "mono"), (48_000, "stereo")],
        [(48_000, "stereo"), (16_000, "mono")],
    ],
)
def test_aac_whose_rate_or_channels_change_keeps_its_pitch_and_level(formats):
    path = write_adts("a.aac", [(440, *formats[0]), (880, *formats[1]), (660, *formats[0])])
    samples, rate = read_audio(path)
    assert len(samples) / rate == pytest.approx(6, abs=0.2)
    for start, hertz in [(0.5, 440), (2.5, 880), (4.5, 660)]:
        part = read_span(path, (start, start + 1)).samples
        assert strongest_hz(part, rate) == pytest.approx(hertz, abs=1)
        assert part.std() == pytest.approx(0.5 / np.sqrt(2), rel=0.05)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize("default", [0, 1])
def test_default_track_is_read(name, default):
    tones = [(440, 48_000), (880, 44_100)]
    with av.open(name, "w") as container:
        tracks = [container.add_stream("aac", rate, layout="mono") for _, rate in tones]
        tracks[default].disposition = av.stream.Disposition.default
        for track, (hertz, rate) in zip(tracks, tones, strict=True):
            container.mux(encode_track(track, tone(hertz, 2, rate)))
    samples, rate = read_audio(Path(name))
    assert (strongest_hz(samples, rate), rate) == pytest.approx(tones[default], abs=1)
    assert bool(describe_decoding(Path(name))) == (default == 1 or name == "a.mkv")
