"""Overwrite protection: by default, a command replaces only its own unmodified output.

A command proves that a file is its own with a seal in the file's metadata, such as
`lt-tts speak sha256:<digest>`. The digest is that of the whole file, with zeros in its own place.
So the seal follows a file that is moved or copied, and any edit breaks it. Files that belong to a
larger output, such as an export's weights, are listed with their digests in that output's record.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import BinaryIO

from lt_tts.errors import UserError, format_list
from lt_tts.files import Transaction, atomic_write, remove_partial_files

_BLANK_DIGEST = b"0" * 32
_SEAL = re.compile(rb"lt-tts (?P<command>\w+) sha256:(?P<digest>[0-9a-f]{32})")
_SEARCHED_BYTES = 4096  # Every format keeps its metadata at the start or at the end.
_CHUNK_BYTES = 1 << 20
_OGG_PAGE = b"OggS"
_OGG_CRC_POLYNOMIAL = 0x104C11DB7


@dataclass(frozen=True)
class Owner:
    """A command that writes files.

    Args:
        command: The command's name, such as `speak`.
        overwrite: Whether it may replace files that are not its own unmodified output.
    """

    command: str
    overwrite: bool = False

    @property
    def blank_seal(self) -> str:
        """Return the placeholder that a file needs near its start or its end to be sealed."""
        return f"lt-tts {self.command} sha256:{_BLANK_DIGEST.decode()}"

    def claim(self, paths: Iterable[Path]) -> None:
        """Check that `paths` may be written, and remove stale partial files beside them."""
        paths = list(paths)
        self._require_replaceable(paths)
        for folder in {path.parent for path in paths}:
            remove_partial_files(folder)

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        """Yield a file that is sealed and then replaces `path`. Write `blank_seal` into it."""
        with atomic_write(path) as file:
            yield file
            seal(file)
            self._require_replaceable([path])  # It may have changed during the work.

    def claim_unsealed(self, path: Path) -> None:
        """Do as `claim` does for a file that `write_unsealed` writes."""
        self._require_recorded(path)
        remove_partial_files(path.parent)

    def write_unsealed(self, path: Path, content: bytes) -> None:
        """Write a file whose format has no room for a seal. A hidden file keeps its digest."""
        self._require_recorded(path)
        # The record goes first and keeps the old digest, so it is right wherever this is killed.
        digests = [hashlib.sha256(content).hexdigest(), file_digest(path) or ""]
        with Transaction() as transaction:
            transaction.write(_record_path(path), "\n".join(digests).encode())
            transaction.write(path, content)

    def check_overwrite(self, paths: Iterable[Path]) -> None:
        """Raise an error that names `paths`, unless there are none or `overwrite` is set."""
        paths = list(paths)
        if paths and not self.overwrite:
            raise UserError(
                f"{format_list(paths, 3)} would be overwritten, and `lt-tts {self.command}` "
                "replaces only its own unmodified output. Choose another -o, or add --overwrite."
            )

    def _require_recorded(self, path: Path) -> None:
        if not is_vacant(path) and not _matches_record(path):
            self.check_overwrite([path])

    def _require_replaceable(self, paths: Iterable[Path]) -> None:
        if not self.overwrite:
            self.check_overwrite(
                path for path in paths if not is_vacant(path) and read_seal(path) != self.command
            )


def is_vacant(path: Path) -> bool:
    """Return whether `path` is absent or an empty file, such as one that `mktemp` creates."""
    if not os.path.lexists(path):
        return True
    return _is_regular_file(path) and path.stat().st_size == 0


def file_digest(path: Path) -> str | None:
    """Return the SHA-256 of a file, or None if there is no file to read."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(file: BinaryIO) -> None:
    """Fill in the blank seal of a file that is open for reading and writing."""
    region = _find_seal(file)
    assert region is not None, "the file has no blank seal"
    sealed = region.with_digest(region.compute_digest(file))
    file.seek(region.offset)
    file.write(sealed)


def read_seal(path: Path) -> str | None:
    """Return the command that wrote `path`, or None if it has no seal or has been modified."""
    if not _is_regular_file(path):
        return None
    with path.open("rb") as file:
        region = _find_seal(file)
        if region is None or region.content != region.with_digest(region.compute_digest(file)):
            return None
    return region.seal["command"].decode()


def write_under_free_name(path: Path, content: bytes) -> Path:
    """Write a file whose format has no room for a seal, and return the path that was used.

    That is `path`, or a numbered name such as `table-2.csv` if `path` holds anything but an
    unmodified earlier version. The digest is kept in a hidden file beside it.
    """
    remove_partial_files(path.parent)
    target = path
    for number in count(2):
        if is_vacant(target) or _matches_record(target):
            break
        target = path.with_stem(f"{path.stem}-{number}")
    with Transaction() as transaction:
        transaction.write(target, content)
        transaction.write(_record_path(target), hashlib.sha256(content).hexdigest().encode())
    return target


def _record_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _matches_record(path: Path) -> bool:
    """Return whether the hidden record beside a file has the file's digest."""
    record = _record_path(path)
    return record.is_file() and file_digest(path) in record.read_text("ascii", "replace").split()


def _is_regular_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


@dataclass(frozen=True)
class _SealRegion:
    """The part of a file that contains its seal."""

    offset: int
    content: bytes
    seal: re.Match[bytes]

    def with_digest(self, digest: bytes) -> bytes:
        """Return the region's content with `digest` in its seal."""
        content = bytearray(self.content)
        content[self.seal.start("digest") : self.seal.end("digest")] = digest
        if self.offset == 0 and content.startswith(_OGG_PAGE):
            _update_ogg_checksum(content, self.seal.start())
        return bytes(content)

    def compute_digest(self, file: BinaryIO) -> bytes:
        """Compute the digest of the whole file, as it is with a blank seal."""
        state = hashlib.sha256()
        file.seek(0)
        for start in range(0, self.offset, _CHUNK_BYTES):
            state.update(file.read(min(_CHUNK_BYTES, self.offset - start)))
        state.update(self.with_digest(_BLANK_DIGEST))
        file.seek(self.offset + len(self.content))
        while chunk := file.read(_CHUNK_BYTES):
            state.update(chunk)
        return state.hexdigest()[: len(_BLANK_DIGEST)].encode()


def _find_seal(file: BinaryIO) -> _SealRegion | None:
    size = file.seek(0, os.SEEK_END)
    for offset in (0, max(0, size - _SEARCHED_BYTES)):
        file.seek(offset)
        content = file.read(_SEARCHED_BYTES)
        if match := _SEAL.search(content):
            return _SealRegion(offset, content, match)
    return None


def _update_ogg_checksum(content: bytearray, position: int) -> None:
    """Recompute the CRC of the Ogg page that includes `position`, as RFC 3533 defines it."""
    start = content.rfind(_OGG_PAGE, 0, position)
    end = content.find(_OGG_PAGE, position)
    field = slice(start + 22, start + 26)
    content[field] = bytes(4)
    checksum = 0
    for byte in content[start : end if end >= 0 else None]:
        checksum ^= byte << 24
        for _ in range(8):
            checksum <<= 1
            if checksum >> 32:
                checksum ^= _OGG_CRC_POLYNOMIAL
    content[field] = checksum.to_bytes(4, "little")
