"""WebDataset shards."""

import gzip
import io
import tarfile
from pathlib import Path

import numpy as np
import pytest
import webdataset

from lt_tts.data.shards import BadSampleError, is_sharded
from lt_tts.errors import UserError
from tests.data.shards.writers import (
    RATE,
    decode,
    encode,
    index_of,
    read_all,
    sample,
    write_tar,
    write_tars,
)


def write_members(path, members):
    """Write a tar as the `tar` command does, with any names and in any order."""
    with tarfile.open(path, "w") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def test_samples_are_those_that_webdataset_reads_back():
    with webdataset.ShardWriter("shard-%06d.tar", maxcount=2, verbose=0) as writer:
        for number in range(5):
            writer.write(sample(number))
    pattern = "shard-{000000..000002}.tar"
    expected = list(webdataset.WebDataset(pattern, shardshuffle=False))

    index = index_of(pattern)
    assert list(index.ids) == [item["__key__"] for item in expected]
    for row, item in enumerate(expected):
        np.testing.assert_array_equal(index.read(row, RATE), decode(item["flac"]))
    assert (index[3].where, index[3].text, index[3].speaker) == (
        "shard-000001.tar:u003",
        "Sentence 3.",
        "s1",
    )


def test_labels_of_emilia_and_libritts():
    emilia = {
        "id": "EN_B0_S1_W2",
        "wav": "a.mp3",
        "text": " Hi  there.",
        "speaker": "EN_B0_S1",
        "language": "en",
        "dnsmos": 3.2,
    }
    libritts = {"original.txt": "Dr. No", "normalized.txt": "Doctor No\n"}
    samples = [
        {"__key__": "EN_B0_S1_W2", "mp3": encode(1, "MP3"), "json": emilia},
        {"__key__": "19/198/19_198_000000_000002", "wav": encode(2, "WAV"), **libritts},
        {"__key__": "plain", "flac": encode(3), "txt": "\ufeffGrüße", "json": {"speaker_id": 0}},
        {"__key__": "unlabeled", "flac": encode(4), "phonemes.txt": "h aI"},
    ]
    index = index_of(write_tar("a.tar", samples))
    assert list(zip(index.ids, index.texts, index.speakers, index.languages, strict=True)) == [
        ("EN_B0_S1_W2", "Hi there.", "EN_B0_S1", "en"),
        ("19_198_000000_000002", "Doctor No", "19", None),
        ("plain", "Grüße", "0", None),
        ("unlabeled", None, None, None),
    ]


def test_a_tar_of_a_folder_has_its_files_in_any_order():
    members = [
        ("./b1.txt", b"Bee"),
        ("./._a1.flac", b"A resource fork"),
        ("__MACOSX/x/a1.flac", b"Another"),
        ("./a1.flac", encode(1)),
        ("./README.md", b"About"),
        ("./take.1.wav", encode(3, "WAV")),
        ("./b1.flac", encode(2)),
        ("./take.2.txt", b"Two"),
        ("./take.2.wav", encode(4, "WAV")),
        ("./a1.txt", b"Ay"),
    ]
    index = index_of(write_members("a.tar", members))
    assert dict(zip(index.ids, index.texts, strict=True)) == {
        "a1": "Ay",
        "b1": "Bee",
        "take.1": None,
        "take.2": "Two",
    }
    np.testing.assert_array_equal(read_all(index)["b1"], decode(encode(2)))
    assert index.problems == []


def test_a_key_that_a_tar_repeats_keeps_its_own_text():
    members = [
        ("0.flac", encode(1)),
        ("1.flac", encode(2)),
        ("0.flac", encode(3)),
        ("0.txt", b"Hi"),
    ]
    index = index_of(write_members("a.tar", members))
    assert dict(zip(index.ids, index.texts, strict=True)) == {"0#1": None, "0#2": "Hi", "1": None}
    np.testing.assert_array_equal(read_all(index)["0#2"], decode(encode(3)))


def test_keys_may_repeat_across_shards_but_a_copy_is_left_out():
    write_tar("c/train-0.tar", [sample(0), sample(1), sample(2)])
    write_tar("c/train-1.tar", [sample(3, __key__="u000")])
    write_tar("c/test-0.tar", [sample(2)])
    index = index_of("c")
    assert list(index.ids) == ["u002", "train-0.tar/u000", "u001", "train-1.tar/u000"]
    assert index.test_rows.tolist() == [0]
    [problem] = index.problems
    assert str(problem).startswith(
        "train-0.tar:u002: the sample is a duplicate of one in test-0.tar"
    )
    np.testing.assert_array_equal(index.read(3, RATE), decode(encode(3)))


