"""Reading a LaTeX formula as English words. A command that is not known is read by its name."""

import re
from collections import deque

from lt_tts.text.english.number_words import decimal
from lt_tts.text.english.tables import parse_pairs, parse_words

_MAX_DEPTH = 40

_COMMAND_SIGNS = parse_pairs(
    "times \u00d7, cdot \u00d7, ast \u00d7, div ÷, pm ±, le ≤, leq ≤, leqslant ≤, ge ≥, geq ≥, "
    "geqslant ≥, ne ≠, neq ≠, lt <, gt >, approx ≈, sim ≈, infty ∞, to →, rightarrow →, "
    "ldots …, cdots …, dots …, mid |, vert |, lvert |, rvert |, degree °"
)
_SIGN_WORDS = parse_pairs(
    "+ plus, - minus, \u2212 minus, = equals, \u00d7 times, * times, · times, ÷ divided by, "
    "/ over, ± plus or minus, ≤ is less than or equal to, ≥ is greater than or equal to, "
    "≠ is not equal to, < is less than, > is greater than, ≈ is approximately, ∞ infinity, "
    "→ goes to, … and so on, ! factorial, ' prime, | given"
)
_COMMAND_WORDS = parse_pairs(
    "in in, notin is not in, subset is a subset of, subseteq is a subset of, cup union, "
    "cap intersection, emptyset the empty set, forall for all, exists there exists, neg not, "
    "land and, lor or, wedge and, vee or, implies implies, Rightarrow implies, iff if and only if, "
    "Leftrightarrow if and only if, equiv is equivalent to, propto is proportional to, "
    "ll is much less than, gg is much greater than, mp minus or plus, nabla del, circ of, "
    "perp is perpendicular to, parallel is parallel to, mapsto maps to, hbar h bar, ell l, "
    "bmod mod, pmod mod, xi ksi, Xi ksi, varepsilon epsilon, varphi phi, vartheta theta"
)
_FUNCTIONS = parse_pairs(
    "sin sine, cos cosine, tan tangent, cot cotangent, sec secant, csc cosecant, log log, "
    "ln natural log, exp the exponential of, det the determinant of, max max, min min, mod mod"
)
_OPERATORS = parse_pairs("sum the sum, prod the product, int the integral, lim the limit")
_ACCENTS = parse_pairs("hat hat, widehat hat, bar bar, overline bar, tilde tilde, dot dot")
_STYLES = parse_words("mathbb mathbf mathcal mathit mathsf boldsymbol bm boxed")
# Before a parenthesis, these letters are functions, and any other is a factor.
_FUNCTION_LETTERS = "fghpEFGHOPT'"

_LAYOUT = re.compile(
    r"\\(?:begin|end)\{[\w*]+\}|\\(?:left|right|[bB]igg?[lr]?)(?![A-Za-z])\.?"
    r"|\\(?:displaystyle|limits|q?quad)(?![A-Za-z])|(?<!\\)(?:\\[,;:! ]|[&~])"
)
_TEXT = r"\\(?:text[a-z]*|mathrm|operatorname|mbox) ?\{([^{}]*)\}"
_TOKEN = re.compile(
    rf"{_TEXT}|\\[A-Za-z]+|\\.|(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|[^\W\d_]+|\S"
)


def latex_to_signs(latex: str) -> str:
    """Write a formula with plain signs, for a language in which espeak-ng has to read them."""
    text = re.sub(_TEXT, r" \1 ", _remove_layout(latex))
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"(\1)/(\2)", text)
    text = re.sub(r"\\([A-Za-z]+)", lambda name: f" {_COMMAND_SIGNS.get(name[1], name[1])} ", text)
    text = re.sub(r"(?<=[\w)}]) ?- ?", " \u2212 ", text).replace("^{", "^")
    return " ".join(re.sub(r"[\\{}_]", " ", text).split())


def latex_to_words(latex: str) -> str:
    """Write a formula in words. A number before a unit keeps its digits, for the unit's rules."""
    reader = _Reader(_remove_layout(latex))
    words = []
    while reader.tokens:
        words.append(reader.read_group())
    text = " ".join(" ".join(words).split())
    text = re.sub(r" (?=[,.;)])|(?<=\() ", "", text)
    text = re.sub(r",+(?=[,.;)])", "", text)
    # espeak-ng takes a lone A for the article, unless a hyphen joins it to the next word.
    return re.sub(r"\bA (?=[A-Za-z])", "A-", text).strip(", ")


def _remove_layout(latex: str) -> str:
    latex = re.sub(r"\^(?:\\circ|\{\\circ\})", "°", latex.replace("{,}", ","))
    latex = re.sub(r"(\\[dt]?frac) ?(\d)(\d)", r"\1{\2}{\3}", latex)
    return _LAYOUT.sub(" ", latex)


