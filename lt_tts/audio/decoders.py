"""Decoders that stream an audio file as float32 blocks of shape (frames, channels).

`SndFile` uses libsndfile and `MediaFile` uses FFmpeg. As in libsndfile, a frame in this module is
one sample of every channel.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Self

import numpy as np
import soundfile

from lt_tts.audio.channels import find_channel_to_keep
from lt_tts.audio.embedded import AudioSource, EmbeddedAudio
from lt_tts.errors import UserError

_BLOCK_SAMPLES = 1 << 19
_UNKNOWN_LENGTH = 1 << 62
# Other formats include playlists, which would make FFmpeg open the files and URLs that they name.
_CONTAINERS = "mov,matroska,aac,asf,amr,caf,avi,ogg,mp3,wav,flac,mpegts"
_VARIABLE_CODECS = ("aac", "aac_latm", "mp3float")
# A compressed packet depends on those before it, so decoding starts this long before a seek target.
_WARM_UP_SECONDS = 0.3
#: The most that an encoder's delay and padding add to the length in the header.
MAX_PADDING_FRAMES = 3 * 1152
_MAX_BIT_RATE_RATIO = 20
# This is more than that padding at any sample rate.
_MAX_EXCESS_SECONDS = 0.5
# This much of a stereo file decides whether its channels cancel.
_COMPARED_SECONDS = 600

# How libsndfile logs a chunk whose declared size differs from the bytes that are present.
_DECLARED_SIZE = re.compile(r"(?:data|SSND|Riff size|riff) *: (\d+) \(should be (\d+)\)")
# A program that writes to a pipe cannot know the size, and declares one in these ranges.
_PLACEHOLDER_SIZES = (range(0x7FF00000, 0x80100000), range(0xFFF00000, 1 << 64))
_OGG_HEADER_BYTES = 27
_MAX_OGG_PAGE_BYTES = 65_307


class UnusableAudio(UserError):
    """An error for a recording that cannot be used.

    Args:
        path: The audio file.
        reason: The rest of a sentence that starts with the path, such as "is an empty file."
    """

    def __init__(self, path: AudioSource, reason: str) -> None:
        super().__init__(f"{path} {reason}")
        self.reason = reason


class _Decoder:
    """What both decoders do with their blocks."""

    path: AudioSource
    channels: int

    @property
    def kept_channel(self) -> int | None:
        """The only channel that `stream` yields, if the file has two that cancel each other."""
        if self.channels != 2:
            return None
        decoder: Any = type(self)
        if isinstance(self.path, EmbeddedAudio):
            return _compare_channels(decoder, self.path)
        status = self.path.stat()
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return _choose_channel(decoder, self.path.absolute(), version)

    def stream(self, max_frames: int | None = None) -> Iterator[np.ndarray]:
        """Yield blocks from the current position, until the end or until `max_frames` are read."""
        channel = self.kept_channel
        for block in self.stream_all_channels(max_frames):
            yield block if channel is None else block[:, [channel]]

    def stream_all_channels(self, max_frames: int | None = None) -> Iterator[np.ndarray]:
        """Yield blocks as `stream` does, but with every channel."""
        raise NotImplementedError


@lru_cache(maxsize=4096)
def _choose_channel(decoder: Any, path: Path, version: tuple[int, ...]) -> int | None:
    """Decide once for a `version` of a file, so that all of its blocks and spans agree."""
    return _compare_channels(decoder, path)


def _compare_channels(decoder: Any, path: AudioSource) -> int | None:
    def read_blocks() -> Iterator[np.ndarray]:
        # Damage is reported only if the caller reads that far.
        with suppress(UnusableAudio), decoder(path) as file:
            yield from file.stream_all_channels(_COMPARED_SECONDS * file.samplerate)

    return find_channel_to_keep(read_blocks())


class SndFile(soundfile.SoundFile, _Decoder):
    """An audio file that libsndfile decodes.

    Args:
        path: The file to open.

    Attributes:
        knows_length: Whether `frames` is exact. Otherwise it is only an upper bound.
        seconds: The duration, or 0 if it is unknown.
    """

    def __init__(self, path: AudioSource) -> None:
        self.path = path
        super().__init__(to_soundfile_argument(path))
        if self.format == "MP3" and not _has_length_header(path):
            self.close()
            super().__init__(_PaddedMp3(path))
            self.knows_length = False
        else:
            # A FLAC file that was written to a pipe does not state its length either.
            self.knows_length = self.frames < _UNKNOWN_LENGTH
        self.seconds = self.frames / self.samplerate if self.knows_length else 0.0

    def seekable(self) -> bool:
        """Return False, or soundfile would seek after every block and disturb the MP3 decoder."""
        return False

    def skip_to(self, frame: int) -> None:
        """Make the next call of `stream` start at `frame`."""
        warm_up = 0
        if self.format == "MP3":
            warm_up = min(frame, round(_WARM_UP_SECONDS * self.samplerate))
        try:
            self.seek(frame - warm_up)
        except soundfile.LibsndfileError as error:
            seconds = frame / self.samplerate
            raise damage_error(self.path, f"before {seconds:g} seconds") from error
        for _ in self.stream_all_channels(warm_up):
            pass

    def stream_all_channels(self, max_frames: int | None = None) -> Iterator[np.ndarray]:
        remaining = self.frames if max_frames is None else max_frames
        while remaining > 0:
            size = min(remaining, max(1, _BLOCK_SAMPLES // self.channels))
            try:
                block = self.read(size, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                reason = error.error_string.removeprefix("Error : ").rstrip(".")
                raise damage_error(self.path, reason) from error
            if not len(block):
                break
            remaining -= len(block)
            yield check_finite(self.path, block)
        if max_frames is None and self.format == "MP3" and self.knows_length:
            check_mp3_ends_with_header(self.path, self.seconds)


def to_soundfile_argument(path: AudioSource) -> Any:
    """Return the name or the file object by which `soundfile` opens a source."""
    if isinstance(path, EmbeddedAudio):
        return path.open()
    # A name in bytes can be opened in any locale.
    return os.fsencode(path) if os.name == "posix" else path


class MediaFile(_Decoder):
    """The default audio track of a file that FFmpeg decodes, with the interface of `SndFile`.

    Args:
        path: The file to open.

    Attributes:
        knows_length: Whether `frames` is exact. Otherwise it is only an upper bound.
        seconds: The duration, for a progress bar. It may be an estimate, or 0 if it is unknown.
        track_number: The track's position among the audio tracks, from 0.
        may_change_rate: Whether each packet states its own sample rate. All are converted to one.
    """

    format = "MEDIA"
    extra_info = ""

    def __init__(self, path: AudioSource) -> None:
        import av

        self.path = path
        self._start_frame = 0
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
        with ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("rb"))
                self._container: Any = stack.enter_context(
                    av.open(file, options=options, metadata_errors="ignore")
                )
            except (av.FFmpegError, OSError) as error:
                raise UnusableAudio(
                    path,
                    "cannot be read as audio: it is cut short, or in no known format. Use WAV, "
                    "FLAC, MP3, Ogg, M4A, WebM or a video.",
                ) from error
            tracks = self._container.streams.audio
            usable = [track for track in tracks if track.codec_context]
            if not usable:
                raise UnusableAudio(path, "has no sound track. Replace it or remove it.")
            defaults = (
                track for track in usable if av.stream.Disposition.default in track.disposition
            )
            self._track: Any = next(defaults, usable[0])
            self._resources = stack.pop_all()

        self.samplerate: int = self._track.rate
        self.channels = self._track.channels or 1
        self.track_number: int = tracks.index(self._track)
        self.may_change_rate = (
            "mov" not in self._container.format.name and self._track.name in _VARIABLE_CODECS
        )
        track_seconds = float((self._track.duration or 0) * (self._track.time_base or 0))
        # Only MP4's timestamps are exact enough to give a length and to seek by.
        self.knows_length = bool(track_seconds) and "mov" in self._container.format.name
        self.frames = _UNKNOWN_LENGTH
        if self.knows_length:
            self.frames = round(track_seconds * self.samplerate)
        self.seconds: float = (getattr(self._container, "duration", None) or 0) / av.time_base

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def skip_to(self, frame: int) -> None:
        """Make the next call of `stream` start at `frame`."""
        self._start_frame = frame

    def stream_all_channels(self, max_frames: int | None = None) -> Iterator[np.ndarray]:
        import av

        start = self._start_frame
        end = self.frames if max_frames is None else start + max_frames
        pieces = []
        buffered_samples = 0
        try:
            for position, decoded in self._decode():
                piece = decoded[max(0, start - position) : max(0, end - position)]
                if len(piece):
                    pieces.append(piece)
                    buffered_samples += piece.size
                if position >= end:
                    break
                if buffered_samples >= _BLOCK_SAMPLES:
                    yield check_finite(self.path, np.concatenate(pieces))
                    pieces = []
                    buffered_samples = 0
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            raise damage_error(self.path, reason) from error
        if pieces:
            yield check_finite(self.path, np.concatenate(pieces))

    def _decode(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the position of each decoded packet's first frame, and the packet's samples."""
        import av

        track = self._track
        origin = track.start_time or 0
        seek_seconds = self._start_frame / self.samplerate - _WARM_UP_SECONDS
        just_seeked = self.knows_length and seek_seconds > 0
        if just_seeked:
            self._container.seek(origin + int(seek_seconds / track.time_base), stream=track)

        position = 0
        # A broadcast, or files that were joined, can change format midway. A converter cannot.
        for _, packets in groupby(self._container.decode(track), _describe_format):
            converter = av.AudioResampler("fltp", rate=self.samplerate)
            for decoded in chain(packets, [None]):  # None flushes the converter.
                if just_seeked and decoded:
                    position = round((decoded.pts - origin) * track.time_base * self.samplerate)
                    just_seeked = False
                for converted in converter.resample(decoded):
                    block = converted.to_ndarray().T
                    if block.shape[1] != self.channels:  # FFmpeg's own mix would change the level.
                        block = block.mean(axis=1, keepdims=True).repeat(self.channels, axis=1)
                    yield position, block
                    position += converted.samples


