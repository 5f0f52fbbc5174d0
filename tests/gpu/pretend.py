"""Moved to tests.gpu.simulated."""

from tests.gpu.simulated import DEVICE, SimulatedGpu, is_on_device  # noqa: F401  # MOVED

PretendGpu = SimulatedGpu  # MOVED
is_there = is_on_device  # MOVED
