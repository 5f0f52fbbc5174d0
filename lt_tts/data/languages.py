"""Finding transcripts in more than one language, which one tokenizer would misread.

Languages are told apart by their most frequent words. The thresholds are cautious: short commands,
names and closely related languages give no verdict.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from lt_tts.data.utterance import Corpus, sample_of
from lt_tts.text.locales import family_of
from lt_tts.text.tokenizer import Tokenizer
from lt_tts.text.unreadable import reads_latin_as_english

# Each language's name and frequent words. A word in two lists does not tell those two apart.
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
_SAME_WORDS = {"no": "da", "sk": "cs"}

_LEAST_HITS, _LEAST_SHARE, _LEAST_RATIO = 5, 0.08, 6
_LEAST_HITS_IN_A_SENTENCE = 2
_LEAST_SHARE_OF_TEXTS, _LEAST_TEXTS = 0.05, 3
# Prose of this size is not English if it lacks English's frequent words.
_PROSE_VOCABULARY, _PROSE_WORDS_PER_TEXT, _MOST_ENGLISH_SHARE = 150, 6, 0.015
_ENGLISH_ONLY = _WORDS["en"].difference(*(_WORDS[code] for code in _WORDS if code != "en"))


@dataclass(frozen=True)
class _Group:
    """Transcripts that are expected to share a language."""

    name: str
    texts: Sequence[str]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(re.findall(r"[^\W\d_]+", " ".join(self.texts).lower()))

    def hits(self, words: frozenset[str]) -> int:
        return sum(self.counts[word] for word in words & self.counts.keys())

    def favors(self, language: str, other: str, least_hits: int = _LEAST_HITS) -> bool:
        """Whether it is clearly in `language` rather than in `other`."""
        own = _WORDS[language] - _WORDS[other]
        hits, against = self.hits(own), self.hits(_WORDS[other] - _WORDS[language])
        enough = max(least_hits, _LEAST_SHARE * self.counts.total(), _LEAST_RATIO * against)
        is_varied = len(own & self.counts.keys()) >= min(least_hits, 3)
        return hits >= enough and is_varied

    @cached_property
    def language(self) -> str | None:
        """The language with the most words here, if there is enough of it."""
        best = max(_WORDS, key=lambda code: self.hits(_WORDS[code]))
        rival = "de" if best == "en" else "en"
        return best if self.favors(best, rival) else None

    @property
    def is_foreign_prose(self) -> bool:
        total = self.counts.total()
        return (
            len(self.counts) >= _PROSE_VOCABULARY
            and total >= _PROSE_WORDS_PER_TEXT * len(self.texts)
            and self.hits(_ENGLISH_ONLY) < _MOST_ENGLISH_SHARE * total
        )


@dataclass(frozen=True)
class _Mixture:
    first: _Group
    second: _Group  # never the English one

    @property
    def has_english(self) -> bool:
        return self.first.language == "en"

    def __str__(self) -> str:
        lines = ["The transcripts are in more than one language:"]
        for group in (self.first, self.second):
            name = _LANGUAGES[group.language][0] if group.language else "another language"
            lines.append(f"  {group.name}: like {name}, as in {group.texts[0][:70]!r}")
        return "\n".join(lines)


def is_another_language(texts: Sequence[str], code: str) -> bool:
    """Whether the texts are clearly not in the language of this espeak-ng code."""
    family, group = family_of(code), _Group("", sample_of(texts))
    family = _SAME_WORDS.get(family, family)
    if family not in _WORDS or group.language is None:
        return False
    return group.favors(group.language, family)


def language_problem(corpus: Corpus, tokenizer: Tokenizer) -> str | None:
    """Return a message if `tokenizer` would read a part of the corpus in the wrong language."""
    if not tokenizer.phonemes and not tokenizer.is_english:
        return None
    for mixture in _mixtures(corpus):
        if tokenizer.phonemes:
            if mixture.has_english and _switches_to_english(tokenizer):
                continue
            return (
                f"{mixture}\nAll would be pronounced as {tokenizer.language}. Train a voice for "
                "each language, or read characters with data.text.phonemes=false."
            )
        if numbered := [text for text in mixture.second.texts if re.search(r"\d", text)]:
            return (
                f"{mixture}\nAll numbers would be spelled out in English, also in "
                f"{numbered[0][:70]!r}. Write those of the other language as words."
            )
    return None


def _switches_to_english(tokenizer: Tokenizer) -> bool:
    """In a language with another script, such as Hindi, espeak-ng reads English words rightly."""
    return not tokenizer.is_english and reads_latin_as_english(str(tokenizer.language))


def _mixtures(corpus: Corpus) -> Iterator[_Mixture]:
    texts = [each.text for each in corpus.utterances if each.text]
    parts = [_Group(name, sample) for name, sample in corpus.parts]
    yield from _between(parts)
    by_speaker = defaultdict(list)
    for each in corpus.utterances:
        if each.speaker and each.text:
            by_speaker[each.speaker].append(each.text)
    yield from _between(
        [
            _Group(f"the speaker {name}", sample_of(own))
            for name, own in by_speaker.items()
            if len(own) >= _LEAST_SHARE_OF_TEXTS * len(texts)
        ]
    )
    yield from _among_sentences(sample_of(texts))


def _between(groups: Sequence[_Group]) -> Iterator[_Mixture]:
    by_language: dict[str, _Group] = {}  # one of each, since a corpus can have thousands of parts
    for group in groups:
        if group.language:
            by_language.setdefault(group.language, group)
    ordered = [code for code in _WORDS if code in by_language]
    for language, other in combinations(ordered, 2):
        first, second = by_language[language], by_language[other]
        if first.favors(language, other) and second.favors(other, language):
            yield _Mixture(first, second)
    if english := by_language.get("en"):
        yield from (_Mixture(english, group) for group in groups if group.is_foreign_prose)


def _among_sentences(texts: Sequence[str]) -> Iterator[_Mixture]:
    """English and other rows in one list. A sentence is too short to tell closer languages."""
    sentences = [_Group("", [text]) for text in texts]
    least = max(_LEAST_TEXTS, _LEAST_SHARE_OF_TEXTS * len(texts))

    def favoring(language: str, other: str) -> list[str]:
        return [
            s.texts[0] for s in sentences if s.favors(language, other, _LEAST_HITS_IN_A_SENTENCE)
        ]

    foreign = {code: favoring(code, "en") for code in _WORDS if code != "en"}
    other = max(foreign, key=lambda code: len(foreign[code]))
    if len(foreign[other]) >= least and len(english := favoring("en", other)) >= least:
        groups = [_Group("some rows", english), _Group("other rows", foreign[other])]
        yield from _between(groups)
