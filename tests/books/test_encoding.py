"""Writing tags, and lossy audio that does not clip."""

from pathlib import Path

import av
import numpy as np
import pytest

from lt_tts.audio.tags import ChapterMark, Tags
from lt_tts.audio.writing import FORMATS, encode, write_audio
from lt_tts.files.ownership import read_seal
from tests.books.epubs import picture
from tests.books.media import decode, read_chapters
from tests.voices import RATE


@pytest.mark.parametrize("suffix", ["m4b", "mp3", "opus"])
def test_lossy_output_does_not_clip(suffix):
    quiet = 0.2 * np.sin(np.arange(24_000) * 0.1)
    audio = np.concatenate([quiet, 0.98 * np.sign(quiet[:6000]), quiet]).astype(np.float32)
    with Path(f"plain.{suffix}").open("wb") as file:
        list(encode(file, suffix, [audio], 24_000))
    write_audio(Path(f"safe.{suffix}"), iter([audio]), 24_000)
    plain, rate = decode(f"plain.{suffix}")
    safe, _ = decode(f"safe.{suffix}")
    assert np.abs(safe).max() < 1 < np.abs(plain).max()
    assert safe[: rate // 2].std() == pytest.approx(plain[: rate // 2].std(), rel=0.01)


@pytest.mark.parametrize("suffix", FORMATS)
def test_large_tags_leave_the_seal_readable(suffix):
    text = "語" * 999
    marks = [ChapterMark(text, start, start + 80) for start in range(0, 24_000, 80)]
    tags = Tags(text, text, text, "1/2", "Audiobook", picture("PNG", (900, 900)), marks)
    path = Path(f"a.{suffix}")
    write_audio(path, [np.zeros(24_000, np.float32)], RATE, tags=tags)
    assert read_seal(path) == "write_audio"
    with av.open(str(path)) as container:
        found = container.metadata | container.streams.audio[0].metadata
    assert found["title"] == text[:83]
    if suffix in ("m4a", "m4b", "mp3"):
        assert len(read_chapters(path)) == 300
