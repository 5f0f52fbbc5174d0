"""The types that every corpus reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

#: A start and an end within a file, in seconds. An end of None means the end of the file.
Span = tuple[float, float | None]

_TEXT_SAMPLE_SIZE = 2000


@dataclass(frozen=True, slots=True)
class Utterance:
    """A recording, or a part of one, with its labels.

    Args:
        id: The name that identifies the utterance within its corpus.
        file: The path of the audio file. It is a string because a `Path` takes four times the
            memory, and a corpus can have millions of utterances.
        where: The place that defines the utterance, such as `metadata.csv:12`.
        text: The transcript, or None if the corpus has none.
        speaker: The speaker's name, or None if the corpus names none.
        span: The part of the file to use, or None for the whole file.
        language: The language that the corpus states for it, such as de or pt-BR, or None.
        corpus: The position of its corpus in `data.path`.
    """

    id: str
    file: str
    where: str
    text: str | None = None
    speaker: str | None = None
    span: Span | None = None
    language: str | None = None
    corpus: int = 0

    @property
    def audio(self) -> Path:
        """Return the path of the audio file."""
        return Path(self.file)


@dataclass(frozen=True, slots=True)
class Problem:
    """An error or a warning about one entry of a corpus.

    Args:
        where: The file, or the file and line, that has the problem.
        message: What is wrong, and how to fix it.
        left_out: Whether the entry is excluded from the corpus. If not, this is only a warning.
    """

    where: str
    message: str
    left_out: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"

    @property
    def sort_key(self) -> tuple[str, int]:
        """Return a key that sorts problems by file, and then by line number."""
        file, _, line = self.where.rpartition(":")
        if line.isdecimal():
            return file, int(line)
        return self.where, 0


@dataclass
class Corpus:
    """The utterances of a corpus, and everything that was noticed while reading it.

    Args:
        name: The path of the corpus, as messages show it.
        layout: A description of the detected format, such as "LibriTTS".
        utterances: The usable utterances.
        problems: Errors and warnings about single entries.
        notes: Each guess that the reader made, and how to override it.
        parts: If this corpus combines several, the name of each and a sample of its transcripts.
    """

    name: str
    layout: str
    utterances: list[Utterance] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    parts: list[tuple[str, Sequence[str]]] = field(default_factory=list)


def sample_texts(texts: Sequence[str]) -> Sequence[str]:
    """Return an evenly spaced sample of transcripts that is enough to identify their language."""
    stride = 1 + len(texts) // _TEXT_SAMPLE_SIZE
    return texts[::stride]