class _Reader:
    """A recursive reader of the tokens of one formula, which never rejects its input."""

    def __init__(self, latex: str) -> None:
        self.tokens: deque[str] = deque()
        for match in _TOKEN.finditer(latex):
            token = match[0]
            is_word = token in _FUNCTIONS or (len(token) > 3 and not token.isupper())
            if token.isalpha() and not is_word:
                self.tokens.extend(token)  # It is a product of variables.
            else:
                self.tokens.append(_COMMAND_SIGNS.get(token[1:], token) if "\\" in token else token)
        self._has_paired_bars = self.tokens.count("|") % 2 == 0
        self._is_between_bars = False
        self._depth = 0

    def read_group(self, end: str = "}") -> str:
        """Read the tokens up to `end`, and consume that."""
        words = []
        while self.tokens and not self._take(end):
            words.append(self._read_term())
        return " ".join(filter(None, words))

    def _peek(self) -> str:
        return self.tokens[0] if self.tokens else ""

    def _take(self, token: str) -> bool:
        """Consume the next token if it is `token`, and return whether it was."""
        if self._peek() != token:
            return False
        self.tokens.popleft()
        return True

    def _read_term(self) -> str:
        """Read one token with its arguments, or one group in braces."""
        if not self.tokens or self._depth > _MAX_DEPTH:
            return self.tokens.popleft().strip("\\{}^_") if self.tokens else ""
        self._depth += 1
        words = self._read_token(self.tokens.popleft())
        self._depth -= 1
        return words

    def _read_token(self, token: str) -> str:
        if token == "{":
            return self.read_group()
        if token == "^":
            return self._read_exponent()
        if token == "_":
            return f"sub {self._read_term()}"
        if token == "|" and self._has_paired_bars:
            self._is_between_bars = not self._is_between_bars
            return "the absolute value of" if self._is_between_bars else ","
        if text := re.fullmatch(_TEXT, token):
            return self._read_text(text[1].strip())
        if token.startswith("\\"):
            return self._read_command(token[1:])
        if token in _FUNCTIONS:
            return self._read_command(token)

        words = {"a": "A", "}": "", ",": ", "}.get(token, _SIGN_WORDS.get(token, token))
        if token[0].isdecimal():
            precedes_unit = re.match(rf"{_TEXT}|\\?%|°|\\[dt]?frac", self._peek())
            words = token if precedes_unit else decimal(token)
        if self._peek() == "(" and (token[0].isalnum() or token in ")'"):
            return f"{words} {'of' if token in _FUNCTION_LETTERS else 'times'}"
        return words

    def _read_text(self, text: str) -> str:
        """Keep the exponent of a unit with it, as in `m/s^2`."""
        if re.fullmatch("[a-z/]{1,6}", text) and self._take("^"):
            exponent = self._read_term()
            if exponent in ("two", "three"):
                return f"{text}^{2 if exponent == 'two' else 3}"
            return f"{text} to the power of {exponent}"
        return text

    def _read_exponent(self) -> str:
        exponent = self._read_term()
        names = {"two": "squared", "three": "cubed", "times": "star", "prime": "prime", "th": "th"}
        names |= {"2": "squared", "3": "cubed", "top": "transpose", "T": "transpose"}
        if exponent in names:
            return names[exponent]
        return f"to the power of {self._set_off(exponent)}"

    def _read_command(self, name: str) -> str:
        if name in ("frac", "dfrac", "tfrac"):
            return self._read_fraction()
        if name == "binom":
            return f"{self._read_term()} choose {self._read_term()}"
        if name == "sqrt":
            degree = self.read_group("]") if self._take("[") else "two"
            root = {"two": "square root", "three": "cube root"}.get(degree, f"root {degree}")
            return f"the {root} of {self._set_off(self._read_term())}"
        if name in _OPERATORS:
            return self._read_operator(name)
        if name in _ACCENTS:
            return f"{self._read_term()} {_ACCENTS[name]}"
        if name == "vec":
            return f"vector {self._read_term()}"
        if name in _STYLES:
            return self._read_term()
        if name in _FUNCTIONS:
            words = _FUNCTIONS[name]
            if name == "log" and self._take("_"):
                return f"log base {self._read_term()} of"
            return f"{words} of" if self._peek() == "(" and not words.endswith(" of") else words
        return {"\\": ",", "{": "(", "}": ")", "|": ""}.get(name, _COMMAND_WORDS.get(name, name))

    def _read_fraction(self) -> str:
        written = "".join(self.tokens[index] for index in range(min(6, len(self.tokens))))
        numerator = self._read_term()
        denominator = self._read_term()
        simple = re.fullmatch(r"\{([1-9])\}\{([2-9]|10)\}", written)
        if simple and int(simple[1]) < int(simple[2]):
            return f"{simple[1]}/{simple[2]}"
        return f"{self._set_off(numerator)} over {self._set_off(denominator)}"

    def _read_operator(self, name: str) -> str:
        """Read a sum, a product, an integral or a limit, with its bounds."""
        bounds = {}
        while self._peek() in ("_", "^") and self._peek() not in bounds:
            position = self.tokens.popleft()
            bounds[position] = self._read_term()
        words = [_OPERATORS[name]]
        if "_" in bounds:
            preposition = "from" if "^" in bounds else "over"
            words += ["as" if name == "lim" else preposition, bounds["_"]]
        if "^" in bounds:
            words += ["to", bounds["^"]]
        return " ".join([*words, "of"])

    def _set_off(self, words: str) -> str:
        """End an argument of several terms with a pause, so that a listener hears where it ends."""
        return f"{words}," if re.search(" (?:plus|minus) ", words) else words
