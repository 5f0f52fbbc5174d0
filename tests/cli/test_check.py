import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soxr

from lt_tts.data.readers import DEMO_CORPUS
from tests.cli.commands import command, train
from tests.data.corpora import put
from tests.speech import speech, tone, write
from tests.voices import train_voice

SAID = "We left the harbour at dawn, and the wind rose steadily behind us."


def test_exit_statuses_and_json():
    write(Path("corpus/wavs/a.wav"), tone(200, 1.5, 8000), 8000)
    listing = put("corpus/metadata.csv", "id|speaker|text\na|ann|Hello.\n")
    assert "No problems" in command("check", "corpus").out

    listing.write_text(listing.read_text() + "b|ann|Gone.\n")
    report = json.loads(command("check", "corpus", "--json", status=1).out)
    assert report["utterances"] == [{"id": "a", "speaker": "ann", "text": "Hello.", "seconds": 1.5}]
    assert [(p["where"], p["left_out"]) for p in report["problems"]] == [("metadata.csv:3", True)]

    Path("corpus/wavs/a.wav").write_text("not audio")
    result = command("check", "corpus", "--json", status=2)
    assert "Nothing in corpus/metadata.csv is usable" in result.err
    assert len(json.loads(result.out)["problems"]) == 2


def test_the_summary():
    write(Path("a.wav"), tone(200, 3, 16_000), 16_000)
    write(Path("b.wav"), np.tile(tone(200, 1, 16_000), 15), 16_000)
    write(Path("c.wav"), tone(200, 18, 48_000), 48_000)
    put("metadata.csv", f"id|speaker|text\na|ann|aaaaaaaa é\nb|bob|{'b' * 45}\nc|ann|{'a' * 54}")
    assert command("check", ".").out.splitlines() == [
        "metadata.csv (a list of id|speaker|text)",
        "  Usable    3 utterances, 0.01 hours (36.0 s)",
        "  Lengths   3.0 to 18.0 seconds, median 15.0",
        "  Rates     16000 Hz (2), 48000 Hz (1)",
        "  Speakers  2: ann (21.0 s), bob (15.0 s)",
        "  Symbols   3: a b é",
        "  Rare      under 5 times: é",
        "No problems.",
    ]


AUDIO, TEXT, REMARK = "audio", "text", "remark"


@pytest.fixture
def faulty():
    """By line: what its problem says, and what kind it is."""
    voice, narrow = speech(), soxr.resample(speech(), 22_050, 8000)
    rows = [
        ("good", voice, SAID, None, None),
        ("gone", None, SAID, "is missing", AUDIO),
        ("empty", np.zeros(0), SAID, "holds no samples", AUDIO),
        ("cut", voice, SAID, "is truncated", AUDIO),
        ("silent", 0 * voice, SAID, "is silent", AUDIO),
        ("nan", np.append(voice, np.nan), SAID, "NaN", AUDIO),
        ("brief", voice[9000:9500], "A.", "too short", AUDIO),
        ("good", None, SAID, "was used at metadata.csv:2", AUDIO),
        ("long", np.tile(voice, 7), SAID * 7, "too long for a model of text", TEXT),
        ("wordless", speech(1), "", "its text is empty", TEXT),
        ("wordy", speech(2), SAID * 9, "far too long for its audio", TEXT),
        ("terse", np.tile(voice, 2), "No.", "far too short for its audio", TEXT),
        ("endless", speech(3), "word " * 2000, "the limit is 5,000", TEXT),
        ("clipped", (9 * voice).clip(-1, 1), SAID, "is clipped", REMARK),
        ("dull", soxr.resample(narrow, 8000, 22_050), SAID, "seems upsampled", REMARK),
        ("phone", narrow, SAID, "is upsampled to 22050 Hz", REMARK),
        ("hasty", speech(4), SAID * 3, "seems too long for its audio", REMARK),
        ("markup", speech(5), f"<i>{SAID}</i>", "holds '</i>'", REMARK),
        ("garbled", speech(6), f"CafÃ© {SAID}", "holds 'Ã©'", REMARK),
        ("shouted", speech(7), SAID, "'ANN' and 'ann' count as two speakers", REMARK),
        ("nobody", speech(8), SAID, "name no speaker", REMARK),
    ]
    lines, speakers = ["id|speaker|text"], {"shouted": "ANN", "nobody": ""}
    for name, samples, text, *_ in rows:
        lines.append(f"{name}|{speakers.get(name, 'ann')}|{text}")
        if samples is not None:
            rate = 8000 if name == "phone" else 22_050
            write(Path(f"corpus/{name}.wav"), samples, rate, subtype="FLOAT")
    os.truncate("corpus/cut.wav", 200_000)
    put("corpus/metadata.csv", "\n".join(lines))
    return {f"metadata.csv:{n}": row[3:] for n, row in enumerate(rows, start=2) if row[3]}