def _describe_format(decoded: Any) -> tuple[int, str, str]:
    return decoded.sample_rate, decoded.layout.name, decoded.format.name


AudioFile = SndFile | MediaFile


def is_truncated(file: AudioFile, frames_read: int | None) -> bool:
    """Return whether a file was cut short. The decoders read what is there without an error.

    Args:
        file: The open file.
        frames_read: The frames that reading the whole file gave, or None if only a part was read.
    """
    if file.format == "OGG":
        return _ends_inside_ogg_page(file.path)
    for declared, present in _DECLARED_SIZE.findall(file.extra_info):
        is_placeholder = any(int(declared) in sizes for sizes in _PLACEHOLDER_SIZES)
        if int(declared) > int(present) + 8 and not is_placeholder:
            return True
    if frames_read is None or not file.knows_length:
        return False
    tolerance = MAX_PADDING_FRAMES if file.format in ("MP3", "MEDIA") else 0
    return frames_read < file.frames - tolerance


def _ends_inside_ogg_page(path: AudioSource) -> bool:
    """Return whether the last Ogg page is shorter than its header says.

    A missing end-of-stream flag would not be evidence, because some recorders never write it.
    """
    with path.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(max(0, size - _MAX_OGG_PAGE_BYTES))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < _OGG_HEADER_BYTES:
        return True
    # The header ends with the number of segments, and a table of their sizes follows it.
    table_end = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    return len(page) < table_end + sum(page[_OGG_HEADER_BYTES:table_end])


