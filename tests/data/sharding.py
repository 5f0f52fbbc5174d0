"""Helpers that copy a corpus of files into WebDataset shards, with that library's own writer."""

import io
from pathlib import Path

import numpy as np
import soundfile
import webdataset

from lt_tts.data.readers import read_corpus


def write_shards(corpus, folder, per_shard=10, name="shard"):
    """Write the utterances of `corpus` to `<folder>/<name>-<number>.tar`, and return the folder."""
    utterances = read_corpus(Path(corpus)).utterances
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, start in enumerate(range(0, len(utterances), per_shard)):
        with webdataset.TarWriter(f"{folder}/{name}-{number:03d}.tar") as writer:
            for utterance in utterances[start : start + per_shard]:
                labels = {"text": utterance.text, "speaker": utterance.speaker}
                sample = {
                    "__key__": utterance.id,
                    utterance.audio.suffix[1:]: utterance.audio.read_bytes(),
                    "json": {key: value for key, value in labels.items() if value},
                }
                writer.write(sample)
    return Path(folder)


def spoil(path):
    """Put a NaN in a WAV file. Its header stays valid, so only decoding finds the fault."""
    samples, rate = soundfile.read(path, dtype="float32")
    samples[len(samples) // 2] = np.nan
    content = io.BytesIO()
    soundfile.write(content, samples, rate, "FLOAT", format="WAV")
    Path(path).write_bytes(content.getvalue())
