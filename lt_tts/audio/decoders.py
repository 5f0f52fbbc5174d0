"""An open audio file, which is read in blocks of (frames, channels) in float32."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import soundfile

from lt_tts.audio import mp3
from lt_tts.errors import UserError

_BLOCK_SAMPLES = 1 << 19
# Other formats are playlists, which would have FFmpeg open the files and addresses that they name.
_CONTAINERS = "mov,matroska,aac,asf,amr,caf,avi,ogg,mp3,wav,flac,mpegts"
_WARM_UP_SECONDS = 0.3  # a compressed frame draws on those before it


class UnusableAudio(UserError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}")
        self.fault = fault


def _damaged(path: Path, reason: str) -> UnusableAudio:
    return UnusableAudio(path, f"is truncated or damaged ({reason}). Copy or export it again.")


def _finite(path: Path, block: np.ndarray) -> np.ndarray:
    if not np.isfinite(block).all():
        raise UnusableAudio(path, "holds NaN or infinite samples. Export it again.")
    return block


class SndFile(soundfile.SoundFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        #: If not, `frames` is only an upper bound.
        self.knows_length = path.suffix.lower() != ".mp3" or mp3.states_its_length(path)
        name = os.fsencode(path) if os.name == "posix" else path  # whatever the locale
        super().__init__(name if self.knows_length else mp3.SeeminglyLonger(path))
        self.knows_length &= self.frames < 1 << 62  # as a FLAC written to a pipe has
        self.seconds = self.frames / self.samplerate if self.knows_length else 0.0

    def seekable(self) -> bool:
        """Or soundfile seeks after every block, which upsets the MP3 decoder."""
        return False

    def skip_to(self, frame: int) -> None:
        warm_up = min(frame, round(_WARM_UP_SECONDS * self.samplerate)) * (self.format == "MP3")
        try:
            self.seek(frame - warm_up)
        except soundfile.LibsndfileError as error:
            raise _damaged(self.path, f"before {frame / self.samplerate:g} seconds") from error
        for _ in self.stream(warm_up):
            pass

    def stream(self, most_frames: int | None = None) -> Iterator[np.ndarray]:
        """From the present position."""
        left = self.frames if most_frames is None else most_frames
        while left > 0:
            try:
                size = min(left, max(1, _BLOCK_SAMPLES // self.channels))
                block = self.read(size, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                reason = error.error_string.removeprefix("Error : ").rstrip(".")
                raise _damaged(self.path, reason) from error
            if not len(block):
                return
            left -= len(block)
            yield _finite(self.path, block)


class MediaFile:
    """The first sound track of a file that FFmpeg reads, with the members of a `SndFile`."""

    format, extra_info = "MEDIA", ""

    def __init__(self, path: Path) -> None:
        import av

        self.path, self._first = path, 0
        with ExitStack() as stack:
            try:
                options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
                file = stack.enter_context(path.open("rb"))
                self._container: Any = stack.enter_context(
                    av.open(file, options=options, metadata_errors="ignore")
                )
            except (av.FFmpegError, OSError) as error:
                raise UnusableAudio(
                    path,
                    "cannot be read as audio: it is cut short, or in no known format. Give WAV, "
                    "FLAC, MP3, Ogg, M4A, WebM or a video.",
                ) from error
            if not (tracks := self._container.streams.audio) or not tracks[0].codec_context:
                raise UnusableAudio(path, "has no sound track. Replace it or remove it.")
            self._track: Any = tracks[0]
            self._open = stack.pop_all()
        self.samplerate: int = self._track.rate
        seconds = float((self._track.duration or 0) * (self._track.time_base or 0))
        self.knows_length = bool(seconds) and "mov" in self._container.format.name
        self.frames = round(seconds * self.samplerate) if self.knows_length else 1 << 62
        #: For a progress bar. It may be an estimate, or 0.
        self.seconds: float = getattr(self._container, "duration", None) or 0
        self.seconds /= av.time_base

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def skip_to(self, frame: int) -> None:
        self._first = frame

    def stream(self, most_frames: int | None = None) -> Iterator[np.ndarray]:
        import av

        first, pieces, held = self._first, [], 0
        end = self.frames if most_frames is None else first + most_frames
        try:
            for place, samples in self._decoded():
                if len(samples := samples[max(0, first - place) : max(0, end - place)]):
                    pieces.append(samples)
                    held += samples.size
                if place >= end:
                    break
                if held >= _BLOCK_SAMPLES:
                    yield _finite(self.path, np.concatenate(pieces))
                    pieces, held = [], 0
        except (av.FFmpegError, ValueError) as error:
            raise _damaged(self.path, getattr(error, "strerror", None) or str(error)) from error
        if pieces:
            yield _finite(self.path, np.concatenate(pieces))

    def _decoded(self) -> Iterator[tuple[int, np.ndarray]]:
        """Samples, with the place of the first. Only MP4's times are exact enough to seek by."""
        import av

        track, place = self._track, 0
        origin, start = track.start_time or 0, self._first / self.samplerate - _WARM_UP_SECONDS
        if has_moved := self.knows_length and start > 0:
            self._container.seek(origin + int(start / track.time_base), stream=track)
        converter = av.AudioResampler("fltp", rate=self.samplerate)
        for frame in chain(self._container.decode(track), [None]):
            if has_moved and frame:
                place = round((frame.pts - origin) * track.time_base * self.samplerate)
                has_moved = False
            for converted in converter.resample(frame):
                yield place, converted.to_ndarray().T
                place += converted.samples


AudioFile = SndFile | MediaFile
