"""Tests that the benchmarks run and count operations correctly. No timing is checked."""

import re
import sys

import pytest
import torch
from torch import nn

from benchmarks.kernels import COMPARISONS
from benchmarks.speed.operations import OperationCounter
from benchmarks.speed.runners.kernel_workloads import WORKLOADS
from lt_tts.nn.cpu import KERNELS
from tests.cli.commands import ROOT, run


def run_benchmark(module, *arguments):
    """Run a benchmark, and return the cells of each line that it prints."""
    output = run([sys.executable, "-m", module, *arguments], PYTHONPATH=str(ROOT))
    return [re.split(r"\s\s+", line) for line in output.splitlines()]


def test_operation_count_matches_the_formula():
    layer = nn.Conv1d(4, 6, 3, groups=2)
    x = torch.ones(5, 4, 12)
    per_pass = 2 * (5 * 6 * 10) * (2 * 3)
    with OperationCounter() as training:
        layer(x.clone().requires_grad_()).sum().backward()
    with torch.inference_mode(), OperationCounter() as inference:
        layer(x)
    assert training.total == 3 * per_pass
    assert inference.total == per_pass


def test_every_kernel_has_a_comparison():
    assert {comparison.kernel for comparison in COMPARISONS} == {*KERNELS, "all"}
    assert {comparison.workload for comparison in COMPARISONS} == set(WORKLOADS)


@pytest.mark.slow
def test_kernel_benchmark_prints_a_row_per_comparison():
    rows = run_benchmark("benchmarks.kernels", "dropout", "chunks", "--rounds", "1")[-2:]
    assert [row[:2] for row in rows] == [["dropout", "conv_voice_step"], ["chunks", "vits_speech"]]


@pytest.mark.slow
def test_speed_benchmark_prints_a_row_per_runner():
    engine, bare_loop = run_benchmark("benchmarks.speed", "engine", "--rounds", "1")[-2:]
    assert engine[0] == "lt_tts, simultaneous"
    assert bare_loop[0] == "A bare loop"
    assert engine[4:6] == bare_loop[4:6]  # the same parameters and operations


@pytest.mark.slow
def test_vocoding_is_timed_in_torch_and_onnx():
    options = ["vocode_multiband_melgan", "--alone", "--rounds", "1", "--utterances", "2"]
    rows = run_benchmark("benchmarks.speed", *options)[-2:]
    assert [row[0] for row in rows] == ["lt_tts, torch", "lt_tts, onnx"]
