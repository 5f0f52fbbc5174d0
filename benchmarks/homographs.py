"""Train and score the classifier that chooses the readings of English homographs.

    python benchmarks/homographs.py cross-validate DATA
    python benchmarks/homographs.py train DATA
    python benchmarks/homographs.py score DATA
    python benchmarks/homographs.py treebank FOLDER

DATA is a clone of github.com/google-research-datasets/WikipediaHomographData. Only `score` reads
its eval split. `train` replaces lt_tts/text/homographs/weights.txt. FOLDER holds English
.conllu files, whose parts of speech serve as labels for text that is not from Wikipedia.
"""

# ruff: noqa: RUF001

import argparse
import csv
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from lt_tts.models.kokoro.frontend import KokoroTokenizer
from lt_tts.models.vits.tokenizer import PiperTokenizer
from lt_tts.text.espeak import raw_phonemes
from lt_tts.text.homographs.choice import WEIGHTS_PATH, Occurrence, choose_reading, find_homographs
from lt_tts.text.homographs.features import extract_features
from lt_tts.text.homographs.readings import MARKS, load_homographs
from lt_tts.text.tokenizer import Tokenizer

EVERYDAY_SENTENCES = Path(__file__).parents[1] / "tests/text/homographs.txt"
WEIGHTS_HEADER = """\
# Written by benchmarks/homographs.py. A positive sum of weights chooses a word's second reading.
# Trained on the train split of WikipediaHomographData, by Kyle Gorman, Gleb Mazovetskiy and Vitaly
# Nikolaev of Google with a team of annotators, which is under the Apache License 2.0.
"""
# These two were chosen by cross-validation.
INVERSE_REGULARIZATION = 10.0
SMALLEST_WEIGHT = 0.2
FOLDS = 5

# The data's transcriptions are only hints for its annotators. These replace the ones that have a
# slip, and, for British voices, the ones that only Americans use.
CORRECTIONS = {
    "abuses_vrb": "ə'bjuːzəz",
    "approximate_vrb": "ə'pɹɑːksəˌmeɪt",
    "document_nou": "'dɑːkjəmənt",
    "initiate_vrb": "ə'nɪˌʃiːˌeɪt",
    "moderate_vrb": "'mɑːdɚˌeɪt",
    "ornament_vrb": "'ɔːɹnəˌmɛnt",
}
BRITISH_READINGS = {
    "buffet_nou": "'bʌfeɪ",
    "expose_nou": "ɛk'spoʊzeɪ",
    "mobile": "'moʊbaɪl",
    "nestle_nam": "'nɛsleɪ",
}

# To compare pronunciations from different dictionaries, each sound is reduced to one letter.
SOUNDS = {
    **{"aɪ": "I", "aʊ": "W", "eɪ": "A", "ɔɪ": "Y", "oʊ": "O", "əʊ": "O", "Q": "O"},
    **{"dʒ": "ʤ", "tʃ": "ʧ", "eə": "ɛɹ", "ɛː": "ɛɹ", "iə": "iɹ", "ɪə": "iɹ", "ɪɹ": "iɹ"},
    **{"iət": "iət", "ɪət": "iət"},
    **{"ɚ": "ɜ", "ɝ": "ɜ", "ɜɹ": "ɜ", "əɹ": "ɜ", "ɐ": "ə", "ᵊ": "ə", "ᵻ": "ə", "a": "æ"},
    **{"ɒ": "ɑ", "o": "ɔ", "ɾ": "t", "T": "t", "r": "ɹ", "g": "ɡ", "'": "ˈ"},
}
SOUND = re.compile("|".join(sorted(SOUNDS, key=len, reverse=True)))
VOWELS = "AIOWYiuæɑɔəɛɜɪʊʌ"


class Example(NamedTuple):
    """A sentence that is split at a homograph, with the IPA of the right and the wrong readings."""

    before: str
    word: str
    after: str
    right: str
    wrong: list[str]


def read_wikipedia(data: Path, split: str, language: str = "en-us") -> list[Example]:
    """Read a split of WikipediaHomographData."""
    readings: dict[str, dict[str, str]] = {}
    replacements = CORRECTIONS | (BRITISH_READINGS if language == "en-gb" else {})
    for row in read_table(data / "data/wordids.tsv"):
        ipa = replacements.get(row["wordid"], row["pronunciation"])
        readings.setdefault(row["homograph"], {})[row["wordid"]] = ipa
    examples = []
    for path in sorted((data / "data" / split).glob("*.tsv")):
        for row in read_table(path):
            text = row["sentence"].encode()
            start, end = int(row["start"]), int(row["end"])
            parts = (part.decode() for part in (text[:start], text[start:end], text[end:]))
            others = dict(readings[row["homograph"]])
            examples.append(Example(*parts, others.pop(row["wordid"]), list(others.values())))
    return examples


