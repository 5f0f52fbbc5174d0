"""`trainer.profiler`."""

from pathlib import Path

import torch
from lightning.pytorch.profilers import AdvancedProfiler, Profiler, PyTorchProfiler, SimpleProfiler

from lt_tts.errors import require_choice


class _ThreeSteps(PyTorchProfiler):
    """Left to itself, it keeps the whole run in memory if validation has under five batches."""

    STEP_FUNCTIONS = {"training_step"}  # noqa: RUF012

    def __init__(self, dirpath: Path, filename: str) -> None:
        once = torch.profiler.schedule(wait=3, warmup=1, active=3, repeat=1)
        super().__init__(dirpath, filename, schedule=once, record_shapes=True)


_PROFILERS = {"pytorch": _ThreeSteps, "simple": SimpleProfiler, "advanced": AdvancedProfiler}


def build_profiler(name: Profiler | str | None, run_dir: Path) -> Profiler | None:
    if name is None or isinstance(name, Profiler):
        return name
    require_choice("trainer.profiler", name, _PROFILERS)
    return _PROFILERS[name](dirpath=run_dir / "profile", filename=name)
