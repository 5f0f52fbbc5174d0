"""A filter after the decoder that gives its audio another speaker's timbre.

It changes only the spectral envelope, so the harmonics stay as the decoder made them.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.mel import cosine_basis
from lt_tts.audio.stft import STFT
from lt_tts.errors import require_number, require_whole
from lt_tts.models.vits.layers import FrameConv

_MELS, _OVERLAP, _FLOOR = 80, 4, -9.0
_QUIET_FRAMES = 8  # at either end, since published voices begin on their first sound


class Envelopes(nn.Module):
    """Audio to spectra, and spectra to the first terms of the cosine transform of their log-mels.

    Args:
        hop: The samples in a frame of the decoder's audio.
        output_hop: Those in a frame of the result. Fewer raise the formants and the pitch.
        band: The highest frequency that is measured. Those above it get its gain.
    """

    filters: Tensor
    basis: Tensor
    spread: Tensor

    def __init__(
        self, sample_rate: int, hop: int, output_hop: int, cepstra: int, band: int
    ) -> None:
        super().__init__()
        self.hop, self.output_hop, size = hop, output_hop, _OVERLAP * output_hop
        self.input_stft, self.output_stft = STFT(_OVERLAP * hop, hop), STFT(size, output_hop)
        sizes = {"n_fft": size, "win_length": size, "hop_length": output_hop, "f_max": band}
        filters = MelTransform(MelConfig(sample_rate=sample_rate, **sizes)).filters  # type: ignore[arg-type]
        basis = functional.normalize(cosine_basis(_MELS, cepstra), dim=0)
        # Each frequency's gain lies between those of its two mel bins, or is that of an end bin.
        spread, peaks = filters / filters.amax(dim=1, keepdim=True), filters.argmax(dim=1)
        spread[0, : peaks[0]] = spread[-1, peaks[-1] :] = 1
        self.register_buffer("filters", filters.T, persistent=False)
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("spread", spread / spread.sum(dim=0), persistent=False)

    def resampled(self, audio: Tensor) -> Tensor:
        """The decoder's (batch, frames * hop) to a spectrum (batch, frames, 2, frequencies)."""
        margin = (_OVERLAP - 1) * self.hop // 2
        spectrum = self.input_stft(functional.pad(audio, (margin, margin)))
        more = _OVERLAP * (self.output_hop - self.hop) // 2
        return functional.pad(spectrum, (0, more)) * (self.output_hop / self.hop)

    def forward(self, spectrum: Tensor) -> Tensor:
        """(batch, frames, cepstra)."""
        mels = (spectrum.square().sum(dim=2) + 1e-14).sqrt() @ self.filters
        return (mels + math.exp(_FLOOR)).log() @ self.basis

    def audio(self, spectrum: Tensor) -> Tensor:
        margin = (_OVERLAP - 1) * self.output_hop // 2
        return self.output_stft.inverse(*spectrum.unbind(dim=2))[:, margin:-margin]


class TimbreFilter(nn.Module):
    """Predicts how to change each frame's envelope, from that envelope and the frame's symbol.

    Args:
        cepstra: More follow the speaker more closely. Past about 24, they disturb the harmonics.
        limit: The most that a frame's gain departs from the usual one, in nats.
    """

    mean: Tensor
    offset: Tensor

    def __init__(
        self,
        prior_width: int,
        hop: int,
        sample_rate: int,
        output_hop: int,
        band: int,
        cepstra: int = 20,
        width: int = 128,
        kernel: int = 5,
        limit: float = 1.2,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        require_whole("cepstra", cepstra)
        require_number("limit", limit, least=0.01)
        self.envelopes, self.limit = Envelopes(sample_rate, hop, output_hop, cepstra, band), limit
        self.hidden = nn.ModuleList(
            FrameConv(n, width, kernel) for n in (cepstra + prior_width, width)
        )
        self.output, self.dropout = FrameConv(width, cepstra, zero=True), nn.Dropout(dropout)
        self.register_buffer("mean", torch.zeros(cepstra))  # of the decoder's envelopes
        self.register_buffer("offset", torch.zeros(cepstra))  # from them to the speaker's

    def gains(self, envelopes: Tensor, prior_mean: Tensor, mask: Tensor) -> Tensor:
        """The log gain of each mel bin: (batch, frames, bins)."""
        x, basis = (
            torch.cat([(envelopes - self.mean) / 4, prior_mean], dim=-1),
            self.envelopes.basis,
        )
        for layer in self.hidden:
            x = self.dropout(functional.gelu(layer(x * mask)))
        change = functional.pad(self.output(x).to(basis.dtype) * mask, (0, 0, 1, 1))
        change = 0.75 * (change[:, :-2] + 2 * change[:, 1:-1] + change[:, 2:])  # smooth in time
        return self.offset @ basis.T + self.limit * (change @ basis.T / self.limit).tanh()

    def forward(self, audio: Tensor, prior_mean: Tensor) -> Tensor:
        """The decoder's audio (batch, samples) to the voice's. Call it outside autocast."""
        spectrum = self.envelopes.resampled(audio)
        mask = torch.ones_like(prior_mean[..., :1])
        gains = self.gains(self.envelopes(spectrum), prior_mean, mask) @ self.envelopes.spread
        filtered = self.envelopes.audio(spectrum * gains.exp()[:, :, None])
        return functional.pad(filtered, (_QUIET_FRAMES * self.envelopes.output_hop,) * 2)
