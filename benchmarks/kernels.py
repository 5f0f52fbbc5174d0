"""Measure what each CPU kernel gains, on the whole workload that it helps most.

Each comparison starts two processes, one with the kernel and one without it, and gives them rounds
of work in alternation. The other kernels are on in both, unless the table says otherwise. The
networks have their published sizes and random weights, and the inputs are random.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from benchmarks.speed.driver import Runner, compute_ratios, format_spread, run_case
from lt_tts.nn.cpu import KERNELS
from lt_tts.nn.cpu.switch import has_slow_matmul
from lt_tts.terminal import format_table


@dataclass(frozen=True)
class Comparison:
    """One row of the table.

    Args:
        kernel: The kernel to measure, or "all" to compare every kernel with plain torch.
        workload: A key of `WORKLOADS` in `benchmarks.speed.runners.kernel_workloads`.
        rounds: The default number of timed rounds.
        also_off: Kernels that are off on both sides, because they depend on `kernel`.
    """

    kernel: str
    workload: str
    rounds: int
    also_off: Sequence[str] = ()


COMPARISONS = (
    Comparison("winograd", "hifigan_vocoding", 7),
    Comparison("winograd", "hifigan_step", 3),
    Comparison("channels_last", "melgan_vocoding", 15, also_off=["winograd"]),
    Comparison("melgan_block", "melgan_step", 5),
    Comparison("batch_last", "melgan_step", 5),
    Comparison("stepwise", "tacotron2_step", 5),
    Comparison("dropout", "conv_voice_step", 21),
    Comparison("chunks", "vits_speech", 15),
    Comparison("snake", "kokoro_speech", 7),
    Comparison("linear", "vocos_vocoding", 15),
    Comparison("all", "hifigan_vocoding", 7),
    Comparison("all", "melgan_step", 5),
)


def measure(comparison: Comparison, rounds: int, threads: int) -> list[str]:
    """Run one comparison, and return its row of the table."""
    enabled = [kernel for kernel in KERNELS if kernel not in comparison.also_off]
    if comparison.kernel == "all":
        baseline = []
    else:
        baseline = [kernel for kernel in enabled if kernel != comparison.kernel]
    command = ["-m", "benchmarks.speed.runners.kernel_workloads", comparison.workload]
    runners = [Runner("on", [*command, *enabled]), Runner("off", [*command, *baseline])]
    settings = {"device": "cpu", "threads": threads}
    results = run_case(runners, rounds, settings, count_operations=False)
    name = comparison.kernel
    if comparison.also_off:
        name += f", without {', '.join(comparison.also_off)}"
    return [
        name,
        comparison.workload,
        format_spread(compute_ratios(results["on"], results["off"]), ".2f"),
        f"{results['on'].peak_megabytes:,.0f}",
        f"{results['off'].peak_megabytes:,.0f}",
    ]


def main() -> None:
    """Print a table with one row per comparison."""
    parser = argparse.ArgumentParser("python -m benchmarks.kernels", description=__doc__)
    names = [*KERNELS, "all"]
    parser.add_argument("kernels", nargs="*", help=f"any of {', '.join(names)}; default: every one")
    parser.add_argument("--rounds", type=int, help="the number of timed rounds per comparison")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    for name in options.kernels:
        if name not in names:
            parser.error(f"there is no kernel {name!r}. Choose from: {', '.join(names)}.")
    rows = []
    for comparison in COMPARISONS:
        if options.kernels and comparison.kernel not in options.kernels:
            continue
        if comparison.kernel == "linear" and not has_slow_matmul():
            rows.append([comparison.kernel, comparison.workload, "unused on this CPU", "", ""])
        else:
            rows.append(measure(comparison, options.rounds or comparison.rounds, options.threads))
    header = ["kernel", "workload", "speed, on / off", "peak MB, on", "peak MB, off"]
    print(format_table(header, rows))


if __name__ == "__main__":
    main()
