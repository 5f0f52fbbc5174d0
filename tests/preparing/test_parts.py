"""Tests for the steps of `prepare`: alignment, cutting, and reading transcripts."""

import random
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lt_tts.preparing.alignment import Aligner
from lt_tts.preparing.comparison import find_misreading, is_close
from lt_tts.preparing.speech import MAX_CLIP_SECONDS, SpanReader, group_into_clips, read_spans
from lt_tts.preparing.transcript import read_transcript
from lt_tts.preparing.words import Words
from tests.cli.commands import command
from tests.preparing.readings import SENTENCES, score_against
from tests.speech import speech, write

BOOK = """CHAPTER ONE
It was the best of times, it was the worst of times. Nobody read this sentence aloud.
Mr. Lorry paid $5 in 1775--a fortune. "Recalled to life," said he.
A Heading
The mail toiled up the hill; the horses stopped three times."""


def align(*hypotheses, text=BOOK, language="en"):
    """Return the text that is matched with each hypothesis, or None if the match is unreliable."""
    words = Words(text, language)
    passages = [words.quote(match.indices) for match in Aligner(words).align(hypotheses)]
    return [
        passage if passage and is_close(hypothesis, passage, language) else None
        for hypothesis, passage in zip(hypotheses, passages, strict=True)
    ]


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


@pytest.mark.slow
def test_work_for_a_clip_does_not_grow_with_the_book(monkeypatch):
    vocabulary = " ".join(SENTENCES).lower().replace(".", "").replace(",", "").split()
    vocabulary = [word for word in vocabulary if word.isalpha()]
    compute_cost = Aligner._compute_cost
    calls = []
    monkeypatch.setattr(
        Aligner, "_compute_cost", lambda *arguments: calls.append(1) or compute_cost(*arguments)
    )
    counts = []
    for length in (100, 5000):
        generator = random.Random(0)
        book = [" ".join(generator.choices(vocabulary, k=10)) + "." for _ in range(length)]
        read = generator.choices(book, k=20)
        calls.clear()
        assert align(*read, text=" ".join(book)) == read
        counts.append(len(calls))
    assert counts[1] < 2 * counts[0]


def compare(heard, text, said=None, language="en"):
    """Return the misreading that is found. Whisper's scores favor `said`, by default the text."""
    return find_misreading(
        heard, text, language, lambda texts, _: score_against(said or text, texts)
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1884", "eighteen eighty-four"),
        ("1884", "one thousand eight hundred and eighty-four"),
        ("1905", "nineteen oh five"),
        ("2012", "two thousand and twelve"),
        ("1,500", "fifteen hundred"),
        ("one thousand five hundred", "fifteen hundred"),
        ("100", "a hundred"),
        ("120,000", "a hundred and twenty thousand"),
        ("$15", "fifteen dollars"),
        ("$5 million", "5 million dollars"),
        ("2.5 million", "two point five million"),
        ("15%", "15 per cent"),
        ("3:30", "three thirty"),
        ("3.30", "3:30"),
        ("1.05", "one point oh five"),
        ("May 21", "May 21st"),
        ("Henry VIII", "Henry the 8th"),
        ("the 1880s", "the eighteen eighties"),
        ("101", "one oh one"),
    ],
)
def test_numbers_agree_however_they_are_written(first, second):
    for heard, text in ((first, second), (second, first)):
        heard, text = (f"It was {number} at last." for number in (heard, text))
        assert compare(heard, text, said=heard) is None


@pytest.mark.parametrize(
    ("heard", "text", "language"),
    [
        ("1984", "1884", "en"),
        ("fifty", "15", "en"),
        ("$50", "15 dollars", "en"),
        ("60", "sixteen", "en"),
        ("1,500", "15,000", "en"),
        ("1.5", "15", "en"),
        ("twenty-one", "twenty-two", "en"),
        ("4th", "5th", "en"),
        ("can't", "can", "en"),
        ("not", "now", "en"),
        ("1984", "1884", "de"),
    ],
)
def test_other_number_or_negation_is_rejected_even_if_whisper_is_unsure(heard, text, language):
    sentences = [f"So we {words} go to the old town." for words in (heard, text)]
    assert compare(*sentences, language=language) == (
        f"its words do not match the text: heard '{heard}' for '{text}'"
    )


