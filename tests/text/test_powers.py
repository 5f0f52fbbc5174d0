"""Tests of reading exponents, units and footnote marks."""

import pytest

from lt_tts.text.tokenizer import Tokenizer

ENGLISH = Tokenizer(language="en-us")


def assert_normalizes(case):
    """Check a case of the form "written => spoken"."""
    written, spoken = case.split(" => ")
    assert ENGLISH.normalize(written) == spoken


@pytest.mark.parametrize(
    "case",
    [
        "Smoke is 6 µg/m³. => Smoke is six micrograms per cubic meter.",
        "640 W/m² => six hundred forty watts per square meter",
        "5 g/cm3 => five grams per cubic centimeter",
        "5 kg / m^3 => five kilograms per cubic meter",
        "9.8 m/s² => nine point eight meters per second squared",
        "9 kWh/m²/yr => nine kilowatt hours per square meter per year",
        "5 KM² => five square kilometers",
        "5 m³/h => five cubic meters per hour",
        "$20/ft² => twenty dollars per square foot",
        "$5/sq ft, $4 per m² => five dollars per square foot, four dollars per square meter",
        "$4 per sq. ft. today => four dollars per square foot today",
        "30 people/km² => thirty people per square kilometer",
        "in µg/m³ or in km² => in micrograms per cubic meter or in square kilometers",
        "5 in², 5 ft.², 1/2 m² => five square inches, five square feet, one half square meter",
        "3 m s⁻¹, 5 kg·m⁻³ => three meters per second, five kilograms per cubic meter",
    ],
)
def test_units_keep_their_powers(case):
    assert_normalizes(case)


@pytest.mark.parametrize(
    "case",
    [
        "3\u00d710⁸ m/s => three times ten to the power of eight meters per second",
        "10⁻³, 10^(-3) => ten to the power of minus three, ten to the power of minus three",
        "1.5e-3 => one point five times ten to the power of minus three",
        "2ⁿ, 2^0.5 => two to the power of n, two to the power of zero point five",
        "mass^2, mc², (a+b)³ => mass squared, mc squared, (a plus b) cubed",
        "m² + 100², sin²x => m squared plus one hundred squared, sin squared x",
        "Ca²⁺, H₂O, 2ⁿᵈ, seat 4E2 => Ca two plus, H two O, second, seat four E two",
    ],
)
def test_exponents_are_read(case):
    assert_normalizes(case)


@pytest.mark.parametrize(
    "case",
    [
        "She owed 200.² The barn was new.[4] => She owed two hundred. The barn was new.",
        'Nobody knew,¹ or cared²⁻⁴ about it.² "Go."⁵ => Nobody knew, or cared about it. "Go."',
        "In 1984² it cost $9³ more => In nineteen eighty four it cost nine dollars more",
        "About 50%³ of 5 kg¹ fell.† => About fifty percent of five kilograms fell.",
        "It is 5 m².³ Go (see Lee)⁴. => It is five square meters. Go (see Lee).",
        "It was 100.[2][3, 4] Then => It was one hundred. Then",
        "Print items[3], as in [5]. => Print items(three), as in (five).",
    ],
)
def test_footnote_marks_are_not_read(case):
    assert_normalizes(case)


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("de", "Er zahlte 100.² Dann 10⁶.", "Er zahlte 100. Dann 10 hoch 6."),
        ("fr", "10⁻³", "10 puissance moins 3"),
        ("pl", "-5", "minus 5"),
        ("tr", "-5", "eksi 5"),
    ],
)
def test_other_languages_keep_signs_and_drop_footnote_marks(language, written, spoken):
    assert Tokenizer(language=language, phonemes=True).normalize(written) == spoken
