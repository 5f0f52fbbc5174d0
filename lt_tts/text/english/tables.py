"""The word lists and lookup tables that the English normalization rules use."""


def parse_words(text: str) -> frozenset[str]:
    """Parse words that are separated by spaces."""
    return frozenset(text.split())


def parse_pairs(text: str) -> dict[str, str]:
    """Parse comma-separated entries, each a written form followed by its spoken words."""
    return dict(entry.strip().split(" ", 1) for entry in text.split(","))


def _units(text: str) -> dict[str, tuple[str, str]]:
    """Parse units into their singular and plural. A * marks where the plural adds an s."""
    return {
        unit: (name.replace("*", ""), name.replace("*", "s"))
        for unit, name in parse_pairs(text).items()
    }


MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_DOLLAR_COUNTRIES = parse_pairs(
    "US U-S, A Australian, AU Australian, C Canadian, CA Canadian, NZ New Zealand, "
    "HK Hong Kong, S Singapore"
)
# Each currency has its singular and plural, followed by those of its hundredth part.
CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
    "₩": ("won", "won", "jeon", "jeon"),
    "₽": ("ruble", "rubles", "kopeck", "kopecks"),
    "₴": ("hryvnia", "hryvnias", "kopiyka", "kopiykas"),
    "₪": ("shekel", "shekels", "agora", "agorot"),
    "₺": ("lira", "lira", "kurus", "kurus"),
    "₱": ("peso", "pesos", "centavo", "centavos"),
    "₦": ("naira", "naira", "kobo", "kobo"),
    "R$": ("real", "reais", "centavo", "centavos"),
    "MX$": ("Mexican peso", "Mexican pesos", "centavo", "centavos"),
    **{
        f"{code}$": (f"{country} dollar", f"{country} dollars", "cent", "cents")
        for code, country in _DOLLAR_COUNTRIES.items()
    },
}
SCALES = parse_pairs(
    "k thousand, m million, mn million, mln million, b billion, bn billion, bln billion, "
    "t trillion, tn trillion, trn trillion"
)
UNITS = {"ft": ("foot", "feet"), "fl oz": ("fluid ounce", "fluid ounces")} | _units(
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
    "‰ per mille, Ω ohm*, kΩ kilohm*, MΩ megohm*, μs microsecond*, μL microliter*, "
    "ns nanosecond*, ng nanogram*, cl centiliter*, dl deciliter*, kL kiloliter*, qt quart*, "
    "nmi nautical mile*, ly light year*, AU astronomical unit*, kn knot*, kts knot*, "
    "lx lux, lm lumen*, cd candela*, ppb part* per billion, mol mole*, mmol millimole*, "
    "μmol micromole*, Pa pascal*, mPa millipascal*, MPa megapascal*, GPa gigapascal*, "
    "mbar millibar*, cbar centibar*, atm atmosphere*, mmHg millimeter* of mercury, "
    "mHz millihertz, THz terahertz, dBA A-weighted decibel*, "
    "mV millivolt*, μV microvolt*, MV megavolt*, VAC volt* A-C, VDC volt* D-C, μA microamp*, "
    "kA kiloamp*, Ah amp hour*, mW milliwatt*, TW terawatt*, mWh milliwatt hour*, "
    "kWp kilowatt* peak, mVA millivolt ampere*, kVA kilovolt ampere*, MVA megavolt ampere*, "
    "mvar millivar*, kvar kilovar*, varh var hour*, kvarh kilovar hour*, MJ megajoule*, "
    "GJ gigajoule*, Mcal megacalorie*, Gcal gigacalorie*, BTU B-T-U, Btu B-T-U, "
    "eV electron volt*, keV kilo electron volt*, MeV mega electron volt*, GeV giga electron volt*, "
    "kN kilonewton*, Nm newton meter*, μF microfarad*, nF nanofarad*, pF picofarad*, "
    "mS millisiemens, μS microsiemens, Bq becquerel*, pCi picocurie*, mSv millisievert*, "
    "μSv microsievert*, gpm gallon* per minute, dpi dot* per inch, kbit kilobit*, Mbit megabit*, "
    "Gbit gigabit*, Mb megabit*, Gb gigabit*, Kbps kilobit* per second, PB petabyte*, EB exabyte*, "
    "ZB zettabyte*, YB yottabyte*, KiB kibibyte*, MiB mebibyte*, GiB gibibyte*, TiB tebibyte*, "
    "PiB pebibyte*, EiB exbibyte*, ZiB zebibyte*, YiB yobibyte*, Kg kilogram*, Km kilometer*, "
    "KW kilowatt*, KWh kilowatt hour*, kwh kilowatt hour*, USD U-S dollar*, EUR euro*, GBP pound*"
)
UNITS |= {
    "fl. oz": UNITS["fl oz"],
    "dBm": ("decibel milliwatt", "decibel milliwatts"),
    "dB(A)": UNITS["dBA"],
    "lb-ft": ("pound foot", "pound feet"),
    "cc": ("cubic centimeter", "cubic centimeters"),
    "inHg": ("inch of mercury", "inches of mercury"),
    "inH2O": ("inch of water", "inches of water"),
    "CCF": ("hundred cubic feet", "hundred cubic feet"),
    "MCF": ("thousand cubic feet", "thousand cubic feet"),
    "cfm": ("cubic foot per minute", "cubic feet per minute"),
    "CFM": ("cubic foot per minute", "cubic feet per minute"),
}
# These are also letters or words, so their context decides whether they are units.
AMBIGUOUS_UNITS = {"in": ("inch", "inches")} | _units(
    "A amp*, VA volt ampere*, K kelvin, J joule*, N newton*, B byte*, bit bit*, S siemens, "
    "s second*, d day*, t tonne*, st stone, ac acre*, bar bar, p particle*, C degree* Celsius, "
    "F degree* Fahrenheit, var var*"
)
# These units form areas and volumes. The last two count as units only with a power: "5 in^2".
LENGTHS = {
    **{unit: UNITS[unit] for unit in ("km", "m", "cm", "mm", "μm", "nm", "mi", "yd", "ft")},
    "dm": ("decimeter", "decimeters"),
    "in": ("inch", "inches"),
}
# These count as units only after a slash.
PERIODS = parse_pairs(
    "s second, d day, day day, hour hour, week week, month month, year year, K kelvin"
)

