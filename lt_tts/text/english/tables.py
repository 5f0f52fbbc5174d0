"""The tables that English normalising goes by."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _pairs(text: str) -> dict[str, str]:
    """From "written said, written said"."""
    return dict(entry.strip().split(" ", 1) for entry in text.split(","))


def _units(text: str) -> dict[str, tuple[str, str]]:
    """One and several. A * marks where the plural's s goes, if it has one."""
    return {k: (v.replace("*", ""), v.replace("*", "s")) for k, v in _pairs(text).items()}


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
CURRENCIES |= {
    "₩": ("won", "won", "jeon", "jeon"),
    "₽": ("ruble", "rubles", "kopeck", "kopecks"),
    "₴": ("hryvnia", "hryvnias", "kopiyka", "kopiykas"),
    "₪": ("shekel", "shekels", "agora", "agorot"),
    "₺": ("lira", "lira", "kurus", "kurus"),
    "₱": ("peso", "pesos", "centavo", "centavos"),
    "₦": ("naira", "naira", "kobo", "kobo"),
    "R$": ("real", "reais", "centavo", "centavos"),
    "MX$": ("Mexican peso", "Mexican pesos", "centavo", "centavos"),
}
CURRENCIES |= {
    f"{code}$": (f"{land} dollar", f"{land} dollars", "cent", "cents")
    for code, land in _pairs(
        "US U-S, A Australian, AU Australian, C Canadian, CA Canadian, NZ New Zealand, "
        "HK Hong Kong, S Singapore"
    ).items()
}
SCALES = _pairs(
    "k thousand, m million, mn million, mln million, b billion, bn billion, bln billion, "
    "t trillion, tn trillion, trn trillion"
)
UNITS = _units(
    "% percent, ¢ cent*, °C degree* Celsius, °F degree* Fahrenheit, ° degree*, km kilometer*, "
    "m meter*, cm centimeter*, mm millimeter*, μm micrometer*, nm nanometer*, mi mile*, yd yard*, "
    "yds yard*, ha hectare*, kg kilogram*, g gram*, mg milligram*, μg microgram*, mcg microgram*, "
    "lb pound*, lbs pound*, oz ounce*, L liter*, l liter*, dL deciliter*, ml milliliter*, "
    "mL milliliter*, gal gallon*, tsp teaspoon*, tbsp tablespoon*, mph mile* per hour, "
    "kph kilometer* per hour, kmh kilometer* per hour, mpg mile* per gallon, "
    "rpm revolution* per minute, bpm beat* per minute, fps frame* per second, "
    "ppm part* per million, psi pound* per square inch, Hz hertz, kHz kilohertz, MHz megahertz, "
    "GHz gigahertz, dB decibel*, kB kilobyte*, KB kilobyte*, MB megabyte*, GB gigabyte*, "
    "TB terabyte*, kbps kilobit* per second, Mbps megabit* per second, mbps megabit* per second, "
    "Gbps gigabit* per second, W watt*, kW kilowatt*, MW megawatt*, GW gigawatt*, Wh watt hour*, "
    "kWh kilowatt hour*, MWh megawatt hour*, GWh gigawatt hour*, TWh terawatt hour*, V volt*, "
    "kV kilovolt*, mA milliamp*, mAh milliamp hour*, hp horsepower, kJ kilojoule*, cal calorie*, "
    "kcal kilocalorie*, kPa kilopascal*, hPa hectopascal*, h hour*, hr hour*, hrs hour*, "
    "min minute*, mins minute*, sec second*, secs second*, ms millisecond*, yr year*, yrs year*, "
    "wk week*, wks week*, mo month*, mos month*, px pixel*, pts point*, "
    "‰ per mille, Ω ohm*, kΩ kilohm*, MΩ megohm*, μs microsecond*, μL microliter*"
)
UNITS |= {"ft": ("foot", "feet"), "fl oz": ("fluid ounce", "fluid ounces")}
# Those that make areas and volumes. Some are taken for units only with a power: "5 in^2".
LENGTHS = {unit: UNITS[unit] for unit in ("km", "m", "cm", "mm", "μm", "nm", "mi", "yd", "ft")}
LENGTHS |= {"dm": ("decimeter", "decimeters"), "in": ("inch", "inches")}
# After a slash.
PERIODS = _pairs("s second, d day, day day, hour hour, week week, month month, year year")

