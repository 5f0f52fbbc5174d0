"""The settings of a mel spectrogram, and other projects' conventions as presets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from lt_tts.errors import UserError, require_choice, require_number, require_whole

# The keys are "mean" and "std", and each has one value per mel bin.
MelStatistics = Mapping[str, Sequence[float]]

_MAX_DEFAULT_RATE = 24_000
_MAX_DEFAULT_HOP_SECONDS = 0.02


def default_rate(counts: Mapping[int, int]) -> int:
    """Return a corpus's most common sample rate, up to 24 kHz, from its file count per rate."""
    most_common = max(counts, key=lambda rate: (counts[rate], rate))
    return min(most_common, _MAX_DEFAULT_RATE)


@dataclass(frozen=True, kw_only=True)
class MelConfig:
    """The settings of a log-mel spectrogram. The defaults are HiFi-GAN's.

    The spectrogram is of magnitudes, with a Hann window and reflection padding.

    Args:
        sample_rate: The sample rate of the audio in Hz.
        n_fft: The FFT size in samples.
        hop_length: The number of samples between frames.
        win_length: The window size in samples.
        n_mels: The number of mel bins.
        f_min: The lowest frequency of the filters in Hz.
        f_max: The highest frequency of the filters in Hz.
        scale: The mel scale, "slaney" or "htk".
        equal_area: Whether to normalize the filters to the same area, as Slaney does.
        log: The logarithm, "ln" or "log10".
        floor: The minimum that mel magnitudes are clamped to before the logarithm.
        centered: Whether frame n is centered on sample `n * hop_length`, as in `torch.stft`.
            Otherwise it is centered half a hop later, as in HiFi-GAN.
        standardize: Whether networks receive log-mels standardized by each bin's mean and
            standard deviation over the training set.
    """

    sample_rate: int = 22_050
    n_fft: int = 1024
    hop_length: int = 256
    win_length: int = 1024
    n_mels: int = 80
    f_min: float = 0
    f_max: float = 8000
    scale: str = "slaney"
    equal_area: bool = True
    log: str = "ln"
    floor: float = 1e-5
    centered: bool = False
    standardize: bool = False

    def __post_init__(self) -> None:
        for name in ("sample_rate", "n_fft", "hop_length", "win_length", "n_mels"):
            require_whole(name, getattr(self, name))
        for name in ("equal_area", "centered", "standardize"):
            if not isinstance(getattr(self, name), bool):
                raise UserError(f"{name} must be true or false.")
        require_choice("scale", self.scale, ("slaney", "htk"))
        require_choice("log", self.log, ("ln", "log10"))
        require_number("floor", self.floor, 1e-30)
        require_number("f_max (at most half the sample rate)", self.f_max, 1, self.sample_rate / 2)
        require_number("f_min", self.f_min, 0, self.f_max - 1)
        if not self.hop_length <= self.win_length <= self.n_fft:
            raise UserError(
                "hop_length <= win_length <= n_fft must hold; they are "
                f"{self.hop_length}, {self.win_length} and {self.n_fft}."
            )

    @classmethod
    def preset(cls, name: str) -> "MelConfig":
        """Return the settings of another project, such as "hifigan" or "vocos"."""
        require_choice("The preset", name, _PRESETS)
        return _PRESETS[name]

    def at_rate(self, sample_rate: int) -> "MelConfig":
        """Return a copy with another sample rate, and with `f_max` capped at half of it."""
        require_whole("sample_rate", sample_rate)
        return replace(self, sample_rate=sample_rate, f_max=min(self.f_max, sample_rate // 2))

    @property
    def padding(self) -> tuple[int, int]:
        """Return the number of samples that are reflected before and after a signal."""
        if self.centered:
            return self.n_fft // 2, self.n_fft - self.n_fft // 2
        overlap = self.n_fft - self.hop_length
        return overlap // 2, overlap - overlap // 2

    @property
    def nats(self) -> float:
        """Return the factor that converts these log-mels to natural logarithms."""
        return 1.0 if self.log == "ln" else math.log(10)

    @property
    def silence(self) -> float:
        """Return the log-mel value of digital silence."""
        return math.log(self.floor) / self.nats

    def frames_in(self, samples: int) -> int:
        """Return the number of frames for a signal that is longer than its padding."""
        return samples // self.hop_length + int(self.centered)

    def frames_before(self, seconds: float) -> float:
        """Convert a time to a fractional frame index, where frame n spans n to n + 1."""
        offset = 0.5 if self.centered else 0.0
        return seconds * self.sample_rate / self.hop_length + offset

    def differences(self, other: "MelConfig") -> list[str]:
        """Describe each setting that differs in `other`, as in `n_mels: 80 -> 100`."""
        old = asdict(self)
        new = asdict(other)
        return [f"{key}: {old[key]} -> {new[key]}" for key in old if old[key] != new[key]]


def synthesis_mel_config(sample_rate: int) -> MelConfig:
    """Return the default settings for synthesis, which are HiFi-GAN's.

    Below 12.8 kHz its frames would blur speech, so they are halved until they are short enough.
    """
    config = MelConfig().at_rate(sample_rate)
    hop = config.hop_length
    while hop > max(1, _MAX_DEFAULT_HOP_SECONDS * sample_rate):
        hop //= 2
    return replace(config, hop_length=hop, n_fft=4 * hop, win_length=4 * hop)


def recognition_mel_config(sample_rate: int) -> MelConfig:
    """Return the default settings for recognition: windows of 25 ms, with a hop of 10 ms."""
    window = round(0.025 * sample_rate)
    return MelConfig(
        sample_rate=sample_rate,
        n_fft=1 << (window - 1).bit_length(),
        hop_length=round(0.01 * sample_rate),
        win_length=window,
        n_mels=64 if sample_rate >= 16_000 else 40,
        f_max=min(8000, sample_rate // 2),
    )


_FULL_BAND = MelConfig(sample_rate=24_000, n_mels=100, f_max=12_000)
_PARALLEL_WAVEGAN = MelConfig(
    f_min=80, f_max=7600, log="log10", floor=1e-10, centered=True, standardize=True
)
_PRESETS = {
    "hifigan": MelConfig(),
    "bigvgan_22k": MelConfig(),
    "bigvgan_24k": _FULL_BAND,
    "vocos": replace(_FULL_BAND, scale="htk", equal_area=False, floor=1e-7, centered=True),
    "parallel_wavegan": _PARALLEL_WAVEGAN,
    "tensorflow_tts": _PARALLEL_WAVEGAN,
}
