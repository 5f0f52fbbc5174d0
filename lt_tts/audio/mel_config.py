"""The settings of a mel spectrogram, and other projects' conventions as presets."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from lt_tts.errors import UserError, require_choice, require_number, require_whole

_HIGHEST_DEFAULT_RATE = 24_000
_LONGEST_DEFAULT_HOP_SECONDS = 0.02


def default_rate(counts: Mapping[int, int]) -> int:
    """For a corpus with so many files at each rate."""
    return min(max(counts, key=lambda rate: (counts[rate], rate)), _HIGHEST_DEFAULT_RATE)


@dataclass(frozen=True, kw_only=True)
class MelConfig:
    """Magnitudes under a Hann window, with reflect padding. The defaults are HiFi-GAN's."""

    sample_rate: int = 22_050
    n_fft: int = 1024
    hop_length: int = 256
    win_length: int = 1024
    n_mels: int = 80
    f_min: float = 0
    f_max: float = 8000
    scale: str = "slaney"  # or "htk"
    equal_area: bool = True  # Slaney's normalisation of the filters
    log: str = "ln"  # or "log10"
    floor: float = 1e-5
    centered: bool = False
    standardize: bool = False  # by each bin's mean and deviation over the training set

    def __post_init__(self) -> None:
        for name in ("sample_rate", "n_fft", "hop_length", "win_length", "n_mels"):
            require_whole(name, getattr(self, name))
        for name in ("equal_area", "centered", "standardize"):
            if not isinstance(getattr(self, name), bool):
                raise UserError(f"{name} must be true or false.")
        require_choice("scale", self.scale, ("slaney", "htk"))
        require_choice("log", self.log, ("ln", "log10"))
        require_number("floor", self.floor, least=1e-30)
        require_number("f_max (at most half the sample rate)", self.f_max, 1, self.sample_rate / 2)
        require_number("f_min", self.f_min, 0, self.f_max - 1)
        if not self.hop_length <= self.win_length <= self.n_fft:
            raise UserError(
                "hop_length <= win_length <= n_fft must hold; they are "
                f"{self.hop_length}, {self.win_length} and {self.n_fft}."
            )

    @classmethod
    def preset(cls, name: str) -> "MelConfig":
        require_choice("The preset", name, _PRESETS)
        return _PRESETS[name]

    def at_rate(self, sample_rate: int) -> "MelConfig":
        """The same convention at another rate, with the band capped at half of it."""
        require_whole("sample_rate", sample_rate)
        return replace(self, sample_rate=sample_rate, f_max=min(self.f_max, sample_rate // 2))

    @property
    def padding(self) -> tuple[int, int]:
        """Samples reflected before and after a signal, ahead of framing."""
        if self.centered:
            return self.n_fft // 2, self.n_fft - self.n_fft // 2
        overlap = self.n_fft - self.hop_length
        return overlap // 2, overlap - overlap // 2

    @property
    def nats(self) -> float:
        """The factor from these logarithms to natural ones."""
        return 1.0 if self.log == "ln" else math.log(10)

    @property
    def silence(self) -> float:
        """The log-mel of no sound."""
        return math.log(self.floor) / self.nats

    def frames_in(self, samples: int) -> int:
        """For a signal longer than its padding."""
        return samples // self.hop_length + self.centered

    def frames_before(self, seconds: float) -> float:
        """A time, on an axis where frame n runs from n to n + 1."""
        return seconds * self.sample_rate / self.hop_length + 0.5 * self.centered

    def differences(self, other: "MelConfig") -> list[str]:
        ours, theirs = asdict(self), asdict(other)
        return [f"{key}: {ours[key]} -> {theirs[key]}" for key in ours if ours[key] != theirs[key]]


def for_synthesis(sample_rate: int) -> MelConfig:
    """HiFi-GAN's convention. Below 12.8 kHz its frames would blur speech, so they are halved."""
    config = MelConfig().at_rate(sample_rate)
    hop = config.hop_length
    while hop > max(1, _LONGEST_DEFAULT_HOP_SECONDS * sample_rate):
        hop //= 2
    return replace(config, hop_length=hop, n_fft=4 * hop, win_length=4 * hop)


def for_recognition(sample_rate: int) -> MelConfig:
    """What recognisers usually take: windows of 25 ms, 10 ms apart."""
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
