"""Encoding mono audio and writing it to files."""

import struct
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lt_tts.audio.files import RECORDING_SUFFIXES
from lt_tts.errors import UserError, format_list
from lt_tts.files.ownership import Owner, read_seal

FORMATS = ("wav", "flac", "mp3", "opus", "ogg", "m4a")

_MAX_WAV_SAMPLES = (1 << 31) - 128
_DEFAULT_OWNER = Owner("write_audio")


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
    "m4a": _Encoding("ipod", "aac", 64_000),
}


def write_audio(
    path: Path, blocks: Iterable[np.ndarray], rate: int, owner: Owner = _DEFAULT_OWNER
) -> None:
    """Write mono audio in the format that the suffix names, sealed as the output of `owner`."""
    format_name = path.suffix.lower()[1:]
    with owner.writing(path) as file:
        if format_name == "wav":
            write_wav(file, blocks, rate)
            _append_software_tag(file, owner.blank_seal)
        else:
            for _ in encode(file, format_name, blocks, rate, comment=owner.blank_seal):
                pass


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
    file: Any, format_name: str, blocks: Iterable[np.ndarray], rate: int, comment: str = "lt_tts"
) -> Iterator[None]:
    """Compress mono audio with FFmpeg, yielding after each block so that it can be streamed.

    Args:
        file: A binary file to write to. It does not need to be seekable.
        format_name: One of flac, mp3, opus, ogg, aac and m4a.
        blocks: Float waveforms, each of shape (samples,).
        rate: The sample rate of the blocks. If the codec lacks it, the next higher rate is used.
        comment: The comment to store in the file's metadata.
    """
    import av

    encoding = _ENCODINGS[format_name]
    codec_rates = av.Codec(encoding.codec, "w").audio_rates or [rate]
    higher_rates = [codec_rate for codec_rate in codec_rates if codec_rate >= rate]
    output_rate = min(higher_rates, default=max(codec_rates))
    # With these, the same audio gives the same bytes, and each Ogg page is sent once it is full.
    options = {"fflags": "+bitexact", "flush_packets": "1", "page_duration": "100000"}
    with av.open(file, "w", encoding.container, container_options=options) as container:
        track: Any = container.add_stream(encoding.codec, output_rate, layout="mono")
        container.metadata["comment"] = comment
        if encoding.bit_rate:
            track.bit_rate = encoding.bit_rate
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


def _append_software_tag(file: BinaryIO, text: str) -> None:
    """Add an ISFT tag after a WAV file's samples, so that the header keeps its usual 44 bytes."""
    value = text.encode() + bytes(2 - len(text) % 2)  # It ends with NUL and has an even length.
    info = b"INFOISFT" + struct.pack("<I", len(value)) + value
    file.write(b"LIST" + struct.pack("<I", len(info)) + info)
    riff_size = file.tell() - 8
    file.seek(4)
    file.write(struct.pack("<I", riff_size))
