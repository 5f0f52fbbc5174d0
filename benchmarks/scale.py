"""Measure the time to the first training step, and the peak memory, as a corpus grows.

Each row of the synthetic corpus links to a clip of CORPUS, and has that clip's text. The cache
stores identical files once. With --distinct, every row is a different file, so all are decoded.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile

from lt_tts.data.readers import read_corpus

_COMMON_OVERRIDES = (
    "trainer.max_steps=10",
    "trainer.limit_val_batches=1",
    "trainer.log_every_n_steps=1",
    "logger=none",
    "samples.count=0",
)
_DEFAULT_RECIPES = ["model=melgan", "experiment=cpu_voice"]
# The slow imports come first, so that they are not timed.
_TRAIN_SCRIPT = """
import sys
import torch._dynamo, lt_tts.cli.train, lt_tts.training.job
from lt_tts.cli.main import main
print("imported", flush=True)
sys.exit(main(["train", *sys.argv[1:]]))
"""


def build_corpus(source: Path, folder: Path, rows: int, distinct: bool) -> None:
    """Write a corpus of `rows` utterances to `folder`, by repeating those of `source`."""
    utterances = read_corpus(source).utterances
    (folder / "wavs").mkdir(parents=True)
    with (folder / "metadata.csv").open("w", encoding="utf-8") as metadata:
        metadata.write("id|speaker|text\n")
        for row in range(rows):
            repetition, index = divmod(row, len(utterances))
            clip = utterances[index]
            name = f"{clip.audio.stem}_{repetition:04d}"
            if distinct:
                samples, rate = soundfile.read(clip.audio, dtype="int16")
                samples[0] = repetition
                soundfile.write(folder / f"wavs/{name}.wav", samples, rate)
            else:
                (folder / f"wavs/{name}{clip.audio.suffix}").symlink_to(clip.audio.absolute())
            metadata.write(f"{name}|{clip.speaker or ''}|{clip.text or ''}\n")


def measure_startup(overrides: list[str]) -> tuple[float, float]:
    """Return the seconds from the end of the imports to the start of step 1, and the peak MB."""
    command = [sys.executable, "-c", _TRAIN_SCRIPT, *_COMMON_OVERRIDES, *overrides]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert process.stdout is not None
    lines = [(line, time.monotonic()) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("".join(line for line, _ in lines))
    import_end = next(timestamp for line, timestamp in lines if line.startswith("imported"))
    report, step_end = next(entry for entry in lines if entry[0].startswith("step 1/"))
    step_seconds = float(report.split(" s/step")[0].split()[-1])
    return step_end - step_seconds - import_end, usage.ru_maxrss / 1024


def main() -> None:
    """Print a Markdown table with one row per recipe and corpus size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[13_100, 131_000])
    parser.add_argument("--distinct", action="store_true")
    parser.add_argument("--recipes", nargs="+", default=_DEFAULT_RECIPES)
    options = parser.parse_args()
    print("| Recipe | Rows | Cold start | Warm start | Memory, cold | Memory, warm |")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            corpus = Path(scratch, "corpus")
            build_corpus(options.corpus, corpus, rows, options.distinct)
            for index, recipe in enumerate(options.recipes):
                cache = f"{scratch}/{index}"
                overrides = [*recipe.split(), f"data.path={corpus}", f"data.cache_dir={cache}"]
                cold_seconds, cold_memory = measure_startup([*overrides, f"run_dir={cache}_cold"])
                warm_seconds, warm_memory = measure_startup([*overrides, f"run_dir={cache}_warm"])
                print(
                    f"| `{recipe}` | {rows:,} | {cold_seconds:.1f} s | {warm_seconds:.1f} s | "
                    f"{cold_memory:.0f} MB | {warm_memory:.0f} MB |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
