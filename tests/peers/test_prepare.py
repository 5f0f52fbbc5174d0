"""Tests of `lt-tts prepare` and of the checker of takes, with the real Silero VAD and Whisper."""

import csv
import json
import signal
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from torchmetrics.functional.text import word_error_rate

from lt_tts.audio.files import Sound
from lt_tts.audio.writing import write_audio
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.metrics.whisper import UNFINISHED_MARK, Whisper
from lt_tts.preparing.takes import TakeChecker
from lt_tts.text.alphabet import plain_words
from tests.cli.commands import Process, command
from tests.preparing.readings import RATE, SENTENCES, load_samples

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
    [first] = [
        path
        for path in Path().glob(PENDING)
        if texts[0][:15] in path.read_text() and texts[0][-15:] in path.read_text()
    ]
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


def join(*parts):
    """Join waveforms with pauses that are too short to separate clips by themselves."""
    return np.concatenate([np.pad(part, RATE // 5) for part in parts])


def test_retakes_are_kept_and_a_false_start_and_a_misreading_are_not():
    frost, chisel, brothers, geese = (load_samples(number) for number in (2, 15, 18, 13))
    samples = join(frost, frost, chisel[:RATE], chisel, brothers, geese)
    write_audio(Path("reading.flac"), [samples], RATE)
    misread = SENTENCES[13].replace("the postman", "a postman")
    Path("reading.txt").write_text("\n".join([SENTENCES[2], SENTENCES[15], SENTENCES[18], misread]))
    command("prepare", "reading.flac", "-o", "corpus", "--language", "en")

    kept = [item.text for item in read_corpus(Path("corpus")).utterances]
    assert kept == [SENTENCES[number] for number in (2, 2, 15, 18)]
    left_out = csv.DictReader(Path("corpus/left_out.csv").read_text().splitlines())
    assert [row["reason"] for row in left_out] == [
        "a false start",
        "its words do not match the text: heard 'chase the' for 'chased a'",
    ]


def test_take_checker_trims_a_false_start_and_names_what_is_wrong():
    checker = TakeChecker("openai/whisper-base", None, torch.device("cpu"))
    geese = load_samples(13)
    take = Sound(join(geese[:RATE], geese), RATE)
    result = checker.check(take, SENTENCES[13])
    assert result.error is None
    assert result.span == pytest.approx((1.5, take.seconds - 0.2), abs=0.3)

    other_number = SENTENCES[13].replace("Three", "30")
    assert checker.check(Sound(join(geese), RATE), other_number).error.endswith("for '30'")
    cut_off = Sound(np.pad(geese[: np.abs(geese).argmax()], (RATE, 0)), RATE)
    assert "end is cut off" in checker.check(cut_off, SENTENCES[13]).error


@pytest.mark.parametrize("is_endless", [False, True])
def test_transcript_is_limited_by_its_characters(is_endless):
    """The decoder is made to write Georgian, which takes over two tokens for each letter."""
    sentence = "დღეს კარგი ამინდია და ჩვენ ბაღში სასეირნოდ წავალთ."
    whisper = Whisper("openai/whisper-base", torch.device("cpu"))
    tokens = whisper._tokenize("again and again")
    script = cycle(tokens)
    if not is_endless:
        tokens = whisper._tokenize(sentence)
        script = iter([*tokens, whisper._processor.tokenizer.eos_token_id])
        assert len(tokens) > 30 * 3

    def force_token(_module, _inputs, logits):
        logits[:, -1, next(script)] += 1000

    whisper._model.proj_out.register_forward_hook(force_token)
    transcript = whisper.transcribe(Sound(load_samples(0)[: 3 * RATE], RATE), "ka")
    if is_endless:
        assert transcript.endswith(UNFINISHED_MARK)
        assert len(transcript) < 200
    else:
        assert transcript == sentence
