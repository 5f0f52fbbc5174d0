"""Deciding the language of each transcript, from the config, the corpus and the text itself."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lt_tts.data.cache.store import digest, digest_arrays
from lt_tts.data.config import DataConfig
from lt_tts.data.languages import is_another_language
from lt_tts.data.parts.utterances import Utterances
from lt_tts.data.utterance import Corpus, Utterance, sample_texts
from lt_tts.errors import UserError, format_list
from lt_tts.text.english import is_english
from lt_tts.text.locales import UNDETERMINED, espeak_code, language_family


@dataclass(frozen=True)
class LanguageChoice:
    """The language in which each transcript of a corpus is read.

    If it is empty, nothing states a language, and the tokenizer's own applies to all of them.

    Args:
        codes: An espeak-ng code for each pair of an utterance's `corpus` and `language`.
    """

    codes: Mapping[tuple[int, str | None], str] = field(default_factory=dict)

    def __getitem__(self, utterance: Utterance) -> str | None:
        return self.codes.get((utterance.corpus, utterance.language))

    @property
    def languages(self) -> list[str]:
        """The distinct codes, with the most common one of the first corpus first."""
        return list(dict.fromkeys(self.codes.values()))

    @property
    def is_multilingual(self) -> bool:
        """Whether there are several languages."""
        return len(self.languages) > 1

    def find_indices(self, utterances: Utterances) -> np.ndarray:
        """Return the position in `languages` of each utterance's language, (utterances,)."""
        languages = self.languages
        corpora = utterances.corpora
        tags, tag_indices = utterances.group_by("language")
        table = np.zeros((len(utterances.parts), len(tags)), np.int16)
        for (corpus, tag), code in self.codes.items():
            if tag in tags:
                table[corpus, tags.index(tag)] = languages.index(code)
        return table[corpora, tag_indices]

    def find_speaker_languages(self, utterances: Utterances) -> dict[str | None, str]:
        """Return the language in which each speaker has the most utterances."""
        languages = self.languages
        speakers, speaker_indices = utterances.group_by("speaker")
        counts = np.zeros((len(speakers), len(languages)), np.int32)
        np.add.at(counts, (speaker_indices, self.find_indices(utterances)), 1)
        return dict(zip(speakers, (languages[i] for i in counts.argmax(axis=1)), strict=True))

    def add_to_identity(self, identity: dict[str, dict[str, Any]], split: Any) -> None:
        """Add a fingerprint of each split's languages to `Recordings.identity`, if they differ."""
        if not self.is_multilingual:
            return
        for name, clips in vars(split).items():
            indices = self.find_indices(clips.utterances)
            identity[name]["languages"] = digest(self.languages, digest_arrays(indices))

    def divide(self, corpus: Corpus, names: Sequence[str]) -> dict[str | None, Corpus]:
        """Return the part of `corpus` that is in each language. `names` names its corpora."""
        if not self.is_multilingual:
            return {None: corpus}
        divided: dict[str | None, Corpus] = {}
        for position, utterances in _group_by_corpus(corpus.utterances).items():
            for language in self.languages:
                own = [utterance for utterance in utterances if self[utterance] == language]
                if own:
                    part = divided.setdefault(language, Corpus(corpus.name, corpus.layout))
                    part.utterances += own
                    part.parts.append((names[position], _sample(own)))
        return divided


