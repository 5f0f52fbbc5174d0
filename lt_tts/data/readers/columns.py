"""What each column of a list holds: from its title, or from its values."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice

from lt_tts.data.readers.cells import NamesAudio
from lt_tts.errors import UserError, suggestion

Roles = dict[str, int]  # each role's column
Values = Sequence[Sequence[str]]  # a sample of rows, all of one width

# Of several titles for one role, the earlier wins.
TITLES = {
    "id": "id utt_id utterance_id utt clip_id file_id fileid sample_id key",
    "audio": "audio_filepath audio_file audio_path audio_filename file_name file_path wav_filename "
    "wav_path wav_file path audio wav file clip recording",
    "text": "text sentence transcript transcription raw_text original_text text_original prompt",
    "normalized": "normalized normalised normalized_text normalised_text text_normalized "
    "text_normalised normalized_transcription normalised_transcription norm_text",
    "speaker": "speaker speaker_name speaker_id spk spk_id client_id reader voice",
    "offset": "offset",
    "start": "start start_time begin",
    "end": "end end_time stop",
    "duration": "duration",
}
SKIP = "skip"
HOW_TO_OVERRULE = (
    "name the columns in a first row, or with data.columns=[id,speaker,text] (--columns for check)"
)

_ROLES = {
    title.replace("_", ""): (role, rank)
    for role, titles in TITLES.items()
    for rank, title in enumerate(titles.split())
}
_MEASURE = re.compile(r"[\d\s:/+-]*\d[.,:/-]\d[\d\s.,:/eE+-]*")  # a duration or a date
_SENTENCE = re.compile(r"[.!?,;:\u2026\u3002\uff01\uff0c\uff1f][\"'\u201d)]*$")


def roles_by_title(titles: Sequence[str]) -> Roles:
    known = ((_role_of(title), column) for column, title in enumerate(titles))
    ranked = sorted((found[1], column, found[0]) for found, column in known if found)
    return {role: column for _, column, role in reversed(ranked)}


def roles_as_given(columns: str | Sequence[str]) -> Roles:
    titles = re.split(r"[|,\s]+", columns.strip()) if isinstance(columns, str) else columns
    for title in titles:
        if title != SKIP and not _role_of(str(title)):
            raise UserError(f"A column cannot be {title!r}. {suggestion(title, [*TITLES, SKIP])}")
    roles = roles_by_title(titles)
    if len(roles) < sum(title != SKIP for title in titles) or not {"id", "audio"} & set(roles):
        raise UserError(
            f"The columns {', '.join(titles)} must include id or audio, and name nothing twice. "
            f"Call an unused one {SKIP}."
        )
    return roles


def describe(roles: Roles) -> str:
    by_column = {column: role for role, column in roles.items()}
    return "|".join(by_column.get(column, SKIP) for column in range(max(by_column) + 1))


def audio_column(rows: Values, names_audio: NamesAudio) -> int | None:
    """A spoken digit's text may name a file too, so different names count and repeats do not."""
    counts = [sum(map(bool, map(names_audio, set(column)))) for column in zip(*rows, strict=True)]
    return counts.index(max(counts)) if any(counts) else None


