"""Telling that a file was cut short. libsndfile reads what is there and says nothing."""

import re

from lt_tts.audio.files import AudioFile

_DECLARED_SIZE = re.compile(r"(?:data|SSND|Riff size|riff) *: (\d+) \(should be (\d+)\)")
# A program that writes to a pipe cannot know the size, and declares one of about these.
_UNKNOWN_SIZES = (range(0x7FF00000, 0x80100000), range(0xFFF00000, 1 << 64))
_LONGEST_OGG_PAGE = 65_307
_MP3_PADDING_FRAMES = 3 * 1152


def is_truncated(file: AudioFile, frames_read: int | None) -> bool:
    """`frames_read` is None if only a part was asked for."""
    if file.format == "OGG":
        return _ends_inside_a_page(file)
    for declared, present in _DECLARED_SIZE.findall(file.extra_info):
        if int(declared) > int(present) + 8 and all(int(declared) not in r for r in _UNKNOWN_SIZES):
            return True
    if frames_read is None or not file.knows_length:
        return False
    return frames_read < file.frames - _MP3_PADDING_FRAMES * (file.format in ("MP3", "MEDIA"))


def _ends_inside_a_page(file: AudioFile) -> bool:
    """Not the end-of-stream flag, which some recorders never write."""
    with file.path.open("rb") as raw:
        raw.seek(max(0, raw.seek(0, 2) - _LONGEST_OGG_PAGE))
        tail = raw.read()
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
