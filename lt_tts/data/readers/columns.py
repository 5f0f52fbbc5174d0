"""Working out the role of each column of a list, from its title or from its values."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice

from lt_tts.data.readers.cells import AudioMatcher
from lt_tts.errors import UserError, suggest_choice

#: The column index of each role, such as {"id": 0, "text": 1}.
Roles = dict[str, int]
#: A sample of a table's rows, which all have the same width.
SampleRows = Sequence[Sequence[str]]

# The titles that stand for each role. If a table has several of them, the first in this list wins.
_TITLES = {
    "id": "id utt_id utterance_id utt clip_id file_id fileid sample_id key",
    "audio": "audio_filepath audio_file audio_path audio_filename file_name file_path wav_filename "
    "wav_path wav_file path audio wav file clip recording",
    "text": "text sentence transcript transcription raw_text original_text text_original prompt",
    "normalized": "normalized normalised normalized_text normalised_text text_normalized "
    "text_normalised normalized_transcription normalised_transcription norm_text",
    "speaker": "speaker speaker_name speaker_id spk spk_id client_id reader voice",
    "language": "language locale lang language_code",
    "offset": "offset",
    "start": "start start_time begin",
    "end": "end end_time stop",
    "duration": "duration",
}
_SKIP = "skip"

_DURATION_OR_DATE = re.compile(r"[\d\s:/+-]*\d[.,:/-]\d[\d\s.,:/eE+-]*")
_FINAL_PUNCTUATION = re.compile(r"[.!?,;:\u2026\u3002\uff01\uff0c\uff1f][\"'\u201d)]*$")


def match_titles(titles: Sequence[str]) -> Roles:
    """Return the roles of the columns whose titles are known."""
    candidates = []
    for column, title in enumerate(titles):
        known = _look_up_title(title)
        if known:
            role, priority = known
            candidates.append((priority, column, role))
    # The best candidate for a role comes last, and so overwrites the others.
    return {role: column for _, column, role in sorted(candidates, reverse=True)}


def parse_columns(columns: str | Sequence[str]) -> Roles:
    """Parse the user's `data.columns` or `--columns` setting."""
    titles = re.split(r"[|,\s]+", columns.strip()) if isinstance(columns, str) else columns
    for title in titles:
        if title != _SKIP and not _look_up_title(str(title)):
            raise UserError(
                f"A column cannot be {title!r}. {suggest_choice(title, [*_TITLES, _SKIP])}"
            )
    roles = match_titles(titles)
    has_duplicates = len(roles) < sum(title != _SKIP for title in titles)
    if has_duplicates or not has_audio_role(roles):
        raise UserError(
            f"The columns {', '.join(titles)} must include id or audio, and must not repeat a "
            f"name. Use the name {_SKIP} for a column that is not needed."
        )
    return roles


def format_roles(roles: Roles) -> str:
    """Return the roles in the order of their columns, such as "id|skip|text"."""
    by_column = {column: role for role, column in roles.items()}
    return "|".join(by_column.get(column, _SKIP) for column in range(max(by_column) + 1))


def has_audio_role(roles: Roles) -> bool:
    """Return whether one of the roles identifies the audio file."""
    return "id" in roles or "audio" in roles


def find_audio_column(rows: SampleRows, match_audio: AudioMatcher) -> int | None:
    """Return the column that names the most audio files, or None if no column names any.

    Only distinct values count, because a text such as "7" may also be the name of a file.
    """
    counts = []
    for values in zip(*rows, strict=True):
        counts.append(sum(bool(match_audio(value)) for value in set(values)))
    return counts.index(max(counts)) if any(counts) else None


def guess_roles(rows: SampleRows, assigned: Sequence[int], is_corpus: bool) -> tuple[Roles, bool]:
    """Guess which columns contain the text, the normalized text and the speaker.

    Args:
        rows: A sample of the table.
        assigned: The columns to ignore, because their role is already known.
        is_corpus: Whether the table describes a corpus, in which speakers repeat. A list of texts
            to synthesize may instead have a few rows with a different speaker each.

    Returns:
        The roles, and whether the guess is certain.
    """
    candidates: dict[int, list[str]] = {}
    for column, cells in enumerate(zip(*rows, strict=True)):
        values = [cell for cell in cells if cell]
        if values and column not in assigned and not all(map(_DURATION_OR_DATE.fullmatch, values)):
            candidates[column] = values
    if not candidates:
        return {}, True
    if len(candidates) == 1:
        return {"text": min(candidates)}, True

    max_distinct = max(len(set(values)) for values in candidates.values())
    prose = [column for column in candidates if not _are_labels(candidates[column], max_distinct)]
    if not prose and len(candidates) == 2 and _are_one_to_one(*candidates.values()):
        return dict(zip(("text", "normalized"), candidates, strict=True)), False
    text = prose[0] if prose else _choose_text_among_labels(candidates)

    roles = {"text": text}
    similar = [
        column for column in candidates if column != text and _are_similar(rows, text, column)
    ]
    if similar:
        # The original text comes before the normalized one, unless the id comes after the text.
        is_reversed = min(assigned, default=0) > text
        original, normalized = sorted([text, similar[0]], reverse=is_reversed)
        roles = {"text": original, "normalized": normalized}

    remaining = [column for column in candidates if column != text and column not in similar]
    for column in remaining:
        values = candidates[column]
        if column in prose or _are_text_lengths(rows, column, roles.values()):
            continue
        # A word after both texts is more often a comment or an emotion than a name.
        if similar and column > text and not are_integers(values):
            continue
        if not is_corpus or _are_speakers(values, is_before_text=column < text):
            roles["speaker"] = column
            break

    # In LJSpeech's layout, the only column after the text is the normalized text.
    if "speaker" not in roles and len(candidates) == 2 and remaining:
        column = remaining[0]
        if column > text and not are_integers(candidates[column]):
            roles["normalized"] = column
    return roles, not remaining and len(similar) < 2


