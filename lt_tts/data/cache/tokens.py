"""The cache of each transcript's normalized form and tokens, which stay on disk until used."""

import inspect
import json
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lt_tts.text
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.blocks import Block, Blocks, derive_blocks, divide
from lt_tts.data.cache.store import digest, digest_arrays
from lt_tts.data.clips import Clips
from lt_tts.data.parts.base import Part
from lt_tts.text.symbols import is_sound
from lt_tts.text.tokenizer import Tokenizer

_TEXTS_PER_BLOCK = 2000
_COLUMNS = np.dtype(
    [
        ("start", "<i4"),
        ("end", "<i4"),
        ("text_length", "<i4"),
        ("min_frames", "<i4"),
        ("has_sound", "?"),
    ]
)


class Tokenized(NamedTuple):
    """A transcript as a model reads it.

    Args:
        normalized: The text in its spoken form.
        tokens: Its tokens, one character each.
    """

    normalized: str
    tokens: str


@dataclass(frozen=True)
class Tokens:
    """The tokenized transcripts of a corpus, as `tokens[clip]`. `cache_tokens` creates it.

    Args:
        corpora: By position in `data.path`, the sorted rows that were tokenized, and the results.
    """

    corpora: Mapping[int, tuple[np.ndarray, Blocks]]

    def __getitem__(self, clip: Clip) -> Tokenized:
        rows, blocks = self.corpora[clip.utterance.corpus]
        return _read(blocks, int(rows.searchsorted(clip.row)))

    def column(self, clips: Clips, name: str) -> np.ndarray:
        """Return each clip's `text_length` (once normalized), `min_frames` or `has_sound`."""
        column = np.zeros(len(clips), _COLUMNS[name])
        for part, indices, own_rows in clips.utterances.by_part():
            rows, blocks = self.corpora[clips.utterances.parts.index(part)]
            by_row = np.zeros(len(part), column.dtype)
            by_row[rows] = blocks.column(name)
            column[indices] = by_row[own_rows]
        return column

    def find_characters(self, clips: Clips) -> Tokenized:
        """Return the distinct characters in these clips' normalized texts, and in their tokens.

        Only the transcripts of the other clips are read, so this is quick for a training split.
        """
        counts: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
        for part, _, own_rows in clips.utterances.by_part():
            rows, blocks = self.corpora[clips.utterances.parts.index(part)]
            for notes in blocks.notes():
                for count, block_count in zip(counts, notes, strict=True):
                    count.update(block_count)
            for index in np.flatnonzero(~np.isin(rows, own_rows)).tolist():
                for count, text in zip(counts, _read(blocks, index), strict=True):
                    count.subtract(set(text))
        return Tokenized(*("".join(sorted(+count)) for count in counts))


def cache_tokens(
    clips: Clips,
    tokenizer: Tokenizer,
    codes: Mapping[tuple[int, str | None], str],
    simplify: Callable[[str], str] = str,
) -> Tokens:
    """Tokenize the transcripts that are not cached yet, in parallel, and open the cache.

    Args:
        clips: The clips, in the order of their rows.
        tokenizer: Normalizes and tokenizes a transcript.
        codes: The language to read in, by an utterance's `corpus` and `language`. The default is
            the tokenizer's own.
        simplify: A function of `lt_tts.text` to apply between those two steps.
    """
    rules = digest(_describe_rules(tokenizer))
    corpora = {}
    for part, _, rows in clips.utterances.by_part():
        position = clips.utterances.parts.index(part)
        own_codes: dict[str | None, str | None] = {
            tag: code for (corpus, tag), code in codes.items() if corpus == position
        }
        if len(set(own_codes.values())) < 2:
            own_codes = {None: next(iter(own_codes.values()), tokenizer.language)}
        # The key has nothing of the other corpora, so that adding one tokenizes only that one.
        settings = asdict(tokenizer) | {"language": sorted(own_codes.items(), key=str)}
        name = f"tokens-{digest(type(tokenizer).__name__, settings, simplify.__name__)}"
        tokenizers = {tag: tokenizer.in_language(code) for tag, code in own_codes.items()}
        texts = part.hashes("text")[rows]
        languages = part.hashes("language")[rows]
        blocks = divide(len(rows), _TEXTS_PER_BLOCK)
        keys = [digest(rules, digest_arrays(texts[block], languages[block])) for block in blocks]
        tokenize = partial(_tokenize_block, tokenizers, simplify, part, rows)
        results = derive_blocks(
            tokenize, blocks, keys, _COLUMNS, part.folder / name, "Tokenizing the transcripts"
        )
        corpora[position] = (rows, results)
    return Tokens(corpora)


def _tokenize_block(
    tokenizers: Mapping[str | None, Tokenizer],
    simplify: Callable[[str], str],
    part: Part,
    rows: np.ndarray,
    block: slice,
) -> Block:
    """Tokenize some rows. The block's notes count the transcripts that have each character."""
    columns = []
    payload = bytearray()
    counts: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
    for row in rows[block].tolist():
        utterance = part[row]
        tokenizer = tokenizers.get(utterance.language) or tokenizers[None]
        normalized = simplify(tokenizer.normalize(utterance.text or ""))
        tokens = tokenizer.tokenize(normalized)
        counts[0].update(set(normalized))
        counts[1].update(set(tokens))
        start = len(payload)
        payload += json.dumps([normalized, tokens], ensure_ascii=False).encode(
            errors="surrogatepass"
        )
        has_sound = any(map(is_sound, tokens))
        columns.append(
            (start, len(payload), len(normalized), tokenizer.min_frames(tokens), has_sound)
        )
    return Block(np.array(columns, _COLUMNS), counts, bytes(payload))


def _read(blocks: Blocks, index: int) -> Tokenized:
    block, position = divmod(index, _TEXTS_PER_BLOCK)
    columns, _, payload = blocks.read(block)
    row = columns[position]
    return Tokenized(*json.loads(bytes(payload[row["start"] : row["end"]])))


def _describe_rules(tokenizer: Tokenizer) -> list[str]:
    """Return the source of the text rules and tokenizer subclasses, and espeak-ng's versions.

    These are part of the cache's key, so that no change to them can leave stale tokens behind.
    """
    folder = Path(lt_tts.text.__file__).parent
    sources = sorted([*folder.rglob("*.py"), *folder.rglob("*.txt")])
    description = [source.read_text("utf-8") for source in sources]
    for cls in type(tokenizer).__mro__:
        if cls is not Tokenizer and issubclass(cls, Tokenizer):
            # A class that was defined in an interactive session has no source.
            with suppress(OSError, TypeError):
                description.append(inspect.getsource(sys.modules[cls.__module__]))
    if tokenizer.phonemes:
        description += [version("phonemizer"), version("espeakng-loader")]
    return description
