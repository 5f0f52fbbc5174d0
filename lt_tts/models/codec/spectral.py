"""A small codec that learns quickly on a CPU, because it codes only a magnitude spectrogram."""

import math

import torch
from torch import Tensor, nn

from lt_tts import UserError
from lt_tts.audio import STFT, MelConfig, MelTransform
from lt_tts.models.codec.network import QuantizedAutoencoder, check_sizes
from lt_tts.networks import register_network

_KERNEL_SIZE = 7
_SPECTRA_PER_FRAME = 2
_BANDS = 40
# Magnitudes are raised to this power, which is roughly how loudness grows.
_COMPRESSION = 0.3
_MIN_POWER = 1e-7
_TYPICAL_LOG_MAGNITUDE = -3.0
# The momentum of the fast Griffin-Lim algorithm (Perraudin, Balazs and Søndergaard, 2013).
_MOMENTUM = 0.9


@register_network("spectral_codec")
class SpectralCodec(QuantizedAutoencoder):
    """Codes STFT magnitudes with ConvNeXt blocks at the frame rate, and spends no bits on phase.

    `decode` finds a phase with the Griffin-Lim algorithm. Training skips that: its losses compare
    magnitudes, and the audio that it gives the discriminators has the recording's phase.

    Args:
        sample_rate: The sample rate in Hz. It comes from `data.mel`.
        hop_length: The number of samples in a frame, which holds two spectra of twice that length.
        channels: The number of channels between the blocks.
        encoder_layers: The number of blocks before the quantizer.
        decoder_layers: The number of blocks after it.
        codebooks: The number of codebooks.
        codebook_size: The number of entries in each codebook.
        codebook_dim: The size of an entry.
        rounds: The number of Griffin-Lim iterations.
    """

    mel_settings = ("sample_rate",)
    free_settings = ("rounds",)
    loss_names = (*QuantizedAutoencoder.loss_names, "spectrum", "log_spectrum", "log_bands")

    filters: Tensor

    def __init__(
        self,
        sample_rate: int = 16_000,
        hop_length: int = 320,
        channels: int = 192,
        encoder_layers: int = 2,
        decoder_layers: int = 4,
        codebooks: int = 12,
        codebook_size: int = 1024,
        codebook_dim: int = 8,
        rounds: int = 32,
    ) -> None:
        check_sizes(hop_length=hop_length, channels=channels, rounds=rounds)
        check_sizes(encoder_layers=encoder_layers, decoder_layers=decoder_layers)
        if hop_length % 4:
            raise UserError(f"hop_length must be a multiple of 4; it is {hop_length}.")
        super().__init__(hop_length, channels, codebooks, codebook_size, codebook_dim)
        n_fft = 2 * hop_length
        self.stft = STFT(n_fft, hop_length // _SPECTRA_PER_FRAME)
        self._padding = (n_fft - self.stft.hop_length) // 2
        self._rounds = rounds
        bands = MelConfig(
            sample_rate=sample_rate,
            n_fft=n_fft,
            win_length=n_fft,
            hop_length=hop_length,
            n_mels=_BANDS,
            f_max=sample_rate / 2,
        )
        self.register_buffer("filters", MelTransform(bands).filters, persistent=False)

        features = _SPECTRA_PER_FRAME * (n_fft // 2 + 1)
        self.input = nn.Linear(features, channels)
        self.encoder = _build_blocks(channels, encoder_layers)
        self.decoder = _build_blocks(channels, decoder_layers)
        self.output = nn.Linear(channels, features)
        # A spectrum overlaps three others on each side, so each round reaches that much further.
        encoder_reach = encoder_layers * (_KERNEL_SIZE // 2)
        decoder_reach = decoder_layers * (_KERNEL_SIZE // 2) + 3 * rounds / _SPECTRA_PER_FRAME
        self.context_frames = math.ceil(max(encoder_reach, decoder_reach)) + 1

    def forward(
        self, audio: Tensor, codebooks: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Reconstruct the magnitudes of `audio`, and return them as audio with its own phase."""
        spectrum = self._analyze(audio)
        target = _log_magnitude(spectrum)
        quantized = self.quantizer(self._encode_magnitude(target), codebooks)
        predicted = self._decode_magnitude(quantized.latents)
        with torch.autocast(audio.device.type, enabled=False):
            magnitude = predicted.exp()
            error = (_COMPRESSION * predicted).exp() - (_COMPRESSION * target).exp()
            band_ratios = (magnitude @ self.filters.T) / (target.exp() @ self.filters.T)
            losses = {
                "spectrum": error.square().mean(dim=(1, 2)).sqrt(),
                "log_spectrum": (predicted - target).abs().mean(dim=(1, 2)),
                "log_bands": band_ratios.log().abs().mean(dim=(1, 2)),
            }
            padded = self._synthesize(magnitude, spectrum)
        return padded[:, self._padding : -self._padding], quantized.losses | losses

    def to_latents(self, audio: Tensor) -> Tensor:
        """Turn audio (batch, frames * hop_length) into latents (batch, frames, channels)."""
        return self._encode_magnitude(_log_magnitude(self._analyze(audio)))

    def to_audio(self, latents: Tensor) -> Tensor:
        """Turn latents (batch, frames, channels) into audio (batch, frames * hop_length)."""
        magnitude = self._decode_magnitude(latents).exp()
        # Alternating signs start each window as a pulse in its middle. Unlike a random phase, this
        # is the same everywhere, so a recording can be decoded in pieces.
        signs = 1 - 2 * (torch.arange(magnitude.shape[-1], device=latents.device) % 2)
        estimate = torch.stack([magnitude * signs, torch.zeros_like(magnitude)], dim=2)
        previous = torch.zeros_like(estimate)
        with torch.autocast(latents.device.type, enabled=False):
            for _ in range(self._rounds):
                consistent = self.stft(self._synthesize(magnitude, estimate))
                estimate = consistent - _MOMENTUM / (1 + _MOMENTUM) * previous
                previous = consistent
            return self._synthesize(magnitude, estimate)[:, self._padding : -self._padding]

    def _analyze(self, audio: Tensor) -> Tensor:
        """Return the real and imaginary parts of the STFT, as (batch, spectra, 2, bins)."""
        with torch.autocast(audio.device.type, enabled=False):
            return self.stft(nn.functional.pad(audio, (self._padding, self._padding)))

    def _synthesize(self, magnitude: Tensor, spectrum: Tensor) -> Tensor:
        """Return padded audio from `magnitude` and the phase of `spectrum`."""
        real, imaginary = spectrum.unbind(dim=2)
        gain = magnitude * (real.square() + imaginary.square() + 1e-14).rsqrt()
        return self.stft.inverse(real * gain, imaginary * gain)

    def _encode_magnitude(self, log_magnitude: Tensor) -> Tensor:
        features = 2 * (_COMPRESSION * log_magnitude).exp() - 1
        frames = features.reshape(len(features), -1, self.input.in_features)
        return self.encoder(self.input(frames))

    def _decode_magnitude(self, latents: Tensor) -> Tensor:
        """Return log-magnitudes, (batch, spectra, bins), in the weights' dtype."""
        hidden = self.decoder(latents).to(self.output.weight.dtype)
        with torch.autocast(latents.device.type, enabled=False):
            frames = self.output(hidden) + _TYPICAL_LOG_MAGNITUDE
        spectra = frames.reshape(len(frames), _SPECTRA_PER_FRAME * frames.shape[1], -1)
        # No audio within -1 to 1 has a larger magnitude than the sum of the window.
        return spectra.clamp(max=math.log(self.hop_length))


class _Block(nn.Module):
    """A ConvNeXt block over (batch, frames, channels)."""

    def __init__(self, channels: int, scale: float) -> None:
        super().__init__()
        # In two dimensions, a CPU convolves channels-last data without a copy.
        self.mix_frames = nn.Conv2d(
            channels, channels, (1, _KERNEL_SIZE), padding=(0, _KERNEL_SIZE // 2), groups=channels
        )
        self.mix_channels = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 3 * channels),
            nn.GELU(),
            nn.Linear(3 * channels, channels),
        )
        self.scale = nn.Parameter(torch.full((channels,), scale))

    def forward(self, frames: Tensor) -> Tensor:
        mixed = self.mix_frames(frames[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return torch.addcmul(frames, self.scale, self.mix_channels(mixed.squeeze(1)))


def _build_blocks(channels: int, layers: int) -> nn.Sequential:
    blocks = [_Block(channels, scale=1 / layers) for _ in range(layers)]
    return nn.Sequential(*blocks, nn.LayerNorm(channels))


def _log_magnitude(spectrum: Tensor) -> Tensor:
    real, imaginary = spectrum.unbind(dim=2)
    return (real.square() + imaginary.square() + _MIN_POWER).log() / 2
