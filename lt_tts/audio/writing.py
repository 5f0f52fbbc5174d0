"""Encoding mono audio and writing it to files."""

import os
import struct
import tempfile
import wave
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lt_tts.audio.tags import Tags, add_tags, shorten
from lt_tts.errors import UserError, format_list
from lt_tts.files.ownership import Owner, read_seal

FORMATS = ("wav", "flac", "mp3", "opus", "ogg", "m4a", "m4b")

_MAX_WAV_SAMPLES = (1 << 31) - 128
_DEFAULT_OWNER = Owner("write_audio")
_NO_TAGS = Tags()
_SPOOL_BLOCK_BYTES = 1 << 17
# Where a lossy codec's overshoot clips, windows of this length are lowered to the safe peak.
_DIP_SECONDS = 0.1
_CLIPPING_PEAK = 0.995
_SAFE_PEAK = 0.9


class _Encoding(NamedTuple):
    container: str
    codec: str
    bit_rate: int | None


_ENCODINGS = {
    "flac": _Encoding("flac", "flac", None),
    "mp3": _Encoding("mp3", "libmp3lame", 64_000),
    "opus": _Encoding("ogg", "libopus", 48_000),
    "ogg": _Encoding("ogg", "libopus", 48_000),
    "aac": _Encoding("adts", "aac", 64_000),
    "m4a": _Encoding("mp4", "aac", 64_000),
    "m4b": _Encoding("mp4", "aac", 64_000),
}


def write_audio(
    path: Path,
    blocks: Iterable[np.ndarray],
    rate: int,
    owner: Owner = _DEFAULT_OWNER,
    tags: Tags = _NO_TAGS,
) -> None:
    """Write mono audio in the format that the suffix names, sealed as the output of `owner`.

    A lossy format may go through `blocks` more than once. If they are an iterator, they are kept
    in a temporary file for that.
    """
    format_name = path.suffix.lower()[1:]
    with owner.writing(path) as file:
        if format_name == "wav":
            write_wav(file, blocks, rate)
            _append_info(file, owner.blank_seal, tags)
        elif format_name == "flac":
            for _ in encode(file, format_name, blocks, rate, owner.blank_seal, tags):
                pass
        else:
            is_mp4 = _ENCODINGS[format_name].container == "mp4"
            comment = "lt_tts" if is_mp4 else owner.blank_seal
            with _repeatable(blocks, path.parent) as source:
                _encode_without_clipping(file, format_name, source, rate, comment, tags)
            if is_mp4:
                # The cover and the chapters would push a comment too far from the end of the file.
                content = owner.blank_seal.encode()
                file.seek(0, os.SEEK_END)
                file.write(struct.pack(">I4s", 8 + len(content), b"free") + content)


def write_wav(file: BinaryIO, blocks: Iterable[np.ndarray], rate: int) -> None:
    """Write 16-bit mono WAV. soundfile is not used, because it does not report a full disk."""
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, rate, 0, "NONE", ""))
        for block in blocks:
            if wav.tell() + len(block) > _MAX_WAV_SAMPLES:
                raise UserError(
                    "The audio is over the 4 GB that a WAV can hold. Write FLAC or MP3."
                )
            wav.writeframesraw(to_pcm16(block).tobytes())


def encode(
    file: Any,
    format_name: str,
    blocks: Iterable[np.ndarray],
    rate: int,
    comment: str = "lt_tts",
    tags: Tags = _NO_TAGS,
) -> Iterator[None]:
    """Compress mono audio with FFmpeg, yielding after each block so that it can be streamed.

    Args:
        file: A binary file to write to. It does not need to be seekable.
        format_name: One of flac, mp3, opus, ogg, aac, m4a and m4b.
        blocks: Float waveforms, each of shape (samples,).
        rate: The sample rate of the blocks. If the codec lacks it, the next higher rate is used.
        comment: The comment to store in the file's metadata.
        tags: The rest of the metadata.
    """
    import av

    encoding = _ENCODINGS[format_name]
    codec_rates = av.Codec(encoding.codec, "w").audio_rates or [rate]
    higher_rates = [codec_rate for codec_rate in codec_rates if codec_rate >= rate]
    output_rate = min(higher_rates, default=max(codec_rates))
    # With these, the same audio gives the same bytes, and each Ogg page is sent once it is full.
    options = {"fflags": "+bitexact", "flush_packets": "1", "page_duration": "100000"}
    options |= tags.muxer_options(format_name)
    with av.open(file, "w", encoding.container, container_options=options) as container:
        track: Any = container.add_stream(encoding.codec, output_rate, layout="mono")
        if encoding.codec == "aac":
            # On speech at this bit rate, the default coder is several times slower and no better.
            track.options = {"aac_coder": "fast"}
        container.metadata["comment"] = comment
        if encoding.bit_rate:
            track.bit_rate = encoding.bit_rate
        add_tags(container, format_name, tags, Fraction(1, rate))
        position = 0
        for block in blocks:
            if not len(block):
                continue
            frame = av.AudioFrame.from_ndarray(to_pcm16(block)[None], "s16", "mono")
            frame.sample_rate = rate
            frame.pts = position
            position += len(block)
            container.mux(track.encode(frame))
            yield
        container.mux(track.encode(None))
    yield


