"""What the index promises, whatever the format is."""

import io
import os
import pickle
import resource
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from torch.utils.data import DataLoader

from lt_tts.audio.scanning import scan
from lt_tts.data.cache.file_index import index_files
from lt_tts.data.parallel import map_in_processes
from lt_tts.data.readers import read_corpus
from lt_tts.data.shards import BadSampleError, read_utterance
from lt_tts.data.shards.table import Table, TableWriter
from lt_tts.errors import UserError
from tests.data.shards.writers import (
    RATE,
    decode,
    encode,
    index_of,
    make_samples,
    sample,
    write_tar,
    write_tars,
)


def encode_with_ffmpeg(container, codec, options):
    file = io.BytesIO()
    with av.open(file, "w", container, options) as output:
        stream = output.add_stream(codec, rate=24_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(make_samples(9, 1.5).T.copy(), "fltp", "mono")
        frame.sample_rate = 24_000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def test_audio_and_checksums_are_those_of_the_same_loose_files():
    files = {
        "a.flac": encode(1, rate=22_050),
        "b.wav": encode(2, "WAV", "PCM_24", 44_100, channels=2),
        "c.mp3": encode(3, "MP3", rate=24_000),
        "d.opus": encode(4, "OGG", "OPUS", 48_000),
        "e.mp3": encode_with_ffmpeg("mp3", "mp3", {"write_xing": "0"}),
        "f.m4a": encode_with_ffmpeg("mp4", "aac", {}),
    }
    Path("loose").mkdir()
    for name, content in files.items():
        Path("loose", name).write_bytes(content)
    samples = [{"__key__": name[0], name[2:]: content} for name, content in files.items()]
    index = index_of(write_tar("a.tar", samples))

    corpus = read_corpus(Path("loose"))
    np.testing.assert_array_equal(
        index.checksums, index_files(corpus.utterances, Path("files")).checksums
    )
    for row, utterance in enumerate(corpus.utterances):
        for rate in (16_000, 22_050):
            blocks = []
            scan(utterance.audio, None, rate, blocks.append)
            np.testing.assert_array_equal(index.read(row, rate), np.concatenate(blocks))
            assert sum(map(len, blocks)) == index.lengths_at(rate)[row]
        expected = read_utterance(utterance)
        np.testing.assert_array_equal(read_utterance(index[row]).samples, expected.samples)


def test_a_part_is_a_slice_of_the_whole(monkeypatch):
    monkeypatch.setattr("lt_tts.data.shards.reading._MAX_BYTES_AT_ONCE", 1000)
    index = index_of(write_tar("a.tar", [sample(0, flac=encode(1, seconds=2)), sample(1)]))
    np.testing.assert_array_equal(index.read(0, RATE), decode(encode(1, seconds=2)))
    random = np.random.default_rng(0)
    for rate in (8000, RATE, 22_050):
        whole = index.read(0, rate)
        for start in (0, len(whole) - 50, *random.integers(0, len(whole), 5).tolist()):
            part = index.read(0, rate, start, 3000)
            np.testing.assert_allclose(part, whole[start : start + 3000], atol=1e-6, rtol=0)


def list_parts():
    return {path: path.stat().st_mtime_ns for path in Path("cache").rglob("*.part")}


def test_only_new_and_changed_shards_are_indexed():
    folder = write_tars("c")
    key = index_of("c/shard-{000000..000001}.tar").key
    before = list_parts()
    assert len(index_of(folder)) == 6
    assert len(list_parts()) == 3 and before.items() <= list_parts().items()

    before = list_parts()
    write_tar(folder / "shard-000001.tar", [sample(2, txt="Corrected."), sample(3)])
    assert index_of(folder).texts[2] == "Corrected."
    assert len(before.items() & list_parts().items()) == 2
    assert index_of("c/shard-{000000..000001}.tar").key != key


def test_the_key_is_the_same_for_a_copy_that_workers_index(monkeypatch):
    index = index_of(write_tars("c"))
    monkeypatch.setattr("lt_tts.data.shards.building.map_in_processes", map_in_processes)
    assert index_of(shutil.copytree("c", "elsewhere")).key == index.key


def test_a_damaged_cache_is_built_again():
    texts = list(index_of(write_tars("c")).texts)
    for path in [*Path("cache").rglob("*.index"), *list_parts()]:
        path.write_bytes(path.read_bytes()[:-20])
    assert list(index_of("c").texts) == texts


def test_a_shard_that_changes_during_a_run_is_an_error_unless_it_was_only_touched():
    index = index_of(write_tars("c"))
    os.utime("c/shard-000000.tar", (1, 1))
    write_tar("c/shard-000001.tar", [sample(3), sample(2)])
    Path("c/shard-000002.tar").unlink()
    np.testing.assert_array_equal(index.read(0, RATE), decode(encode(0)))
    for row, message in ((2, "has changed since"), (4, "any more")):
        with pytest.raises(UserError, match=message) as raised:
            index.read(row, RATE)
        assert not isinstance(raised.value, BadSampleError)


class Audio:
    def __init__(self, index):
        self.index = index

    def __len__(self):
        return len(self.index)

    def __getitem__(self, row):
        return self.index.read(row, RATE)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_loader_workers_read_more_shards_than_may_be_open(method):
    index = index_of(write_tars("c", shards=150, size=1))
    assert len(pickle.dumps(index)) < 500

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/dev/fd")))  # noqa: PTH208
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 64, limits[1]))
    try:
        loader = DataLoader(Audio(index), None, num_workers=1, multiprocessing_context=method)
        for number, audio in enumerate(loader):
            np.testing.assert_array_equal(audio, decode(encode(number)))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert number == 149


def test_strings_survive_a_table(monkeypatch):
    monkeypatch.setattr("lt_tts.data.shards.table._ROWS_PER_BLOCK", 3)
    values = ["", None, "ÿ", "\udcff", "漢字", "a\0b", None, ""]
    writer = TableWriter(Path())
    writer.add_strings("values", values[:5])
    writer.add_strings("values", values[5:])
    writer.save(Path("table"), {})
    column = Table(Path("table")).strings("values")
    assert list(column) == column[:] == values
    assert column[-4] == "漢字"
