"""`lt-tts check` on shards."""

import json
from pathlib import Path

from lt_tts.cli.main import main
from tests.data.shards.writers import encode, sample, write_tar


def check(capsys, *arguments):
    status = main(["check", "--quality-hours", "0", *arguments])
    return status, capsys.readouterr()


def test_shards_get_the_report_of_the_same_loose_files(capsys):
    samples = [sample(number) for number in range(4)]
    write_tar("c/0.tar", samples[:2])
    write_tar("c/1.tar", samples[2:])
    Path("loose").mkdir()
    rows = ["id|speaker|text"]
    for item in samples:
        Path(f"loose/{item['__key__']}.flac").write_bytes(item["flac"])
        rows.append(f"{item['__key__']}|{item['json']['speaker']}|{item['json']['text']}")
    Path("loose/metadata.csv").write_text("\n".join(rows))

    expected = json.loads(check(capsys, "loose", "--json")[1].out)
    assert len(expected["utterances"]) == 4
    for paths in (["c"], ["c/{0..1}.tar"], ["c/0.tar", "c/1.tar"]):
        status, printed = check(capsys, *paths, "--json")
        assert (status, json.loads(printed.out)) == (0, expected)

    write_tar("loose/more.tar", samples)
    assert "without loose/more.tar" in check(capsys, "loose")[1].err


def test_bad_samples_are_named_and_a_truncated_shard_is_an_error(capsys):
    samples = [
        sample(0),
        sample(1, flac=encode(1)[:-2000]),
        sample(2, flac=b"?"),
        sample(3, json={}),
    ]
    path = write_tar("a.tar", samples)
    status, printed = check(capsys, "a.tar")
    assert status == 1 and "1 utterances" in printed.out
    assert "a.tar:u001: the audio is truncated" in printed.out
    assert "a.tar:u002: the audio cannot be read" in printed.out
    assert "a.tar:u003: u003 has no transcript" in printed.out

    path.write_bytes(path.read_bytes()[:20_480])
    status, printed = check(capsys, "a.tar")
    assert status == 2 and "a.tar is truncated" in printed.err