def looks_normalized(text: str, other: str) -> bool:
    """Return whether `other` could be `text` with its numbers written as words."""
    text_letters = re.sub(r"[\W\d_]", "", text[:200].lower())
    other_letters = re.sub(r"[\W\d_]", "", other[:200].lower())
    matcher = SequenceMatcher(None, text_letters, other_letters, autojunk=False)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    if re.search(r"\d", text) and " " in text:
        return shared >= max(2, 0.8 * len(text_letters)) and not re.search(r"\d", other)
    return shared >= max(1, 0.55 * max(len(text_letters), len(other_letters)))


def are_integers(values: Sequence[str]) -> bool:
    """Return whether every value consists only of digits."""
    return all(map(str.isdecimal, values))


@lru_cache(maxsize=256)
def _look_up_title(title: str) -> tuple[str, int] | None:
    """Return a title's role and priority, ignoring case, punctuation and text in parentheses."""
    key = re.sub(r"\(.*\)|[\W_]", "", title[:60].lower())
    for role, titles in _TITLES.items():
        keys = titles.replace("_", "").split()
        if key in keys:
            return role, keys.index(key)
    return None


def _are_similar(rows: SampleRows, first: int, second: int) -> bool:
    """Return whether, in most rows, one of two columns looks like the other one normalized."""
    filled = ((row[first], row[second]) for row in rows if row[first] and row[second])
    pairs = list(islice(filled, 30))
    matches = sum(looks_normalized(a, b) or looks_normalized(b, a) for a, b in pairs)
    return 2 * matches > len(pairs)


def _are_labels(values: Sequence[str], max_distinct: int) -> bool:
    """Return whether the values repeat too often, or are too short, to be sentences."""
    sentence_count = sum(
        len(value.split()) > 3 or bool(_FINAL_PUNCTUATION.search(value)) for value in values
    )
    return 4 * len(set(values)) <= max_distinct or 2 * sentence_count < len(values)


def _are_one_to_one(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether the values always occur in the same pairs, as "7" and "seven" do.

    A speaker column does not, because a speaker says more than one thing.
    """
    pairs = set(zip(first, second, strict=False))
    return 1 < len(pairs) == len(set(first)) == len(set(second)) <= len(first) / 2


def _are_text_lengths(rows: SampleRows, column: int, text_columns: Iterable[int]) -> bool:
    """Return whether a column gives the length of a text, in characters or in words."""
    if len({row[column] for row in rows}) < 2:
        return False
    for text in text_columns:
        if all(row[column] == str(len(row[text])) for row in rows):
            return True
        if all(row[column] == str(len(row[text].split())) for row in rows):
            return True
    return False


def _are_speakers(values: Sequence[str], is_before_text: bool) -> bool:
    distinct = len(set(values))
    if is_before_text or are_integers(values):
        # Many values that never repeat are row numbers.
        return distinct < len(values) or len(values) < 20
    return 2 * distinct <= len(values)


def _choose_text_among_labels(candidates: dict[int, list[str]]) -> int:
    """Return the text column of a corpus of single words.

    When in doubt, this is the second column, because Piper and VITS put the speaker first.
    """
    columns = [column for column in candidates if not are_integers(candidates[column])]
    columns = columns or list(candidates)
    if len(columns) == 1:
        return columns[0]
    first = candidates[columns[0]]
    second = candidates[columns[1]]
    # Usually a few speakers say many things, but a crowd may also say a few one-word commands.
    is_more_varied = len(set(first)) >= 2 * len(set(second))
    has_more_phrases = _fraction_with_spaces(first) > _fraction_with_spaces(second)
    if is_more_varied and (has_more_phrases or len(set(second)) == 1):
        return columns[0]
    return columns[1]


def _fraction_with_spaces(values: Sequence[str]) -> float:
    return sum(" " in value for value in values) / len(values)
