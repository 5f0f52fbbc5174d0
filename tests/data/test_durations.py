"""Tests for durations from TextGrids and from a teacher model."""

from pathlib import Path

import numpy as np
import pytest

from lt_tts import UserError, load
from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.config import DataConfig
from lt_tts.data.durations.matching import Unit, transfer_times
from lt_tts.data.durations.textgrids import read_textgrid
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.text.symbols import END, START, classify_symbols
from tests.data.corpora import write_file
from tests.data.sharding import write_shards
from tests.speech import tone, write
from tests.voices import train_voice

# The frames are 10 ms long, so that times and durations are easy to compare.
MEL = {"n_fft": 512, "hop_length": 160, "n_mels": 40}
WORDS = [(0, 0.1, ""), (0.1, 0.4, "the"), (0.4, 0.8, "ox"), (0.8, 0.9, ""), (0.9, 1.2, "sat")]
PHONES = [
    (0, 0.1, "sil"),
    (0.1, 0.2, "DH"),
    (0.2, 0.4, "AH0"),
    (0.4, 0.6, "AA1"),
    (0.6, 0.7, "K"),
    (0.7, 0.8, "S"),
    (0.8, 0.9, "sp"),
    (0.9, 1.0, "S"),
    (1.0, 1.15, "AE1"),
    (1.15, 1.2, "T"),
]


