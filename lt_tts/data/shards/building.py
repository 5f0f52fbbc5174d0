"""Building the index of a corpus: one part for each shard, in parallel, and then their union."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lt_tts.data.cache.store import digest
from lt_tts.data.parallel import map_in_processes
from lt_tts.data.shards.listing import Listing, Shard
from lt_tts.data.shards.samples import (
    LABEL_COLUMNS,
    LOCATION_DTYPE,
    NUMBER_COLUMNS,
    Job,
    Part,
    are_files_unchanged,
)
from lt_tts.data.shards.table import Table, TableWriter, open_table
from lt_tts.errors import UserError
from lt_tts.terminal import progress

#: Increase this to index every corpus again, after a change to the tables or to a format's reader.
VERSION = 1


class SavedPart(NamedTuple):
    """The file of a finished part, with the `shard` and the `size` of its job."""

    path: Path
    shard: int
    size: float


def build_parts(jobs: Iterable[Job], shard_count: int, folder: Path) -> list[SavedPart]:
    """Do the jobs whose parts are missing from `folder` or outdated, and return all the parts."""
    parts = []
    done = 0.0
    with progress("Indexing the shards") as report_progress:
        for part in map_in_processes(partial(_build_part, folder), jobs):
            parts.append(part)
            done += part.size
            report_progress(min(1, done / shard_count))
    return parts


def _build_part(folder: Path, job: Job) -> SavedPart:
    path = folder / f"{digest(VERSION, job.key)}.part"
    saved = open_table(path)
    if not (saved and saved.header["version"] == job.version and are_files_unchanged(saved)):
        part = Part()
        try:
            job.fill(part)
        except OSError as error:
            raise UserError(
                f"Cannot read {error.filename or job.key}: {error.strerror or error}."
            ) from error
        part.save(path, job.version)
    return SavedPart(path, job.shard, job.size)


def join_parts(parts: Sequence[SavedPart], listing: Listing, folder: Path) -> Path:
    """Write the index that consists of `parts` to `folder`, and return its path."""
    shards = listing.shards
    originals, is_ambiguous, starts = _compare_ids(parts, shards)
    writer = TableWriter(folder)
    # The key covers what the corpus contains, and not where its files are.
    key = hashlib.blake2b(digest_size=8)
    notes = dict.fromkeys(listing.notes)
    file_count = 0
    qualifier = _IdQualifier()
    for part, start in zip(parts, starts, strict=False):
        table = Table(part.path)
        shard = shards[part.shard]
        rows = np.arange(start, start + len(table.strings("ids")))
        is_kept = originals[rows] == rows
        problems = list(table.header["problems"])
        for row in np.flatnonzero(~is_kept).tolist():
            original = parts[np.searchsorted(starts, originals[rows[row]], "right") - 1]
            message = f"the sample is a duplicate of one in {shards[original.shard].name}."
            problems.append((table.strings("names")[row], f"{message} Remove one."))
        writer.add_strings("problem_places", (f"{shard.name}:{name}" for name, _ in problems))
        writer.add_strings("problem_messages", (message for _, message in problems))
        notes |= dict.fromkeys(table.header["notes"])

        columns: dict[str, Sequence] = {
            name: table.strings(name) for name in ("ids", "names", "details", *LABEL_COLUMNS)
        }
        if is_ambiguous[rows].any():
            columns["ids"] = list(qualifier.qualify(table, shard, is_ambiguous[rows]))
        for name, values in columns.items():
            if not is_kept.all():
                values = list(compress(values, is_kept))
            writer.add_strings(name, values)
            if name != "details":
                key.update(ascii(list(values)).encode())
        for name, dtype in NUMBER_COLUMNS.items():
            numbers = table.array(name, dtype)[is_kept]
            writer.add_array(name, numbers)
            key.update(numbers.tobytes())
        key.update(ascii((shard.name, int(shard.use), len(problems))).encode())

        locations = table.array("locations", LOCATION_DTYPE)[is_kept]
        locations["file"] += file_count
        writer.add_array("locations", locations)
        writer.add_array("shards", np.full(len(locations), part.shard, "<i4"))
        writer.add_strings("files", table.strings("files"))
        writer.add_array("stamps", table.array("stamps", "<u8"))
        file_count += len(table.strings("files"))

    writer.add_strings("shard_names", (shard.name for shard in shards))
    writer.add_strings("shard_paths", (str(shard.path) for shard in shards))
    writer.add_array("shard_uses", np.array([shard.use for shard in shards], "u1"))
    # A running job may still open an earlier index, so each content has a file of its own.
    path = folder / f"{key.hexdigest()}.index"
    writer.save(path, {"key": key.hexdigest(), "notes": list(notes)})
    return path


def _compare_ids(
    parts: Sequence[SavedPart], shards: Sequence[Shard]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the samples that share an id.

    Returns:
        For each row, the row that is kept of all those with its id and audio, and whether a
        sample with other audio has its id. The third array has the first row of each part.
    """
    hashes = [np.zeros(0, np.uint64)]
    checksums = [np.zeros(0, np.uint64)]
    for part in parts:
        table = Table(part.path)
        hashes.append(np.fromiter(map(_hash_id, table.strings("ids")), np.uint64))
        checksums.append(table.array("checksums", "<u8").copy())
    counts = [len(values) for values in hashes]
    uses = np.repeat(np.array([shards[part.shard].use for part in parts], np.int8), counts[1:])
    ids, audio = np.concatenate(hashes), np.concatenate(checksums)

    # Of two copies, a held-out one is kept, so that it is not trained on.
    order = np.lexsort((-uses, audio, ids))
    is_first = np.ones(len(order), bool)
    is_first[1:] = (ids[order][1:] != ids[order][:-1]) | (audio[order][1:] != audio[order][:-1])
    originals = np.empty_like(order)
    originals[order] = order[is_first][np.cumsum(is_first) - 1]
    kept_ids = ids[order[is_first]]
    is_ambiguous = np.isin(ids, kept_ids[1:][kept_ids[1:] == kept_ids[:-1]])
    return originals, is_ambiguous, np.cumsum(counts)


def _hash_id(sample_id: str) -> int:
    encoded = sample_id.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(encoded, digest_size=8).digest())


class _IdQualifier:
    """Makes ambiguous ids unique, with their shard's name and, within one shard, a number."""

    def __init__(self) -> None:
        self._shard: Shard | None = None
        self._counts: Counter[str] = Counter()

    def qualify(self, table: Table, shard: Shard, is_ambiguous: np.ndarray) -> Iterator[str]:
        """Yield the ids of a part. The parts of a shard must follow one another."""
        if shard != self._shard:
            self._shard = shard
            self._counts.clear()
        rows = zip(table.strings("ids"), table.strings("names"), is_ambiguous, strict=True)
        for sample_id, name, needs_shard in rows:
            if needs_shard:
                self._counts[name] += 1
                number = f"~{self._counts[name]}" if self._counts[name] > 1 else ""
                sample_id = f"{shard.name}/{name}{number}"
            yield sample_id
