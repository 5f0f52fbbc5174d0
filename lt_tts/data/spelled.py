"""A corpus's texts, normalised and spelled once; espeak takes a minute over a large one."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import lt_tts.text
from lt_tts.data.store import digest, digest_of_each, locked
from lt_tts.files import replacing
from lt_tts.text.spelling import Spelling

log = logging.getLogger(__name__)


def spell_all(texts: Sequence[str], spelling: Spelling, folder: Path) -> Iterator[tuple[str, str]]:
    """Each text normalised, and spelled."""
    kind = f"spelled-{digest(asdict(spelling))}"
    path = folder / f"{kind}-{digest(_version(spelling), digest_of_each(texts))}.jsonl"
    with locked(folder):
        if _lines_in(path) != len(texts):
            if len(texts) > 1000:
                log.info("Spelling %d transcripts.", len(texts))
            for outdated in folder.glob(f"{kind}-*"):
                outdated.unlink()
            with replacing(path) as file:
                for text in texts:
                    normalized = spelling.normalize(text)
                    file.write(f"{json.dumps([normalized, spelling.spell(normalized)])}\n".encode())
        with path.open("rb") as lines:
            for text, (normalized, spelled) in zip(texts, map(json.loads, lines), strict=True):
                yield text if normalized == text else normalized, spelled  # held once, if equal


def _lines_in(path: Path) -> int:
    if not path.exists():
        return -1
    with path.open("rb") as file:
        return sum(line.endswith(b"]\n") for line in file)


def _version(spelling: Spelling) -> list[str]:
    """The rules themselves, so that no change to one can leave stale spellings behind."""
    sources = sorted(Path(lt_tts.text.__file__).parent.glob("*.py"))
    tools = ("phonemizer", "espeakng-loader") if spelling.phonemes else ()
    return [*(source.read_text("utf-8") for source in sources), *map(version, tools)]
