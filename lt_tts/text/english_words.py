"""The tables that English normalising goes by."""

MONTHS = [
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
]
# One, several, and the same for a hundredth.
CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
# After a number: one, and several.
UNITS = {
    "%": ("percent", "percent"),
    "¢": ("cent", "cents"),
    "°C": ("degree Celsius", "degrees Celsius"),
    "°F": ("degree Fahrenheit", "degrees Fahrenheit"),
    "°": ("degree", "degrees"),
    "km/h": ("kilometer per hour", "kilometers per hour"),
    "mph": ("mile per hour", "miles per hour"),
    "km": ("kilometer", "kilometers"),
    "cm": ("centimeter", "centimeters"),
    "mm": ("millimeter", "millimeters"),
    "kg": ("kilogram", "kilograms"),
    "mg": ("milligram", "milligrams"),
    "ml": ("milliliter", "milliliters"),
    "lb": ("pound", "pounds"),
    "lbs": ("pound", "pounds"),
    "oz": ("ounce", "ounces"),
    "ft": ("foot", "feet"),
    "Hz": ("hertz", "hertz"),
    "kHz": ("kilohertz", "kilohertz"),
    "MB": ("megabyte", "megabytes"),
    "GB": ("gigabyte", "gigabytes"),
}
# These go before a name, so their full stop never ends a sentence.
TITLES = {
    "Mr": "Mister",
    "Mrs": "Missus",
    "Ms": "Miz",
    "Messrs": "Messieurs",
    "Dr": "Doctor",
    "Drs": "Doctors",
    "Prof": "Professor",
    "St": "Saint",
    "Mt": "Mount",
    "Ft": "Fort",
    "Rev": "Reverend",
    "Hon": "Honorable",
    "Gov": "Governor",
    "Sen": "Senator",
    "Gen": "General",
    "Col": "Colonel",
    "Maj": "Major",
    "Capt": "Captain",
    "Lt": "Lieutenant",
    "Sgt": "Sergeant",
}
# Titles that mean something else after a name.
STREETS = {"St": "Street", "Dr": "Drive"}
# These may end a sentence.
ABBREVIATIONS = {
    "Jr": "Junior",
    "Sr": "Senior",
    "Esq": "Esquire",
    "Co": "Company",
    "Corp": "Corporation",
    "Inc": "Incorporated",
    "Ltd": "Limited",
    "Bros": "Brothers",
    "Dept": "Department",
    "Ave": "Avenue",
    "Rd": "Road",
    "Blvd": "Boulevard",
    "etc": "et cetera",
}
# These lead on to something.
CONNECTIVES = {"e.g": "for example", "i.e": "that is", "vs": "versus", "approx": "approximately"}
# Only before a number.
LABELS = {"no": "number", "nos": "numbers", "vol": "volume", "fig": "figure", "pp": "pages"}
SIGNS = {"&": "and", "+": "plus", "=": "equals", "@": "at", "%": "percent", "\u00d7": "times"}

# Frequent in English, and rare in other languages that use its letters.
TELLTALES = frozenset(
    [
        *("the", "and", "that", "with", "you", "this", "his", "they", "from", "which", "would"),
        *("were", "it", "she", "what", "there", "been", "not", "hello", "one", "two", "three"),
        *("four", "five", "seven", "eight", "nine"),
    ]
)
