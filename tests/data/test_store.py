"""Tests for the append-only store of arrays."""

import os

import numpy as np
import pytest

from lt_tts.data.cache import store
from lt_tts.data.cache.store import Store, Values


def make_values(key):
    return np.arange(key * 700, dtype="float32") + key


def open_store(folder, keys):
    return Store(folder, "test", np.array(keys, np.uint64))


def fill(folder, keys):
    """Add the missing keys, check every key's values, and return the keys that were added."""
    writer = open_store(folder, keys)
    new_keys = [key for key in keys if not writer.records.has(np.uint64(key))]
    writer.add((key, np.array_split(make_values(key), 3), ()) for key in new_keys)
    for key, record in zip(keys, writer.records[keys], strict=True):
        stored = Values(writer.path).read(int(record["start"]), int(record["length"]))
        assert np.array_equal(stored, make_values(key))
    return new_keys


def test_interrupted_build_resumes_from_its_last_commit(tmp_path, monkeypatch):
    def entries():
        yield from ((key, [make_values(key)], ()) for key in (1, 2))
        # This entry fails after its first block has been written.
        yield 3, (1 / block for block in (make_values(3), "not a number")), ()

    monkeypatch.setattr(store, "_COMMIT_INTERVAL_SECONDS", -1)
    with pytest.raises(TypeError):
        open_store(tmp_path, [1, 2, 3]).add(entries())
    assert fill(tmp_path, [1, 2, 3, 4]) == [3, 4]


@pytest.mark.parametrize("suffix", [".f32", ".index"])
def test_truncated_file_loses_only_the_truncated_entry(tmp_path, suffix):
    fill(tmp_path, [1, 2, 3])
    (path,) = tmp_path.glob(f"*{suffix}")
    os.truncate(path, path.stat().st_size - 5)
    assert fill(tmp_path, [1, 2, 3]) == [3]


def test_half_unused_store_is_rebuilt_without_breaking_readers(tmp_path):
    fill(tmp_path, [5, 6, 7])
    reader = Values(open_store(tmp_path, [5, 6, 7]).path)
    assert fill(tmp_path, [6, 7, 8]) == [8]
    assert fill(tmp_path, [8, 1]) == [8, 1]
    assert [path.stat().st_size for path in tmp_path.glob("*.f32")] == [4 * 700 * 9]
    assert np.array_equal(reader.read(0, 3500), make_values(5))
