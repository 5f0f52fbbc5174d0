"""The title, cover and chapters of an audio file."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

# A file's seal has to stay within its first few kilobytes, and MP4 stores a chapter's title in 255.
_MAX_TAG_BYTES = 250
_MAX_NERO_CHAPTERS = 255
_MP4_FORMATS = ("m4a", "m4b")
_MP4_AUDIOBOOK = "2"


class ChapterMark(NamedTuple):
    """A chapter's title, and its start and end in samples."""

    title: str
    start: int
    end: int


@dataclass(frozen=True)
class Tags:
    """The metadata of an audio file. Each format stores the part that it has room for.

    Args:
        title: The title of the file's content.
        artist: Its author.
        album: The title of the whole that it belongs to.
        track: Its place in that whole, such as `3/12`.
        genre: Its genre.
        cover: A JPEG or PNG file's content. MP4 and MP3 store it.
        chapters: Its chapters. MP4 and MP3 store them.
    """

    title: str = ""
    artist: str = ""
    album: str = ""
    track: str = ""
    genre: str = ""
    cover: bytes | None = None
    chapters: Sequence[ChapterMark] = ()

    def muxer_options(self, format_name: str) -> dict[str, str]:
        """Return the options that FFmpeg's muxer needs to store these tags."""
        options = {}
        if format_name in _MP4_FORMATS:
            options["brand"] = f"{format_name.upper()} "
        if format_name in _MP4_FORMATS and len(self.chapters) > _MAX_NERO_CHAPTERS:
            # MP4 lists chapters twice, and a player might prefer Nero's list, which is cut short.
            options["movflags"] = "+disable_chpl"
        if format_name == "mp3" and self.title:
            options["id3v2_version"] = "3"  # Many car stereos and older players lack version 4.
        return options


def add_tags(container: Any, format_name: str, tags: Tags, time_base: Fraction) -> None:
    """Store `tags` in a PyAV container, whose audio stream has been added but is still empty."""
    texts = {"title": tags.title, "artist": tags.artist, "album_artist": tags.artist}
    texts |= {"album": tags.album, "track": tags.track, "genre": tags.genre}
    container.metadata.update({key: shorten(text) for key, text in texts.items() if text})
    if format_name == "m4b":
        container.metadata["media_type"] = _MP4_AUDIOBOOK
    if tags.chapters and format_name in (*_MP4_FORMATS, "mp3"):
        container.set_chapters(
            [
                {
                    "id": number,
                    "start": start,
                    "end": end,
                    "time_base": time_base,
                    "metadata": {"title": shorten(title)},
                }
                for number, (title, start, end) in enumerate(tags.chapters)
            ]
        )
    if tags.cover and format_name in (*_MP4_FORMATS, "mp3"):
        _add_cover(container, tags.cover)


def shorten(text: str, max_bytes: int = _MAX_TAG_BYTES) -> str:
    """Return the start of `text` that takes at most `max_bytes` in UTF-8."""
    return text.encode(errors="replace")[:max_bytes].decode(errors="ignore")


def _add_cover(container: Any, cover: bytes) -> None:
    import av

    with av.open(io.BytesIO(cover), "r") as picture:
        stream = container.add_stream_from_template(picture.streams.video[0])
        stream.disposition = av.stream.Disposition.attached_pic.value
        stream.metadata["comment"] = "Cover (front)"
    packet = av.Packet(cover)
    packet.stream = stream
    packet.pts = packet.dts = 0
    container.mux(packet)
