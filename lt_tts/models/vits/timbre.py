"""A filter that follows the decoder of VITS and gives its audio another speaker's timbre.

It changes only the spectral envelope, so the decoder's harmonics are preserved.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.mel import cosine_basis
from lt_tts.audio.stft import STFT
from lt_tts.errors import require_number, require_odd, require_whole
from lt_tts.models.vits.constants import (
    DEFAULT_GAIN_LIMIT,
    HOPS_PER_WINDOW,
    LOG_MEL_FLOOR,
    SILENT_FRAMES,
)
from lt_tts.models.vits.layers import FrameConv

_N_MELS = 80


class EnvelopeAnalyzer(nn.Module):
    """Converts audio to spectra and back, and spectra to mel-cepstral envelopes.

    A spectrum has the shape (batch, frames, 2, frequencies), with real and imaginary parts.

    Args:
        sample_rate: The sample rate of the audio.
        hop: The number of samples in a frame of the decoder's audio.
        output_hop: The number of samples in a frame of the filter's output. If it is less than
            `hop`, the audio is shortened, which raises its formants and its pitch.
        cepstra: The number of cepstral coefficients in an envelope.
        band: The highest frequency that is analyzed, in hertz. Higher ones share its gain.
    """

    #: The mel filterbank, of shape (frequencies, bins).
    filters: Tensor
    #: An orthonormal cosine basis, of shape (bins, cepstra).
    basis: Tensor
    #: Interpolates the gains of mel bins to those of frequencies. Its shape is (bins, frequencies).
    interpolation: Tensor

    def __init__(
        self, sample_rate: int, hop: int, output_hop: int, cepstra: int, band: int
    ) -> None:
        super().__init__()
        self.hop = hop
        self.output_hop = output_hop
        n_fft = HOPS_PER_WINDOW * output_hop
        self.input_stft = STFT(HOPS_PER_WINDOW * hop, hop)
        self.output_stft = STFT(n_fft, output_hop)
        mel_config = MelConfig(
            sample_rate=sample_rate,
            n_fft=n_fft,
            win_length=n_fft,
            hop_length=output_hop,
            f_max=band,
        )
        filters = MelTransform(mel_config).filters
        basis = functional.normalize(cosine_basis(_N_MELS, cepstra), dim=0)

        # A frequency's gain is interpolated between the two mel bins that cover it. Below the first
        # bin's peak and above the last one's, it is the gain of that bin.
        weights = filters / filters.amax(dim=1, keepdim=True)
        peaks = filters.argmax(dim=1)
        weights[0, : peaks[0]] = 1
        weights[-1, peaks[-1] :] = 1
        self.register_buffer("filters", filters.T, persistent=False)
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("interpolation", weights / weights.sum(dim=0), persistent=False)

    def to_spectrum(self, audio: Tensor) -> Tensor:
        """Return the spectrum of the decoder's audio, (batch, frames * hop), at `output_hop`.

        Frequencies are added or removed at the top, which resamples the audio.
        """
        margin = (HOPS_PER_WINDOW - 1) * self.hop // 2
        spectrum = self.input_stft(functional.pad(audio, (margin, margin)))
        extra_frequencies = HOPS_PER_WINDOW * (self.output_hop - self.hop) // 2
        return functional.pad(spectrum, (0, extra_frequencies)) * (self.output_hop / self.hop)

    def forward(self, spectrum: Tensor) -> Tensor:
        """Return the envelopes of a spectrum, with shape (batch, frames, cepstra)."""
        magnitudes = (spectrum.square().sum(dim=2) + 1e-14).sqrt()
        log_mel = (magnitudes @ self.filters + math.exp(LOG_MEL_FLOOR)).log()
        return log_mel @ self.basis

    def to_audio(self, spectrum: Tensor) -> Tensor:
        """Return the audio of a spectrum, with shape (batch, frames * output_hop)."""
        margin = (HOPS_PER_WINDOW - 1) * self.output_hop // 2
        real, imaginary = spectrum.unbind(dim=2)
        return self.output_stft.inverse(real, imaginary)[:, margin:-margin]


class TimbreFilter(nn.Module):
    """A time-varying equalizer, predicted from each frame's envelope and its symbol's prior.

    Args:
        prior_width: The number of channels in the prior's mean.
        hop: See `EnvelopeAnalyzer`.
        sample_rate: See `EnvelopeAnalyzer`.
        output_hop: See `EnvelopeAnalyzer`.
        band: See `EnvelopeAnalyzer`.
        cepstra: The number of cepstral coefficients. More follow the speaker more closely, but
            above about 24 they disturb the harmonics.
        width: The number of hidden channels.
        kernel: The kernel size of the hidden layers, in frames. It must be odd.
        limit: The maximum difference of a frame's log gain from the average one, in nats.
        dropout: The dropout probability after each hidden layer.
    """

    #: The mean envelope of the decoder's audio, of shape (cepstra,).
    mean: Tensor
    #: The speaker's mean envelope minus `mean`.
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
        limit: float = DEFAULT_GAIN_LIMIT,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        require_whole("cepstra", cepstra)
        require_odd("kernel", kernel)
        require_number("limit", limit, minimum=0.01)
        self.limit = limit
        self.envelopes = EnvelopeAnalyzer(sample_rate, hop, output_hop, cepstra, band)
        self.hidden = nn.ModuleList(
            [FrameConv(cepstra + prior_width, width, kernel), FrameConv(width, width, kernel)]
        )
        self.output = FrameConv(width, cepstra, zero_init=True)
        self.dropout = nn.Dropout(dropout)
        self.register_buffer("mean", torch.zeros(cepstra))
        self.register_buffer("offset", torch.zeros(cepstra))

    def predict_log_gains(self, envelopes: Tensor, prior_mean: Tensor, mask: Tensor) -> Tensor:
        """Predict the log gain of each mel bin, with shape (batch, frames, bins).

        Args:
            envelopes: The envelopes of the decoder's audio, of shape (batch, frames, cepstra).
            prior_mean: The mean of each frame's prior, of shape (batch, frames, prior_width).
            mask: The frames that are not padding, of shape (batch, frames, 1).
        """
        basis = self.envelopes.basis
        x = torch.cat([(envelopes - self.mean) / 4, prior_mean], dim=-1)
        for layer in self.hidden:
            x = self.dropout(functional.gelu(layer(x * mask)))

        # The predicted change of the envelope is smoothed over time, and then softly limited.
        change = functional.pad(self.output(x).to(basis.dtype) * mask, (0, 0, 1, 1))
        change = 0.75 * (change[:, :-2] + 2 * change[:, 1:-1] + change[:, 2:])
        return self.offset @ basis.T + self.limit * (change @ basis.T / self.limit).tanh()

    def forward(self, audio: Tensor, prior_mean: Tensor) -> Tensor:
        """Filter the decoder's audio, of shape (batch, samples). Call it with autocast disabled."""
        analyzer = self.envelopes
        spectrum = analyzer.to_spectrum(audio)
        mask = torch.ones_like(prior_mean[..., :1])
        log_gains = self.predict_log_gains(analyzer(spectrum), prior_mean, mask)
        gains = (log_gains @ analyzer.interpolation).exp()
        filtered = analyzer.to_audio(spectrum * gains[:, :, None])
        silence = SILENT_FRAMES * analyzer.output_hop
        return functional.pad(filtered, (silence, silence))
