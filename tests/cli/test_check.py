import json
from pathlib import Path

from tests.cli.commands import command
from tests.speech import tone, write


def test_exit_statuses_and_json():
    write(Path("corpus/wavs/a.wav"), tone(200, 1.5, 8000), 8000)
    listing = Path("corpus/metadata.csv")
    listing.write_text("id|speaker|text\na|ann|Hello.\n")
    assert "No problems" in command("check", "corpus").out

    listing.write_text(listing.read_text() + "b|ann|Gone.\n")
    report = json.loads(command("check", "corpus", "--json", status=1).out)
    assert report["utterances"] == [{"id": "a", "speaker": "ann", "text": "Hello.", "seconds": 1.5}]
    assert [(p["where"], p["left_out"]) for p in report["problems"]] == [("metadata.csv:3", True)]

    Path("corpus/wavs/a.wav").write_text("not audio")
    assert "Nothing in corpus/metadata.csv is usable" in command("check", "corpus", status=2).err
