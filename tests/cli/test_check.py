"""Tests for `lt-tts check`, and that training reports the same problems."""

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
from tests.data.corpora import write_file
from tests.speech import speech, tone, write
from tests.voices import train_voice

SENTENCE = "We left the harbour at dawn, and the wind rose steadily behind us."


def test_exit_statuses_and_json():
    write(Path("corpus/wavs/a.wav"), speech()[:44_100])
    listing = write_file("corpus/metadata.csv", "id|speaker|text\na|ann|Hello.\n")
    assert "No problems" in command("check", "corpus").out

    listing.write_text(listing.read_text() + "b|ann|Gone.\n")
    report = json.loads(command("check", "corpus", "--json", status=1).out)
    [utterance] = report["utterances"]
    assert {
        "id": "a",
        "speaker": "ann",
        "text": "Hello.",
        "seconds": 2,
    }.items() <= utterance.items()
    assert [(item["where"], item["left_out"]) for item in report["problems"]] == [
        ("metadata.csv:3", True)
    ]

    Path("corpus/wavs/a.wav").write_text("not audio")
    result = command("check", "corpus", "--json", status=2)
    assert "Nothing in corpus/metadata.csv is usable" in result.err
    assert len(json.loads(result.out)["problems"]) == 2


def test_summary():
    write(Path("a.wav"), tone(200, 3, 16_000), 16_000)
    write(Path("b.wav"), np.tile(tone(200, 1, 16_000), 15), 16_000)
    write(Path("c.wav"), tone(200, 18, 48_000), 48_000)
    write_file(
        "metadata.csv", f"id|speaker|text\na|ann|aaaaaaaa é\nb|bob|{'b' * 45}\nc|ann|{'a' * 54}"
    )
    assert command("check", ".", "--quality-hours=0").out.splitlines() == [
        "metadata.csv (a list of id|speaker|text)",
        "  Usable    3 utterances, 0.01 hours (36.0 s)",
        "  Lengths   3.0 to 18.0 seconds, median 15.0",
        "  Rates     16000 Hz (2), 48000 Hz (1)",
        "  Speakers  2: ann (21.0 s), bob (15.0 s)",
        "  Symbols   3: a b é",
        "  Rare      under 5 times: é",
        "Not checked: the sound of 3 utterances. To measure all, add --quality-hours 1.",
        "No problems in what was checked.",
    ]


AUDIO_ERROR = "audio error"
TEXT_ERROR = "text error"
WARNING = "warning"


@pytest.fixture
def expected_problems():
    """Write a corpus with every problem. Return each one's message and kind, by location."""
    voice = speech()
    narrow = soxr.resample(speech(), 22_050, 8000)
    rows = [
        ("good", voice, SENTENCE, None, None),
        ("gone", None, SENTENCE, "is missing", AUDIO_ERROR),
        ("empty", np.zeros(0), SENTENCE, "holds no samples", AUDIO_ERROR),
        ("cut", voice, SENTENCE, "is truncated", AUDIO_ERROR),
        ("silent", 0 * voice, SENTENCE, "is silent", AUDIO_ERROR),
        ("nan", np.append(voice, np.nan), SENTENCE, "NaN", AUDIO_ERROR),
        ("brief", voice[9000:9500], "A.", "too short", AUDIO_ERROR),
        ("good", None, SENTENCE, "was used at metadata.csv:2", AUDIO_ERROR),
        (
            "long",
            np.tile(voice, 7),
            SENTENCE * 7,
            "too long for a model that uses text",
            TEXT_ERROR,
        ),
        ("wordless", speech(1), "", "its text is empty", TEXT_ERROR),
        ("wordy", speech(2), SENTENCE * 9, "far too long for its audio", TEXT_ERROR),
        ("terse", np.tile(voice, 2), "No.", "far too short for its audio", TEXT_ERROR),
        ("endless", speech(3), "word " * 2000, "the limit is 5,000", TEXT_ERROR),
        ("clipped", (9 * voice).clip(-1, 1), SENTENCE, "is clipped", WARNING),
        ("dull", soxr.resample(narrow, 8000, 22_050), SENTENCE, "seems upsampled", WARNING),
        ("phone", narrow, SENTENCE, "is upsampled to 22050 Hz", WARNING),
        ("hasty", speech(4), SENTENCE * 3, "seems too long for its audio", WARNING),
        ("markup", speech(5), f"<i>{SENTENCE}</i>", "contains '</i>'", WARNING),
        ("garbled", speech(6), f"CafÃ© {SENTENCE}", "contains 'Ã©'", WARNING),
        ("shouted", speech(7), SENTENCE, "'ANN' and 'ann' count as two speakers", WARNING),
        ("nobody", speech(8), SENTENCE, "name no speaker", WARNING),
    ]
    lines = ["id|speaker|text"]
    speakers = {"shouted": "ANN", "nobody": ""}
    for name, samples, text, *_ in rows:
        lines.append(f"{name}|{speakers.get(name, 'ann')}|{text}")
        if samples is not None:
            rate = 8000 if name == "phone" else 22_050
            write(Path(f"corpus/{name}.wav"), samples, rate, subtype="FLOAT")
    os.truncate("corpus/cut.wav", 200_000)
    write_file("corpus/metadata.csv", "\n".join(lines))
    return {f"metadata.csv:{n}": row[3:] for n, row in enumerate(rows, start=2) if row[3]}


