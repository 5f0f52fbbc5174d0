"""Strings of digits as English words."""

_UNITS = [
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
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
_MOST_DIGITS, _MOST_GROUPED_DIGITS = 15, 21


def one_by_one(digits: str) -> str:
    return " ".join(_UNITS[int(digit)] for digit in digits)


def cardinal(digits: str) -> str:
    """Commas are passed over. A code, known by a leading zero or its length, is read out."""
    most, digits = _MOST_GROUPED_DIGITS if "," in digits else _MOST_DIGITS, digits.replace(",", "")
    if len(digits) > most or digits.startswith("0"):
        return one_by_one(digits)
    number = int(digits)
    for size, name in _SCALES:
        if number >= size:
            many, rest = divmod(number, size)
            return f"{cardinal(str(many))} {name}" + (f" {cardinal(f'{rest:,}')}" if rest else "")
    if number < 20:
        return _UNITS[number]
    return _TENS[number // 10] + (f" {_UNITS[number % 10]}" if number % 10 else "")


def decimal(number: str) -> str:
    whole, *fractions = number.split(".")
    read = one_by_one if len(fractions) == 1 else cardinal  # several points make a version
    return " point ".join([cardinal(whole) if whole else "", *map(read, fractions)]).strip()


def ordinal(digits: str) -> str:
    *first, last = cardinal(digits.lstrip("0") or "0").split()
    regular = last[:-1] + "ieth" if last.endswith("y") else last + "th"
    return " ".join([*first, _IRREGULAR_ORDINALS.get(last, regular)])


def two_digits(digits: str) -> str:
    """As the minutes of a time, or the end of a year."""
    return f"oh {cardinal(digits[1])}" if digits[0] == "0" else cardinal(digits)


def year(digits: str) -> str:
    if len(digits) == 2:
        return two_digits(digits)
    if len(digits) == 3:
        return (
            f"{cardinal(digits[0])} {'hundred' if digits[1:] == '00' else two_digits(digits[1:])}"
        )
    if digits[1:3] == "00":
        return cardinal(digits)
    return f"{cardinal(digits[:2])} {'hundred' if digits[2:] == '00' else two_digits(digits[2:])}"


def plural(words: str) -> str:
    return (
        words[:-1] + "ies" if words.endswith("y") else words + ("es" if words[-1] == "x" else "s")
    )
