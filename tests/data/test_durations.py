from pathlib import Path

import numpy as np
import pytest

from lt_tts import load
from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.config import DataConfig
from lt_tts.data.durations.matching import Unit, spread_over
from lt_tts.data.durations.praat import read_textgrid
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.text.symbol_types import symbol_types_of
from lt_tts.text.symbols import END, START
from tests.speech import tone, write
from tests.voices import train_voice

# 10 ms frames, so that times and durations can be compared by eye.
MEL = {"n_fft": 512, "hop_length": 160, "n_mels": 40}
WORDS = [(0, 0.1, ""), (0.1, 0.4, "the"), (0.4, 0.8, "ox"), (0.8, 0.9, ""), (0.9, 1.2, "sat")]
PHONES = [
    *[(0, 0.1, "sil"), (0.1, 0.2, "DH"), (0.2, 0.4, "AH0")],
    *[(0.4, 0.6, "AA1"), (0.6, 0.7, "K"), (0.7, 0.8, "S"), (0.8, 0.9, "sp")],
    *[(0.9, 1.0, "S"), (1.0, 1.15, "AE1"), (1.15, 1.2, "T")],
]


def textgrid(tiers, short=False):
    def line(label, value):
        value = '"' + value.replace('"', '""') + '"' if isinstance(value, str) else value
        return f"{value}\n" if short else f"    {label} = {value} \n"

    text = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    text += line("xmin", 0) + line("xmax", 1.2) + "tiers? " * (not short) + "<exists>\n"
    text += line("size", len(tiers))
    for number, (name, rows) in enumerate(tiers.items(), start=1):
        text += f"item [{number}]:\n" * (not short) + line("class", "IntervalTier")
        text += line("name", name) + line("xmin", 0) + line("xmax", 1.2)
        text += line("intervals: size", len(rows))
        for index, (start, end, label) in enumerate(rows, start=1):
            text += f"intervals [{index}]:\n" * (not short)
            text += line("xmin", start) + line("xmax", end) + line("text", label)
    return text


def corpus_with(grid, seconds=1.2, **settings):
    """Two utterances: `good`, and `tried`, which has the given TextGrid and length."""
    Path("corpus/grids/anna").mkdir(parents=True)
    Path("corpus/metadata.csv").write_text("good|The ox, sat.\ntried|The ox, sat.\n")
    good = textgrid({"words": WORDS, "phones": PHONES})
    for name, text, length in (("good", good, 1.2), ("tried", grid, seconds)):
        write(Path(f"corpus/{name}.wav"), tone(200, length, 16_000), 16_000)
        if text is not None:
            Path(f"corpus/grids/anna/{name}.TextGrid").write_text(text)
    defaults = {"mel": MEL, "max_left_out": 1, "validation_size": 0}
    config = DataConfig(path="corpus", durations="corpus/grids", **defaults | settings)
    return {line.clip.utterance.id: line for line in VoiceCorpus(config, ModelInfo()).train}


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_both_forms_of_textgrid_are_read(short, encoding):
    tiers = {"words": [(0, 1e-05, 'a "b" = 3'), (1e-05, 1.2, "é")], "phones": PHONES}
    Path("a.TextGrid").write_text(textgrid(tiers, short), encoding, newline="\r\n")
    assert read_textgrid(Path("a.TextGrid")) == tiers


def test_letters_take_the_times_of_their_phones():
    line = corpus_with(None)["good"]
    #         start  t  h  e   _  o   x   ,   _  s   a   t  .  end
    expected = [10, 5, 5, 20, 0, 20, 20, 10, 0, 10, 15, 5, 0, 0]
    assert line.durations.tolist() == expected


def test_phonemes_take_the_times_of_their_phones():
    durations = corpus_with(None, text={"phonemes": True})["good"].durations
    assert durations[durations > 0].tolist() == [10, 10, 20, 20, 10, 10, 10, 10, 15, 5]


