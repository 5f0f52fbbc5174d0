"""The pseudo-quadrature mirror filter bank (Nguyen, 1994) that multi-band vocoders use."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.errors import UserError, require_number, require_whole


class PQMF(nn.Module):
    """Split audio into sub-bands, and merge them again with near-perfect reconstruction.

    Args:
        bands: The number of sub-bands.
        taps: The order of the filters, which must be even.
        cutoff: The cutoff of the prototype low-pass filter, as a fraction of the Nyquist
            frequency. By default, the one with the best reconstruction is used.
        beta: The shape parameter of the prototype's Kaiser window.
    """

    filters: Tensor

    def __init__(
        self, bands: int = 4, taps: int = 62, cutoff: float | None = None, beta: float = 9.0
    ) -> None:
        super().__init__()
        require_whole("bands", bands, 2)
        require_whole("taps", taps, 2 * bands)
        require_number("beta", beta)
        if taps % 2:
            raise UserError(f"taps must be even; it is {taps}.")
        self.bands = bands
        self.taps = taps
        times = torch.arange(taps + 1, dtype=torch.float64) - taps / 2
        window = torch.kaiser_window(taps + 1, False, float(beta), dtype=torch.float64)
        if cutoff is None:
            cutoff = _find_best_cutoff(times, window, bands)
        require_number("cutoff", cutoff, 0.001, 0.999)
        band = torch.arange(bands)[:, None]
        phases = (band + 0.5) * math.pi / bands * times + (1 - 2 * (band % 2)) * math.pi / 4
        filters = 2 * cutoff * torch.sinc(cutoff * times) * window * phases.cos()
        self.register_buffer("filters", filters.float()[:, None], persistent=False)

    def split(self, audio: Tensor) -> Tensor:
        """Split audio of shape (batch, samples) into (batch, bands, samples / bands)."""
        with torch.autocast(audio.device.type, enabled=False):
            rows = audio.to(self.filters.dtype)[:, None]
            return functional.conv1d(rows, self.filters, stride=self.bands, padding=self.taps // 2)

    def merge(self, bands: Tensor) -> Tensor:
        """Merge sub-bands of shape (batch, bands, steps) into (batch, steps * bands)."""
        # The synthesis filters are the analysis filters reversed, so this is `split` transposed.
        with torch.autocast(bands.device.type, enabled=False):
            return functional.conv_transpose1d(
                bands.to(self.filters.dtype),
                self.bands * self.filters,
                stride=self.bands,
                padding=self.taps // 2,
                output_padding=self.bands - 1,
            )[:, 0]


def _find_best_cutoff(times: Tensor, window: Tensor, bands: int) -> float:
    """Search for the cutoff at which the bands add up to the flattest response.

    The response is flat when the prototype's autocorrelation, sampled every 2 * bands lags, is an
    impulse (Lin and Vaidyanathan, 1998).
    """
    cutoffs = torch.linspace(0.25 / bands, 1 / bands, 3001, dtype=torch.float64)[:, None]
    prototypes = cutoffs * torch.sinc(cutoffs * times) * window
    lags = range(2 * bands, len(times), 2 * bands)
    errors = [(prototypes[:, lag:] * prototypes[:, :-lag]).sum(dim=1) for lag in lags]
    errors.append(prototypes.square().sum(dim=1) - 0.5 / bands)
    return float(cutoffs[torch.stack(errors).square().sum(dim=0).argmin()])
