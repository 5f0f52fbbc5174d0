"""Mels and pitch, extracted once into one memory-mapped file beside the cached audio."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

import lt_tts.text
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pitch import track_pitch
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.cache.store import Records, Store, Values, digest, digest_of_each, locked
from lt_tts.files import replacing
from lt_tts.text.tokenizer import Tokenizer

_VERSION = 2
_PLACE = np.dtype([("start", np.int64), ("length", np.int64), ("key", np.uint64)])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Features:
    values: Values
    records: Records
    n_mels: int

    def __getitem__(self, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
        """Log-mels (frames, bins), and hertz (frames,) with 0 where it is unvoiced."""
        rows = self.values.rows(self.records[clip.checksum], self.n_mels + 1)
        return rows[:, :-1], rows[:, -1]


@dataclass(frozen=True)
class Mels:
    values: Values
    records: Records
    n_mels: int

    def __getitem__(self, clip: Clip) -> np.ndarray:
        """Log-mels (frames, bins) that cover every sample, as inference makes them."""
        return self.values.rows(self.records[_key(clip)], self.n_mels)


def cache_features(audio: CachedAudio, clips: Iterable[Clip], mel: MelConfig) -> Features:
    transform = MelTransform(mel)

    def extract(samples: np.ndarray) -> np.ndarray:
        frames = mel.frames_in(len(samples))
        values = transform(torch.from_numpy(samples)).T[:frames].numpy()
        return np.column_stack([values, track_pitch(samples, mel, frames)])

    places = ((clip.start, clip.length, clip.checksum) for clip in clips)
    return Features(*_cached("features", "mels and pitch", audio, places, mel, extract), mel.n_mels)


def cache_mels(audio: CachedAudio, clips: Iterable[Clip], mel: MelConfig) -> Mels:
    transform = MelTransform(mel)

    def extract(samples: np.ndarray) -> np.ndarray:
        return transform.covering(torch.from_numpy(samples)).T.numpy()

    places = ((clip.start, clip.length, _key(clip)) for clip in clips)
    return Mels(*_cached("mels", "mels", audio, places, mel, extract), mel.n_mels)


def _key(clip: Clip) -> int:
    """The pieces of a long recording share its checksum, and differ in their ids."""
    return int(digest(clip.checksum, clip.utterance.id), 16)


def _cached(
    kind: str,
    what: str,
    audio: CachedAudio,
    rows: Iterable[tuple[int, int, int]],
    mel: MelConfig,
    extract: Callable[[np.ndarray], np.ndarray],
) -> tuple[Values, Records]:
    places = np.fromiter(rows, _PLACE)
    name = f"{kind}-{digest(_VERSION, asdict(mel), audio.settings)}"
    with locked(audio.path.parent):
        store = Store(audio.path.parent, name, places["key"])
        distinct, firsts = np.unique(places["key"], return_index=True)
        if new := sorted(places[firsts[~store.records.has(distinct)]].tolist()):
            log.info("Extracting the %s of %d recordings.", what, len(new))
        store.add((key, [extract(np.array(audio.read(*span)))], ()) for *span, key in new)
        return Values(store.path), store.records


# A corpus's texts, normalised and tokenized once; espeak takes a minute over a large one.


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