def test_words_stay_together_in_a_script_unlike_the_phones():
    sounds = [Unit(letter, place in (0, 1)) for place, letter in enumerate("가나다라마")]
    phones = [Unit("p", place in (0, 3)) for place in range(4)]
    starts, ends = spread_over(sounds, phones, np.array([[0, 1], [1, 2], [2, 3], [3, 7.0]]))
    assert (starts.tolist(), ends.tolist()) == ([0, 3, 4, 5, 6], [3, 4, 5, 6, 7])


@pytest.mark.parametrize("seconds", [1.16, 1.187, 1.24])
@pytest.mark.parametrize("mel", [MEL, MEL | {"centered": True}, {"hop_length": 1024}])
def test_rounding_gaps_are_repaired(seconds, mel):
    phones = [*PHONES[:2], (0.21, 0.4, "AH0"), *PHONES[3:]]
    line = corpus_with(textgrid({"words": WORDS, "phones": phones}), seconds, mel=mel)["tried"]
    assert line.durations.sum() == line.frames
    symbol_types = np.array(symbol_types_of([START, *line.tokens, END]))
    assert (line.durations[symbol_types == 1] > 0).all()
    assert not line.durations[symbol_types == 0].any()


@pytest.mark.parametrize(
    ("tiers", "seconds", "message"),
    [
        ({}, 1.5, "covers 1.20 seconds, and the audio lasts 1.50"),
        ({}, 1.1, "covers 1.20 seconds, and the audio lasts 1.10"),
        ({"phones": PHONES[:3] + PHONES[4:]}, 1.2, "jump from 0.40 to 0.60"),
        ({"words": [(0, 1.2, "giraffe")]}, 1.2, "of other words"),
        ({"phones": []}, 1.2, "needs one tier called phones"),
        ("File type = ", 1.2, "is cut short"),
        (None, 1.2, "no files named tried.TextGrid"),
    ],
)
def test_anything_larger_is_refused_by_utterance(tiers, seconds, message, caplog):
    grid = (
        textgrid({"words": WORDS, "phones": PHONES} | tiers) if isinstance(tiers, dict) else tiers
    )
    assert list(corpus_with(grid, seconds)) == ["good"]
    assert "metadata.csv:2: tried has no usable TextGrid" in caplog.text
    assert message in caplog.text


def test_training_is_given_the_textgrids_durations():
    slow = [(0, 0.1, "sil"), (0.1, 0.9, "AA1"), (0.9, 1.0, "K"), (1.0, 1.2, "")]
    Path("corpus").mkdir()
    write(Path("corpus/u.wav"), tone(200, 1.2, 12_800), 12_800)  # in which no search finds them
    Path("corpus/u.lab").write_text("ok")
    Path("corpus/u.TextGrid").write_text(textgrid({"words": [(0.1, 1.0, "ok")], "phones": slow}))
    train_voice(
        "fastspeech",
        "data.path=corpus",
        "data.durations=corpus",
        "run_dir=run",
        "data.batch_size=1",
        "trainer.max_steps=100",
        "model.update.schedule.length=100",
    )
    network, made = (voice := load("run"))._network, []
    network.duration.register_forward_hook(lambda *call: made.append(call[2][0].expm1()))
    voice.speak("ok")
    np.testing.assert_allclose(made[0], [10, 80, 10, 20], rtol=0.2)


def test_a_teacher_must_be_an_aligned_tacotron_with_the_same_frames(tones):
    corpus = f"data.path={tones}"
    train_voice("tacotron2", corpus, "run_dir=untrained")
    train_voice("fastspeech", corpus, "run_dir=fastspeech")
    for overrides, message in [
        (["data.durations=fastspeech"], "is not a Tacotron 2"),
        (["data.durations=untrained", "data.mel.hop_length=64"], "set data.mel.hop_length=128"),
        (["data.durations=untrained"], "is not aligned by the Tacotron 2"),
        ([f"data.durations={tones}"], "holds no .TextGrid files"),
        (["data.durations=untraind"], "Did you mean untrained"),
    ]:
        assert message in train_voice("fastspeech2", corpus, *overrides, status=2).err
    assert "no use" in train_voice("tacotron2", corpus, "data.durations=untrained", status=2).err