def read_table(path: Path) -> list[dict[str, str]]:
    """Read a TSV file that has a header."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_everyday(text: str, language: str) -> list[Example]:
    """Read lines in which each homograph is marked with its reading."""
    examples = []
    unmarked = str.maketrans("", "", MARKS)
    for line in text.splitlines():
        for match in re.finditer(f"([A-Za-z]+)([{MARKS}])", line):
            readings = {mark: raw_phonemes(match[1] + mark, language) for mark in MARKS}
            before = line[: match.start()].translate(unmarked)
            after = line[match.end() :].translate(unmarked)
            right = readings.pop(match[2])
            examples.append(Example(before, match[1], after, right, list(readings.values())))
    return examples


def read_treebank(folder: Path) -> list[Example]:
    """Read the homographs whose readings follow from their Penn Treebank tags."""
    lines = []
    for path in sorted(folder.glob("*.conllu")):
        for sentence in path.read_text("utf-8").split("\n\n"):
            line = ""
            # The rows of whole contractions have ids such as 1-2, and are left out.
            for row in re.findall(r"^\d+\t.*", sentence, re.MULTILINE):
                _, word, _, _, tag, *_, spacing = row.split("\t")
                if re.fullmatch("n['’]t|['’](s|m|d|re|ve|ll)", word, re.IGNORECASE):
                    line = line.rstrip(f" {MARKS}")
                line += word + mark_from_tag(word.lower(), tag)
                line += "" if "SpaceAfter=No" in spacing else " "
            lines.append(line)
    return read_everyday("\n".join(lines), "en-us")


def mark_from_tag(word: str, tag: str) -> str:
    """Return the mark of a word's reading, or "" if its tag does not tell."""
    homograph = load_homographs().get(word)
    if word == "read":
        return MARKS[tag in ("VBD", "VBN")]
    # These words have a noun or an adjective that sounds like their verb.
    if homograph is None or homograph.stem in ("tear", "upset"):
        return ""
    return "" if homograph.kind in ("other", "fixed") else MARKS[tag.startswith("VB")]


@cache
def split_sounds(ipa: str) -> list[tuple[str, bool]]:
    """Return each sound, and whether it is the vowel with the primary stress."""
    sounds = []
    is_stressed = False
    for symbol in SOUND.sub(lambda match: SOUNDS[match[0]], ipa.replace("ʲ", "")):
        if symbol == "ˈ":
            is_stressed = True
        elif symbol in VOWELS:
            sounds.append((symbol, is_stressed))
            is_stressed = False
        elif symbol.isalpha() and symbol not in "ˌː":
            sounds.append((symbol, False))
    return sounds


def measure_distance(reading: str, spoken: str) -> float:
    """Return the edit distance from a reading to the part of `spoken` that is most like it."""
    sounds = split_sounds(spoken)
    costs = [0.0] * (len(sounds) + 1)
    for expected, expected_stress in split_sounds(reading):
        previous = costs
        costs = [previous[0] + 1]
        for index, (sound, stress) in enumerate(sounds):
            # Dictionaries disagree most about which vowels are reduced.
            pair = {sound, expected}
            change = 0.25 if pair <= set("əɪʌɛʊɜ") or pair == set("iɪ") else 1.0
            change = change * (sound != expected) + (stress != expected_stress)
            costs.append(min(previous[index] + change, previous[index + 1] + 1, costs[-1] + 1))
    return min(costs)


def sounds_right(example: Example, spoken: str) -> bool:
    """Return whether phonemes are nearer to the right reading than to each wrong one."""
    distance = measure_distance(example.right, spoken)
    return all(distance < measure_distance(wrong, spoken) for wrong in example.wrong)


def is_read_right(example: Example, phonemize: Callable[[str], str]) -> bool:
    """Phonemize the whole sentence, and judge the phonemes at the homograph's place."""
    words = phonemize(example.before + example.word + example.after).split()
    # The place is found by putting another word there. Neighbors may be joined differently.
    others = phonemize(f"{example.before}zigzag{example.after}").split()
    place = min(range(len(others)), key=lambda index: measure_distance("zɪɡzæɡ", others[index]))
    readings = [example.right, *example.wrong]
    spoken = min(
        words[max(place - 1, 0) : place + 2],
        key=lambda word: min(measure_distance(reading, word) for reading in readings),
        default="",
    )
    return sounds_right(example, spoken)


