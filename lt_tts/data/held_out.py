"""The utterances that `data.test_ids` names, however it spells them."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lt_tts.data.readers.finder import as_text, loose, stem_of, without_audio_suffix
from lt_tts.data.readers.listed import read_listing
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, abridged, require_path
from lt_tts.text.lines import read_lines

# An id may hold a comma or a space, so the longest reading that names something wins.
_ENDS_OF_A_FIRST_COLUMN = (r"[|\t]", r"[|\t,;]", r"[|,;\s]")

log = logging.getLogger(__name__)


def read_test_ids(path: Path | None, utterances: Sequence[Utterance]) -> set[str]:
    if path is None:
        return set()
    require_path("list of test ids", path)
    text, names = read_lines(path), _Names(utterances)
    found: set[str] = set()
    unknown = []
    rows = {row.where: row for row in read_listing(text, names.matches).rows}
    for where, line in (lines := text.filled()):
        several = [
            names.matches(word.strip("\"'[]")) for word in re.split(r"[,;|\s]+", line) if word
        ]
        if (
            len(several) > (1 if len(lines) == 1 else 2)
            and all(several)
            and not names.matches(line)
        ):
            found.update(utterance.id for matches in several for utterance in matches)
            continue
        firsts = [re.split(end, line, maxsplit=1)[0].strip(' "') for end in _ENDS_OF_A_FIRST_COLUMN]
        listed = [row.id or "", row.name] if (row := rows.get(where)) else []
        readings = [*listed, *firsts] if row and not row.fault else [*firsts, *listed]
        if matches := next(filter(None, map(names.matches, readings)), None):
            found.update(utterance.id for utterance in matches)
        elif row:
            unknown.append(f"{(row.id or row.name or firsts[0])[:80]} ({where})")
    if not found:
        raise UserError(
            f"{path} names no utterance of this corpus. Its first column should hold ids such as "
            f"{abridged(utterance.id for utterance in utterances[:2])}."
        )
    if unknown:
        log.warning("%d test ids are not in the corpus: %s", len(unknown), abridged(unknown))
    return found


class _Names:
    """In doubt it holds more out, since the other mistake would spoil the test."""

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        self._by_last_part = defaultdict(list)
        for utterance in utterances:
            for name in {utterance.id.rpartition("/")[2], stem_of(utterance.file)}:
                self._by_last_part[loose(name)].append(utterance)

    def matches(self, written: str) -> list[Utterance]:
        name = without_audio_suffix(written.replace("\\", "/"))
        found = self._by_last_part.get(loose(name.rpartition("/")[2]), [])
        if len(found) < 2:
            return found
        ending = f"/{name}".casefold()
        by_path = [
            each
            for each in found
            if ending.endswith(f"/{each.id}".casefold())
            or f"/{without_audio_suffix(as_text(each.audio.as_posix()))}".casefold().endswith(
                ending
            )
        ]
        return [each for each in found if each.id == name] or by_path or found