def guess_roles(rows: Values, taken: Sequence[int], is_corpus: bool) -> tuple[Roles, bool]:
    """Text, normalised text and speaker among the other columns, and whether that is certain.

    A list to speak may be a few rows with a speaker each, which a corpus is not.
    """
    columns = {at: list(filter(None, values)) for at, values in enumerate(zip(*rows, strict=True))}
    free = {
        at: values
        for at, values in columns.items()
        if values and at not in taken and not all(map(_MEASURE.fullmatch, values))
    }
    if len(free) < 2:
        return ({"text": min(free)} if free else {}), True
    most_varied = max(len(set(values)) for values in free.values())
    prose = [at for at, values in free.items() if not _are_labels(values, most_varied)]
    if not prose and len(free) == 2 and _go_in_pairs(*free.values()):
        return dict(zip(("text", "normalized"), free, strict=True)), False
    text = prose[0] if prose else _text_among_labels(rows, free)
    roles = {"text": text}
    if twins := [at for at in free if at != text and _columns_resemble(rows, text, at)]:
        written, normalized = sorted([text, twins[0]], reverse=min(taken, default=0) > text)
        roles = {"text": written, "normalized": normalized}
    others = [at for at in free if at not in roles.values() and at not in twins]
    labels = [at for at in others if at not in prose]
    if twins:  # a word after both texts is more often a remark or an emotion than a name
        labels = [at for at in labels if at < text or are_numbers(free[at])]
    labels = [at for at in labels if not _are_lengths(rows, at, roles.values())]
    speakers = [at for at in labels if not is_corpus or _are_speakers(free[at], at < text)]
    if speakers:
        roles["speaker"] = speakers[0]
    elif len(free) == 2 and others and others[0] > text and not are_numbers(free[others[0]]):
        roles["normalized"] = others[0]  # as LJSpeech has it
    return roles, not others and len(twins) < 2


def resembles(text: str, other: str) -> bool:
    """As a text does its normalised form, in which numbers have become words."""
    first, second = (re.sub(r"[\W\d_]", "", each[:200].lower()) for each in (text, other))
    shared = sum(b.size for b in SequenceMatcher(None, first, second, False).get_matching_blocks())
    if re.search(r"\d", text) and " " in text:
        return shared >= max(2, 0.8 * len(first)) and not re.search(r"\d", other)
    return shared >= max(1, 0.55 * max(len(first), len(second)))


@lru_cache(maxsize=256)
def _role_of(title: str) -> tuple[str, int] | None:
    return _ROLES.get(re.sub(r"\(.*\)|[\W_]", "", title[:60].lower()))


def _columns_resemble(rows: Values, text: int, other: int) -> bool:
    pairs = list(islice(((r[text], r[other]) for r in rows if r[text] and r[other]), 30))
    return 2 * sum(resembles(a, b) or resembles(b, a) for a, b in pairs) > len(pairs)


def _are_labels(values: Sequence[str], most_varied: int) -> bool:
    sentences = sum(len(value.split()) > 3 or bool(_SENTENCE.search(value)) for value in values)
    return 4 * len(set(values)) <= most_varied or 2 * sentences < len(values)


def _go_in_pairs(first: Sequence[str], second: Sequence[str]) -> bool:
    """As `7` does with `seven`. A speaker says more than one thing."""
    pairs = set(zip(first, second, strict=False))
    return 1 < len(pairs) == len(set(first)) == len(set(second)) <= len(first) / 2


def are_numbers(values: Sequence[str]) -> bool:
    return all(map(str.isdecimal, values))


def _are_lengths(rows: Values, column: int, texts: Iterable[int]) -> bool:
    """In characters or in words."""
    return len({row[column] for row in rows}) > 1 and any(
        all(row[column] == str(len(cut(row[text]))) for row in rows)
        for text in texts
        for cut in (str, str.split)
    )


def _are_speakers(values: Sequence[str], before_text: bool) -> bool:
    distinct = len(set(values))
    if before_text or are_numbers(values):
        return distinct < len(values) or len(values) < 20  # or they number the rows
    return 2 * distinct <= len(values)


def _text_among_labels(rows: Values, free: dict[int, list[str]]) -> int:
    """In a corpus of single words. Piper and VITS put the speaker first."""
    worded = [at for at in free if not are_numbers(free[at])] or list(free)
    if len(worded) == 1:
        return worded[0]
    first, second = worded[:2]
    spaces = [sum(" " in value for value in free[at]) / len(free[at]) for at in (first, second)]
    varied = [len(set(free[at])) for at in (first, second)]
    # A few speakers say many things; but a crowd may also say a few commands, a word each.
    is_text_first = varied[0] >= 2 * varied[1] and (spaces[0] > spaces[1] or varied[1] == 1)
    return first if is_text_first else second
