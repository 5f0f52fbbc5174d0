import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from lt_tts import UserError
from lt_tts.audio.files import read_audio, resample
from lt_tts.audio.scanning import read_span, scan
from lt_tts.audio.writing import FORMATS, write_audio
from tests.cli.commands import command
from tests.speech import DEMO_CLIPS, speech, strongest_hz, tone


def encode(name, codec, samples, rate=48_000, video=False, **options):
    with av.open(name, "w", options=options) as container:
        track = container.add_stream(codec, rate, layout="stereo") if codec else None
        if video:
            pictures = container.add_stream("mpeg4", 1, width=16, height=16)
            container.mux(pictures.encode(av.VideoFrame(16, 16, "yuv420p")) + pictures.encode())
        if track:
            frame = av.AudioFrame.from_ndarray(np.stack([samples] * 2), "fltp", "stereo")
            frame.sample_rate, frame.pts = rate, 0
            container.mux(track.encode(frame) + track.encode())
    return Path(name)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(("a.m4a", "aac"), ("a.m4a", "alac"), ("a.aac", "aac"), ("a.webm", "libopus")),
        *(("a.opus", "libopus"), ("a.mp4", "aac"), ("a.mkv", "flac"), ("a.wav", "libmp3lame")),
    ],
)
def test_a_file_and_a_span_of_it_are_read(name, codec):
    samples = np.concatenate([tone(440, 2, 48_000), tone(880, 1, 48_000)])
    path = encode(name, codec, samples, video=name.endswith(("mp4", "mkv")))
    whole, rate = read_audio(path)
    assert scan(path).seconds == pytest.approx(3, abs=0.06)
    part = read_span(path, (2.2, 2.7)).samples
    assert strongest_hz(part, rate) == pytest.approx(880, abs=3)
    np.testing.assert_allclose(part, whole[round(2.2 * rate) : round(2.7 * rate)], atol=0.02)


def test_files_without_whole_sound_are_named():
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
def test_what_is_written_is_read_by_another_library_and_may_be_replaced(name, rate):
    path = Path(f"out.{name}")
    write_audio(path, np.array_split(tone(440, 2, rate), 7), rate)
    samples, found = read_audio(path) if name == "m4a" else soundfile.read(path)
    assert len(samples) / found == pytest.approx(2, abs=0.13 if name == "m4a" else 0.01)
    assert strongest_hz(samples, found) == pytest.approx(440, abs=1)
    write_audio(path, [tone(440, 1, rate)], rate)
    with pytest.raises(UserError, match="would be overwritten"):
        write_audio(Path(shutil.copy(DEMO_CLIPS[0], path)), [tone(440, 1, rate)], rate)


def test_vocode_writes_the_file_or_the_format_that_is_named(trained):
    source = encode("in.m4a", "aac", tone(440, 1, 48_000))
    command("vocode", trained, source, "-o", "new.mp3")
    command("vocode", trained, source, "-o", "out", "--format", "flac")
    assert [soundfile.info(name).format for name in ("new.mp3", "out/in.flac")] == ["MP3", "FLAC"]
    assert (
        "several inputs" in command("vocode", trained, source, source, "-o", "a.wav", status=2).err
    )
    assert "is a file" in command("vocode", trained, source, "-o", __file__, status=2).err