def format_textgrid(tiers, short=False):
    """Return a 1.2-second TextGrid in Praat's long or short text format."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]

    def add_value(name, value):
        if isinstance(value, str):
            value = '"' + value.replace('"', '""') + '"'
        lines.append(str(value) if short else f"    {name} = {value} ")

    def add_heading(heading):
        if not short:
            lines.append(heading)

    add_value("xmin", 0)
    add_value("xmax", 1.2)
    lines.append("<exists>" if short else "tiers? <exists> ")
    add_value("size", len(tiers))
    add_heading("item []: ")
    for number, (name, intervals) in enumerate(tiers.items(), start=1):
        add_heading(f"item [{number}]:")
        add_value("class", "IntervalTier")
        add_value("name", name)
        add_value("xmin", 0)
        add_value("xmax", 1.2)
        add_value("intervals: size", len(intervals))
        for index, (start, end, label) in enumerate(intervals, start=1):
            add_heading(f"intervals [{index}]:")
            add_value("xmin", start)
            add_value("xmax", end)
            add_value("text", label)
    return "\n".join(lines) + "\n"


def prepare_lines(grid, seconds=1.2, **settings):
    """Prepare a valid utterance, `good`, and one with this TextGrid and length, `other`."""
    Path("corpus/grids/anna").mkdir(parents=True)
    Path("corpus/metadata.csv").write_text("good|The ox, sat.\nother|The ox, sat.\n")
    good = format_textgrid({"words": WORDS, "phones": PHONES})
    for name, text, length in (("good", good, 1.2), ("other", grid, seconds)):
        write(Path(f"corpus/{name}.wav"), tone(200, length, 16_000), 16_000)
        if text is not None:
            Path(f"corpus/grids/anna/{name}.TextGrid").write_text(text)
    defaults = {"mel": MEL, "max_left_out": 1, "validation_size": 0}
    config = DataConfig(path="corpus", durations="corpus/grids", **defaults | settings)
    return {line.clip.utterance.id: line for line in VoiceCorpus(config, ModelInfo()).train}


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize(
    ("byte_order_mark", "encoding"),
    # Praat saves big-endian UTF-16 if any label is not ASCII.
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_long_and_short_textgrids_are_read(short, ending, byte_order_mark, encoding):
    tiers = {"words": [(0, 0.001, 'a "b" = 3'), (0.001, 1.2, "é")], "phones": PHONES}
    text = byte_order_mark + format_textgrid(tiers, short).rstrip() + ending
    Path("a.TextGrid").write_text(text, encoding, newline="\r\n")
    assert read_textgrid(Path("a.TextGrid")) == tiers


def test_times_with_exponents_need_the_short_format():
    tiers = {"words": [(0, 1e-05, "a"), (1e-05, 1.2, "b")]}
    assert read_textgrid(write_file("a.TextGrid", format_textgrid(tiers, short=True))) == tiers
    with pytest.raises(UserError, match="Save as short text file"):
        read_textgrid(write_file("a.TextGrid", format_textgrid(tiers)))


@pytest.mark.parametrize("short", [False, True])
def test_truncated_textgrid_is_rejected(short):
    text = format_textgrid({"phones": PHONES, "words": WORDS}, short)
    for length in range(text.index('"the"') + len('"the"'), text.index('"sat"')):
        with pytest.raises(UserError, match="is cut short"):
            read_textgrid(write_file("a.TextGrid", text[:length]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not a TextGrid"),
        (b"The ox, sat.", "is not a TextGrid"),
        (b"[1]", "is not a TextGrid"),
        (b"{}", "is not a TextGrid"),
        (b"ooBinaryFile\x08TextGrid\0\0", "contains a NUL character"),
        (format_textgrid({"words": [(0, 1.2, "é")]}).encode("latin-1"), "is not valid UTF-8"),
    ],
    ids=["empty", "plain text", "JSON array", "JSON object", "binary", "Latin-1"],
)
def test_unreadable_textgrid_is_rejected(content, message):
    with pytest.raises(UserError, match=rf"a\.TextGrid.* {message}"):
        read_textgrid(write_file("a.TextGrid", content))


def test_shards_get_the_durations_of_their_folder():
    expected = prepare_lines(format_textgrid({"words": WORDS, "phones": PHONES}))
    shards = str(write_shards("corpus", "shards"))
    config = DataConfig(path=shards, durations="corpus/grids", mel=MEL, validation_size=0)
    lines = VoiceCorpus(config, ModelInfo()).train
    assert {line.clip.utterance.id: line.durations.tolist() for line in lines} == {
        name: line.durations.tolist() for name, line in expected.items()
    }


def test_letters_take_the_times_of_their_phones():
    line = prepare_lines(None)["good"]
    #         start  t  h  e   _  o   x   ,   _  s   a   t  .  end
    expected = [10, 5, 5, 20, 0, 20, 20, 10, 0, 10, 15, 5, 0, 0]
    assert line.durations.tolist() == expected


def test_phonemes_take_the_times_of_their_phones():
    durations = prepare_lines(None, text={"phonemes": True})["good"].durations
    assert durations[durations > 0].tolist() == [10, 10, 20, 20, 10, 10, 10, 10, 15, 5]


def test_word_boundaries_align_when_the_script_differs_from_the_phones():
    sounds = [Unit(letter, index in (0, 1)) for index, letter in enumerate("가나다라마")]
    phones = [Unit("p", index in (0, 3)) for index in range(4)]
    starts, ends = transfer_times(sounds, phones, np.array([[0, 1], [1, 2], [2, 3], [3, 7.0]]))
    assert (starts.tolist(), ends.tolist()) == ([0, 3, 4, 5, 6], [3, 4, 5, 6, 7])


@pytest.mark.parametrize("seconds", [1.16, 1.187, 1.24])
@pytest.mark.parametrize("mel", [MEL, MEL | {"centered": True}, {"hop_length": 1024}])
def test_rounding_gaps_and_overlaps_are_repaired(seconds, mel):
    phones = [*PHONES[:2], (0.21, 0.4, "AH0"), (0.39, 0.6, "AA1"), *PHONES[4:]]
    line = prepare_lines(format_textgrid({"words": WORDS, "phones": phones}), seconds, mel=mel)[
        "other"
    ]
    assert line.durations.sum() == line.frames
    symbol_types = np.array(classify_symbols([START, *line.tokens, END]))
    assert (line.durations[symbol_types == 1] > 0).all()
    assert not line.durations[symbol_types == 0].any()


@pytest.mark.parametrize(
    ("tiers", "seconds", "message"),
    [
        ({}, 1.5, "covers 1.20 seconds, and the audio lasts 1.50"),
        ({}, 1.1, "covers 1.20 seconds, and the audio lasts 1.10"),
        ({"phones": PHONES[:3] + PHONES[4:]}, 1.2, "jump from 0.40 to 0.60"),
        ({"words": [(0, 1.2, "giraffe")]}, 1.2, "has different words"),
        ({"phones": []}, 1.2, "needs one tier called phones"),
        ("File type = ", 1.2, "is cut short"),
        (None, 1.2, "no files named other.TextGrid"),
    ],
)
def test_utterance_with_a_mismatched_textgrid_is_left_out(tiers, seconds, message, caplog):
    grid = tiers
    if isinstance(tiers, dict):
        grid = format_textgrid({"words": WORDS, "phones": PHONES} | tiers)
    assert list(prepare_lines(grid, seconds)) == ["good"]
    assert "metadata.csv:2: other has no usable TextGrid" in caplog.text
    assert message in caplog.text


def test_training_learns_the_textgrid_durations():
    phones = [(0, 0.1, "sil"), (0.1, 0.9, "AA1"), (0.9, 1.0, "K"), (1.0, 1.2, "")]
    Path("corpus").mkdir()
    # The audio is a constant tone, so the durations cannot be learned from it.
    write(Path("corpus/u.wav"), tone(200, 1.2, 12_800), 12_800)
    Path("corpus/u.lab").write_text("ok")
    Path("corpus/u.TextGrid").write_text(
        format_textgrid({"words": [(0.1, 1.0, "ok")], "phones": phones})
    )
    train_voice(
        "fastspeech",
        "data.path=corpus",
        "data.durations=corpus",
        "run_dir=run",
        "data.batch_size=1",
        "trainer.max_steps=100",
        "model.update.schedule.length=100",
    )
    voice = load("run")
    predicted = []
    voice._synthesizer.network.duration.register_forward_hook(
        lambda _module, _inputs, output: predicted.append(output[0].expm1())
    )
    voice.speak("ok")
    np.testing.assert_allclose(predicted[0], [10, 80, 10, 20], rtol=0.2)


def test_teacher_must_be_an_aligned_tacotron_with_the_same_frames(tones):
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
