"""Tests for readings with retakes, false starts and asides, and for the checker of single takes."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch

from lt_tts.audio.files import Sound
from lt_tts.metrics.whisper import UNFINISHED_MARK, Whisper
from lt_tts.preparing.pipeline import Pipeline
from lt_tts.preparing.speech import group_into_clips, read_spans
from lt_tts.preparing.state import ResultCache
from lt_tts.preparing.takes import TakeChecker, find_take_span
from lt_tts.text.alphabet import plain_words
from tests.preparing import readings
from tests.preparing.scripted import RATE, ScriptedModels
from tests.speech import write

FOX = "The quick brown fox jumps over the dog."
RAIN = "It rained all day, and the river rose."
KEY = "Both brothers thought the other had the key."
OWL = "An owl called twice from the barn."
TEXT = "\n".join([FOX, RAIN, KEY, OWL])
FALSE_START = "a false start"


@pytest.fixture
def models(monkeypatch):
    return ScriptedModels(monkeypatch)


def analyze(models, *scripts, text=TEXT):
    """Return the clips of recordings of the scripts. Each kept clip must say just its text."""
    files = [
        write(Path(f"{number}.wav"), models.speak(f"| {script} |").samples, RATE)
        for number, script in enumerate(scripts)
    ]
    Path("text.txt").write_text(text or "")
    cache = ResultCache(Path("cache"), Path("pending"))
    pipeline = Pipeline(cache, "whisper", "en", torch.device("cpu"))
    clips_by_file = pipeline.run({Path("text.txt") if text else None: files})
    for file, clips in clips_by_file.items():
        sounds = read_spans(file, [clip.span for clip in clips])
        for clip, sound in zip(clips, sounds, strict=True):
            assert clip.error or plain_words(clip.text) == plain_words(models.said(sound))
    return [clip for clips in clips_by_file.values() for clip in clips]


def outcomes(*arguments, **options):
    return [clip.error or clip.text for clip in analyze(*arguments, **options)]


@pytest.mark.parametrize("text", [TEXT, None], ids=["text", "no text"])
@pytest.mark.parametrize("pause", ["|", "||"])
@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([FOX, FOX, FOX], [FOX, FOX, FOX]),
        (["The quick br-", FOX], [FALSE_START, FOX]),
        (["The quick br-", "The quick brown fox ju-", "||", FOX], [FALSE_START, FOX]),
        (
            ["It rained all day,", "and the riv-", "and the river rose."],
            ["It rained all day,", FALSE_START, "and the river rose."],
        ),
    ],
    ids=["retakes", "false start", "two false starts", "last clause"],
)
def test_good_takes_are_kept_and_false_starts_are_not(models, parts, expected, pause, text):
    found = outcomes(models, f" {pause} ".join(parts), text=text)
    assert [item for item in found if item != FALSE_START] == [
        item for item in expected if item != FALSE_START
    ]
    assert (FALSE_START in found) == (FALSE_START in expected)


@pytest.mark.parametrize("text", [TEXT, None])
def test_take_with_pauses_is_not_a_false_start(models, text):
    script = f"Both brothers thought the other | had the key. | {KEY}"
    assert outcomes(models, script, text=text) == [KEY, KEY]


def test_reader_goes_back_several_sentences(models):
    order = [FOX, RAIN, KEY, FOX, RAIN, KEY, OWL]
    assert " ".join(outcomes(models, " | ".join(order))) == " ".join(order)


def test_sentence_is_saved_from_the_false_start_that_follows_it(models):
    clips = analyze(models, f"{FOX} | It rained all || {RAIN}")
    assert [(clip.text, clip.error) for clip in clips] == [
        (FOX, None),
        ("It rained all", FALSE_START),
        (RAIN, None),
    ]


@pytest.mark.parametrize("pause", ["|", "||"])
def test_aside_is_cut_out(models, pause):
    script = f" {pause} ".join(["The quick", "Sorry, let me do that again.", FOX])
    assert outcomes(models, script) == [FALSE_START, "not in the text", FOX]


@pytest.mark.parametrize("text", [TEXT, None])
def test_restart_without_a_pause_is_left_out(models, text):
    script = f"The quick brown fox jumps over {FOX} {'|' if text else '||'} Both brothers"
    [restarted, clean] = analyze(models, script, text=text and f"{FOX} Both brothers")
    assert "repeated" in restarted.error
    assert clean.error is None


@pytest.mark.parametrize("text", [TEXT, None])
def test_take_that_stops_in_its_last_word_is_a_false_start(models, text):
    # Having read the text, Whisper completes the word, so its scores do not object.
    script = "It rained all day, and the river rose./ran..."
    assert outcomes(models, f"{script} || {RAIN}", text=text) == [FALSE_START, RAIN]


@pytest.mark.parametrize(
    "script",
    [
        "It was the age of wisdom, | it was the age of foolishness.",
        "The cat, | the cow, | and a very, | very old hen.",
    ],
)
def test_parallel_phrases_are_not_a_false_start(models, script):
    assert outcomes(models, script, text=None) == [script.replace(" |", "")]


def test_false_start_before_an_aside_is_found_without_a_text(models):
    script = f"Both brothers thought the | Sorry about that. | {KEY}"
    assert outcomes(models, script, text=None)[0] == FALSE_START


def test_reading_that_breaks_off_is_left_out(models):
    assert outcomes(models, f"{FOX} | It rained") == [
        FOX,
        "it breaks off in the middle of a phrase",
    ]


@pytest.mark.parametrize("length", [1, 30])
def test_skipped_passage_is_not_in_any_clip(models, length):
    text = " ".join([FOX, *[KEY] * length, OWL])
    assert " ".join(outcomes(models, f"{FOX} | {OWL}", text=text)) == f"{FOX} {OWL}"


def test_sentence_that_the_text_repeats_is_not_a_retake(models):
    assert outcomes(models, f"{OWL} | {OWL}", text=f"{OWL} {OWL} {FOX}") == [f"{OWL} {OWL}"]


def test_recordings_may_read_any_part_of_the_text_again(models):
    whole = " || ".join([FOX, RAIN, KEY, OWL])
    found = outcomes(models, whole, f"{RAIN} || {KEY}", "It rained all day,", whole)
    assert found == [FOX, RAIN, KEY, OWL, RAIN, KEY, "It rained all day,", FOX, RAIN, KEY, OWL]


def test_misread_take_is_left_out_and_misrecognized_one_is_kept(models):
    takes = [FOX.replace("jumps", word) for word in ("jumped", "jumps/jumped")]
    misread, misrecognized = analyze(models, " | ".join(takes))
    assert misread.error == "its words do not match the text: heard 'jumped' for 'jumps'"
    assert (misread.text, misrecognized.text, misrecognized.error) == (FOX, FOX, None)


def test_doubtful_take_is_left_out_if_the_reader_corrects_it(models):
    doubtful = FOX.replace("jumps", "jumps/jump")
    assert outcomes(models, f"{doubtful} | {doubtful}") == [FOX, FOX]
    assert outcomes(models, f"{doubtful} | {FOX}") == [
        "its words do not match the text: heard 'jump' for 'jumps'",
        FOX,
    ]


@pytest.mark.parametrize("has_text", [True, False])
def test_reading_without_retakes_is_cut_only_by_its_pauses(models, has_text):
    script = " | ".join(readings.SENTENCES).replace(", ", ", | ")
    text = " ".join(readings.SENTENCES).replace("yellow", "mellow") if has_text else None
    clips = analyze(models, script, text=text)
    assert [clip.span for clip in clips] == group_into_clips(
        models.find_speech(Path("0.wav"), None)
    )
    assert sum(clip.error is not None for clip in clips) == has_text


@pytest.mark.parametrize("seed", range(5))
def test_every_sentence_of_a_stumbling_reader_is_kept(models, seed):
    generator = random.Random(seed)
    sentences = generator.sample(readings.SENTENCES, 10)
    parts = []
    for index, sentence in enumerate(sentences):
        false_start = " ".join(sentence.split()[: generator.randint(1, 6)])
        going_back = sentences[max(0, index - 2) : index + 1]
        before = [[], [false_start], [false_start, "Oh dear, once more."], [sentence], going_back]
        parts += [*generator.choice(before), sentence]
    script = " ".join(f"{part} {generator.choice(['|', '||'])}" for part in parts)
    kept = [
        clip.text for clip in analyze(models, script, text=" ".join(sentences)) if not clip.error
    ]
    for sentence in sentences:
        assert sum(text.count(sentence) for text in kept) == parts.count(sentence)
        assert all(text.count(sentence) <= 1 for text in kept)


def test_doubtful_speaker_label_is_kept_only_if_it_is_spoken(models):
    cues = [FOX, f"Remember: {RAIN}", KEY, OWL]
    text = "\n\n".join(f"00:00.000 --> 00:01.000\n{cue}" for cue in cues)
    assert outcomes(models, f"{FOX} | {RAIN} || Remember: {RAIN}", text=text) == [
        f"{FOX} {RAIN}",
        f"Remember: {RAIN}",
    ]


def test_unfinished_transcript_is_completed_from_the_segments(models, monkeypatch):
    def transcribe(_whisper, sound, language):
        words = models.transcribe(sound, language).split()
        return " ".join(words if len(words) <= 14 else [*words[:14], UNFINISHED_MARK])

    monkeypatch.setattr(Whisper, "transcribe", transcribe)
    divisible, indivisible = analyze(models, f"{FOX} | {OWL} || {KEY} {OWL}", text=None)
    assert (divisible.text, divisible.error) == (f"{FOX} {OWL}", None)
    assert indivisible.error


def check(sound, text):
    return TakeChecker("whisper", None, torch.device("cpu")).check(sound, text)


def test_ordinary_take_needs_one_pass(models):
    result = check(models.speak("|| It rained all day, | and the river rose. ||"), RAIN)
    assert (result.span, result.hypothesis, result.error) == ((1.3, 5.4), RAIN, None)
    assert len(models.transcribed) == 1


@pytest.mark.parametrize(
    "script",
    ["It rai- | {}", "It rained all day, | {}", "{} | {}", "{} | Was that fine?", "Sorry. || {}"],
)
@pytest.mark.parametrize("text", [RAIN, f"{RAIN} {OWL}"])
def test_whole_reading_is_chosen_from_a_take(models, script, text):
    sound = models.speak(f"| {script.replace('{}', text.replace('. ', '. | '))} |")
    result = check(sound, text)
    start, end = (round(seconds * RATE) for seconds in result.span)
    assert (models.said(Sound(sound.samples[start:end], RATE)), result.error) == (text, None)


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("||", "no speech was heard"),
        ("| It costs fifty dollars in town. |", "heard 'fifty' for '15'"),
        ("| It costs 15 dollars |", "did not hear 'in town'"),
        ("| It costs 15 dollars in to- | dollars in town. |", "read twice"),
        ("It costs 15 dollars in town. |", "its start is cut off"),
        ("| It costs 15 dollars in town.", "its end is cut off"),
        (f"| {' '.join(readings.SENTENCES[:6])} |", "longer than 20 seconds"),
    ],
)
def test_bad_take_gets_its_reason(models, script, error):
    assert error in check(models.speak(script), "It costs 15 dollars in town.").error


@pytest.mark.slow
def test_take_is_trimmed_of_silence_and_key_clicks():
    rate = readings.RATE
    samples = np.pad(readings.load_samples(2), rate)
    start, end = find_take_span(Sound(samples, rate))
    assert 0.7 < start < 1.1
    assert 0.7 < len(samples) / rate - end < 1.2

    click = np.random.default_rng(0).normal(0, 0.3, 300) * np.linspace(1, 0, 300)
    times = [0.1, start + 0.03, end - 0.05, end + 0.6]
    for time in times:
        samples[round(time * rate) :][:300] += click
    trimmed = find_take_span(Sound(samples, rate))
    assert times[1] + 300 / rate < trimmed[0] < start + 0.2
    assert end - 0.2 < trimmed[1] < times[2]
    assert find_take_span(Sound(samples[: rate // 2], rate)) is None
    assert find_take_span(Sound(samples[:0], rate)) is None
