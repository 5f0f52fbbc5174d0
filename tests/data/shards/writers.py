"""Small corpora, written by the libraries that define each format."""

import io
from pathlib import Path

import numpy as np
import soundfile

from lt_tts.data.shards import open_index

RATE = 16_000


def make_samples(seed, seconds=0.5, rate=RATE, channels=1):
    """Return a tone in noise, of shape (frames, channels), that no other seed gives."""
    random = np.random.default_rng(seed)
    frames = round(seconds * rate) + 7 * seed
    tone = np.sin(np.arange(frames) * (0.05 + 0.003 * seed))[:, None]
    return (0.3 * tone + 0.03 * random.standard_normal((frames, channels))).astype(np.float32)


def encode(seed, format="FLAC", subtype=None, rate=RATE, **settings):
    file = io.BytesIO()
    soundfile.write(file, make_samples(seed, rate=rate, **settings), rate, subtype, format=format)
    return file.getvalue()


def decode(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


def sample(number, **fields):
    labels = {"text": f"Sentence {number}.", "speaker": f"s{number % 2}"}
    return {"__key__": f"u{number:03}", "flac": encode(number), "json": labels, **fields}


def write_tar(path, samples):
    import webdataset

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file, webdataset.TarWriter(file) as writer:
        for item in samples:
            writer.write(item)
    return Path(path)


def write_tars(folder, shards=3, size=2):
    for shard in range(shards):
        numbers = range(shard * size, (shard + 1) * size)
        write_tar(f"{folder}/shard-{shard:06}.tar", map(sample, numbers))
    return Path(folder)


def index_of(path):
    return open_index(Path(path), Path("cache").absolute())


def read_all(index):
    """Return the audio of every row at its own rate, by id."""
    return {index.ids[row]: index.read(row, int(index.rates[row])) for row in range(len(index))}
