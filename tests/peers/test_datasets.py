"""Parquet files that Hugging Face's datasets writes, compared with what it reads back."""

from pathlib import Path

import pytest

from tests.data.shards.writers import encode, index_of

pytestmark = pytest.mark.peers


def test_parquet_from_datasets():
    import datasets

    audio = datasets.Audio(decode=False)
    features = datasets.Features(
        audio=datasets.Features(bytes=datasets.Value("binary"), path=datasets.Value("string")),
        sentence=datasets.Value("string"),
        speaker_id=datasets.ClassLabel(names=["ann", "bob"]),
    )
    for split, numbers in (("test", range(3)), ("train", range(3, 43))):
        columns = {
            "audio": [
                {"bytes": encode(number, seconds=2), "path": f"u{number}.flac"}
                for number in numbers
            ],
            "sentence": [f"Sentence {number}." for number in numbers],
            "speaker_id": [number % 2 for number in numbers],
        }
        dataset = datasets.Dataset.from_dict(columns, features).cast_column("audio", audio)
        Path("data").mkdir(exist_ok=True)
        dataset.to_parquet(f"data/{split}-00000-of-00001.parquet")

    files = sorted(map(str, Path("data").iterdir()))
    expected = datasets.Dataset.from_parquet(files, cache_dir="datasets")
    index = index_of("data")
    assert (len(index), index.test_rows.tolist(), index.notes) == (43, [0, 1, 2], [])
    for row, example in enumerate(expected):
        assert index.open(row).open().read() == example["audio"]["bytes"]
        assert f"{index.ids[row]}.flac" == example["audio"]["path"]
        assert index.texts[row] == example["sentence"]
        assert index.speakers[row] == expected.features["speaker_id"].int2str(example["speaker_id"])
