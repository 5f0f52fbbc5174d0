"""Time lt_tts and its peers in alternation, and print their median speeds and ratios."""

import argparse
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import soundfile
import torch
from torchmetrics.functional.text import word_error_rate

from benchmarks.speed.cases import Case, build_cases
from benchmarks.speed.driver import ROOT, Results, compute_ratios, format_spread, run_case
from benchmarks.speed.operations import measure_matmul_rate
from benchmarks.speed.preparation import prepare_inputs
from lt_tts.audio.files import Sound
from lt_tts.metrics.whisper import DEFAULT_MODEL, Whisper
from lt_tts.terminal import format_table

DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def main() -> None:
    """Run each case that the command line names, and print its table."""
    options = parse_arguments()
    cases = build_cases(options.device, options.precision, options.compile)
    torch.set_num_threads(options.threads)
    matmul_rate = measure_matmul_rate(options.device, DTYPES[options.precision])
    print(f"torch {torch.__version__} multiplies matrices at {matmul_rate / 1e9:,.0f} GFLOP/s.")
    with tempfile.TemporaryDirectory() as inputs:
        prepare_inputs(options.data, options.utterances, Path(inputs))
        os.environ["LT_TTS_CASE_INPUTS"] = inputs
        if options.device == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or Coqui would use a GPU
        settings = build_settings(options, inputs)
        for name in options.cases:
            case = cases[name]
            runners = [runner for runner in case.runners if not (runner.peer and options.alone)]
            rounds = options.rounds or case.rounds
            results = run_case(runners, rounds, settings, count_operations=not options.compile)
            print(f"\n{name}\n{format_results(case, results, matmul_rate)}", flush=True)
            if name == "speak" and options.voice:
                for toolkit in results:
                    print(f"{toolkit}: {score_speech(Path(inputs, toolkit), settings['texts'])}")


def parse_arguments() -> argparse.Namespace:
    """Parse the command line. With no case named, every case that can run is chosen."""
    names = list(build_cases("cpu", "32-true", False))
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help=f"any of {', '.join(names)}; default: all that can run")
    add("--data", type=Path, default=ROOT / "lt_tts/data/demo", help="a corpus with transcripts")
    add("--utterances", type=int, default=48, help="the number of its utterances to use")
    add("--rounds", type=int, help="the number of timed rounds per runner")
    add("--threads", type=int, default=torch.get_num_threads())
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--precision", choices=DTYPES, default="32-true", help="the precision of lt_tts's training")
    add("--compile", action="store_true", help="compile lt_tts's training")
    add("--alone", action="store_true", help="leave out the peers")
    add("--environments", type=Path, default=ROOT / "build/peers", help="where peers are installed")
    add("--voice", type=Path, help="lt_tts's voice in `speak`; default: the one that Piper uses")
    add("--vocoder", type=Path, help="the vocoder for --voice")
    add("--kokoro-voice", type=Path, help="the .bin voice in `kokoro`; default: download af_heart")
    add("--texts", type=Path, help="for `speak` and `kokoro`: a sentence, or id|sentence, per line")
    options = parser.parse_args()
    if not options.texts:
        names.remove("speak")
        names.remove("kokoro")
    if options.device == "cuda" and torch.cuda.device_count() < 2:
        names.remove("ranks")
    unavailable = [name for name in options.cases if name not in names]
    if unavailable:
        parser.error(
            f"{', '.join(unavailable)} cannot run. With these options, choose from: "
            f"{', '.join(names)}."
        )
    options.cases = options.cases or names
    return options


def build_settings(options: argparse.Namespace, inputs: str) -> dict[str, Any]:
    """Return the settings that every runner receives, as JSON-compatible values."""
    settings = {}
    for name, value in vars(options).items():
        settings[name] = str(value.resolve()) if isinstance(value, Path) else value
    lines = options.texts.read_text("utf-8").splitlines() if options.texts else []
    return settings | {
        "inputs": inputs,
        "texts": [line.rpartition("|")[2] for line in lines if line],
        "steps": 1 if options.device == "cpu" else 20,  # per round
    }


def format_results(case: Case, results: Mapping[str, Results], matmul_rate: float) -> str:
    """Format one row per runner. Ratios are relative to the last runner."""
    reference = list(results.values())[-1]
    rows = []
    for name, result in results.items():
        parameters = result.rounds[-1]["parameters"]
        operations = result.operations_per_unit
        rows.append(
            [
                name,
                format_spread(result.rates, ".4g"),
                format_spread(compute_ratios(result, reference), ".2f"),
                f"{result.peak_megabytes:,.0f}",
                f"{parameters:,}" if parameters else "",
                f"{operations / 1e9:.4g}" if operations else "",
                f"{operations * result.median_rate / matmul_rate:.0%}" if operations else "",
            ]
        )
    header = ["", f"{case.unit}/s", "ratio", "peak MB", "parameters", "GFLOP each", "of the rate"]
    return format_table(header, rows)


def score_speech(folder: Path, texts: Sequence[str]) -> str:
    """Describe the audio that a `speak` runner saved, with Whisper's word error rate."""
    whisper = Whisper(DEFAULT_MODEL, torch.device("cpu"))
    sounds = []
    transcripts = []
    for index, text in enumerate(texts):
        sounds.append(Sound(*soundfile.read(folder / f"{index}.wav", dtype="float32")))
        transcripts.append(whisper.transcribe_normalized(sounds[-1], "en", text))
    error_rate = word_error_rate(transcripts, [whisper.normalize(text, "en") for text in texts])
    seconds = sum(sound.seconds for sound in sounds)
    return (
        f"{seconds:.0f} s of audio at {sounds[0].rate} Hz, WER {error_rate:.1%} by {DEFAULT_MODEL}"
    )


if __name__ == "__main__":
    main()
