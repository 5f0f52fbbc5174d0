"""Measuring a sample's audio when it is indexed, and decoding it quickly when it is used."""

from typing import NamedTuple

import numpy as np
import soundfile

from lt_tts.audio.channels import find_channel_to_keep
from lt_tts.audio.decoders import (
    MAX_PADDING_FRAMES,
    SndFile,
    UnusableAudio,
    check_finite,
    check_mp3_ends_with_header,
    damage_error,
    is_truncated,
    to_soundfile_argument,
)
from lt_tts.audio.embedded import AudioSource, EmbeddedAudio
from lt_tts.audio.files import open_audio, to_mono
from lt_tts.audio.scanning import (
    TRUNCATED,
    find_length_defect,
    find_level_defect,
    require_valid_rate,
)
from lt_tts.data.shards.samples import Labels, Location, Part, Sample, checksum_bytes

_PCM_16_SCALE = np.float32(1 / 32768)


class Header(NamedTuple):
    """The format of an audio file.

    Args:
        rate: The sample rate in Hz.
        frames: The number of samples in each channel.
        channels: The number of channels.
        is_plain: Whether libsndfile decodes the file, and its header states its length.
    """

    rate: int
    frames: int
    channels: int
    is_plain: bool


def read_header(source: AudioSource) -> Header:
    """Return a file's format, and decode it only if it does not state its exact length.

    Raises:
        UnusableAudio: If the header shows that the file is unusable.
    """
    with open_audio(source) as file:
        require_valid_rate(file)
        is_plain = isinstance(file, SndFile) and file.knows_length
        frames = file.frames if is_plain else sum(map(len, file.stream_all_channels()))
        if is_truncated(file, frames):
            raise UnusableAudio(source, TRUNCATED)
        if is_plain and file.format == "MP3":
            check_mp3_ends_with_header(source, file.seconds)
        if defect := find_length_defect(frames, file.samplerate):
            raise UnusableAudio(source, defect)
        return Header(file.samplerate, frames, file.channels, is_plain)


def add_encoded_sample(
    part: Part, name: str, sample_id: str, labels: Labels, content: bytes, location: Location
) -> None:
    """Add the sample whose audio file is `content` to a part, or a problem if it is unusable."""
    try:
        header = read_header(EmbeddedAudio.from_bytes(name, content))
    except UnusableAudio as error:
        part.problems.append((name, f"the audio {error.reason}"))
        return
    location.checksum = checksum_bytes(content)
    location.is_plain = header.is_plain
    part.samples.append(
        Sample(name, sample_id, labels, header.rate, header.frames, location.checksum, location)
    )


def decode(source: AudioSource, start: int, frames: int, is_plain: bool) -> np.ndarray:
    """Return `frames` frames of a file from `start` on, as float32 of shape (frames, channels).

    Raises:
        UnusableAudio: If the file is damaged, or ends too soon.
    """
    block = _decode_plain(source, start, frames) if is_plain else None
    if block is None:
        with open_audio(source) as file:
            if start:
                file.skip_to(start)
            blocks = list(file.stream_all_channels(frames))
        block = np.concatenate(blocks) if blocks else np.zeros((0, 1), np.float32)
    missing = frames - len(block)
    if missing > MAX_PADDING_FRAMES or not len(block):
        raise UnusableAudio(source, TRUNCATED)
    # An MP3's header can count some of the encoder's padding.
    return np.pad(block, [(0, missing), (0, 0)]) if missing else block


def _decode_plain(source: AudioSource, start: int, frames: int) -> np.ndarray | None:
    """Decode in one call, without repeating the checks that `read_header` has made.

    Returns:
        The frames, or None if reaching `start` takes the care that `SndFile` has.
    """
    try:
        with _UnseekingFile(to_soundfile_argument(source)) as file:
            if start:
                if file.format == "MP3":
                    return None
                file.seek(start)
            if file.subtype == "PCM_16":
                # NumPy converts these faster than libsndfile, to the same values.
                block = file.read(frames, "int16", always_2d=True) * _PCM_16_SCALE
            else:
                block = check_finite(source, file.read(frames, "float32", always_2d=True))
            if len(block) < frames and file.format != "MP3":
                raise UnusableAudio(source, TRUNCATED)
            return block
    except soundfile.LibsndfileError as error:
        reason = error.error_string.removeprefix("Error : ").rstrip(".")
        raise damage_error(source, reason) from error


class _UnseekingFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Return False, or soundfile would seek after reading, which decodes FLAC frames again."""
        return False


def mix_down(source: AudioSource, block: np.ndarray, is_whole: bool) -> np.ndarray:
    """Return a block of shape (frames, channels) in mono, as `scan` would.

    Args:
        source: The audio file, for messages.
        block: The frames.
        is_whole: Whether they are all of a sample, which then must not be silent.
    """
    if block.shape[1] == 2 and (channel := find_channel_to_keep([block])) is not None:
        block = block[:, [channel]]
    mono = block[:, 0] if block.shape[1] == 1 else to_mono(block)
    if is_whole:
        low, high = float(block.min()), float(block.max())
        amplitude = (high - low) / 2
        mono_amplitude = amplitude if block.shape[1] == 1 else float(np.ptp(mono)) / 2
        if defect := find_level_defect(max(high, -low), amplitude, mono_amplitude):
            raise UnusableAudio(source, defect)
    return mono
