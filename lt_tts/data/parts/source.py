"""Where a corpus is and how to read it, as both training and evaluation need to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class CorpusSource:
    """Where a corpus is, and how it is read.

    Args:
        paths: The entries of `data.path`.
        cache_root: The folder for caches.
        columns: As `data.columns`.
        speaker_folders: As `data.speaker_folders`.
        identity: What a checkpoint stores about the splits, if a run has begun on this corpus.
    """

    paths: Sequence[Path]
    cache_root: Path
    columns: str | Sequence[str] | None = None
    speaker_folders: bool | None = None
    identity: Mapping[str, Any] | None = None