# These go before a name, so their period never ends a sentence.
TITLES = parse_pairs(
    "Mr Mister, Mrs Missus, Ms Miz, Messrs Messieurs, Dr Doctor, Drs Doctors, Prof Professor, "
    "Mt Mount, Ft Fort, Rev Reverend, Hon Honorable, Gov Governor, Sen Senator, "
    "Rep Representative, Pres President, Gen General, Col Colonel, Maj Major, Capt Captain, "
    "Lt Lieutenant, Sgt Sergeant, Cpl Corporal, Adm Admiral, Cmdr Commander, Insp Inspector, "
    "Det Detective, Supt Superintendent, Fr Father"
)
# These have one meaning before a name, and another after a name.
NAME_AFFIXES = {"St": ("Saint", "Street"), "Dr": ("Doctor", "Drive"), "Co": ("County", "Company")}
# After these capitalized words, "St" is still "Saint".
BEFORE_SAINTS = parse_words(
    "Mount Mont Port Fort Lake Visit See Near Old East West North South Bury"
)
SAINTS = parse_words(
    "Albans Andrew Andrews Anne Augustine Bernard Catherine Clair Croix Francis George Helena "
    "Helens Ives James John Johns Joseph Jude Kitts Lawrence Louis Lucia Luke Mark Martin Mary "
    "Matthew Michael Moritz Nicholas Patrick Paul Peter Petersburg Stephen Thomas Vincent"
)
COUNTIES = parse_words(
    "Antrim Armagh Carlow Cavan Clare Cork Derry Donegal Down Dublin Durham Fermanagh Galway Kerry "
    "Kildare Kilkenny Laois Leitrim Limerick Londonderry Longford Louth Mayo Meath Monaghan Offaly "
    "Roscommon Sligo Tipperary Tyrone Waterford Westmeath Wexford Wicklow"
)
_ROADS = parse_pairs(
    "Ave Avenue, Rd Road, Blvd Boulevard, Hwy Highway, Expy Expressway, Pkwy Parkway, Ln Lane"
)
STREETS = _ROADS | parse_pairs("St Street, Dr Drive, Ct Court, Pl Place, Sq Square, Ter Terrace")
COMPASS = parse_pairs("N North, E East, S South, W West")
STATES = parse_pairs(
    "AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut, "
    "DE Delaware, FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois, IN Indiana, IA Iowa, "
    "KS Kansas, KY Kentucky, LA Louisiana, ME Maine, MD Maryland, MA Massachusetts, MI Michigan, "
    "MN Minnesota, MS Mississippi, MO Missouri, MT Montana, NE Nebraska, NV Nevada, "
    "NH New Hampshire, NJ New Jersey, NM New Mexico, NY New York, NC North Carolina, "
    "ND North Dakota, OH Ohio, OK Oklahoma, OR Oregon, PA Pennsylvania, RI Rhode Island, "
    "SC South Carolina, SD South Dakota, TN Tennessee, TX Texas, UT Utah, VT Vermont, VA Virginia, "
    "WA Washington, WV West Virginia, WI Wisconsin, WY Wyoming"
)
# These codes are also words, names or degrees.
AMBIGUOUS_STATES = parse_words("CO CT HI ID IN LA MA MD ME MS OH OK OR PA")
# These may end a sentence.
ABBREVIATIONS = _ROADS | parse_pairs(
    "Jr Junior, Sr Senior, Esq Esquire, Corp Corporation, Inc Incorporated, Ltd Limited, "
    "Bros Brothers, Dept Department, dept department, Univ University, Assn Association, "
    "govt government, Govt Government, Bldg Building, appt appointment, misc miscellaneous, "
    "etc et cetera"
)
WEEKDAYS = parse_pairs(
    "Mon Monday, Tue Tuesday, Tues Tuesday, Wed Wednesday, Thu Thursday, Thur Thursday, "
    "Thurs Thursday, Fri Friday, Sat Saturday, Sun Sunday"
)
# More words always follow these, so their period never ends a sentence.
CONNECTIVES = parse_pairs(
    "e.g for example, i.e that is, vs versus, approx approximately, incl including, "
    "excl excluding, cf compare, w/o without, and/or and or"
)
# These are abbreviations only before a number.
LABELS = parse_pairs(
    "no number, nos numbers, vol volume, vols volumes, fig figure, figs figures, p page, pg page, "
    "pp pages, apt apartment, ste suite, rm room, ch chapter, chap chapter, sec section, "
    "para paragraph, eq equation, ext extension, tel telephone, est established, ca circa, "
    "rte route, ep episode, max maximum, avg average"
)
SIGNS = {
    **parse_pairs(
        "& and, + plus, = equals, @ at, % percent, \u00d7 times, ÷ divided by, ± plus or minus, "
        "§ section, © copyright, ° degrees, # hash, ≠ is not equal to, √ the square root of, "
        "∞ infinity, ¶ paragraph, ¢ cents, ₿ bitcoin"
    ),
    **{sign: names[0] for sign, names in CURRENCIES.items() if len(sign) == 1},
}
COMPARISONS = parse_pairs(
    "~ about, ≈ about, < less than, > more than, <= at most, >= at least, ≤ at most, ≥ at least"
)
ADDRESS_SIGNS = parse_pairs(
    ". dot, @ at, / slash, : colon, - dash, _ underscore, & ampersand, ? question mark, = equals, "
    "# hash, ~ tilde, % percent, + plus"
)
# These are top-level domains and file suffixes. Those that are also words are left out, because a
# missing space after a period would turn them into addresses.
DOMAINS = parse_words(
    "com org net edu gov mil int info biz io ai app dev co uk de fr ca au nz ie eu nl es ch jp tv "
    "pdf txt html csv json jpg png exe zip"
)

