"""What the reader of each format reports about a shard, and the file in which that is kept."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.data.readers.columns import match_titles
from lt_tts.data.shards.table import Table, TableWriter

#: The value of `Location.size` for audio that is a whole file.
WHOLE_FILE = -1
#: How a table stores a `Location`, except for its details. `file` is a row of the `files` column.
LOCATION_DTYPE = np.dtype(
    [
        ("file", "<i8"),
        ("offset", "<i8"),
        ("size", "<i8"),
        ("checksum", "<u8"),
        ("start", "<i8"),
        ("is_plain", "<i8"),
    ]
)
#: The numeric columns that describe a sample, wherever it is stored.
NUMBER_COLUMNS = {"rates": "<i8", "lengths": "<i8", "checksums": "<u8"}
LABEL_COLUMNS = ("texts", "speakers", "languages")

# Titles that sharded corpora use, and the titles of lists that mean the same.
_OTHER_TITLES = {"_id": "id", "audio_id": "id", "segment_id": "id", "txt": "text"}


@dataclass(slots=True)
class Location:
    """Where a sample's audio is stored.

    Args:
        file: The path of the file that contains it.
        offset: The position of its first byte.
        size: The number of bytes, or `WHOLE_FILE`.
        checksum: The hash of the audio file that those bytes are, or unpack to.
        start: The first frame of that audio file to use.
        is_plain: Whether libsndfile decodes it, and its header states its length.
        details: Anything else that reading it takes, such as the `channels` to use.
    """

    file: str
    offset: int = 0
    size: int = WHOLE_FILE
    checksum: int = 0
    start: int = 0
    is_plain: bool = False
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Labels:
    """The labels of a sample. Each is None if the corpus does not state it."""

    text: str | None = None
    speaker: str | None = None
    language: str | None = None

    @classmethod
    def from_roles(cls, values: Mapping[str, Any]) -> "Labels":
        """Return the labels, given the value of each role that `find_roles` names."""
        strings = {
            role: " ".join(str(value).split())
            for role, value in values.items()
            if isinstance(value, str | int | float)
        }
        text = strings.get("normalized") or strings.get("text", strings.get("normalized"))
        return cls(text, strings.get("speaker") or None, strings.get("language") or None)


@dataclass(frozen=True, slots=True)
class Sample:
    """A usable sample of a shard.

    Args:
        name: What the shard calls it.
        id: The id that it gets, unless another sample of the corpus has the same one.
        labels: Its labels.
        rate: The sample rate in Hz.
        length: The number of frames.
        checksum: The hash of its audio.
        location: Where its audio is.
    """

    name: str
    id: str
    labels: Labels
    rate: int
    length: int
    checksum: int
    location: Location


class Part:
    """The index of one shard, or of some lines of a large manifest, while it is being built.

    Attributes:
        samples: The usable samples.
        problems: The name of each other sample, and what is wrong with it.
        notes: Remarks about the shard as a whole.
    """

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.problems: list[tuple[str, str]] = []
        self.notes: list[str] = []
        self._stamps: dict[str, int] = {}

    def watch(self, file: str | Path) -> int:
        """Record that the part is outdated once `file` changes. Call it before reading the file.

        Returns:
            The file's stamp, which is 0 if it does not exist.
        """
        if str(file) not in self._stamps:
            self._stamps[str(file)] = stamp_file(file)
        return self._stamps[str(file)]

    def save(self, path: Path, version: str) -> None:
        """Write the part as a table."""
        samples = self.samples
        file_rows = {file: row for row, file in enumerate(self._stamps)}
        locations = [sample.location for sample in samples]
        rows = [
            (file_rows[at.file], at.offset, at.size, at.checksum, at.start, at.is_plain)
            for at in locations
        ]
        writer = TableWriter(path.parent)
        writer.add_array("locations", np.array(rows, LOCATION_DTYPE))
        writer.add_strings(
            "details", (json.dumps(at.details) if at.details else None for at in locations)
        )
        writer.add_strings("files", self._stamps)
        writer.add_array("stamps", np.array(list(self._stamps.values()), "<u8"))
        writer.add_strings("names", (sample.name for sample in samples))
        writer.add_strings("ids", (sample.id for sample in samples))
        for column, dtype in NUMBER_COLUMNS.items():
            values = [getattr(sample, column.removesuffix("s")) for sample in samples]
            writer.add_array(column, np.array(values, dtype))
        for column in LABEL_COLUMNS:
            labels = (getattr(sample.labels, column.removesuffix("s")) for sample in samples)
            writer.add_strings(column, labels)
        writer.save(path, {"version": version, "problems": self.problems, "notes": self.notes})


@dataclass(frozen=True)
class Job:
    """The work of indexing one part, which a worker process can do.

    Args:
        shard: The position of the shard among those of the corpus.
        key: What identifies the part among the parts of all corpora, such as the shard's path.
        fill: Adds the samples to an empty `Part`.
        size: Roughly how much work it is, as a fraction of its shard.
        version: Changes when the part does, if watching its files would not show that.
    """

    shard: int
    key: str
    fill: Callable[[Part], None]
    size: float = 1.0
    version: str = ""


def find_roles(titles: list[str]) -> dict[str, str]:
    """Return the title that stands for each role, such as {"text": "sentence"}."""
    roles = match_titles([_OTHER_TITLES.get(title, title) for title in titles])
    return {role: titles[column] for role, column in roles.items()}


def checksum_bytes(content: bytes | memoryview) -> int:
    """Return the checksum of an audio file's bytes. A corpus of loose files uses the same one."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def stamp_file(file: str | Path) -> int:
    """Return a number that changes whenever the file does, or 0 if there is no such file."""
    try:
        # Making a Path for each of a million files would be slow.
        return stamp_status(os.stat(file))  # noqa: PTH116
    except (OSError, ValueError):
        return 0


def stamp_status(status: os.stat_result) -> int:
    """Return the stamp of a file whose status is known."""
    # The change time catches a replacement that keeps the size and the modification time.
    metadata = b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return int.from_bytes(hashlib.blake2b(metadata, digest_size=8).digest())


def are_files_unchanged(table: Table) -> bool:
    """Return whether every file that a part or an index was made from is as it was."""
    stamps = map(int, table.array("stamps", "<u8", table.map_again()))
    pairs = zip(table.strings("files"), stamps, strict=True)
    return all(stamp_file(file) == stamp for file, stamp in pairs)
