"""Detecting transcripts in more than one language, which a single tokenizer would misread.

Languages are identified by their most frequent words. The thresholds are conservative, so short
commands, names and closely related languages are not reported.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from lt_tts.data.utterance import Corpus, sample_texts
from lt_tts.text.locales import language_family
from lt_tts.text.phonemes import reads_latin_as_english
from lt_tts.text.tokenizer import Tokenizer

# Each language's name and frequent words. A word in two lists is ignored when comparing those two.
_LANGUAGES = {
    "en": (
        "English",
        "the and of that with you this his they from which would were it she what there been not "
        "have but your their are could when who about is was to in for he her had my at "
        "one two three four five seven eight nine",
    ),
    "de": (
        "German",
        "der das und ist nicht ich sie es ein eine einen einem zu den dem mit sich auf für von wir "
        "auch nur dass bei sind wie aus im zum durch haben wird aber noch in was",
    ),
    "fr": (
        "French",
        "le les la de des du et est une un que qui dans pas je il elle vous nous avec sur au ce "
        "cette mais ne se en sont",
    ),
    "es": (
        "Spanish",
        "el los las la de del que y en un una es por para con se su lo como pero más está muy al",
    ),
    "pt": (
        "Portuguese",
        "o os de da das dos que e é em um uma não por para com se na ao como mais está muito você",
    ),
    "it": (
        "Italian",
        "il lo la le gli di del della che e è un una non con si da sono nel alla questo più in",
    ),
    "nl": (
        "Dutch",
        "de het een en van ik je niet dat op te zijn voor er maar ook aan hij naar is was in "
        "had of",
    ),
    "sv": (
        "Swedish",
        "och att det som är på jag inte för med en ett av har den om var han till de",
    ),
    "da": (
        "Danish or Norwegian",
        "og det som er på jeg ikke med en et af av har den om var han til de at for",
    ),
    "pl": ("Polish", "się nie na że z w jest jak ale po co tak od przez dla czy to"),
    "cs": ("Czech or Slovak", "se sa na je že v z jsem jako ale po co tak od pro jsou byl to"),
    "tr": ("Turkish", "bir ve bu için çok ile daha değil gibi olarak ama de da ne var"),
    "fi": ("Finnish", "ja ei että oli hän se mutta kuin ovat niin myös tämä kun"),
}
_WORDS = {code: frozenset(words.split()) for code, (_, words) in _LANGUAGES.items()}
_ENGLISH_ONLY_WORDS = _WORDS["en"].difference(*(_WORDS[code] for code in _WORDS if code != "en"))
# These languages share the word list of a close relative.
_SHARED_WORD_LISTS = {"no": "da", "sk": "cs"}

_ADVICE = "as in 'data.text.language=[en-us,de]', or each utterance one in a column named language"

# Text favors a language over another if that language's words reach a count, a fraction of all
# words, and a multiple of the other language's words.
_MIN_HITS = 5
_MIN_HITS_PER_SENTENCE = 2
_MIN_HIT_FRACTION = 0.08
_MIN_HIT_RATIO = 6

# Smaller groups of transcripts are ignored.
_MIN_GROUP_FRACTION = 0.05
_MIN_GROUP_SIZE = 3

# Prose with this vocabulary and sentence length is not English if it lacks the frequent words.
_MIN_PROSE_VOCABULARY = 150
_MIN_PROSE_WORDS_PER_TEXT = 6
_MAX_ENGLISH_FRACTION = 0.015


@dataclass(frozen=True)
class _TextGroup:
    """Transcripts that are expected to share a language, such as those of one speaker."""

    name: str
    texts: Sequence[str]

    @cached_property
    def word_counts(self) -> Counter[str]:
        return Counter(re.findall(r"[^\W\d_]+", " ".join(self.texts).lower()))

    def count_hits(self, words: frozenset[str]) -> int:
        """Count the occurrences of any of `words`."""
        return sum(self.word_counts[word] for word in words & self.word_counts.keys())

    def favors(self, language: str, other: str, min_hits: int = _MIN_HITS) -> bool:
        """Return whether the texts are clearly in `language` rather than in `other`."""
        distinctive_words = _WORDS[language] - _WORDS[other]
        other_hits = self.count_hits(_WORDS[other] - _WORDS[language])
        threshold = max(
            min_hits, _MIN_HIT_FRACTION * self.word_counts.total(), _MIN_HIT_RATIO * other_hits
        )
        is_varied = len(distinctive_words & self.word_counts.keys()) >= min(min_hits, 3)
        return is_varied and self.count_hits(distinctive_words) >= threshold

    @cached_property
    def language(self) -> str | None:
        """Return the language with the most hits, or None if the evidence is too weak."""
        best = max(_WORDS, key=lambda code: self.count_hits(_WORDS[code]))
        baseline = "de" if best == "en" else "en"
        return best if self.favors(best, baseline) else None

    @property
    def is_non_english_prose(self) -> bool:
        """Return whether this is clearly not English, even if its language has no word list."""
        total = self.word_counts.total()
        return (
            len(self.word_counts) >= _MIN_PROSE_VOCABULARY
            and total >= _MIN_PROSE_WORDS_PER_TEXT * len(self.texts)
            and self.count_hits(_ENGLISH_ONLY_WORDS) < _MAX_ENGLISH_FRACTION * total
        )


@dataclass(frozen=True)
class _Mixture:
    """Two groups in different languages. If one of them is English, it is the first."""

    first: _TextGroup
    second: _TextGroup

    @property
    def has_english(self) -> bool:
        return self.first.language == "en"

    def __str__(self) -> str:
        lines = ["The transcripts are in more than one language:"]
        for group in (self.first, self.second):
            name = _LANGUAGES[group.language][0] if group.language else "another language"
            lines.append(f"  {group.name}: looks like {name}, as in {group.texts[0][:70]!r}")
        return "\n".join(lines)


def is_another_language(texts: Sequence[str], code: str) -> bool:
    """Return whether the texts are clearly not in the language of an espeak-ng code."""
    family = language_family(code)
    family = _SHARED_WORD_LISTS.get(family, family)
    group = _TextGroup("", sample_texts(texts))
    if family not in _WORDS or group.language is None:
        return False
    return group.favors(group.language, family)


def find_wrong_language(corpus: Corpus, code: str) -> str | None:
    """Return a message if one of `corpus.parts` is clearly not in the language of `code`."""
    for name, texts in corpus.parts:
        if is_another_language(texts, code):
            return (
                f"The text of {name} does not look like {code}, as in {texts[0][:70]!r}. Check its "
                "language column, and that data.text.language is in the order of data.path."
            )
    return None


def find_language_problem(corpus: Corpus, tokenizer: Tokenizer) -> str | None:
    """Return a message if `tokenizer` would read a part of the corpus in the wrong language."""
    if not tokenizer.phonemes and not tokenizer.is_english:
        return None
    for mixture in _find_mixtures(corpus):
        if tokenizer.phonemes:
            if mixture.has_english and _switches_to_english(tokenizer):
                continue
            return (
                f"{mixture}\nAll would be pronounced as {tokenizer.language}. Give each corpus "
                f"its own language, {_ADVICE}, or use characters with data.text.phonemes=false."
            )
        for text in mixture.second.texts:
            if re.search(r"\d", text):
                return (
                    f"{mixture}\nAll numbers would be read in English, including those in "
                    f"{text[:70]!r}. Give each corpus its own language, {_ADVICE}, or write "
                    "those numbers as words."
                )
    return None


def _switches_to_english(tokenizer: Tokenizer) -> bool:
    """Return whether espeak-ng reads English words correctly in this language, as in Hindi."""
    return not tokenizer.is_english and reads_latin_as_english(str(tokenizer.language))


def _find_mixtures(corpus: Corpus) -> Iterator[_Mixture]:
    """Compare the parts of the corpus, then its speakers, and then its single sentences."""
    yield from _compare_groups([_TextGroup(name, sample) for name, sample in corpus.parts])

    texts = [utterance.text for utterance in corpus.utterances if utterance.text]
    by_speaker = defaultdict(list)
    for utterance in corpus.utterances:
        if utterance.speaker and utterance.text:
            by_speaker[utterance.speaker].append(utterance.text)
    speaker_groups = [
        _TextGroup(f"the speaker {name}", sample_texts(speaker_texts))
        for name, speaker_texts in by_speaker.items()
        if len(speaker_texts) >= _MIN_GROUP_FRACTION * len(texts)
    ]
    yield from _compare_groups(speaker_groups)

    yield from _compare_sentences(sample_texts(texts))


def _compare_groups(groups: Sequence[_TextGroup]) -> Iterator[_Mixture]:
    # Only one group of each language is compared, because a corpus can have thousands of parts.
    by_language: dict[str, _TextGroup] = {}
    for group in groups:
        if group.language:
            by_language.setdefault(group.language, group)

    languages = [code for code in _WORDS if code in by_language]
    for language, other in combinations(languages, 2):
        first = by_language[language]
        second = by_language[other]
        if first.favors(language, other) and second.favors(other, language):
            yield _Mixture(first, second)

    if "en" in by_language:
        for group in groups:
            if group.is_non_english_prose:
                yield _Mixture(by_language["en"], group)


def _compare_sentences(texts: Sequence[str]) -> Iterator[_Mixture]:
    """Look for English and another language in one list.

    Only English is compared with the others, since a sentence is too short to separate closer ones.
    """
    sentences = [_TextGroup("", [text]) for text in texts]
    min_count = max(_MIN_GROUP_SIZE, _MIN_GROUP_FRACTION * len(texts))

    def select(language: str, other: str) -> list[str]:
        return [
            sentence.texts[0]
            for sentence in sentences
            if sentence.favors(language, other, _MIN_HITS_PER_SENTENCE)
        ]

    by_language = {code: select(code, "en") for code in _WORDS if code != "en"}
    other = max(by_language, key=lambda code: len(by_language[code]))
    if len(by_language[other]) < min_count:
        return
    english = select("en", other)
    if len(english) >= min_count:
        groups = [_TextGroup("some rows", english), _TextGroup("other rows", by_language[other])]
        yield from _compare_groups(groups)