# After these words, a Roman numeral is read as a cardinal number.
NUMBERED = parse_words(
    "chapter part act scene book volume section article appendix canto psalm war phase stage type "
    "class level grade title table figure episode season series bowl apollo vatican schedule"
)
NUMBERED_IN_HEADINGS = parse_words("lesson step track unit module day week session exercise stave")
# After these words, a Roman numeral may be forty or more.
NUMBERED_HIGH = parse_words("chapter part book volume section article canto psalm episode bowl")
RULER_TITLES = parse_words(
    "king queen pope emperor empress tsar czar kaiser prince sultan pharaoh duke"
)
RULER_NAMES = parse_words(
    "Alexander Alfonso Benedict Boniface Carlos Catherine Charles Christian Clement Constantine "
    "Darius David Edward Elizabeth Felipe Ferdinand Francis Frederick George Gregory Gustav Harald "
    "Henri Henry Innocent Isabella Ivan James John Joseph Leo Leopold Louis Ludwig Margrethe Mary "
    "Mehmed Napoleon Nicholas Otto Paul Peter Philip Pius Rameses Ramesses Richard Robert Urban "
    "Wilhelm William"
)
# The pronoun "I" does not come before these words, so there it is a numeral.
NOT_AFTER_I = parse_words("of and or is has in to ended began begins ends ruled reigned")

DETERMINERS = parse_words("a an the one each every this that another his her its my your our their")
# The next three lists have the words that suggest what kind of number follows them.
BEFORE_YEARS = parse_words(
    "in since until till during before after circa year years early late mid summer winter spring "
    "autumn fall the a an his her its their our my your"
)
BEFORE_AMOUNTS = parse_words(
    "under over about around nearly almost only aged least most than further mere extra additional "
    "full good estimated total whole lost cost"
)
BEFORE_PLAIN_NUMBERS = parse_words("page pages line lines pp. p. nearly almost")
# After these, "no." and "sec." are the last word of a sentence.
BEFORE_PLAIN_WORDS = parse_words("a one old say says said saying answered replied vote voted or oh")
# Before any other plural, "m" means million, as in "5m users".
MEASURED_IN_METERS = parse_words(
    "sprints races hurdles heats finals semifinals relays runs laps lengths events titles records "
    "medals runners sprinters swimmers pools cables ropes poles waves walls cliffs intervals"
)
IRREGULAR_PLURALS = parse_words(
    "people men women children feet teeth mice sheep cattle deer fish staff police personnel "
    "aircraft yen yuan percent per"
)
FUNCTION_WORDS = parse_words(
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

# These words are frequent in English, and rare in other languages that use the Latin alphabet.
ENGLISH_MARKERS = parse_words(
    "the and that with you this his they from which would were it she what there been not hello "
    "one two three four five seven eight nine"
)
