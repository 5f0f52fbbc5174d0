"""A corpus's texts, normalised and tokenized once; espeak takes a minute over a large one."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import lt_tts.text
from lt_tts.data.cache.store import digest, digest_of_each, locked
from lt_tts.files import replacing
from lt_tts.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def tokenize_all(
    texts: Sequence[str], tokenizer: Tokenizer, folder: Path
) -> Iterator[tuple[str, str]]:
    """Each text normalised, and as tokens."""
    kind = f"spelled-{digest(type(tokenizer).__name__, asdict(tokenizer))}"
    path = folder / f"{kind}-{digest(_version(tokenizer), digest_of_each(texts))}.jsonl"
    with locked(folder):
        if _lines_in(path) != len(texts):
            if len(texts) > 1000:
                log.info("Converting %d transcripts to symbols.", len(texts))
            for outdated in folder.glob(f"{kind}-*"):
                outdated.unlink()
            with replacing(path) as file:
                for text in texts:
                    normalized = tokenizer.normalize(text)
                    file.write(
                        f"{json.dumps([normalized, tokenizer.tokenize(normalized)])}\n".encode()
                    )
        with path.open("rb") as lines:
            for text, (normalized, tokens) in zip(texts, map(json.loads, lines), strict=True):
                yield text if normalized == text else normalized, tokens  # held once, if equal


def _lines_in(path: Path) -> int:
    if not path.exists():
        return -1
    with path.open("rb") as file:
        return sum(line.endswith(b"]\n") for line in file)


def _version(tokenizer: Tokenizer) -> list[str]:
    """The rules themselves, so that no change to one can leave stale tokens behind."""
    sources = sorted(Path(lt_tts.text.__file__).parent.rglob("*.py"))
    tools = ("phonemizer", "espeakng-loader") if tokenizer.phonemes else ()
    return [*(source.read_text("utf-8") for source in sources), *map(version, tools)]
