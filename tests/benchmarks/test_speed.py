"""That the benchmark runs and counts rightly. What it measures is not tested."""

import re
import sys

import pytest
import torch
from torch import nn

from benchmarks.speed.arithmetic import OperationCount
from tests.cli.commands import ROOT, run


def test_the_operations_are_those_counted_by_hand():
    layer, x = nn.Conv1d(4, 6, 3, groups=2), torch.ones(5, 4, 12)
    once = 2 * (5 * 6 * 10) * (2 * 3)
    with OperationCount() as training:
        layer(x.clone().requires_grad_()).sum().backward()
    with torch.inference_mode(), OperationCount() as inference:
        layer(x)
    assert (training.total, inference.total) == (3 * once, once)


@pytest.mark.slow
def test_the_command_prints_a_row_for_each_runner():
    command = [sys.executable, "-m", "benchmarks.speed", "engine", "--rounds", "1"]
    output = run(command, PYTHONPATH=str(ROOT))
    rows = [re.split(r"\s\s+", line) for line in output.splitlines()[-2:]]
    assert [row[0] for row in rows] == ["lt_tts, simultaneous", "A bare loop"]
    assert rows[0][4:6] == rows[1][4:6]  # the same parameters and operations


@pytest.mark.slow
def test_a_vocoder_is_timed_in_both_runtimes():
    options = "vocode_multiband_melgan", "--alone", "--rounds", "1", "--utterances", "2"
    output = run([sys.executable, "-m", "benchmarks.speed", *options], PYTHONPATH=str(ROOT))
    names = [re.split(r"\s\s+", line)[0] for line in output.splitlines()[-2:]]
    assert names == ["lt_tts, torch", "lt_tts, onnx"]
