"""Tests for the steps of `prepare`: alignment, cutting, and reading transcripts."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lt_tts.preparing.speech import MAX_CLIP_SECONDS, group_into_clips, read_spans
from lt_tts.preparing.transcript import Aligner, read_transcript
from tests.cli.commands import command
from tests.speech import speech, write

BOOK = """CHAPTER ONE
It was the best of times, it was the worst of times. Nobody read this sentence aloud.
Mr. Lorry paid $5 in 1775--a fortune. "Recalled to life," said he.
A Heading
The mail toiled up the hill; the horses stopped three times."""


def align(*hypotheses, text=BOOK, language="en"):
    """Return the text that is matched with each hypothesis, or None if the match is unreliable."""
    matches = Aligner(text, language).align(hypotheses)
    return [match.text if match.is_reliable else None for match in matches]


def test_alignment_skips_unread_lines_and_corrects_misrecognized_words():
    assert align(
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
    "hypothesis",
    ["Sorry, let me find my glasses.", "It was the best, it was the worst of times.", ""],
)
def test_mismatched_clip_is_rejected_but_its_neighbor_is_kept(hypothesis):
    last = "Nobody read this sentence aloud."
    assert align(hypothesis, last) == [None, last]


def test_alignment_of_text_without_spaces():
    text = "今天天气很好。我们去公园散步吧。"
    assert align("今天天汽很好", "我们去公园散步吧", text=text, language="zh") == [
        text[:7],
        text[7:],
    ]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.floats(0.2, 2), st.floats(0.1, 15)), max_size=30))
def test_clips_contain_all_speech_and_end_in_pauses(lengths):
    segments = np.cumsum(lengths).reshape(-1, 2).tolist()
    clips = group_into_clips(segments)
    for start, end in segments:
        assert sum(clip_start <= start and end <= clip_end for clip_start, clip_end in clips) == 1
    assert all(clip[1] <= next_clip[0] + 0.002 for clip, next_clip in pairwise(clips))
    assert all(end - start <= MAX_CLIP_SECONDS + 0.41 for start, end in clips)


def test_read_spans_returns_the_exact_samples():
    samples = np.tile(speech(), 20)
    path = write(Path("a.wav"), samples, 20_000)
    spans = [(0.5, 1), (1, 30), (60, 61)]
    for (start, end), sound in zip(spans, read_spans(path, spans), strict=True):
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
def test_only_spoken_words_are_read_from_subtitles(name, content):
    Path(name).write_bytes(content.replace("\n", "\r\n").encode("utf-16"))
    assert read_transcript(Path(name)) == "Tom & I\n1984"


def test_other_commands_point_to_prepare():
    write(Path("talk/a.wav"), np.tile(speech(), 12))
    Path("talk/a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    assert "There is no text" in command("check", "talk").out
    for path in ("talk", "talk/a.wav", "talk/a.srt"):
        for recipe in ("experiment=clone", "model=conv_voice"):
            result = command("train", recipe, f"data.path={path}", "logger=none", status=2)
            assert "lt-tts prepare" in result.err
    assert "already holds" in command("prepare", "talk/a.wav", "-o", "talk", status=2).err
