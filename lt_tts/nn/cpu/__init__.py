"""Layers that run faster on a CPU than torch's own, and the switch that turns them off.

The kernels keep the weights, shapes and results of the plain layers, up to rounding. Set
``LT_TTS_CPU_KERNELS=0`` or use ``cpu_kernels(False)`` to run plain torch instead.
``python -m benchmarks.kernels`` measures what each kernel gains.
"""

from lt_tts.nn.cpu.switch import KERNELS, cpu_kernels

__all__ = ["KERNELS", "cpu_kernels"]
