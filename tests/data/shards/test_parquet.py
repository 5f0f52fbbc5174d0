"""Parquet files, as pyarrow writes them. tests/peers/test_datasets.py has Hugging Face's own."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lt_tts.data.shards import reading
from lt_tts.errors import UserError
from tests.data.shards.writers import RATE, decode, encode, index_of


def write_parquet(path, contents, metadata=None, columns=None, **options):
    audio = [
        {"bytes": content, "path": f"clips/u{row}.wav"} for row, content in enumerate(contents)
    ]
    Path(path).parent.mkdir(exist_ok=True)
    options = {"compression": "none"} | options  # Snappy takes a second, to compile its parser.
    pq.write_table(
        pa.table({"audio": audio, **(columns or {})}, metadata=metadata), path, **options
    )
    return path


def make_contents(count, seconds):
    """Return WAV files with stretches of silence, which compress, and FLAC files, which do not."""
    contents = []
    for number in range(count):
        content = bytearray(encode(number, ("WAV", "FLAC")[number % 2], seconds=seconds))
        if number % 2 == 0:
            content[2000:9000] = bytes(7000)
        contents.append(bytes(content))
    return contents


@pytest.mark.parametrize(
    "compression",
    [
        "none",
        "zstd",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("snappy", "gzip", "lz4", "brotli")
        ),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False, "data_page_version": "2.0", "row_group_size": 4},
        {"write_batch_size": 2, "dictionary_pagesize_limit": 60_000, "data_page_size": 60_000},
        {"use_dictionary": False, "column_encoding": {"audio.bytes": "DELTA_LENGTH_BYTE_ARRAY"}},
    ],
)
def test_each_row_is_what_pyarrow_reads_back(compression, options):
    contents = make_contents(7, seconds=1)
    contents += [None, contents[1]]
    level = 1 if compression in ("gzip", "brotli") else None
    path = write_parquet(
        "a.parquet", contents, compression=compression, compression_level=level, **options
    )
    index = index_of(path)

    expected = [row["bytes"] for row in pq.read_table(path)["audio"].to_pylist() if row["bytes"]]
    assert [index.open(row).open().read() for row in range(len(index))] == expected
    np.testing.assert_array_equal(index.read(7, RATE), decode(contents[1]))
    assert [problem.where for problem in index.problems] == ["a.parquet:u7"]


@pytest.mark.slow
def test_a_row_of_a_large_snappy_page_is_read_without_the_others(monkeypatch):
    contents = make_contents(40, seconds=2)
    index = index_of(
        write_parquet("a.parquet", contents, columns={"text": ["Hi"] * 40}, compression="snappy")
    )
    assert pq.ParquetFile("a.parquet").metadata.row_group(0).column(0).compression == "SNAPPY"

    sizes = []
    unpack = reading.Packing.unpack
    monkeypatch.setattr(
        reading.Packing, "unpack", lambda *args: sizes.append(len(args[1])) or unpack(*args)
    )
    assert [index.open(row).open().read() for row in range(40)] == contents
    for size, content in zip(sizes, contents, strict=True):
        assert size < len(content) + 2 * 65_600
    assert index.notes == []


def test_columns_of_real_datasets():
    features = {"speaker_id": {"names": ["ann", "bob"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {
        "id": [5, 5],
        "text_original": ["Dr. A", "B"],
        "text_normalized": ["Doctor A", None],
        "speaker_id": [1, -1],
        "locale": ["de", ""],
    }
    index = index_of(write_parquet("a.parquet", [encode(0), encode(1)], metadata, columns))
    assert list(zip(index.ids, index.texts, index.speakers, index.languages, strict=True)) == [
        ("u0", "Doctor A", "bob", "de"),
        ("u1", "B", None, None),
    ]


def test_rows_that_only_name_their_files():
    Path("clips").mkdir()
    Path("clips/u1.wav").write_bytes(encode(1, "WAV"))
    index = index_of(write_parquet("a.parquet", [encode(0), None]))
    np.testing.assert_array_equal(index.read(1, RATE), decode(encode(1, "WAV")))


def test_files_that_cannot_be_read_say_why():
    content = Path(write_parquet("c/train-00000-of-00002.parquet", [encode(0)])).read_bytes()
    with pytest.raises(UserError, match=r"missing.*train-00001-of-00002"):
        index_of("c")
    Path("c/train-00001-of-00002.parquet").write_bytes(content[:-100])
    with pytest.raises(UserError, match=r"00001-of-00002\.parquet is truncated"):
        index_of("c")

    pq.write_table(pa.table({"audio": [{"array": [0.0], "sampling_rate": 8000}]}), "b.parquet")
    with pytest.raises(UserError, match="cast_column"):
        index_of("b.parquet")

    encoding = {"audio.bytes": "DELTA_BYTE_ARRAY"}
    write_parquet(
        "d.parquet", [encode(0), encode(1)], use_dictionary=False, column_encoding=encoding
    )
    with pytest.raises(UserError, match="DELTA_BYTE_ARRAY"):
        index_of("d.parquet")