def label(examples: Sequence[Example]) -> list[tuple[Occurrence, int]]:
    """Return each example's normalized context and the index of its reading in lt_tts's table.

    An example is left out if the table lacks its reading, or normalization changes its word.
    """
    tokenizer = Tokenizer(language="en-us")
    labeled = []
    for example in examples:
        word = example.word.lower()
        text = tokenizer.normalize(example.before + example.word + example.after)
        found = [each for each in find_homographs(text) if each.word.lower() == word]
        earlier = sum(each.word.lower() == word for each in find_homographs(example.before))
        for reading, mark in enumerate(MARKS):
            if earlier < len(found) and sounds_right(example, raw_phonemes(word + mark, "en-us")):
                labeled.append((found[earlier], reading))
    return labeled


def train(labeled: Sequence[tuple[Occurrence, int]]) -> dict[str, int]:
    """Fit a logistic regression, and return its larger weights in hundredths."""
    vectorizer = DictVectorizer()
    rows = [dict.fromkeys(sorted(extract_features(*each[:4])), 1) for each, _ in labeled]
    model = LogisticRegression(C=INVERSE_REGULARIZATION, fit_intercept=False, max_iter=1000)
    model.fit(vectorizer.fit_transform(rows), [reading for _, reading in labeled])
    weights = zip(vectorizer.feature_names_, model.coef_[0], strict=True)
    return {name: round(100 * weight) for name, weight in weights if abs(weight) >= SMALLEST_WEIGHT}


def cross_validate(labeled: Sequence[tuple[Occurrence, int]]) -> float:
    """Return the accuracy of the rules and the classifier on folds that it was not fitted to."""
    correct = 0
    for fold in range(FOLDS):
        weights = train([each for index, each in enumerate(labeled) if index % FOLDS != fold])
        for occurrence, reading in labeled[fold::FOLDS]:
            correct += choose_reading(occurrence, weights) == reading
    return correct / len(labeled)


def phonemize_with(tokenizer: Tokenizer, text: str) -> str:
    """Return the phonemes that a voice gets for written text."""
    return tokenizer.tokenize(tokenizer.normalize(text))


def print_accuracies(name: str, examples: Sequence[Example], language: str) -> None:
    """Print each kind of voice's accuracy, with espeak-ng's own choices and with lt_tts's."""
    print(f"{language}, {name} ({len(examples)} homographs)")
    for tokenizer_class in (PiperTokenizer, Tokenizer, KokoroTokenizer):
        accuracies = []
        for homographs in (False, True):
            tokenizer = tokenizer_class(language=language, phonemes=True, homographs=homographs)
            phonemize = partial(phonemize_with, tokenizer)
            correct = sum(is_read_right(example, phonemize) for example in examples)
            accuracies.append(f"{correct / len(examples):.1%}")
        print(f"  {tokenizer_class.__name__:16} {' -> '.join(accuracies)}", flush=True)


def score(data: Path) -> None:
    """Print the accuracies on Wikipedia's eval split and on the everyday sentences."""
    development, held_out = EVERYDAY_SENTENCES.read_text("utf-8").split("# Held out")
    for language in ("en-us", "en-gb"):
        sets = {
            "Wikipedia's eval split": read_wikipedia(data, "eval", language),
            "everyday, development": read_everyday(development, language),
            "everyday, held out": read_everyday(held_out, language),
        }
        for name, examples in sets.items():
            print_accuracies(name, examples, language)


def main() -> None:
    """Run the action that the command line names."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["cross-validate", "train", "score", "treebank"])
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    if options.action == "treebank":
        examples = read_treebank(options.data)
        if not examples:
            parser.error(f"{options.data} has no .conllu file with an English homograph.")
        print_accuracies("treebank", examples, "en-us")
        return
    if not (options.data / "data/wordids.tsv").is_file():
        parser.error(f"{options.data} has no data/wordids.tsv. Give a clone of the data set.")
    if options.action == "score":
        score(options.data)
        return

    examples = read_wikipedia(options.data, "train")
    labeled = label(examples)
    print(f"Using {len(labeled)} of {len(examples)} examples.")
    if options.action == "cross-validate":
        print(f"Accuracy over {FOLDS} folds: {cross_validate(labeled):.1%}")
    else:
        rows = [f"{name}\t{weight}\n" for name, weight in train(labeled).items()]
        WEIGHTS_PATH.write_text(WEIGHTS_HEADER + "".join(rows), "utf-8")
        print(f"Wrote {len(rows)} weights to {WEIGHTS_PATH}.")


if __name__ == "__main__":
    main()
