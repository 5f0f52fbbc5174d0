"""The caches of model inputs: mel spectrograms, pitch and tokens."""

import inspect
import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

import lt_tts.text
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pitch import track_pitch
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.cache.store import (
    Entry,
    Records,
    Store,
    Values,
    digest,
    digest_iterable,
    lock_folder,
)
from lt_tts.files import atomic_write
from lt_tts.terminal import progress
from lt_tts.text.tokenizer import Tokenizer

# The version is part of the stores' names. Increase it when the extracted values change.
_VERSION = 2
_LOCATION_DTYPE = np.dtype([("start", np.int64), ("length", np.int64), ("key", np.uint64)])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Features:
    """The cached mel spectrograms and pitch of a voice's corpus.

    Args:
        values: The stored frames, each of which has `n_mels` mel values followed by the pitch.
        records: The location of each clip's frames.
        n_mels: The number of mel bins.
    """

    values: Values
    records: Records
    n_mels: int

    def __getitem__(self, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
        """Return log-mels, (frames, bins), and pitch in hertz, (frames,), with 0 where unvoiced."""
        frames = self.values.rows(self.records[clip.checksum], self.n_mels + 1)
        return frames[:, :-1], frames[:, -1]


@dataclass(frozen=True)
class Mels:
    """The cached mel spectrograms of a recognizer's or a classifier's corpus.

    Args:
        values: The stored frames.
        records: The location of each clip's frames.
        n_mels: The number of mel bins.
    """

    values: Values
    records: Records
    n_mels: int

    def __getitem__(self, clip: Clip) -> np.ndarray:
        """Return log-mels, (frames, bins), that cover every sample, as they do at inference."""
        return self.values.rows(self.records[_mel_key(clip)], self.n_mels)


def cache_features(audio: CachedAudio, clips: Iterable[Clip], mel: MelConfig) -> Features:
    """Extract the mels and pitch of the clips that are not cached yet, and open the cache."""
    transform = MelTransform(mel)

    def extract(samples: np.ndarray) -> np.ndarray:
        frames = mel.frames_in(len(samples))
        log_mels = transform(torch.from_numpy(samples)).T[:frames].numpy()
        return np.column_stack([log_mels, track_pitch(samples, mel, frames)])

    locations = ((clip.start, clip.length, clip.checksum) for clip in clips)
    values, records = _fill_store("features", "mels and pitch", audio, locations, mel, extract)
    return Features(values, records, mel.n_mels)


def cache_mels(audio: CachedAudio, clips: Iterable[Clip], mel: MelConfig) -> Mels:
    """Extract the mels of the clips that are not cached yet, and open the cache."""
    transform = MelTransform(mel)

    def extract(samples: np.ndarray) -> np.ndarray:
        return transform.covering(torch.from_numpy(samples)).T.numpy()

    locations = ((clip.start, clip.length, _mel_key(clip)) for clip in clips)
    values, records = _fill_store("mels", "mels", audio, locations, mel, extract)
    return Mels(values, records, mel.n_mels)


def _mel_key(clip: Clip) -> int:
    """Return a key that includes the id, since the pieces of a recording share its checksum."""
    return int(digest(clip.checksum, clip.utterance.id), 16)


def _fill_store(
    prefix: str,
    description: str,
    audio: CachedAudio,
    locations: Iterable[tuple[int, int, int]],
    mel: MelConfig,
    extract: Callable[[np.ndarray], np.ndarray],
) -> tuple[Values, Records]:
    """Store `extract(samples)` for each (start, length, key) in `locations` with a new key."""

    def extract_all(missing: Sequence[tuple[int, int, int]]) -> Iterator[Entry]:
        with progress(f"Extracting the {description}") as report_progress:
            for count, (start, length, key) in enumerate(missing):
                report_progress(count / len(missing))
                yield key, [extract(np.array(audio.read(start, length)))], ()

    table = np.fromiter(locations, _LOCATION_DTYPE)
    folder = audio.path.parent
    name = f"{prefix}-{digest(_VERSION, asdict(mel), audio.settings)}"
    with lock_folder(folder):
        store = Store(folder, name, table["key"])
        # Sorting by start makes the reads of the audio sequential.
        missing = sorted(table[store.records.find_missing(table["key"])].tolist())
        if missing:
            log.info("Extracting the %s of %d recordings.", description, len(missing))
        store.add(extract_all(missing) if missing else ())
        return Values(store.path), store.records


def tokenize_all(
    texts: Sequence[str], tokenizer: Tokenizer, folder: Path
) -> Iterator[tuple[str, str]]:
    """Yield the normalized form and the tokens of each text.

    The results are cached in `folder`, because espeak-ng takes a minute for a large corpus.
    """
    prefix = f"spelled-{digest(type(tokenizer).__name__, asdict(tokenizer))}"
    path = folder / f"{prefix}-{digest(_describe_rules(tokenizer), digest_iterable(texts))}.jsonl"
    with lock_folder(folder):
        if not path.exists() or _count_complete_lines(path) != len(texts):
            if len(texts) > 1000:
                log.info("Tokenizing %d transcripts.", len(texts))
            for outdated in folder.glob(f"{prefix}-*"):
                outdated.unlink()
            with atomic_write(path) as file:
                for text in texts:
                    normalized = tokenizer.normalize(text)
                    line = json.dumps([normalized, tokenizer.tokenize(normalized)])
                    file.write(f"{line}\n".encode())
        with path.open("rb") as lines:
            for text, (normalized, tokens) in zip(texts, map(json.loads, lines), strict=True):
                if normalized == text:
                    # Sharing one string object saves memory.
                    normalized = text
                yield normalized, tokens


def _count_complete_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(line.endswith(b"]\n") for line in file)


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
