from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lt_tts.preparing.speech import LONGEST_CLIP, clips_of, cut
from lt_tts.preparing.transcript import Aligner, read_transcript
from tests.cli.commands import command
from tests.speech import speech, write

BOOK = """CHAPTER ONE
It was the best of times, it was the worst of times. Nobody read this sentence aloud.
Mr. Lorry paid $5 in 1775--a fortune. "Recalled to life," said he.
A Heading
The mail toiled up the hill; the horses stopped three times."""


def aligned(*heard, text=BOOK, language="en"):
    return [m.text if m.is_sound else None for m in Aligner(text, language).align(heard)]


def test_unread_lines_are_passed_over_and_misheard_words_are_mended():
    assert aligned(
        "It was the best of times.",
        "He was the worst of time",
        "Mister Laurie paid five dollars in 1775, a fortune.",
        "We called to life, said he. The male toiled up the hill,",
        "the horses stopped 3 times",
    ) == [
        "It was the best of times,",
        "it was the worst of times.",
        "Mr. Lorry paid $5 in 1775--a fortune.",
        '"Recalled to life," said he. The mail toiled up the hill;',
        "the horses stopped three times.",
    ]


@pytest.mark.parametrize(
    "heard",
    ["Sorry, let me find my glasses.", "It was the best, it was the worst of times.", ""],
)
def test_a_clip_with_other_words_is_refused_and_its_neighbour_is_not(heard):
    last = "Nobody read this sentence aloud."
    assert aligned(heard, last) == [None, last]


def test_text_without_spaces():
    text = "今天天气很好。我们去公园散步吧。"
    assert aligned("今天天汽很好", "我们去公园散步吧", text=text, language="zh") == [
        text[:7],
        text[7:],
    ]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.floats(0.2, 2), st.floats(0.1, 15)), max_size=30))
def test_clips_hold_all_the_speech_and_end_in_pauses(lengths):
    stretches = np.cumsum(lengths).reshape(-1, 2).tolist()
    clips = clips_of(stretches)
    assert all(sum(a <= start and end <= b for a, b in clips) == 1 for start, end in stretches)
    assert all(one[1] <= other[0] + 0.002 for one, other in pairwise(clips))
    assert all(end - start <= LONGEST_CLIP + 0.41 for start, end in clips)


def test_cutting_gives_the_files_own_samples():
    samples = np.tile(speech(), 20)
    path, spans = write(Path("a.wav"), samples, 20_000), [(0.5, 1), (1, 30), (60, 61)]
    for (start, end), sound in zip(spans, cut(path, spans), strict=True):
        assert np.array_equal(sound.samples, samples[round(start * 20_000) : end * 20_000])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:02,000\n<i>Tom & I</i>\n\n"
            "2\n00:00:02,000 --> 00:00:03,000\n[Music]\n1984\n",
        ),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE hi\n\nintro\n00:01.000 --> 00:02.000 align:start\n<v Al>Tom &amp; I\n\n"
            "NOTE no\n\nb\n00:02.000 --> 00:03.000\nTom &amp; I\n<00:02.500><c>1984</c>\n",
        ),
        ("a.txt", "Tom & I\n\n1984"),
    ],
)
def test_subtitles_give_their_words(name, content):
    Path(name).write_bytes(content.replace("\n", "\r\n").encode("utf-16"))
    assert read_transcript(Path(name)) == "Tom & I\n1984"


def test_other_commands_point_to_prepare():
    write(Path("talk/a.wav"), np.tile(speech(), 12))
    Path("talk/a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    assert "There is no text" in command("check", "talk").out
    for path in ("talk", "talk/a.wav", "talk/a.srt"):
        for recipe in ("experiment=clone", "model=conv_voice"):
            assert (
                "lt-tts prepare"
                in command("train", recipe, f"data.path={path}", "logger=none", status=2).err
            )
    assert "already holds" in command("prepare", "talk/a.wav", "-o", "talk", status=2).err
