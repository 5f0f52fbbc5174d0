"""A user's `Dataset` as the corpus."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import webdataset

from lt_tts.data.cache.file_index import index_files
from lt_tts.data.from_datasets import convert_datasets_to_corpus
from lt_tts.data.readers import read_corpus
from lt_tts.data.shards import examples, is_sharded
from lt_tts.errors import BadSampleError, UserError
from tests.data.shards.writers import RATE, index_of, make_samples, write_tars

#: What the dataset returns in place of its usual examples. It stands for a database.
CHANGES = {}
READS = []


class Tones(torch.utils.data.Dataset):
    def __init__(self, size=40, noise=None, texts=None):
        self.size = size
        self.noise = noise
        self.texts = json.loads(Path(texts).read_text()) if texts else {}

    def __len__(self):
        return self.size

    def __getitem__(self, number):
        READS.append(number)
        if CHANGES.get(number) == "bad":
            raise BadSampleError("it is broken.")
        audio = torch.from_numpy(make_samples(number, 0.2).T)
        if self.noise == "global":
            audio = audio + 0.01 * torch.randn_like(audio)
        elif self.noise == "own":
            audio = audio + 0.01 * np.random.default_rng().random()
        text = self.texts.get(str(number), f"Tone {number}")
        return {"audio": audio, "sample_rate": RATE, "text": text} | CHANGES.get(number, {})


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(Tones())


def make_pipeline(urls, select=False):
    dataset = webdataset.WebDataset(urls, shardshuffle=False).shuffle(10).decode()
    return dataset.select(bool) if select else dataset


@pytest.fixture(autouse=True)
def reset():
    CHANGES.clear()
    READS.clear()


def describe(name="Tones", **arguments):
    return {"_target_": f"{__name__}.{name}", **arguments}


def start(resumed_paths=(), **splits):
    section = {"cache_dir": "cache", **(splits or {"train": describe()})}
    return Path(convert_datasets_to_corpus(section, 0, resumed_paths)["path"])


def test_a_dataset_is_read_in_place_and_indexed_once():
    splits = {"train": describe(), "validation": describe(size=2), "test": describe(size=3)}
    index = index_of(start(**splits))
    assert (index.validation_rows.tolist(), index.test_rows.tolist()) == ([40, 41], [42, 43, 44])
    assert (index[43].id, index[43].text) == ("test_1", "Tone 1")
    np.testing.assert_allclose(index.read(7, RATE), make_samples(7, 0.2)[:, 0], atol=1e-7)
    assert sum(path.stat().st_size for path in Path("cache").rglob("*")) < 40 * 0.2 * RATE

    READS.clear()
    assert index_of(start(**splits)).key == index.key
    assert len(READS) <= 20


def test_random_examples_are_fixed_and_leave_the_generators_alone():
    index = index_of(start(train=describe(noise="global")))
    state = torch.get_rng_state()
    np.testing.assert_array_equal(index.read(3, RATE), index.read(3, RATE))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("change", [{"text": "Other"}, {"audio": make_samples(99)}])
def test_a_changed_example_is_never_used_with_the_old_index(change):
    key = index_of(start()).key
    CHANGES[3] = change
    index = index_of(start())
    with pytest.raises(UserError, match="train_3 has changed") as raised:
        index.read(3, RATE)
    assert not isinstance(raised.value, BadSampleError)

    index = index_of(start())
    assert index.key != key and len(index.read(3, RATE)) == index.lengths[3]


def test_most_changes_are_noticed_at_the_start():
    Path("texts.json").write_text("{}")
    train = describe(texts="texts.json")
    CHANGES[4] = "bad"
    assert [item.where for item in index_of(start(train=train)).problems] == ["data.train:train_4"]
    CHANGES.clear()
    assert index_of(start(train=train)).problems == []
    Path("texts.json").write_text('{"3": "Corrected"}')
    assert index_of(start(train=train)).texts[3] == "Corrected"
    CHANGES.update(dict.fromkeys(range(20, 30), {"speaker": "new"}))  # noqa: RUF024
    assert index_of(start(train=train)).speakers[21] == "new"


def test_a_run_that_began_on_a_copy_keeps_it_and_the_checksums_agree():
    copy = start(resumed_paths=["/old/dataset-1/manifest.jsonl"])
    assert not is_sharded(copy)
    corpus = read_corpus(copy)
    index = index_of(start())
    assert list(index.ids) == [utterance.id for utterance in corpus.utterances]
    np.testing.assert_array_equal(
        index.checksums, index_files(corpus.utterances, Path("files")).checksums
    )


def test_a_dataset_that_never_repeats_itself_is_copied():
    assert len(read_corpus(start(train=describe(size=3, noise="own"))).utterances) == 3


def test_another_process_runs_only_the_datasets_of_its_own_cache(monkeypatch):
    path = start()
    key = index_of(path).key
    monkeypatch.setattr(examples, "_built", {})
    with pytest.raises(UserError, match="runs the code that it names"):
        index_of(path)
    monkeypatch.setenv("LT_TTS_CACHE", "cache")
    assert index_of(path).key == key


def test_a_webdataset_is_read_through_its_shards():
    write_tars("c")
    train = describe("make_pipeline", urls="c/shard-{000000..000001}.tar")
    index = index_of(start(train=train, test=describe("make_pipeline", urls="c/shard-000002.tar")))
    assert (len(index), index.test_rows.tolist()) == (6, [4, 5])

    with pytest.raises(UserError, match="selects some of the samples"):
        start(train=train | {"select": True})
    with pytest.raises(UserError, match=r"data\.train is a Stream.*data\.path"):
        start(train=describe("Stream"))
