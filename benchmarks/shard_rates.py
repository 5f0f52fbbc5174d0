"""Measure the CPU time that each step of training from shards takes for one utterance.

CORPUS is copied into one WebDataset tar as FLAC. The results are the basis of the estimate in
docs/scale.md. Everything runs in this process, on one core.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import soundfile
import torch
import webdataset

from lt_tts.data.cache.features import cache_features, cache_mels
from lt_tts.data.config import DataConfig
from lt_tts.data.readers import read_corpus
from lt_tts.data.recordings import Recordings
from lt_tts.data.shards import open_index, read_utterance
from lt_tts.text.tokenizer import Tokenizer


def write_shard(corpus: Path, shard: Path) -> None:
    """Copy a corpus into one tar."""
    with webdataset.TarWriter(str(shard)) as writer:
        for number, utterance in enumerate(read_corpus(corpus).utterances):
            flac = io.BytesIO()
            sound = read_utterance(utterance)
            soundfile.write(flac, sound.samples, sound.rate, format="FLAC")
            writer.write({"__key__": str(number), "flac": flac.getvalue(), "txt": utterance.text})


def measure(function: Callable[[Any], object], items: Sequence[Any]) -> float:
    """Return the CPU seconds for all the items, after a first call that pays for any imports."""
    function(items[0])
    start = time.process_time()
    for item in items:
        function(item)
    return time.process_time() - start


def tokenize(tokenizer: Tokenizer, text: str) -> str:
    """Return the tokens of a transcript."""
    return tokenizer.tokenize(tokenizer.normalize(text))


def main() -> None:
    """Print a Markdown table with one row for each step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a small English corpus with transcripts")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        shard = Path(scratch, "corpus.tar")
        write_shard(options.corpus, shard)
        config = DataConfig(path=str(shard), cache_dir=scratch)
        recordings = Recordings.prepare(config)
        resampled = Recordings.prepare(config.with_mel(sample_rate=24_000))
        audio, clips, mel = recordings.audio, recordings.clips, recordings.mel
        texts = [clip.utterance.text for clip in clips]
        empty_caches = (Path(scratch, str(number)) for number in count())
        steps = {
            "Indexing": (lambda path: open_index(path, next(empty_caches)), [shard]),
            "Characters": (partial(tokenize, Tokenizer(language="en-us")), texts),
            "Phonemes": (partial(tokenize, Tokenizer(language="en-us", phonemes=True)), texts),
            "Decoding": (audio.__getitem__, clips),
            "Decoding and resampling": (resampled.audio.__getitem__, resampled.clips),
            "Decoding and mels": (cache_mels(audio, clips, mel).__getitem__, clips),
            "Decoding, mels and pitch": (cache_features(audio, clips, mel).__getitem__, clips),
        }

        seconds = clips.lengths.sum() / mel.sample_rate
        megabytes = shard.stat().st_size / 1e6
        print(f"An utterance has {seconds / len(clips):.1f} s and {megabytes / len(clips):.2f} MB.")
        print("| Step | For each utterance | Times real time |")
        for name, (function, items) in steps.items():
            cost = measure(function, items)
            print(f"| {name} | {1000 * cost / len(clips):.2f} ms | {seconds / cost:,.0f} |")


if __name__ == "__main__":
    main()
