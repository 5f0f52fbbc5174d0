"""Who started this process, and which rank it is."""

import os

#: Set in the processes that lt_tts starts.
SUPERVISED = "LT_TTS_SUPERVISED"


def has_outside_launcher() -> bool:
    """torchrun or srun has already started one process for each device."""
    slurm = int(os.environ.get("SLURM_NTASKS", 1)) > 1 and "SLURM_STEP_ID" in os.environ
    return SUPERVISED not in os.environ and ("LOCAL_RANK" in os.environ or slurm)


def global_rank() -> int:
    is_rank = SUPERVISED in os.environ or has_outside_launcher()
    names = ("RANK", "SLURM_PROCID") if is_rank else ()
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)
