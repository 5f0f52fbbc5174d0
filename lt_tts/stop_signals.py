"""The signals that ask a run to save and stop."""

import signal

# SLURM sends SIGUSR1, if asked to, ahead of a job's time limit. Windows has no such signal.
STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, n)]
