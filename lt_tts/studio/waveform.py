"""Drawing a clip's waveform."""

import numpy as np

_COLUMNS = 240
_HEIGHT = 100
_COLOR = "#5f80b5"


def draw_waveform(samples: np.ndarray) -> str:
    """Return an SVG image of the peaks of `samples`, of shape (samples,), at their true level."""
    columns = np.array_split(np.abs(np.nan_to_num(samples)), _COLUMNS)
    bars = []
    for index, column in enumerate(columns):
        # The square root keeps quiet speech and background noise visible.
        height = max(1, round(_HEIGHT * min(1.0, float(column.max(initial=0))) ** 0.5))
        bars.append(f"M{index + 0.5} {(_HEIGHT - height) / 2}v{height}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_COLUMNS} {_HEIGHT}" '
        f'preserveAspectRatio="none"><path stroke="{_COLOR}" stroke-width="0.8" '
        f'd="{"".join(bars)}"/></svg>'
    )