# These go before a name, so their full stop never ends a sentence.
TITLES = _pairs(
    "Mr Mister, Mrs Missus, Ms Miz, Messrs Messieurs, Dr Doctor, Drs Doctors, Prof Professor, "
    "Mt Mount, Ft Fort, Rev Reverend, Hon Honorable, Gov Governor, Sen Senator, "
    "Rep Representative, Pres President, Gen General, Col Colonel, Maj Major, Capt Captain, "
    "Lt Lieutenant, Sgt Sergeant, Cpl Corporal, Adm Admiral, Cmdr Commander, Insp Inspector, "
    "Det Detective, Supt Superintendent, Fr Father"
)
# Before a name, and after one.
TWO_WAYS = {"St": ("Saint", "Street"), "Dr": ("Doctor", "Drive"), "Co": ("County", "Company")}
BEFORE_SAINTS = _words("Mount Mont Port Fort Lake Visit See Near Old East West North South Bury")
SAINTS = _words(
    "Albans Andrew Andrews Anne Augustine Bernard Catherine Clair Croix Francis George Helena "
    "Helens Ives James John Johns Joseph Jude Kitts Lawrence Louis Lucia Luke Mark Martin Mary "
    "Matthew Michael Moritz Nicholas Patrick Paul Peter Petersburg Stephen Thomas Vincent"
)
COUNTIES = _words(
    "Antrim Armagh Carlow Cavan Clare Cork Derry Donegal Down Dublin Durham Fermanagh Galway Kerry "
    "Kildare Kilkenny Laois Leitrim Limerick Londonderry Longford Louth Mayo Meath Monaghan Offaly "
    "Roscommon Sligo Tipperary Tyrone Waterford Westmeath Wexford Wicklow"
)
_ROADS = _pairs(
    "Ave Avenue, Rd Road, Blvd Boulevard, Hwy Highway, Expy Expressway, Pkwy Parkway, Ln Lane"
)
STREETS = _ROADS | _pairs("St Street, Dr Drive, Ct Court, Pl Place, Sq Square, Ter Terrace")
COMPASS = _pairs("N North, E East, S South, W West")
STATES = _pairs(
    "AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut, "
    "DE Delaware, FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois, IN Indiana, IA Iowa, "
    "KS Kansas, KY Kentucky, LA Louisiana, ME Maine, MD Maryland, MA Massachusetts, MI Michigan, "
    "MN Minnesota, MS Mississippi, MO Missouri, MT Montana, NE Nebraska, NV Nevada, "
    "NH New Hampshire, NJ New Jersey, NM New Mexico, NY New York, NC North Carolina, "
    "ND North Dakota, OH Ohio, OK Oklahoma, OR Oregon, PA Pennsylvania, RI Rhode Island, "
    "SC South Carolina, SD South Dakota, TN Tennessee, TX Texas, UT Utah, VT Vermont, VA Virginia, "
    "WA Washington, WV West Virginia, WI Wisconsin, WY Wyoming"
)
NOT_ONLY_STATES = _words("CO CT HI ID IN LA MA MD ME MS OH OK OR PA")
# These may end a sentence.
ABBREVIATIONS = _ROADS | _pairs(
    "Jr Junior, Sr Senior, Esq Esquire, Corp Corporation, Inc Incorporated, Ltd Limited, "
    "Bros Brothers, Dept Department, dept department, Univ University, Assn Association, "
    "govt government, Govt Government, Bldg Building, appt appointment, misc miscellaneous, "
    "etc et cetera"
)
WEEKDAYS = _pairs(
    "Mon Monday, Tue Tuesday, Tues Tuesday, Wed Wednesday, Thu Thursday, Thur Thursday, "
    "Thurs Thursday, Fri Friday, Sat Saturday, Sun Sunday"
)
# These lead on to something.
CONNECTIVES = _pairs(
    "e.g for example, i.e that is, vs versus, approx approximately, incl including, "
    "excl excluding, cf compare, w/o without, and/or and or"
)
# Only before a number.
LABELS = _pairs(
    "no number, nos numbers, vol volume, vols volumes, fig figure, figs figures, p page, pg page, "
    "pp pages, apt apartment, ste suite, rm room, ch chapter, chap chapter, sec section, "
    "para paragraph, eq equation, ext extension, tel telephone, est established, ca circa, "
    "rte route, ep episode, max maximum, avg average"
)
SIGNS = {"&": "and", "+": "plus", "=": "equals", "@": "at", "%": "percent", "\u00d7": "times"}
SIGNS |= _pairs(
    "÷ divided by, ± plus or minus, § section, © copyright, ° degrees, $ dollar, # hash, "
    "≠ is not equal to, √ the square root of, ∞ infinity, ¶ paragraph, ¢ cents, ₿ bitcoin"
)
SIGNS |= {sign: names[0] for sign, names in CURRENCIES.items() if len(sign) == 1}
COMPARISONS = _pairs(
    "~ about, ≈ about, < less than, > more than, <= at most, >= at least, ≤ at most, ≥ at least"
)
ADDRESS_SIGNS = _pairs(
    ". dot, @ at, / slash, : colon, - dash, _ underscore, & ampersand, ? question mark, = equals, "
    "# hash, ~ tilde, % percent, + plus"
)
# Not those that are words too, which a missing space after a full stop would make addresses of.
DOMAINS = _words(
    "com org net edu gov mil int info biz io ai app dev co uk de fr ca au nz ie eu nl es ch jp tv "
    "pdf txt html csv json jpg png exe zip"
)

