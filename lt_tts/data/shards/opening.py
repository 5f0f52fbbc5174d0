"""Opening the index of a corpus, and building it first if it is missing or outdated."""

import json
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lt_tts.data.cache.store import digest, digest_iterable, lock_folder
from lt_tts.data.readers.finder import normalize_path
from lt_tts.data.shards.building import VERSION, build_parts, join_parts
from lt_tts.data.shards.cuts import list_cut_jobs
from lt_tts.data.shards.index import ShardIndex
from lt_tts.data.shards.listing import Format, Listing, list_shards
from lt_tts.data.shards.parquet import index_parquet
from lt_tts.data.shards.samples import Job, stamp_file
from lt_tts.data.shards.tars import index_tar
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.errors import format_list, import_extra
from lt_tts.files import remove_partial_files, write_text

# This file names the index that was built last, and the state of the shards that it is for.
_POINTER = "current.json"
_LIBRARIES = {Format.TAR: "webdataset", Format.PARQUET: "pyarrow.parquet", Format.CUTS: "lhotse"}

log = logging.getLogger(__name__)


def open_index(path: Path, cache_root: Path) -> ShardIndex:
    """Return the index of a sharded corpus. Only shards that are new or have changed are read.

    Args:
        path: A shard, a folder of shards, a glob or a brace pattern.
        cache_root: The folder for caches.

    Raises:
        UserError: If a shard is missing or truncated.
    """
    listing = list_shards(path)
    folder = cache_root / f"shards-{digest(str(normalize_path(path)))}"
    shards = ((str(shard.path), shard.use, stamp_file(shard.path)) for shard in listing.shards)
    state = digest(VERSION, listing.notes, digest_iterable(shards))
    index_class = ShardIndex
    if listing.format is Format.DATASET:
        from lt_tts.data.shards import examples  # It imports torch, which `check` does without.

        path = normalize_path(path)
        state = digest(VERSION, examples.describe_state(path))
        index_class = examples.DatasetIndex
    load = partial(index_class, name=str(path), layout=listing.format.value)

    def load_last() -> tuple[ShardIndex | None, bool]:
        """Return the index that was built last, and whether it is for the same shards."""
        try:
            pointer = json.loads((folder / _POINTER).read_bytes())
            return load(folder / pointer["index"]), pointer["state"] == state
        except (OSError, ValueError):
            return None, False

    # A finished index is only read, so the ranks of a job need not wait for one another.
    index, is_same = load_last()
    if index is not None and is_same and index.is_current():
        return index
    with lock_folder(folder):
        index, is_same = load_last()
        if index is not None and is_same and index.is_current():
            return index
        if listing.format is Format.DATASET:
            if is_same:
                examples.mark_outdated(path)
        elif index is not None:
            _warn_about_removed_shards(index, listing)

        log.info("Indexing %s in %s", path, folder, extra={"file_only": True})
        # All corpora share the parts, so that a wider pattern indexes only the shards that it adds.
        parts_folder = cache_root / "shard-parts"
        parts_folder.mkdir(exist_ok=True)
        remove_partial_files(parts_folder)
        parts = build_parts(_list_jobs(listing, parts_folder), len(listing.shards), parts_folder)
        index_path = join_parts(parts, listing, folder)
        write_text(folder / _POINTER, json.dumps({"state": state, "index": index_path.name}))
        return load(index_path)


def read_sharded_corpus(path: Path, cache_root: Path) -> Corpus:
    """Return a sharded corpus with an `Utterance` for each of its samples."""
    index = open_index(path, cache_root)
    utterances: list[Utterance] = [index[row] for row in range(len(index))]
    return Corpus(index.name, index.layout, utterances, index.problems, list(index.notes))


def _warn_about_removed_shards(earlier: ShardIndex, listing: Listing) -> None:
    """Name the shards that have gone. At the end of a series, they leave no gap to be noticed."""
    current = {shard.name for shard in listing.shards}
    if removed := [name for name in earlier.table.strings("shard_names") if name not in current]:
        log.warning("%s no longer has %s.", earlier.name, format_list(removed, 3))


def _list_jobs(listing: Listing, folder: Path) -> Iterator[Job]:
    if listing.format is Format.DATASET:
        from lt_tts.data.shards.examples import list_example_jobs

        yield from list_example_jobs(listing)
        return
    # The library is imported before the workers are forked, and not once in each of them.
    import_extra(_LIBRARIES[listing.format], "shards", f"Reading {listing.format.value}")
    for number, shard in enumerate(listing.shards):
        if listing.format is Format.CUTS:
            yield from list_cut_jobs(number, shard.path, folder)
        elif listing.format is Format.PARQUET:
            yield Job(number, str(shard.path), partial(index_parquet, shard.path, folder))
        else:
            yield Job(number, str(shard.path), partial(index_tar, shard.path))