def test_bad_samples_are_named_when_indexed_or_read():
    damaged = bytearray(encode(6))
    damaged[3000:6000] = bytes(3000)
    silent = bytearray(encode(7, "WAV"))
    silent[44:] = bytes(len(silent) - 44)
    samples = [
        sample(0),
        sample(1, flac=b"Not audio"),
        {"__key__": "u002", "txt": "No audio"},
        sample(3, json=b"{"),
        {"__key__": "u004", "wav": encode(4, "WAV")[:5000]},
        {"__key__": "u005", "clean.wav": encode(5, "WAV"), "noisy.wav": encode(6, "WAV")},
        sample(6, flac=bytes(damaged)),
        {"__key__": "u007", "wav": bytes(silent)},
    ]
    index = index_of(write_tar("a.tar", samples))
    reasons = ["cannot be read as audio", "no audio file", "not JSON", "truncated", "several"]
    for number, (problem, reason) in enumerate(zip(index.problems, reasons, strict=True), 1):
        assert problem.where == f"a.tar:u00{number}" and reason in problem.message
    with pytest.raises(BadSampleError, match=r"a\.tar:u006: the audio is truncated"):
        index.read(1, RATE)
    with pytest.raises(BadSampleError, match=r"a\.tar:u007: the audio is silent"):
        index.read(2, RATE)


def test_a_tar_that_is_cut_or_blanked_anywhere_is_an_error():
    content = write_tar("whole.tar", map(sample, range(3))).read_bytes()
    with tarfile.open("whole.tar") as tar:
        boundaries = [member.offset for member in tar] + [tar.offset]
    versions = [content[:end] for end in (*boundaries, boundaries[2] + 100, boundaries[2] + 3000)]
    versions.append(content[: boundaries[2]] + b"x" * 512 + content[boundaries[2] + 512 :])
    versions.append(content[: boundaries[2]] + bytes(1 << 20))  # A download that was preallocated.
    for number, version in enumerate(versions):
        Path(f"cut{number}.tar").write_bytes(version)
        with pytest.raises(UserError, match=f"cut{number}.tar is truncated or damaged"):
            index_of(f"cut{number}.tar")


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tgz", "a.tar"])
def test_a_compressed_tar_says_how_to_fix_it(name):
    Path("c").mkdir()
    Path("c", name).write_bytes(gzip.compress(write_tar("plain.tar", [sample(0)]).read_bytes()))
    assert is_sharded(Path("c"))
    with pytest.raises(UserError, match=r"is compressed.*gunzip"):
        index_of("c")


def test_a_missing_shard_is_an_error_unless_braces_leave_it_out(caplog):
    folder = write_tars("c", shards=4)
    assert len(index_of("c/shard-*[02].tar")) == 4
    assert len(index_of("c")) == 8
    (folder / "shard-000003.tar").rename("aside")
    assert len(index_of("c")) == 6 and "c no longer has shard-000003.tar" in caplog.text
    Path("aside").rename(folder / "shard-000003.tar")
    (folder / "shard-000001.tar").unlink()
    for path in ("c", "c/*.tar", "c/shard-{000000..000003}.tar"):
        with pytest.raises(UserError, match=r"shard-000001\.tar"):
            index_of(path)
    assert len(index_of("c/shard-{000000,{000002..000003}}.tar")) == 6

    for speaker in (19, 26, 27):
        write_tar(f"speakers/{speaker}.tar", [sample(speaker)])
    assert len(index_of("speakers")) == 3


@pytest.mark.parametrize(
    ("names", "validation", "test"),
    [
        (["dev.clean/0", "test.clean/0", "train.clean/0"], [0], [1]),
        (["contest-0", "validated-0"], [], []),
        (["test-0", "test-1"], [], []),
        (["dev", "test"], [], [1]),
    ],
)
def test_names_of_splits(names, validation, test):
    for number, name in enumerate(names):
        write_tar(f"test/{name}.tar", [sample(number)])
    index = index_of("test")
    assert (index.validation_rows.tolist(), index.test_rows.tolist()) == (validation, test)


def test_a_folder_of_recordings_with_a_backup_is_not_sharded():
    folder = write_tars("c", shards=1)
    assert is_sharded(folder)
    for number in range(2):
        (folder / f"{number}.flac").write_bytes(encode(number))
    assert not is_sharded(folder)