def choose_languages(config: DataConfig, corpus: Corpus, base: Mapping[str, Any]) -> LanguageChoice:
    """Decide the language of each utterance.

    `data.text.language` comes first, then the language that the corpus states for the utterance,
    and then a guess for the rest of its corpus.

    Args:
        config: The `data` section of the config.
        corpus: The utterances, or a sample of them that has every stated language.
        base: The `text` entry of the model that the run starts from or resumes, if any.
    """
    resumed = config._resumed_text
    # A run in one language keeps it, whatever its corpus states.
    ignores_stated = bool(resumed and "languages" not in resumed)
    is_stated = "languages" in base or any(item.language for item in corpus.utterances)
    if (ignores_stated or not is_stated) and not isinstance(config.text.language, list):
        return LanguageChoice()

    stated_codes = _resolve_stated(corpus.utterances, base)
    if isinstance(config.text.language, str) and not resumed:
        _require_one_language(config, format_list(config.corpus_names), stated_codes)
    codes: dict[tuple[int, str | None], str] = {}
    for position, utterances in _group_by_corpus(corpus.utterances).items():
        tags = [tag for tag, _ in Counter(item.language for item in utterances).most_common()]
        stated = {tag: stated_codes[tag] for tag in tags if tag in stated_codes}
        setting = config.get_corpus_language(position)
        if setting:
            if not resumed:
                _require_one_language(config, config.corpus_names[position], stated)
            codes |= {(position, tag): setting for tag in tags}
        else:
            unlabeled = [utterance for utterance in utterances if utterance.language not in stated]
            guess = _guess_language(unlabeled, set(stated.values()), stated_codes, base)
            codes |= {(position, tag): stated.get(tag or "", guess) for tag in tags}

    if set(codes.values()) == {UNDETERMINED}:
        return LanguageChoice()
    choice = LanguageChoice(codes)
    if choice.is_multilingual and config._is_clone:
        raise UserError(
            f"A clone speaks one language, but the corpus has {format_list(choice.languages)}. "
            "Give it the recordings in one, or name one in data.text.language."
        )
    return choice


def _group_by_corpus(utterances: Sequence[Utterance]) -> dict[int, list[Utterance]]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.corpus].append(utterance)
    return groups


def _sample(utterances: Sequence[Utterance]) -> Sequence[str]:
    return sample_texts([utterance.text for utterance in utterances if utterance.text])


def _resolve_stated(utterances: Sequence[Utterance], base: Mapping[str, Any]) -> dict[str, str]:
    """Return the espeak-ng code of each language that the corpus states.

    A base model mispronounces the phonemes of another accent, so its own code stands for its
    language, unless the corpus distinguishes several accents of it.
    """
    codes = {tag: espeak_code(tag) for tag in {item.language for item in utterances} if tag}
    codes = {tag: code for tag, code in codes.items() if code != UNDETERMINED}
    accent_counts = Counter(map(language_family, set(codes.values())))
    for tag, code in codes.items():
        if accent_counts[language_family(code)] == 1:
            codes[tag] = _find_base_accent(code, base) or code
    return codes


def _find_base_accent(code: str, base: Mapping[str, Any]) -> str | None:
    """Return the base model's code for the language of `code`, if it has exactly one."""
    languages = base.get("languages") or [base.get("language")]
    family = language_family(code)
    accents = [other for other in languages if other and language_family(other) == family]
    return accents[0] if len(accents) == 1 else None


def _guess_language(
    unlabeled: Sequence[Utterance],
    in_same_corpus: set[str],
    stated_codes: Mapping[str, str],
    base: Mapping[str, Any],
) -> str:
    """Return the language of the utterances of one corpus that state none."""
    texts = _sample(unlabeled)
    speaker_languages = base.get("speaker_languages", {})
    of_speakers = {speaker_languages.get(utterance.speaker) for utterance in unlabeled}
    for candidates in (in_same_corpus, of_speakers):
        if len(candidates) == 1:
            (code,) = candidates
            if code and not is_another_language(texts, code):
                return code
    if not is_english(texts):
        return UNDETERMINED
    accents = {code for code in stated_codes.values() if language_family(code) == "en"}
    return accents.pop() if len(accents) == 1 else _find_base_accent("en", base) or "en-us"


def _require_one_language(config: DataConfig, name: str, stated: Mapping[str, str]) -> None:
    """Refuse to read the corpus `name` in one language if it states several."""
    if len(set(map(language_family, stated.values()))) > 1 and config.max_left_out < 1:
        raise UserError(
            f"{name} states the languages {format_list(sorted(stated))}, but data.text.language "
            "would read all of it in one. To read each utterance in its own, leave that out, or "
            "write null for that corpus in a list. If they are one language, set "
            "data.max_left_out=1."
        )
