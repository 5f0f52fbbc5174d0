"""Commands that take shards in place of a folder of audio or a list."""

from pathlib import Path

from lt_tts.cli.main import main
from lt_tts.cli.speak_list import read_list
from tests.cli.commands import ROOT
from tests.data.shards.writers import encode, sample, write_tar, write_tars


def test_classify_prints_for_shards_what_it_prints_for_their_files(capsys):
    model = str(ROOT / "tests/pinned/7b75cce/exports/speaker_id")
    Path("loose").mkdir()
    for number in range(2):
        Path(f"loose/u{number:03}.flac").write_bytes(encode(number))
    assert main(["classify", model, "loose"]) == 0
    expected = capsys.readouterr().out

    write_tar("c/0.tar", [sample(0), sample(1), sample(2, flac=b"?")])
    assert main(["classify", model, "c"]) == 2
    printed = capsys.readouterr()
    assert printed.out == expected and len(expected.splitlines()) == 2
    assert "0.tar:u002: the audio cannot be read" in printed.err


def test_speak_takes_the_texts_and_speakers_of_shards():
    rows = read_list(write_tars("c", shards=1), Path("out"), ".wav")
    assert {str(path): (row.text, row.speaker) for path, row in rows.items()} == {
        "out/u000.wav": ("Sentence 0.", "s0"),
        "out/u001.wav": ("Sentence 1.", "s1"),
    }