@pytest.mark.parametrize(
    ("heard", "text", "difference"),
    [
        ("We recognize it.", "We recognizing it.", "heard 'recognize' for 'recognizing'"),
        ("She walked to town.", "He walked to town.", "heard 'She' for 'He'"),
        ("It is so very cold.", "It is very cold.", "heard an extra 'so'"),
        ("It is very cold.", "It is so very cold.", "did not hear 'so'"),
        ("They 8 two pies.", "They ate two pies.", "heard '8' for 'ate'"),
        ("I went two town.", "I went to town.", "heard 'two' for 'to'"),
    ],
)
def test_scores_tell_a_small_misreading_from_an_error_of_whisper(heard, text, difference):
    assert compare(heard, text, said=heard).endswith(difference)
    assert compare(heard, text, said=text) is None


@pytest.mark.parametrize("words", ["me", "of me"])
def test_misread_word_is_found_beside_a_misspelled_name(words):
    heard, text = "Ask Laurie or me about the mail.", f"Ask Lorry {words} about the mail."
    assert compare(heard, text, said="Ask Lorry or me about the mail.")


def test_scores_decide_about_a_spelled_number_in_another_language():
    heard, text = "Es kostet 15 Euro.", "Es kostet fünfzehn Euro."
    assert compare(heard, text, said=text, language="de") is None
    assert compare(heard, text, said=heard, language="de")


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


def test_span_reader_reads_in_any_order():
    samples = np.tile(speech(), 5)
    paths = {sign: write(Path(f"{sign}.wav"), sign * samples, 20_000) for sign in (1, -1)}
    with closing(SpanReader()) as reader:
        for sign, start, end in [(1, 1, 9), (1, 1, 2), (1, 5, 6), (1, 0, 1), (-1, 0, 1), (1, 2, 3)]:
            sound = reader.read(paths[sign], (start, end))
            assert np.array_equal(sound.samples, sign * samples[start * 20_000 : end * 20_000])


@pytest.mark.parametrize("separator", ["\n\n", "\n"])
@pytest.mark.parametrize(
    ("cues", "lines"),
    [
        (["Ann: Hello.", "Bob: Good day."], ["Hello.", "Good day."]),
        (
            ["Dr. Lee: Sit.", "Now.", "And", "wait.", "Dr. Lee: So."],
            ["Sit.", "Now.", "And", "wait.", "So."],
        ),
        (["SPEAKER_00: Hello.", "[SPEAKER_01]: Bye."], ["Hello.", "Bye."]),
        (["- ANN: Hello.\n- Bye.", ">> Yes."], ["Hello.", "Bye.", "Yes."]),
        (["Well (laughs) no.", "(a door slams in the hall)"], ["Well no."]),
        (["He left (as we all knew he would)."], ["He left (as we all knew he would)."]),
        (["WE NEED ONE THING: TIME."], ["WE NEED ONE THING: TIME."]),
        (["He said: go.", "He said: stay."], ["He said: go.", "He said: stay."]),
        (["Remember: smile.", "At 10:30."], ["Remember:", "smile.", "At 10:30."]),
        (["No.", "No."], ["No.", "No."]),
        (["It was in", "1984", "[Music]", "2"], ["It was in", "1984", "2"]),
        ([" \nOh", "Oh", "Oh\nno", "no", "no\nno", "no", "no\nway"], ["Oh", "no", "no", "way"]),
    ],
)
def test_subtitles_give_the_spoken_words(cues, lines, separator):
    blocks = [
        f"{number}\n00:00:0{number},000 --> 00:00:0{number},900\n{cue}"
        for number, cue in enumerate(cues, start=1)
    ]
    Path("a.srt").write_text(separator.join(blocks))
    assert read_transcript(Path("a.srt")).split("\n") == lines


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
