"""What every reader yields."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

Span = tuple[float, float | None]  # seconds into a file; None is its end

_SAMPLE_SIZE = 2000


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    file: str  # a Path takes four times the memory, and there may be millions
    where: str  # the file and line it came from
    text: str | None = None
    speaker: str | None = None
    span: Span | None = None

    @property
    def audio(self) -> Path:
        return Path(self.file)


@dataclass(frozen=True, slots=True)
class Problem:
    where: str
    message: str
    left_out: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"

    @property
    def place(self) -> tuple[str, int]:
        """Sorts by file, then by line."""
        file, _, line = self.where.rpartition(":")
        return (file, int(line)) if line.isdecimal() else (self.where, 0)


@dataclass
class Corpus:
    name: str  # its path, as messages show it
    layout: str
    utterances: list[Utterance] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # each guess, and how to overrule it
    #: If it combines several corpora: each one's name, and a sample of its transcripts.
    parts: list[tuple[str, Sequence[str]]] = field(default_factory=list)


def sample_of(texts: Sequence[str]) -> Sequence[str]:
    """Evenly spaced transcripts, enough to tell their language."""
    return texts[:: 1 + len(texts) // _SAMPLE_SIZE]
