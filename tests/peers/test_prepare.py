"""An end-to-end test of `lt-tts prepare` with the real Silero VAD and Whisper."""

import csv
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from torchmetrics.functional.text import word_error_rate

from lt_tts.audio.writing import write_audio
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.text.alphabet import plain_words
from tests.cli.commands import Process, command

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("online")]

PREPARE = ["prepare", "reading.m4a", "-o", "corpus", "--whisper", "openai/whisper-base"]
PENDING = "cache/prepare/*/*.json"


def test_prepare_builds_a_corpus_and_resumes_after_a_kill(monkeypatch):
    monkeypatch.setenv("LT_TTS_CACHE", "cache")
    utterances = read_corpus(DEMO_CORPUS).utterances[:6]
    audio = [np.pad(soundfile.read(item.audio, dtype="float32")[0], 13_000) for item in utterances]
    write_audio(Path("reading.m4a"), audio, 22_050)
    texts = [item.text for item in utterances]
    original = Path("reading.m4a").read_bytes()
    transcript_lines = ["# A Title", *texts[:2], "This line was never read aloud.", *texts[3:]]
    Path("reading.txt").write_text("\n".join(transcript_lines))
    with Process([sys.executable, "-m", "lt_tts", *PREPARE]) as process:
        process.wait_until(lambda: len(list(Path().glob(PENDING))) > 3 or process.popen.poll())
        process.popen.send_signal(signal.SIGKILL)
    assert not Path("corpus").exists()
    # A space is added to the first cached result, to show that its clip is not transcribed again.
    [first] = [path for path in Path().glob(PENDING) if texts[0][:15] in path.read_text()]
    first.write_text(json.dumps(f"{texts[0]} "))
    assert "Left out 1 clips" in command(*PREPARE).err
    assert json.loads(Path("corpus/.prepare", first.name).read_text()) == f"{texts[0]} "
    assert [item.text for item in read_corpus(Path("corpus")).utterances] == texts[:2] + texts[3:]
    [row] = csv.DictReader(Path("corpus/left_out.csv").read_text().splitlines())
    assert float(row["start"]) == pytest.approx(sum(map(len, audio[:2])) / 22_050 + 0.5, abs=0.4)
    command("check", "corpus")

    Path("reading.txt").unlink()
    command(*PREPARE)
    recognized = " ".join(item.text for item in read_corpus(Path("corpus")).utterances)
    assert word_error_rate(plain_words(recognized), plain_words(" ".join(texts))) < 0.2
    Path("corpus/metadata.csv").write_text("reading-0001|Corrected.\n")
    command(*PREPARE)
    assert Path("corpus/metadata.csv").read_text() == "reading-0001|Corrected.\n"
    assert Path("reading.m4a").read_bytes() == original
