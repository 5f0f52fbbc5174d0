"""Reading a sample's audio from where the index found it."""

import os
from functools import lru_cache
from pathlib import Path

from lt_tts.audio.decoders import damage_error
from lt_tts.audio.embedded import AudioSource, EmbeddedAudio, checksum_source
from lt_tts.data.shards.pages import Packing
from lt_tts.data.shards.samples import WHOLE_FILE, Location, stamp_file, stamp_status
from lt_tts.errors import UserError

# A longer recording is read as it is decoded, since often only a part of it is needed.
_MAX_BYTES_AT_ONCE = 1 << 22


def open_source(name: str, location: Location, stamp: int) -> AudioSource:
    """Return the audio file that contains a sample, or raise a `UserError` if that has changed."""
    if location.size == WHOLE_FILE:
        require_same_file(location.file, stamp, location.checksum)
        return Path(location.file)

    packing = location.details.get("packing")
    # No shard stays open, so their number is not limited, and forking a worker shares nothing.
    try:
        with open(location.file, "rb", buffering=0) as file:  # noqa: PTH123
            is_untouched = stamp_status(os.fstat(file.fileno())) == stamp
            is_read_later = location.size > _MAX_BYTES_AT_ONCE and not packing
            file.seek(location.offset)
            content = b"" if is_read_later else file.read(location.size)
    except OSError as error:
        raise _missing_error(location.file, error) from error

    if packing:
        try:
            content = Packing(*packing).unpack(content)
        except (OSError, ValueError) as error:
            if is_untouched:
                raise damage_error(Path(name), str(error)) from error
            raise changed_error(location.file) from error
    source = EmbeddedAudio.from_bytes(name, content)
    if is_read_later:
        source = EmbeddedAudio.from_range(name, location.file, location.offset, location.size)
    # A shard that was only touched, or copied again, need not end a long run.
    if not is_untouched and checksum_source(source) != location.checksum:
        raise changed_error(location.file)
    return source


def require_same_file(file: str, stamp: int, checksum: int) -> None:
    """Raise a `UserError` unless a loose audio file has the content that was indexed."""
    current = stamp_file(file)
    try:
        if current != stamp and _checksum_version(file, current) != checksum:
            raise changed_error(file)
    except OSError as error:
        raise _missing_error(file, error) from error


@lru_cache(maxsize=4096)
def _checksum_version(file: str, stamp: int) -> int:
    return checksum_source(Path(file))


def changed_error(file: str) -> UserError:
    """Return the error for a file that no longer has the content that was indexed."""
    return UserError(
        f"{file} has changed since it was indexed. Put it back, or run the command again to index "
        "it as it is now."
    )


def _missing_error(file: str, error: OSError) -> UserError:
    return UserError(
        f"Cannot read {file} any more: {error.strerror}. Put it back, then run the same command "
        "again."
    )
