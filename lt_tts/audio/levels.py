"""Where a recording's sound lies, and how loud it is, from blocks of it."""

from collections.abc import Iterable, Iterator

import numpy as np

_FRAME_SECONDS, _MARGIN_SECONDS = 0.01, 0.05
# ITU-R BS.1770's two filters, as (numerator, denominator) at 48 kHz.
_K_WEIGHTING = (
    (
        (1.53512485958697, -2.69169618940638, 1.19839281085285),
        (1, -1.69065929318241, 0.73248077421585),
    ),
    ((1, -2, 1), (1, -1.99004745483398, 0.99007225036621)),
)


def sounding_span(blocks: Iterable[np.ndarray], rate: int, top_db: float) -> tuple[int, int]:
    """The samples from the first to the last frame within `top_db` of the loudest, and a margin."""
    size, margin = round(_FRAME_SECONDS * rate), round(_MARGIN_SECONDS * rate)
    powers = np.concatenate([frames.var(axis=1) for frames in _framed(blocks, size)])
    loud = np.flatnonzero(powers >= powers.max() * 10 ** (-top_db / 10))
    return max(0, int(loud[0]) * size - margin), int(loud[-1] + 1) * size + margin


def loudness(blocks: Iterable[np.ndarray], rate: int) -> float:
    """Integrated loudness in LUFS. The filters are applied to spectra, so nothing is held whole."""
    size = round(rate / 10)
    hertz = np.abs(np.fft.fftfreq(size, 1 / rate))[: size // 2 + 1]
    turn = np.exp(2j * np.pi * np.minimum(hertz, 24_000) / 48_000)
    gains = [np.abs(np.polyval(b, turn) / np.polyval(a, turn)) ** 2 for b, a in _K_WEIGHTING]
    weights = 2 * gains[0] * gains[1] / size**2
    tenths = np.concatenate([np.abs(np.fft.rfft(f)) ** 2 @ weights for f in _framed(blocks, size)])
    count = min(4, len(tenths))
    powers = np.convolve(tenths, np.full(count, 1 / count), mode="valid")
    # The standard's gates, but a recording that is all under -70 still gets a figure.
    powers = powers[powers >= min(10 ** (-6.9309), powers.max() / 10)]
    return float(10 * np.log10(powers[powers >= powers.mean() / 10].mean() + 1e-20) - 0.691)


def _framed(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Arrays of (frames, size). Silence fills the last frame."""
    rest = np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        whole = len(rest) // size * size
        yield rest[:whole].reshape(-1, size)
        rest = rest[whole:]
    if len(rest):
        yield np.pad(rest, (0, size - len(rest)))[None]
