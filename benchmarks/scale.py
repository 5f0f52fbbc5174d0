"""Measure the time to the first training step, and a rank's peak memory, as a corpus grows.

The synthetic corpus has a different recording and a different English sentence in every row. The
recordings are as short as their sentences allow, at the lowest sample rate that lt_tts reads, so
that a million fit in a gigabyte or two. Nothing that is measured here depends on their length.

A cold start has an empty cache, except that the recipes share the index of one corpus. A warm start
is a second, new run. Both are timed from the start of the process, and so include the imports.
"""

import argparse
import io
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lt_tts.data.parallel import map_in_processes
from lt_tts.data.readers import DEMO_CORPUS, read_corpus

_COMMON_OVERRIDES = (
    "data.mel.sample_rate=22050",
    # The memory of a large batch would hide that of the corpus.
    "data.batch_size=2",
    "data.validation_batch_size=2",
    "trainer.max_steps=3",
    "trainer.limit_val_batches=1",
    "trainer.log_every_n_steps=1",
    "logger=none",
    "samples.count=0",
)
_DEFAULT_RECIPES = ["model=melgan", "model=conv_voice data.text.phonemes=false"]
_RATE = 1000
_SAMPLES = (1600, 2000)
# The audio is 8-bit noise. This table halves its amplitude, so that it is not clipped.
_QUIETER = bytes(64 + value // 2 for value in range(256))
# Sentences then have about 100 characters, as those of LJSpeech and LibriTTS do.
_MIN_CHARACTERS = (80, 110)
_SPEAKERS = 1000
_ROWS_PER_SHARD = 10_000


def generate_rows(rows: range) -> Iterator[tuple[str, str, str, bytes]]:
    """Yield the id, the speaker, the text and the WAV file of each row."""
    demo_text = " ".join(item.text or "" for item in read_corpus(DEMO_CORPUS).utterances)
    words = re.findall("[a-z]+", demo_text.lower())
    rng = random.Random(rows.start)
    for row in rows:
        length = rng.randint(*_MIN_CHARACTERS)
        text = " ".join(rng.choices(words, k=50))
        text = text[: text.index(" ", length)].capitalize() + "."
        wav = io.BytesIO()
        with wave.open(wav, "wb") as writer:
            writer.setparams((1, 1, _RATE, 0, "NONE", ""))
            writer.writeframes(rng.randbytes(rng.randint(*_SAMPLES)).translate(_QUIETER))
        yield f"u{row:08d}", f"speaker{row % _SPEAKERS}", text, wav.getvalue()


def write_parquet(folder: Path, rows: range) -> None:
    """Write one shard as Hugging Face stores audio."""
    import pyarrow.parquet

    records = [
        {"id": name, "speaker": speaker, "text": text, "audio": {"bytes": wav, "path": None}}
        for name, speaker, text, wav in generate_rows(rows)
    ]
    path = folder / f"{rows.start:08d}.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path, row_group_size=100)


def write_tar(folder: Path, rows: range) -> None:
    """Write one WebDataset shard."""
    import webdataset

    with webdataset.TarWriter(str(folder / f"{rows.start:08d}.tar")) as writer:
        for name, speaker, text, wav in generate_rows(rows):
            writer.write({"__key__": name, "wav": wav, "json": {"text": text, "speaker": speaker}})


def write_files(folder: Path, rows: range) -> None:
    """Write loose files, in a subfolder with its own list."""
    folder = folder / f"{rows.start:08d}"
    folder.mkdir()
    lines = ["id|speaker|text"]
    for name, speaker, text, wav in generate_rows(rows):
        (folder / f"{name}.wav").write_bytes(wav)
        lines.append(f"{name}|{speaker}|{text}")
    (folder / "metadata.csv").write_text("\n".join(lines), "utf-8")


_WRITERS = {"parquet": write_parquet, "tar": write_tar, "files": write_files}


def build_corpus(folder: Path, rows: int, layout: str) -> None:
    """Write a corpus of `rows` utterances to `folder`, in parallel."""
    folder.mkdir()
    starts = range(0, rows, _ROWS_PER_SHARD)
    shards = [range(start, min(rows, start + _ROWS_PER_SHARD)) for start in starts]
    list(map_in_processes(partial(_WRITERS[layout], folder), shards))


def measure_startup(overrides: list[str]) -> tuple[float, float]:
    """Return the seconds from the start of the process to the end of step 1, and the peak MB.

    The peak is that of the largest process, which may be a worker, and includes mapped files.
    """
    command = [sys.executable, "-m", "lt_tts", "train", *_COMMON_OVERRIDES, *overrides]
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert process.stdout is not None
    lines = [(line, time.monotonic()) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("".join(line for line, _ in lines))
    step_end = next(timestamp for line, timestamp in lines if line.startswith("step 1/"))
    return step_end - start, usage.ru_maxrss / 1024


def main() -> None:
    """Print a Markdown table with one row per recipe and corpus size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--layout", choices=_WRITERS, default="parquet")
    parser.add_argument("--recipes", nargs="+", default=_DEFAULT_RECIPES)
    options = parser.parse_args()
    print("| Recipe | Rows | Cold start | Warm start | Memory, cold | Memory, warm | Cache |")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            corpus = Path(scratch, "corpus")
            cache = Path(scratch, "cache")
            build_corpus(corpus, rows, options.layout)
            for index, recipe in enumerate(options.recipes):
                overrides = [*recipe.split(), f"data.path={corpus}", f"data.cache_dir={cache}"]
                run = f"run_dir={scratch}/{index}"
                cold_seconds, cold_memory = measure_startup([*overrides, f"{run}_cold"])
                warm_seconds, warm_memory = measure_startup([*overrides, f"{run}_warm"])
                cache_size = sum(path.stat().st_size for path in cache.rglob("*"))
                print(
                    f"| `{recipe}` | {rows:,} | {cold_seconds:.1f} s | {warm_seconds:.1f} s | "
                    f"{cold_memory:.0f} MB | {warm_memory:.0f} MB | {cache_size / 2**20:.0f} MB |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
