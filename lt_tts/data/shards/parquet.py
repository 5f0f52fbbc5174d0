"""Indexing Parquet files in which a column holds audio files, as Hugging Face stores them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lt_tts.audio.files import UnusableAudio
from lt_tts.data.readers.finder import strip_audio_suffix
from lt_tts.data.shards.decoding import add_encoded_sample
from lt_tts.data.shards.loose_files import LooseFiles
from lt_tts.data.shards.pages import Extent, ValueFinder
from lt_tts.data.shards.samples import Labels, Location, Part, Sample, checksum_bytes, find_roles
from lt_tts.errors import UserError, first_sentence, format_list, import_extra

_ROWS_PER_BATCH = 32
_BUFFER_BYTES = 1 << 20
_LABEL_ROLES = ("id", "text", "normalized", "speaker", "language")
# The user is told if getting a sample takes both this many times its size and this many bytes.
_MAX_READ_RATIO = 8
_MAX_READ_BYTES = 1 << 21
_HOW_TO_REWRITE = "Write it again with `Dataset.to_parquet` of Hugging Face's datasets."


def index_parquet(path: Path, hashes_folder: Path, part: Part) -> None:
    """Add the rows of a Parquet file to `part`."""
    pyarrow = import_extra("pyarrow", "shards", "Reading Parquet")
    parquet = import_extra("pyarrow.parquet", "shards", "Reading Parquet")
    part.watch(path)
    loose_files = LooseFiles(part, path, hashes_folder)
    with path.open("rb") as file:
        try:
            with parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as table:
                _ParquetIndexer(path, table, part, loose_files).run()
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise UserError(
                f"{path} is truncated or damaged ({first_sentence(error)}). Copy or download it "
                "again."
            ) from error


class _ParquetIndexer:
    """Reads a Parquet file once, and records where the audio of each row is."""

    def __init__(self, path: Path, table: Any, part: Part, loose_files: LooseFiles) -> None:
        self._path = path
        self._table = table
        self._part = part
        self._loose_files = loose_files
        schema = table.schema_arrow
        self._audio, self._audio_leaf = _find_audio_column(path, table)
        roles = find_roles([field.name for field in schema if not field.type.num_fields])
        self._columns = {role: roles[role] for role in _LABEL_ROLES if role in roles}
        self._class_names = _read_class_names(schema.metadata or {})
        self._names: set[str] = set()
        self._audio_bytes = 0
        self._read_bytes = 0

    def run(self) -> None:
        number = 0
        for group in range(self._table.num_row_groups):
            for row, content, extent in self._read_group(group):
                self._add_row(number, row, content, extent)
                number += 1

        if not self._columns.keys() & {"text", "normalized"}:
            self._part.notes.append(
                f"None of the columns {format_list(self._table.schema_arrow.names)} is taken for "
                "a transcript. If one is, rename it to text."
            )
        if self._read_bytes > max(_MAX_READ_RATIO * self._audio_bytes, _MAX_READ_BYTES * number):
            self._part.notes.append(
                f"The Parquet files in {self._path.parent} compress many recordings together, so "
                f"loading one is slow. {_HOW_TO_REWRITE}"
            )

    def _read_group(self, group: int) -> Iterator[tuple[dict[str, Any], bytes, Extent | None]]:
        """Yield each row, its audio, and where that is. The last is None if it has no audio."""
        batches = self._table.iter_batches(
            _ROWS_PER_BATCH, [group], [self._audio, *self._columns.values()], use_threads=False
        )
        column = self._table.metadata.row_group(group).column(self._audio_leaf)
        # A dictionary stores a value once, however many rows have it.
        known: dict[int, Extent] = {}
        with self._path.open("rb") as file:
            finder = ValueFinder(file, column)
            for batch in batches:
                for row in batch.to_pylist():
                    audio = row[self._audio]
                    content = audio["bytes"] if isinstance(audio, dict) else audio
                    if not content:
                        yield row, b"", None
                        continue
                    checksum = checksum_bytes(content)
                    extent = known.get(checksum) or finder.find(content)
                    if extent is None:
                        raise UserError(
                            f"{self._path} encodes its audio as {format_list(column.encodings)}, "
                            f"so one recording cannot be read by itself. {_HOW_TO_REWRITE}"
                        )
                    known[checksum] = extent
                    yield row, content, extent

    def _add_row(
        self, number: int, row: Mapping[str, Any], content: bytes, extent: Extent | None
    ) -> None:
        values = {
            role: self._look_up(column, row[column]) for role, column in self._columns.items()
        }
        audio = row[self._audio]
        file_name = audio.get("path") if isinstance(audio, dict) else None
        sample_id = _choose_id(values.get("id"), file_name) or f"{self._path.stem}-{number}"
        name = f"{sample_id}#{number}" if sample_id in self._names else sample_id
        self._names.add(name)
        labels = Labels.from_roles(values)

        if extent is not None:
            location = Location(str(self._path), extent.offset, extent.size)
            if extent.packing:
                location.details["packing"] = extent.packing
            self._audio_bytes += len(content)
            self._read_bytes += extent.size
            add_encoded_sample(self._part, name, sample_id, labels, content, location)
        elif file_name:
            try:
                header, location = self._loose_files.inspect(file_name)
            except UnusableAudio as error:
                self._part.problems.append((name, str(error)))
                return
            rate, frames = header.rate, header.frames
            sample = Sample(name, sample_id, labels, rate, frames, location.checksum, location)
            self._part.samples.append(sample)
        else:
            self._part.problems.append((name, "the row has no audio. Add it, or remove the row."))

    def _look_up(self, column: str, value: Any) -> Any:
        """Return the name of a `ClassLabel`, or any other value as it is."""
        names = self._class_names.get(column)
        if names is None or not isinstance(value, int):
            return value
        return names[value] if 0 <= value < len(names) else None


def _find_audio_column(path: Path, table: Any) -> tuple[str, int]:
    """Return the name of the audio column, and the position of the leaf that has its bytes."""
    leaves = {}
    for position in range(len(table.schema)):
        leaf = table.schema.column(position)
        name = leaf.path.removesuffix(".bytes")
        is_binary = leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
        if is_binary and name in table.schema_arrow.names:
            leaves[name] = position
    name = find_roles(list(leaves)).get("audio")
    if name is None and len(leaves) == 1:
        [name] = leaves
    if name is not None:
        return name, leaves[name]
    if leaves:
        raise UserError(
            f"Any of the columns {format_list(leaves)} of {path} may be its audio. Rename the one "
            "to use to audio."
        )
    raise UserError(
        f"{path} has no column of audio files, only {format_list(table.schema_arrow.names)}. If "
        "one holds paths or arrays of samples, convert it with Hugging Face's datasets: "
        '`dataset.cast_column("audio", Audio()).to_parquet(...)`.'
    )


def _read_class_names(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    """Return the names of the classes of each `ClassLabel` column, which holds only numbers."""
    names = {}
    with suppress(KeyError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                names[column] = feature["names"]
    return names


def _choose_id(value: Any, file_name: str | None) -> str:
    """Return a row's id. A number often counts sentences or rows, so a file's name is better."""
    if isinstance(value, str) and value:
        return value
    if file_name:
        return strip_audio_suffix(file_name.replace("\\", "/").rpartition("/")[2])
    return "" if value is None else str(value)
