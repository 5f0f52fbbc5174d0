"""Finding the bytes of single values in a Parquet file.

pyarrow reads a whole row group to get one row, which for audio is a hundred recordings or more.
This module finds where each value is within the pages of its column, so that it can be read alone.
pyarrow remains the judge of what the values are: a place counts only if it has the same bytes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lt_tts.errors import import_extra
from lt_tts.runtime import numba_jit

# The numbers of the fields of a page's header, from parquet.thrift.
_TYPE, _UNPACKED_SIZE, _PACKED_SIZE, _VERSION_2_HEADER = 1, 2, 3, 8
_DEFINITION_LEVELS_SIZE, _REPETITION_LEVELS_SIZE, _IS_COMPRESSED = 5, 6, 7
_DICTIONARY_PAGE = 2

# The types of Thrift's compact protocol that a page's header uses.
_TRUE, _FALSE, _INTEGERS, _BINARY, _STRUCT = 1, 2, (4, 5, 6), 8, 12

# Snappy compresses this many bytes at a time, and each such block can be unpacked by itself.
_SNAPPY_BLOCK_BYTES = 1 << 16
_SEARCH_BYTES = 64


class Packing(NamedTuple):
    """How to get a value out of a compressed range of a file.

    Args:
        codec: The compression, as pyarrow names it.
        unpacked_size: The size of the range after decompression.
        start: The position of the value in that.
        size: The size of the value.
    """

    codec: str
    unpacked_size: int
    start: int
    size: int

    def unpack(self, packed: bytes) -> bytes:
        """Return the value. Raises `OSError` or `ValueError` if the range is damaged."""
        if self.codec == "snappy":
            packed = _encode_varint(self.unpacked_size) + packed
        unpacked = _get_codec(self.codec).decompress(packed, self.unpacked_size)
        return unpacked[self.start : self.start + self.size].to_pybytes()


class Extent(NamedTuple):
    """The range of a file that holds a value, and its packing if that range is compressed."""

    offset: int
    size: int
    packing: Packing | None


@dataclass
class _Page:
    """A page's uncompressed content.

    Args:
        content: Its bytes.
        is_dictionary: Whether later pages refer to its values, in any order.
        codec: Its compression, or None.
        block_size: The size of the blocks of `content` that can be unpacked separately.
        offsets: The position of each packed block in the file, and then the end of the last.
    """

    content: bytes
    is_dictionary: bool
    codec: str | None
    block_size: int
    offsets: list[int]

    def find(self, value: bytes, start: int) -> int:
        """Return the position of a value from `start` on, or -1."""
        # Searching for all of a long value would first build a table as long as it.
        head = value[:_SEARCH_BYTES]
        position = self.content.find(head, start)
        while position >= 0 and not self.content.startswith(value, position):
            position = self.content.find(head, position + 1)
        return position

    def locate(self, position: int, size: int) -> Extent:
        """Return the smallest range of the file that yields `size` bytes from `position` on."""
        if self.codec is None:
            return Extent(self.offsets[0] + position, size, None)
        first = position // self.block_size
        end = (position + size - 1) // self.block_size + 1
        skipped = first * self.block_size
        unpacked_size = min(end * self.block_size, len(self.content)) - skipped
        packing = Packing(self.codec, unpacked_size, position - skipped, size)
        return Extent(self.offsets[first], self.offsets[end] - self.offsets[first], packing)


class ValueFinder:
    """Finds the values of one column of one row group, which must be asked for in order.

    Args:
        file: The Parquet file. Nothing else may move its position.
        column: pyarrow's metadata of the column chunk.
    """

    def __init__(self, file: BinaryIO, column: Any) -> None:
        self._pages = _read_pages(file, column)
        self._page = next(self._pages, None)
        self._cursor = 0

    def find(self, value: bytes) -> Extent | None:
        """Return where a value is, or None if its encoding does not keep it in one piece."""
        while self._page is not None:
            position = self._page.find(value, self._cursor)
            if position < 0 and self._page.is_dictionary:
                position = self._page.find(value, 0)
            if position >= 0:
                self._cursor = position
                return self._page.locate(position, len(value))
            self._page = next(self._pages, None)
            self._cursor = 0
        return None


def _read_pages(file: BinaryIO, column: Any) -> Iterator[_Page]:
    start = column.dictionary_page_offset if column.has_dictionary_page else 0
    start = start or column.data_page_offset
    file.seek(start)
    codecs = {"UNCOMPRESSED": None, "LZ4": "lz4_raw"}
    codec = codecs.get(column.compression, column.compression.lower())
    while file.tell() < start + column.total_compressed_size:
        header = _read_struct(file)
        # In version 2, the levels come before the values, and are not compressed.
        version_2 = header.get(_VERSION_2_HEADER, {})
        levels = sum(
            version_2.get(key, 0) for key in (_DEFINITION_LEVELS_SIZE, _REPETITION_LEVELS_SIZE)
        )
        offset = file.seek(file.tell() + levels)
        packed = file.read(header[_PACKED_SIZE] - levels)
        size = header[_UNPACKED_SIZE] - levels
        if not size:
            continue
        is_dictionary = header[_TYPE] == _DICTIONARY_PAGE
        offsets = [offset, offset + len(packed)]
        if codec is None or not version_2.get(_IS_COMPRESSED, True):
            yield _Page(packed, is_dictionary, None, size, offsets)
            continue

        content = _get_codec(codec).decompress(packed, size, asbytes=True)
        block_size = size
        if codec == "snappy":
            first = len(_encode_varint(size))
            offsets[0] += first
            blocks = _find_snappy_blocks(np.frombuffer(packed, np.uint8), first, size)
            if len(blocks):
                block_size = _SNAPPY_BLOCK_BYTES
                offsets[:1] = (offset + blocks).tolist()
        yield _Page(content, is_dictionary, codec, block_size, offsets)


@numba_jit
def _find_snappy_blocks(packed: np.ndarray, position: int, size: int) -> np.ndarray:
    """Return where each block of a valid Snappy stream starts, or nothing if they are not separate.

    The stream is a series of literals and of copies of earlier output. The two low bits of each
    one's first byte say which it is.
    """
    starts = np.zeros((size - 1) // _SNAPPY_BLOCK_BYTES + 1, np.int64)
    done = 0
    while done < size:
        used = done % _SNAPPY_BLOCK_BYTES
        if used == 0:
            starts[done // _SNAPPY_BLOCK_BYTES] = position
        tag: Any = np.int64(packed[position])
        kind = tag & 3
        length = (tag >> 2) + 1
        operand_size = max(0, length - 60) if kind == 0 else 1 << (kind - 1)
        operand: Any = 0
        for byte in range(operand_size):
            operand |= np.int64(packed[position + 1 + byte]) << (8 * byte)
        position += 1 + operand_size

        distance = operand
        if kind == 0:
            distance = 0
            if operand_size:
                length = operand + 1
            position += length
        elif kind == 1:
            distance |= (tag >> 5) << 8
            length = ((tag >> 2) & 7) + 4
        if distance > used or used + length > _SNAPPY_BLOCK_BYTES:
            return starts[:0]
        done += length
    return starts


def _read_struct(file: BinaryIO) -> dict[int, Any]:
    """Read a struct in Thrift's compact protocol, and return its fields by number."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := _read_byte(file):
        step, kind = divmod(byte, 16)
        number = number + step if step else _read_integer(file)
        if kind in (_TRUE, _FALSE):
            fields[number] = kind == _TRUE
        elif kind in _INTEGERS:
            fields[number] = _read_integer(file)
        elif kind == _BINARY:
            fields[number] = file.read(_read_varint(file))
        elif kind == _STRUCT:
            fields[number] = _read_struct(file)
        else:
            raise ValueError("a page has an unknown header")
    return fields


def _read_byte(file: BinaryIO) -> int:
    return int.from_bytes(file.read(1))


def _read_varint(file: BinaryIO) -> int:
    value = shift = 0
    while (byte := _read_byte(file)) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def _read_integer(file: BinaryIO) -> int:
    zigzag = _read_varint(file)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


@cache
def _get_codec(name: str) -> Any:
    return import_extra("pyarrow", "shards", "Reading Parquet").Codec(name)
