"""Tests of what SSML's tags and a loudness do to a voice's audio."""

from dataclasses import replace

import numpy as np
import pyloudnorm
import pytest

from lt_tts import UserError, load
from tests.voices import RATE, recognize_tones


@pytest.fixture
def voice(voices):
    return load(voices("conv_voice"))


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


@pytest.mark.parametrize("speed", [1, 2])
def test_breaks_last_as_long_as_they_say_at_any_speed(voice, speed):
    first, second = (voice.speak(text, speaker="low", speed=speed) for text in ("abc", "de"))
    text = '<break time="0.5s"/>abc<break time="2s"/>de<break time="250ms"/>'
    expected = np.concatenate([silence(0.5), first, silence(2), second, silence(0.25)])
    np.testing.assert_array_equal(voice.speak(text, speaker="low", speed=speed), expected)


def test_voice_and_prosody_equal_the_speaker_and_speed_options(voice):
    text = 'abc <voice name="high">de <prosody rate="50%">cab</prosody></voice> bad'
    parts = [("abc", "low", 1.5), ("de", "high", 1.5), ("cab", "high", 0.75), ("bad", "low", 1.5)]
    expected = [voice.speak(words, speaker=name, speed=speed) for words, name, speed in parts]
    actual = voice.speak(text, speaker="low", speed=1.5)
    np.testing.assert_array_equal(actual, np.concatenate(expected))


def test_another_voice_is_converted_to_the_main_voices_sample_rate(voice, voices):
    main = load(voices("conv_voice"))
    main.sample_rate = 2 * RATE
    main.use_voices(lambda name: (voice, "high"))
    audio = main.speak('<voice name="other">abc de</voice>', speaker="low")
    assert len(audio) == 2 * len(voice.speak("abc de", speaker="high"))
    assert recognize_tones(audio[::2]) == "abcde"


@pytest.mark.parametrize(
    ("tagged", "message"),
    [
        ('<voice name="hihg">de</voice>', "not a speaker of this voice.*high"),
        ('<prosody rate="10%">de</prosody>', "<prosody> around 'de'.*from 0.25 to 4"),
    ],
)
def test_a_mistake_late_in_the_text_is_found_before_any_audio(voice, tagged, message):
    with pytest.raises(UserError, match=message):
        voice.stream(f"abc\n\nabc\n\n{tagged}", speaker="low")


def test_loudness_changes_only_the_level(voice):
    text = "abc de\n\ncab dab"
    leveled = voice.speak(text, speaker="low", loudness=-20)
    assert len(leveled) == len(voice.speak(text, speaker="low"))
    assert recognize_tones(leveled) == "abcdecabdab"
    assert pyloudnorm.Meter(RATE).integrated_loudness(leveled) == pytest.approx(-20, abs=1)


def test_slow_speech_is_split_into_shorter_sentences(voice):
    voice.frontend = replace(voice.frontend, longest=300)
    text = "abc " * 70
    assert len(list(voice.read(text))) == 1
    assert max(len(sentence.text) for sentence in voice.read(text, speed=0.25)) <= 75