def to_pcm16(block: np.ndarray) -> np.ndarray:
    """Convert float samples to little-endian 16-bit integers, clipping them to full scale."""
    scaled = np.nan_to_num(block).clip(-1, 1) * 32768
    return scaled.round().clip(max=32767).astype("<i2")


def is_audio_name(path: Path) -> bool:
    """Return whether `path` names a file in a format that `write_audio` supports."""
    return path.suffix.lower()[1:] in FORMATS and not path.is_dir()


def find_in_other_formats(targets: Iterable[Path]) -> list[Path]:
    """Return the audio files whose paths differ from one of `targets` only in their suffix."""
    from lt_tts.audio.files import RECORDING_SUFFIXES  # Its decoders take long to import.

    paths = set(targets)
    stems = {(path.parent, path.stem) for path in paths}
    folders = {path.parent for path in paths if path.parent.is_dir()}
    matches = []
    for folder in sorted(folders):
        for path in sorted(folder.iterdir()):
            is_audio = path.suffix.lower() in RECORDING_SUFFIXES
            if is_audio and (folder, path.stem) in stems and path not in paths:
                matches.append(path)
    return matches


def check_no_shadowed_recordings(files: Iterable[Path], owner: Owner) -> None:
    """Raise an error if any of `files`, which share their stems with new output, is a recording.

    A corpus finds a clip by its stem in any format, so it could use the new file instead.
    """
    if owner.overwrite:
        return
    recordings = [path for path in files if not read_seal(path)]
    if recordings:
        raise UserError(
            f"The new files would have the names of {format_list(recordings, 3)}, and a corpus "
            "could use them in place of those recordings. Choose another -o, or add --overwrite."
        )


class _Spool:
    """Audio in a file of 16-bit samples, which can be iterated over many times."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def __iter__(self) -> Iterator[np.ndarray]:
        self._file.seek(0)
        while content := self._file.read(_SPOOL_BLOCK_BYTES):
            yield np.frombuffer(content, "<i2") / np.float32(32768)


@contextmanager
def _repeatable(blocks: Iterable[np.ndarray], folder: Path) -> Iterator[Iterable[np.ndarray]]:
    if not isinstance(blocks, Iterator):
        yield blocks
        return
    # The system's temporary folder may be in memory.
    with tempfile.TemporaryFile(dir=folder) as file:
        for block in blocks:
            file.write(to_pcm16(block).tobytes())
        yield _Spool(file)


def _encode_without_clipping(
    file: BinaryIO,
    format_name: str,
    blocks: Iterable[np.ndarray],
    rate: int,
    comment: str,
    tags: Tags,
) -> None:
    """Encode and decode, and encode again with a dip in the gain wherever the result clips."""
    gains = np.ones(1)
    while True:
        file.seek(0)
        file.truncate()
        for _ in encode(file, format_name, _apply_gains(blocks, gains, rate), rate, comment, tags):
            pass
        peaks = _find_high_peaks(file)
        if max(peaks.values(), default=0) < _CLIPPING_PEAK:
            return
        # The neighbors dip too, so that the gain is at its lowest throughout the window.
        dips = np.ones(max(len(gains), max(peaks) + 3))
        for window, peak in peaks.items():
            around = slice(max(0, window - 1), window + 2)
            dips[around] = np.minimum(dips[around], _SAFE_PEAK / peak)
        dips[: len(gains)] *= gains
        gains = dips


def _apply_gains(
    blocks: Iterable[np.ndarray], gains: np.ndarray, rate: int
) -> Iterator[np.ndarray]:
    """Scale audio by a curve through the gain of each window. The last gain holds to the end."""
    centers = (np.arange(len(gains)) + 0.5) * _DIP_SECONDS * rate
    position = 0
    for block in blocks:
        yield block * np.interp(np.arange(position, position + len(block)), centers, gains)
        position += len(block)


def _find_high_peaks(file: BinaryIO) -> dict[int, float]:
    """Decode a file, and return the peak of each window that is above the safe level."""
    import av

    peaks: dict[int, float] = {}
    position = 0
    file.seek(0)
    with av.open(file, "r") as container:
        for frame in container.decode(audio=0):
            magnitudes = np.abs(frame.to_ndarray()[0])
            for index in np.flatnonzero(magnitudes > _SAFE_PEAK):
                window = int((position + index) / frame.sample_rate / _DIP_SECONDS)
                peaks[window] = max(peaks.get(window, 0), float(magnitudes[index]))
            position += frame.samples
    return peaks


def _append_info(file: BinaryIO, software: str, tags: Tags) -> None:
    """Add tags after a WAV file's samples, so that the header keeps its usual 44 bytes."""
    texts = {b"INAM": tags.title, b"IART": tags.artist, b"IPRD": tags.album}
    texts |= {b"IPRT": tags.track, b"ISFT": software}
    info = b"INFO"
    for key, text in texts.items():
        if text:
            value = shorten(text).encode()
            value += bytes(2 - len(value) % 2)  # It ends with NUL and has an even length.
            info += key + struct.pack("<I", len(value)) + value
    file.write(b"LIST" + struct.pack("<I", len(info)) + info)
    riff_size = file.tell() - 8
    file.seek(4)
    file.write(struct.pack("<I", riff_size))
