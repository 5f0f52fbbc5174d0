"""Tests that normalization changes neither a word nor the value of a number."""

from dataclasses import replace

import pytest

from lt_tts import UserError, load
from lt_tts.artifacts.models import find_model
from lt_tts.inference import Voice
from lt_tts.text.tokenizer import Tokenizer
from tests.text.test_frontend import frontend, read

ENGLISH = Tokenizer(language="en-us")


@pytest.mark.parametrize(
    "case",
    [
        "10 000 or 1\u202f250\u202f000 => ten thousand or one million two hundred fifty thousand",
        "12 500 people => twelve thousand five hundred people",
        "-1 200 m => minus one thousand two hundred meters",
        "On May 5 300 men came => On May fifth three hundred men came",
        "call 555 123 000 => call five five five, one two three, zero zero zero",
        "1.000.000 or 1'500 => one million or one thousand five hundred",
        "10.100.200.5 => one zero dot one zero zero dot two zero zero dot five",
        "₹1,50,000 => one hundred fifty thousand rupees",
        "€1.000,50 or 3,50 € => one thousand euros and fifty cents or three euros and fifty cents",
        "1,5 km on days 1,5 => one point five kilometers on days one,five",
        "5\u22123, x \u2212 y => five minus three, x minus y",
        "1914\u22121918, well\u2212known => nineteen fourteen to nineteen eighteen, well-known",
        "(-1,-2) => (minus one,minus two)",
        "100m sprints, 5m users => one hundred meters sprints, five million users",
        "Q4 10 times, Q4 '10 => Q four ten times, the fourth quarter of ten",
        "₽500, 20 ₺, CA$5 => five hundred rubles, twenty lira, five Canadian dollars",
        "C++, Part XL => C plus plus, Part forty",
        "5‰, 5 Ω, №5 => five per mille, five ohms, number five",
        "π ≠ √2, Δt, λ, λόγος => pi is not equal to the square root of two, delta t, lambda, λόγος",
    ],
)
def test_numbers_and_signs_keep_their_value(case):
    written, spoken = case.split(" => ")
    assert ENGLISH.normalize(written) == spoken


@pytest.mark.parametrize(
    "case",
    [
        "He said no. 5 of us left. => He said no. Five of us left.",
        "It is no. 20 men agreed. => It is no. Twenty men agreed.",
        "I met Max. 3 came. Wait a sec. 2 left. => I met Max. Three came. Wait a sec. Two left.",
        "ranked no. 1, max. 5 people => ranked number one, maximum five people",
        "from Sun Tzu to Thu Nguyen => from Sun Tzu to Thu Nguyen",
        "on Sun, or Tue Jan 5 => on Sunday, or Tuesday January fifth",
        "sing Ave Maria on Fifth Ave => sing Ave Maria on Fifth Avenue",
        "Co and Sr, or Lee Sr => Co and Sr, or Lee Senior",
        "VS Code, CF, MR imaging, MR LEE => VS Code, CF, MR imaging, Mister Lee",
        "type CD, class XL, Chapter XL => type CD, class XL, Chapter forty",
    ],
)
def test_words_are_not_mistaken_for_abbreviations(case):
    written, spoken = case.split(" => ")
    assert ENGLISH.normalize(written) == spoken


@pytest.mark.parametrize(
    ("language", "written", "equivalent"),
    [
        ("cs", "10 000", "10000"),
        ("fr", "5\u22123", "5 moins 3"),
        ("fi", "10⁶", "10 potenssiin 6"),
        ("de", "20°", "20 Grad"),
    ],
)
def test_other_languages_keep_number_values(language, written, equivalent, caplog):
    reader = frontend(f"{equivalent} a", language=language, phonemes=True)
    assert read(reader, written) == read(reader, equivalent)
    assert not caplog.text


def test_unreadable_number_is_rejected_before_first_sentence():
    reader = frontend("Es war 19 mal so.", language=None)
    with pytest.raises(UserError, match=r"digits of: 1997, 2,5\. Write"):
        next(reader.read("Es war so.\n\nEs war 1997, 91 oder 2,5 mal so."))
    assert read(reader.with_lexicon({"7": "so"}), "91 mal 7") == ["91 mal so"]


@pytest.mark.parametrize(
    ("source", "date"), [("en_GB-cori-high", "the third of May"), ("en_US-john", "March fifth")]
)
def test_voice_locale_decides_date_order(source, date, voices):
    path = voices("conv_voice")
    info = find_model(path).info
    text = frontend(language="en").to_header()
    info = replace(info, text=text, imported_from=f"piper:{source}")
    voice = Voice(load(path)._synthesizer, info, path, None)
    assert next(voice.frontend.read("3/5/2024")).text.startswith(date)