def test_every_problem_is_reported_with_its_line(expected_problems):
    report = json.loads(command("check", "corpus", "--json", status=1).out)
    assert [problem["where"] for problem in report["problems"]] == list(expected_problems)
    for problem, (message, kind) in zip(
        report["problems"], expected_problems.values(), strict=True
    ):
        assert message in problem["message"]
        assert problem["left_out"] == (kind != WARNING)
    assert len(report["utterances"]) == 9
    assert "can use 14; see --audio-only" in command("check", "corpus", status=1).out
    for options, usable in (["--audio-only"], 14), (["--max-seconds=60"], 10):
        report = json.loads(command("check", "corpus", "--json", *options, status=1).out)
        assert len(report["utterances"]) == usable


def test_training_reports_the_same_problems(expected_problems):
    settings = ("data.path=corpus", "data.max_left_out=1")
    assert "Fix them, or train on the rest" in train(settings[0], status=2).err
    report = json.loads(command("check", "corpus", "--json", "--quality-hours=0", status=1).out)
    # The second pass uses the cache.
    for _ in range(2):
        stderr = train_voice("conv_voice", "data.mel={n_mels:40}", *settings).err
        assert "Left out of the corpus (12)" in stderr
        for problem in report["problems"]:
            assert f"{problem['where']}: {problem['message']}" in stderr
    assert "Left out of the corpus (7)" in train(*settings).err


def test_log_file_lists_the_problems_that_the_terminal_omits():
    write(Path("corpus/a.wav"), speech())
    write_file("corpus/metadata.csv", "\n".join(f"{name}|Hi." for name in ["a", *range(100, 150)]))
    stderr = train("data.path=corpus", "data.max_left_out=1", "run_dir=run").err
    assert "and 30 more; see train.log" in stderr
    assert Path("run/train.log").read_text().count("is missing") == 50


def test_several_corpora_train_as_one():
    write(Path("Zoë's (new), 2/a.flac"), speech(), 16_000)
    paths = ("Zoë's (new), 2", DEMO_CORPUS)
    assert "25 utterances" in command("check", *paths, "--audio-only").out
    out = train(f'data.path=["{paths[0]}", {paths[1]}]').out
    assert "24 training, 1 validation" in out
    assert "in runs/melgan_stft-Zoë_s_new_2+demo" in out


def test_check_works_in_an_ascii_locale_without_importing_torch():
    write(Path("Zoë/wavs/café.wav"), tone(200, 1, 8000), 8000)
    write_file("Zoë/metadata.csv", "café|Déjà vu.\nné|Gone.")
    script = (
        "import sys; from lt_tts.cli.main import main; status = main(sys.argv[1:]);"
        "assert 'torch' not in sys.modules; sys.exit(status)"
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for options in ([], ["--json"]):
        arguments = [sys.executable, "-c", script, "check", "Zoë", *options]
        result = subprocess.run(arguments, env=ascii_only, capture_output=True)
        assert (result.returncode, result.stderr) == (1, b"")
    [utterance] = json.loads(result.stdout)["utterances"]
    assert (utterance["id"], utterance["speaker"], utterance["text"]) == ("café", None, "Déjà vu.")