# Before a Roman numeral that is read as a plain number.
NUMBERED = _words(
    "chapter part act scene book volume section article appendix canto psalm war phase stage type "
    "class level grade title table figure episode season series bowl apollo vatican schedule"
)
# Those whose numbers reach forty.
NUMBERED_HIGH = _words("chapter part book volume section article canto psalm episode bowl")
RULERS = _words("king queen pope emperor empress tsar czar kaiser prince sultan pharaoh duke")
RULERS_NAMES = _words(
    "Alexander Alfonso Benedict Boniface Carlos Catherine Charles Christian Clement Constantine "
    "Darius David Edward Elizabeth Felipe Ferdinand Francis Frederick George Gregory Gustav Harald "
    "Henri Henry Innocent Isabella Ivan James John Joseph Leo Leopold Louis Ludwig Margrethe Mary "
    "Mehmed Napoleon Nicholas Otto Paul Peter Philip Pius Rameses Ramesses Richard Robert Urban "
    "Wilhelm William"
)
# The pronoun does not come before these.
NOT_AFTER_I = _words("of and or is has in to ended began begins ends ruled reigned")

DETERMINERS = _words("a an the one each every this that another his her its my your our their")
BEFORE_YEARS = _words(
    "in since until till during before after circa year years early late mid summer winter spring "
    "autumn fall the a an his her its their our my your"
)
BEFORE_AMOUNTS = _words(
    "under over about around nearly almost only aged least most than further mere extra additional "
    "full good estimated total whole lost cost"
)
BEFORE_PLAIN_NUMBERS = _words("page pages line lines pp. p. nearly almost")
# After these, "no." and "sec." are the last word of a sentence.
BEFORE_PLAIN_WORDS = _words("a one old say says said saying answered replied vote voted or oh")
# After a number, "m" is otherwise millions of them: "5m users".
MEASURED_IN_METERS = _words(
    "sprints races hurdles heats finals semifinals relays runs laps lengths events titles records "
    "medals runners sprinters swimmers pools cables ropes poles waves walls cliffs intervals"
)
IRREGULAR_PLURALS = _words(
    "people men women children feet teeth mice sheep cattle deer fish staff police personnel "
    "aircraft yen yuan percent per"
)
FUNCTION_WORDS = _words(
    "a about above across after again against ago all along also always an and another any apart "
    "are around as at away back be because been before behind below between both but by can could "
    "deep did do does down during each earlier east every for from had has have he her here high "
    "higher him his how however i if in instead into is it its just last later left less long "
    "lower many may meanwhile most my near next no nor north not now of off on once onto or our "
    "out over overall past perhaps please saw she should since so some south still take tall than "
    "that the their them then there these they thick this those though through thus to today "
    "too toward towards under until up upon us was we were west what when where which while who "
    "why wide will with within without worth would yes yesterday yet you your"
)

# Frequent in English, and rare in other languages that use its letters.
TELLTALES = frozenset(
    [
        *("the", "and", "that", "with", "you", "this", "his", "they", "from", "which", "would"),
        *("were", "it", "she", "what", "there", "been", "not", "hello", "one", "two", "three"),
        *("four", "five", "seven", "eight", "nine"),
    ]
)
