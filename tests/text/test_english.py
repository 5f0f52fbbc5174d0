"""Tests of English text normalization."""

import random
import re

import pytest

from lt_tts.text.english import is_english
from lt_tts.text.english.number_words import cardinal
from lt_tts.text.tokenizer import Tokenizer

ENGLISH = Tokenizer(language="en-us")


@pytest.mark.parametrize(
    "case",
    [
        "0, 13, 40, 105 => zero, thirteen, forty, one hundred five",
        "1,000,001 => one million one",
        "1,2,3 => one,two,three",
        "3.14 or .5 => three point one four or point five",
        "-5°C => minus five degrees Celsius",
        "pages 10-20 => pages ten to twenty",
        "agent 007 => agent zero zero seven",
        "21st, 12th, 100th => twenty first, twelfth, one hundredth",
        "2 1/2 and ¾ => two and a half and three quarters",
        "50% of 1 km, 3 ft. tall => fifty percent of one kilometer, three feet tall",
        "B52 => B fifty two",
        "$3.50 => three dollars and fifty cents",
        "$1, $0.01, $0, $2.00 => one dollar, one cent, zero dollars, two dollars",
        "£1.5 => one pound and fifty pence",
        "It was 20€. => It was twenty euros.",
        "$2.5 million, $5k => two point five million dollars, five thousand dollars",
        "$1,200. => one thousand two hundred dollars.",
        "1900, 1905, 1984 => nineteen hundred, nineteen oh five, nineteen eighty four",
        "2005, 2010, 1,984 => two thousand five, twenty ten, one thousand nine hundred eighty four",
        "the 1990s, the '80s => the nineteen nineties, the eighties",
        "2024-03-05 => March fifth, twenty twenty four",
        "3/5/2024 => March fifth, twenty twenty four",
        "25/12/1999 => the twenty fifth of December nineteen ninety nine",
        "Jan. 5, 1999 => January fifth, nineteen ninety nine",
        "on 22 May 2001 => on the twenty second of May two thousand one",
        "the 3rd of June => the third of June",
        "Sept. 1905 => September nineteen oh five",
        "It was May. 5 men came. => It was May. Five men came.",
        "3:00, 14:05 => three o'clock, fourteen oh five",
        "at 10:30 a.m. sharp, or 7pm. => at ten thirty A-M sharp, or seven P-M.",
        "555-0123 => five five five, zero one two three",
        "Dr. Lee met Mr Li and Mrs. Wu. => Doctor Lee met Mister Li and Missus Wu.",
        "on Baker St. near St. Paul => on Baker Street near Saint Paul",
        "Smith & Co. Then No. 5, but no. => Smith and Company. Then number five, but no.",
        "pens, etc. and, e.g., ink => pens, et cetera and, for example, ink",
        "the U.S. Army of J. Doe => the U-S Army of J Doe",
        "I am a general. So did I. Yes. => I am a general. So did I. Yes.",
    ],
)
def test_text_is_verbalized(case):
    written, spoken = case.split(" => ")
    assert ENGLISH.normalize(written) == spoken


def test_british_voice_reads_day_first_when_possible():
    spoken = Tokenizer(language="en-gb-x-rp").normalize("3/5/2024 or 12/25/1999")
    expected = "the third of May twenty twenty four or December twenty fifth, nineteen ninety nine"
    assert spoken == expected


def test_number_words_add_up_to_their_number():
    small = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
    values = {word: n for n, word in enumerate(small.split())}
    values |= {"fifteen": 15, "sixteen": 16, "seventeen": 17, "eighteen": 18, "nineteen": 19}
    tens = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
    values |= {word: 20 + 10 * n for n, word in enumerate(tens)}
    scales = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
    rng = random.Random(0)
    large_numbers = [rng.randrange(10 ** (n % 15 + 1)) for n in range(900)]
    for number in [*range(1200), *large_numbers]:
        total = 0
        group = 0
        for word in cardinal(str(number)).split():
            if word in scales:
                total += group * scales[word]
                group = 0
            elif word == "hundred":
                group *= 100
            else:
                group += values[word]
        assert total + group == number


def test_no_digit_remains_in_random_text():
    rng = random.Random(0)
    parts = [*"0012359.,:/-$%# ", "st", "s", "May ", "pm", "km", "1999", "St.", "9" * 30, "\u0663"]
    for _ in range(5000):
        text = "".join(rng.choices(parts, k=rng.randint(1, 9)))
        assert not re.search(r"\d", ENGLISH.normalize(text)), text


def test_other_languages_keep_their_digits():
    assert Tokenizer(language="de").normalize("Dr. Weiß hat 3 €.") == "Dr. Weiß hat 3 €."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The ferry left before sunrise, with six bicycles on deck.", True),
        ("zero one two", True),
        ("Die Fähre war vor Sonnenaufgang weg, und was an Bord war, ist nass.", False),
        ("De boot was in de haven, of is hij al weg? We had over tijd.", False),
        ("Паром ушёл до рассвета.", False),
    ],
)
def test_english_is_detected(text, expected):
    assert is_english([text]) == expected