def test_every_problem_has_its_line(faulty):
    report = json.loads(command("check", "corpus", "--json", status=1).out)
    assert [problem["where"] for problem in report["problems"]] == list(faulty)
    for problem, (words, kind) in zip(report["problems"], faulty.values(), strict=True):
        assert words in problem["message"]
        assert problem["left_out"] == (kind != REMARK)
    assert len(report["utterances"]) == 9
    assert "can use 14; see --audio-only" in command("check", "corpus", status=1).out
    for options, usable in (["--audio-only"], 14), (["--max-seconds=60"], 10):
        report = json.loads(command("check", "corpus", "--json", *options, status=1).out)
        assert len(report["utterances"]) == usable


def test_training_makes_the_same_check(faulty):
    settings = ("data.path=corpus", "data.max_left_out=1")
    assert "Mend them, or train on the rest" in train(settings[0], status=2).err
    report = json.loads(command("check", "corpus", "--json", status=1).out)
    for _cold_then_warm in range(2):
        told = train_voice("conv_voice", "data.mel={n_mels:40}", *settings).err
        assert "Left out of the corpus (12)" in told
        assert all(f"{p['where']}: {p['message']}" in told for p in report["problems"])
    assert "Left out of the corpus (7)" in train(*settings).err


def test_the_log_names_all_that_the_terminal_has_no_room_for():
    write(Path("corpus/a.wav"), speech())
    put("corpus/metadata.csv", "\n".join(f"{name}|Hi." for name in ["a", *range(100, 150)]))
    told = train("data.path=corpus", "data.max_left_out=1", "run_dir=run").err
    assert "and 30 more; see train.log" in told
    assert Path("run/train.log").read_text().count("is missing") == 50


def test_several_corpora_train_as_one():
    write(Path("Zoë's (new), 2/a.flac"), speech(), 16_000)
    paths = ("Zoë's (new), 2", DEMO_CORPUS)
    assert "25 utterances" in command("check", *paths, "--audio-only").out
    out = train(f'data.path=["{paths[0]}", {paths[1]}]').out
    assert "24 training, 1 validation" in out
    assert "in runs/melgan_stft-Zoë_s_new_2+demo" in out


def test_an_ascii_locale_and_no_torch():
    write(Path("Zoë/wavs/café.wav"), tone(200, 1, 8000), 8000)
    put("Zoë/metadata.csv", "café|Déjà vu.\nné|Gone.")
    script = (
        "import sys; from lt_tts.cli.main import main; status = main(sys.argv[1:]);"
        "assert 'torch' not in sys.modules; sys.exit(status)"
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for options in ([], ["--json"]):
        arguments = [sys.executable, "-c", script, "check", "Zoë", *options]
        result = subprocess.run(arguments, env=ascii_only, capture_output=True)
        assert (result.returncode, result.stderr) == (1, b"")
    assert json.loads(result.stdout)["utterances"] == [
        {"id": "café", "speaker": None, "text": "Déjà vu.", "seconds": 1}
    ]
