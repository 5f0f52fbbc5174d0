import os

import numpy as np
import pytest

from lt_tts.data.cache import store
from lt_tts.data.cache.store import Store, Values


def values_of(key):
    return np.arange(key * 700, dtype="float32") + key


def opened(folder, keys):
    return Store(folder, "test", np.array(keys, np.uint64))


def fill(folder, keys):
    """The keys that had to be made."""
    own = opened(folder, keys)
    new = [key for key in keys if not own.records.has(np.uint64(key))]
    own.add((key, np.array_split(values_of(key), 3), ()) for key in new)
    for key, record in zip(keys, own.records[keys], strict=True):
        stored = Values(own.path).read(int(record["start"]), int(record["length"]))
        assert np.array_equal(stored, values_of(key))
    return new


def test_a_build_that_ends_early_goes_on_from_its_last_commit(tmp_path, monkeypatch):
    def entries():
        yield from ((key, [values_of(key)], ()) for key in (1, 2))
        yield 3, (1 / block for block in (values_of(3), "not a number")), ()

    monkeypatch.setattr(store, "_SECONDS_BETWEEN_COMMITS", -1)
    with pytest.raises(TypeError):
        opened(tmp_path, [1, 2, 3]).add(entries())
    assert fill(tmp_path, [1, 2, 3, 4]) == [3, 4]


@pytest.mark.parametrize("suffix", [".f32", ".index"])
def test_a_cut_file_costs_only_what_was_cut(tmp_path, suffix):
    fill(tmp_path, [1, 2, 3])
    (path,) = tmp_path.glob(f"*{suffix}")
    os.truncate(path, path.stat().st_size - 5)
    assert fill(tmp_path, [1, 2, 3]) == [3]


def test_it_starts_afresh_once_half_is_of_no_use_and_a_reader_goes_on(tmp_path):
    fill(tmp_path, [5, 6, 7])
    reader = Values(opened(tmp_path, [5, 6, 7]).path)
    assert fill(tmp_path, [6, 7, 8]) == [8]
    assert fill(tmp_path, [8, 1]) == [8, 1]
    assert [path.stat().st_size for path in tmp_path.glob("*.f32")] == [4 * 700 * 9]
    assert np.array_equal(reader.read(0, 3500), values_of(5))
