"""Time to the first step, and peak memory, as a corpus grows.

Each row of the made-up corpus is a link to a clip of CORPUS, with that clip's text. The cache
holds equal files once; with --distinct every row is a file unlike any other, so all are decoded.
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

_RUN = (
    "trainer.max_steps=10",
    "trainer.limit_val_batches=1",
    "trainer.log_every_n_steps=1",
    "logger=none",
    "samples.count=0",
)
_RECIPES = ["model=melgan", "experiment=cpu_voice"]
_TRAIN = """
import sys
import torch._dynamo, lt_tts.cli.train, lt_tts.training.job
from lt_tts.cli.main import main
print("imported", flush=True)
sys.exit(main(["train", *sys.argv[1:]]))
"""


def build(source: Path, folder: Path, rows: int, distinct: bool) -> None:
    utterances = read_corpus(source).utterances
    (folder / "wavs").mkdir(parents=True)
    with (folder / "metadata.csv").open("w", encoding="utf-8") as listing:
        listing.write("id|speaker|text\n")
        for row in range(rows):
            lap, place = divmod(row, len(utterances))
            clip = utterances[place]
            name = f"{clip.audio.stem}_{lap:04d}"
            if distinct:
                samples, rate = soundfile.read(clip.audio, dtype="int16")
                samples[0] = lap
                soundfile.write(folder / f"wavs/{name}.wav", samples, rate)
            else:
                (folder / f"wavs/{name}{clip.audio.suffix}").symlink_to(clip.audio.absolute())
            listing.write(f"{name}|{clip.speaker or ''}|{clip.text or ''}\n")


def measure(overrides: list[str]) -> tuple[float, float]:
    """Seconds from the end of the imports to the start of step 1, and peak resident megabytes."""
    command = [sys.executable, "-c", _TRAIN, *_RUN, *overrides]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert process.stdout is not None
    lines = [(line, time.monotonic()) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("".join(line for line, _ in lines))
    imported = next(at for line, at in lines if line.startswith("imported"))
    report, stepped = next((line, at) for line, at in lines if line.startswith("step 1/"))
    step_seconds = float(report.split(" s/step")[0].split()[-1])
    return stepped - step_seconds - imported, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[13_100, 131_000])
    parser.add_argument("--distinct", action="store_true")
    parser.add_argument("--recipes", nargs="+", default=_RECIPES)
    options = parser.parse_args()
    print("| Recipe | Rows | Cold start | Warm start | Memory, cold | Memory, warm |")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            corpus = Path(scratch, "corpus")
            build(options.corpus, corpus, rows, options.distinct)
            for number, recipe in enumerate(options.recipes):
                shared = [
                    *recipe.split(),
                    f"data.path={corpus}",
                    f"data.cache_dir={scratch}/{number}",
                ]
                cold, warm = (
                    measure([*shared, f"run_dir={scratch}/{number}{run}"]) for run in "ab"
                )
                print(
                    f"| `{recipe}` | {rows:,} | {cold[0]:.1f} s | {warm[0]:.1f} s | "
                    f"{cold[1]:.0f} MB | {warm[1]:.0f} MB |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
