"""The constants that the PyTorch network of VITS shares with its runtime, which has no torch."""

from lt_tts.controls import Control

CONTROL_SPECS = {
    "noise": Control("how much the sound varies; 0 is none", 0, 2, scales_noise=True),
    "duration_noise": Control("how much the rhythm varies; 0 is none", 0, 2, scales_noise=True),
}
DEFAULT_NOISE = 0.667
DEFAULT_DURATION_NOISE = 0.8
#: The bounds of a symbol's duration at a speed of 1, in frames.
LENGTH_RANGE = (1e-6, 200.0)
#: The prefixes of the parameters that only training uses. Published voices do not have them.
TRAINING_ONLY_PREFIXES = ("posterior.", "durations.posterior", "durations.flow.couplings.0.")

# The spline of the duration predictor.
N_BINS = 10
BOUND = 5.0
MIN_BIN_SIZE = 1e-3
MIN_DERIVATIVE = 1e-3

# The prosody adapter.
#: The distances, in symbols, over which the influence of a sentence's start and end decays.
DECAY_LENGTHS = (4.0, 12.0, 36.0)
#: With their blanks, this many symbols are two or three phonemes.
SMOOTHING_SYMBOLS = 5
# These limits, both natural logarithms of a ratio, protect text that is unlike the speaker's.
MAX_LOG_STRETCH = 4.0
MAX_PITCH_CHANGE = 0.35

# The timbre filter.
DEFAULT_GAIN_LIMIT = 1.2
HOPS_PER_WINDOW = 4
LOG_MEL_FLOOR = -9.0
#: Published voices start right at their first sound, so this much silence is added at both ends.
SILENT_FRAMES = 8