def _has_length_header(path: AudioSource) -> bool:
    """Return whether an MP3 starts with a Xing or Info header from LAME or FFmpeg."""
    import av

    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", "mp3", {"probesize": "32"}, metadata_errors="ignore") as container,
        ):
            # That header also states the encoder's delay, which FFmpeg reports as the start time.
            return bool(container.streams.audio[0].start_time)
    except (av.FFmpegError, OSError):
        return False


def check_mp3_ends_with_header(path: AudioSource, header_seconds: float) -> None:
    """Refuse MP3s that were concatenated, because libsndfile stops at the end of the first."""
    import av

    with path.open("rb") as file, av.open(file, "r", "mp3", metadata_errors="ignore") as container:
        track = container.streams.audio[0]
        ticks = sum(packet.duration or 0 for packet in container.demux(track))
        seconds = float(ticks * (track.time_base or 0))
    if seconds > header_seconds + _MAX_EXCESS_SECONDS:
        raise UnusableAudio(
            path,
            f"holds {seconds:.1f} seconds of audio, but its header says {header_seconds:.1f}. It "
            "may be several MP3 files joined into one. Give them separately, or convert it with "
            "`ffmpeg -i joined.mp3 joined.wav`.",
        )


class _PaddedMp3(io.RawIOBase):
    """An MP3 file that appears to continue with zeros, so that libsndfile reads all of it.

    Without a length header, libsndfile estimates the length from the file's size and its first bit
    rate, and stops there. That loses the end of a file whose bit rate falls.
    """

    def __init__(self, path: AudioSource) -> None:
        self._file: Any = path.open("rb")
        self._size = self._file.seek(0, io.SEEK_END)
        self._file.seek(0)

    def close(self) -> None:
        self._file.close()
        super().close()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return self._file.seek(_MAX_BIT_RATE_RATIO * self._size + offset)
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        if self.tell() > self._size:  # The decoder looks for an ID3 tag at the apparent end.
            buffer[:] = bytes(len(buffer))
            return len(buffer)
        return self._file.readinto(buffer) or 0


def damage_error(path: AudioSource, reason: str) -> UnusableAudio:
    """Return the error for a file that a decoder rejects partway."""
    return UnusableAudio(path, f"is truncated or damaged ({reason}). Copy or export it again.")


def check_finite(path: AudioSource, block: np.ndarray) -> np.ndarray:
    """Return the block, or raise `UnusableAudio` if it has NaN or infinite samples."""
    if not np.isfinite(block).all():
        raise UnusableAudio(path, "holds NaN or infinite samples. Export it again.")
    return block
