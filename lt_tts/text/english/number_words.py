"""Converting strings of digits to English words."""

_UNITS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
]
_TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_SCALES = [
    (10**18, "quintillion"),
    (10**15, "quadrillion"),
    (10**12, "trillion"),
    (10**9, "billion"),
    (10**6, "million"),
    (1000, "thousand"),
    (100, "hundred"),
]
_IRREGULAR_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
# A longer number is read digit by digit. Commas show that it is an amount, and so raise the limit.
_MAX_DIGITS = 15
_MAX_GROUPED_DIGITS = 21


def digit_by_digit(digits: str) -> str:
    """Read each digit by itself: "007" is "zero zero seven"."""
    return " ".join(_UNITS[int(digit)] for digit in digits)


def cardinal(digits: str) -> str:
    """Read a whole number, which may have commas: "1,200" is "one thousand two hundred".

    A number that is very long or starts with a zero is a code, and is read digit by digit.
    """
    max_digits = _MAX_GROUPED_DIGITS if "," in digits else _MAX_DIGITS
    digits = digits.replace(",", "")
    if len(digits) > max_digits or digits.startswith("0"):
        return digit_by_digit(digits)
    number = int(digits)
    for size, name in _SCALES:
        if number >= size:
            count, remainder = divmod(number, size)
            words = f"{cardinal(str(count))} {name}"
            if remainder:
                words += " " + cardinal(f"{remainder:,}")
            return words
    if number < 20:
        return _UNITS[number]
    tens, units = divmod(number, 10)
    return f"{_TENS[tens]} {_UNITS[units]}" if units else _TENS[tens]


def decimal(number: str) -> str:
    """Read a number that may have a decimal point: "3.14" is "three point one four"."""
    whole, *fractions = number.split(".")
    # A number with several points is a version, whose parts are whole numbers.
    read = digit_by_digit if len(fractions) == 1 else cardinal
    return " point ".join([cardinal(whole) if whole else "", *map(read, fractions)]).strip()


def ordinal(digits: str) -> str:
    """Read a whole number as an ordinal: "21" is "twenty first"."""
    *first, last = cardinal(digits.lstrip("0") or "0").split()
    regular = last[:-1] + "ieth" if last.endswith("y") else last + "th"
    return " ".join([*first, _IRREGULAR_ORDINALS.get(last, regular)])


def two_digits(digits: str) -> str:
    """Read the minutes of a time or the end of a year: "05" is "oh five"."""
    return f"oh {cardinal(digits[1])}" if digits[0] == "0" else cardinal(digits)


def year(digits: str) -> str:
    """Read a year of two to four digits: "1905" is "nineteen oh five"."""
    if len(digits) == 2:
        return two_digits(digits)
    if len(digits) == 4 and digits[1:3] == "00":  # As in "two thousand five".
        return cardinal(digits)
    century = digits[:-2]
    rest = digits[-2:]
    return f"{cardinal(century)} {'hundred' if rest == '00' else two_digits(rest)}"


def plural(words: str) -> str:
    """Return the plural of a number's words: "nineteen ninety" becomes "nineteen nineties"."""
    if words.endswith("y"):
        return words[:-1] + "ies"
    if words.endswith("x"):
        return words + "es"
    return words + "s"


def roman_to_digits(numeral: str) -> str:
    """Convert a Roman numeral to digits."""
    values = [_ROMAN_VALUES[letter] for letter in numeral]
    pairs = zip(values, [*values[1:], 0], strict=True)
    return str(sum(-value if value < following else value for value, following in pairs))
