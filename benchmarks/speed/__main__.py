"""Times lt_tts and its peers in alternation, and prints the medians and their ratios."""

import argparse
import os
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import soundfile
import torch
from torchmetrics.functional.text import word_error_rate

from benchmarks.speed.arithmetic import multiply_rate
from benchmarks.speed.cases import Case, cases
from benchmarks.speed.driver import ROOT, Times, run_case
from benchmarks.speed.material import prepare
from lt_tts.audio.files import Sound
from lt_tts.metrics.whisper import DEFAULT_MODEL, Whisper
from lt_tts.terminal import aligned

DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def main() -> None:
    options = parse()
    every = cases(options.device, options.precision, options.compile)
    torch.set_num_threads(options.threads)
    peak = multiply_rate(options.device, DTYPES[options.precision])
    print(f"torch {torch.__version__} multiplies matrices at {peak / 1e9:,.0f} GFLOP/s.")
    texts = options.texts.read_text("utf-8").splitlines() if options.texts else []
    with tempfile.TemporaryDirectory() as material:
        prepare(options.data, options.utterances, Path(material))
        os.environ["LT_TTS_CASE_MATERIAL"] = material
        paths = {k: str(v.resolve()) for k, v in vars(options).items() if isinstance(v, Path)}
        settings = vars(options) | paths
        settings |= {"material": material, "texts": [t.rpartition("|")[2] for t in texts if t]}
        settings["steps"] = 1 if options.device == "cpu" else 20
        if options.device == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or Coqui would take a GPU
        for name in options.cases:
            case = every[name]
            runners = [each for each in case.runners if not (each.peer and options.alone)]
            times = run_case(runners, options.rounds or case.rounds, settings)
            print(f"\n{name}\n{table(case, times, peak)}", flush=True)
            for toolkit in times if name == "speak" and options.voice else ():
                print(f"{toolkit}: {readings(Path(material, toolkit), settings['texts'])}")


def parse() -> argparse.Namespace:
    names = list(cases("cpu", "32-true", False))
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help=f"of {', '.join(names)}; default: all that can run")
    add("--data", type=Path, default=ROOT / "lt_tts/data/demo", help="a corpus with transcripts")
    add("--utterances", type=int, default=48, help="how many of it are used")
    add("--rounds", type=int, help="timed rounds of each runner")
    add("--threads", type=int, default=torch.get_num_threads())
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--precision", choices=DTYPES, default="32-true", help="of lt_tts's training")
    add("--compile", action="store_true", help="lt_tts's training")
    add("--alone", action="store_true", help="leave the peers out")
    add("--environments", type=Path, default=ROOT / "build/peers", help="where peers are installed")
    add("--voice", type=Path, help="ours in `speak`; default: the one that Piper speaks with")
    add("--vocoder", type=Path)
    add("--texts", type=Path, help="for `speak`: a sentence on each line, or id|sentence")
    options = parser.parse_args()
    possible = {
        "speak": options.texts,
        "ranks": options.device == "cpu" or torch.cuda.device_count() > 1,
    }
    names = [name for name in names if possible.get(name, True)]
    if unknown := set(options.cases) - set(names):
        parser.error(f"{', '.join(unknown)} cannot run. With these options: {', '.join(names)}.")
    options.cases = options.cases or names
    return options


def table(case: Case, times: Mapping[str, Times], peak: float) -> str:
    """A ratio is the median over rounds, each against the last runner's time in that round."""
    rows, reference = [], list(times.values())[-1]
    for name, own in times.items():
        ratios = [ours / theirs for ours, theirs in zip(own.rates, reference.rates, strict=True)]
        last, counted = own.rounds[-1], own.operations
        rows.append(
            [
                name,
                spread(own.rates, ".4g"),
                spread(ratios, ".2f"),
                f"{last['memory'] / 2**20:,.0f}",
                f"{last['parameters']:,}" if last["parameters"] else "",
                f"{own.operations / 1e9:.4g}" if counted else "",
                f"{own.operations * own.rate / peak:.0%}" if counted else "",
            ]
        )
    columns = ["", f"{case.unit}/s", "ratio", "peak MB", "parameters", "GFLOP each", "of the rate"]
    return aligned(columns, rows)


def spread(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def readings(folder: Path, texts: Sequence[str]) -> str:
    whisper = Whisper(DEFAULT_MODEL, torch.device("cpu"))
    sounds = [
        Sound(*soundfile.read(folder / f"{n}.wav", dtype="float32")) for n in range(len(texts))
    ]
    heard = [whisper.hear(sound, "en", text) for sound, text in zip(sounds, texts, strict=True)]
    errors = word_error_rate(heard, [whisper.plain(text, "en") for text in texts])
    seconds = sum(sound.seconds for sound in sounds)
    return f"{seconds:.0f} s of audio at {sounds[0].rate} Hz, WER {errors:.1%} by {DEFAULT_MODEL}"


if __name__ == "__main__":
    main()
