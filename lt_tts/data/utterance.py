"""What every reader yields."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    audio: Path
    where: str  # the file and line it came from
    text: str | None = None
    speaker: str | None = None


@dataclass(frozen=True)
class Problem:
    where: str
    message: str
    left_out: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


@dataclass
class Corpus:
    path: Path
    layout: str
    utterances: list[Utterance] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    where_all_are_listed: str = ", which `lt-tts check` lists"
