"""VITS (Kim et al., 2021): a conditional variational autoencoder from symbols to a waveform."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_number, require_whole
from lt_tts.models.hifigan.generator import HiFiGANGenerator
from lt_tts.models.vits import constants
from lt_tts.models.vits.durations import StochasticDurationPredictor
from lt_tts.models.vits.layers import CouplingFlow, ProjectedWaveNet, build_speaker_projection
from lt_tts.models.vits.piper.exporter import PIPER_EXPORTER
from lt_tts.models.vits.prosody import ProsodyAdapter
from lt_tts.models.vits.text_encoder import TextEncoder
from lt_tts.models.vits.timbre import TimbreFilter
from lt_tts.models.vits.tokenizer import PiperFrontend
from lt_tts.networks.voice import Speech, VoiceNetwork, normal_like
from lt_tts.nn.aligner import hard_alignment, repeat_by_duration, search_durations
from lt_tts.nn.frames import full_precision, length_mask


@dataclass(frozen=True)
class VitsTrainingOutput:
    """The result of a training pass. Both losses are 0 in the padding.

    Args:
        audio: The decoded segment, of shape (batch, samples).
        durations: The result of monotonic alignment search, of shape (batch, symbols).
        kl: The KL divergence of the posterior from the prior, of shape (batch, frames).
        duration_loss: The duration predictor's loss, of shape (batch, symbols).
    """

    audio: Tensor
    durations: Tensor
    kl: Tensor
    duration_loss: Tensor


@dataclass(frozen=True)
class VitsOutput:
    """One synthesized sentence, before any timbre filter.

    Args:
        audio: The decoder's output, of shape (1, samples).
        durations: The frames of each symbol, of shape (1, symbols).
        prior_mean: The mean of each frame's prior, of shape (1, frames, width).
        prior_log_std: Its log standard deviation, of the same shape.
        prior_sample: The sample that was drawn from it, of the same shape.
        encoded: The text encoder's output, of shape (1, symbols, width).
        lengths: The durations at a speed of 1, before they are rounded up, of shape (1, symbols).
    """

    audio: Tensor
    durations: Tensor
    prior_mean: Tensor
    prior_log_std: Tensor
    prior_sample: Tensor
    encoded: Tensor
    lengths: Tensor


@register_network("vits")
class Vits(VoiceNetwork):
    """The generator of VITS, which maps symbol ids (batch, symbols) to audio (batch, samples).

    The defaults are the paper's.

    Args:
        n_symbols: The size of the symbol table.
        n_speakers: The number of speakers.
        n_fft: The FFT size of the linear spectrogram that the posterior encoder takes.
        width: The number of latent channels, and of hidden channels outside the decoder.
        hidden: The number of channels inside the text encoder's feed-forward layers.
        heads: The number of attention heads in the text encoder.
        encoder_layers: The number of transformer blocks in the text encoder.
        couplings: The number of coupling layers in the flow.
        coupling_layers: The number of WaveNet blocks in each coupling layer.
        posterior_layers: The number of WaveNet blocks in the posterior encoder. With 0, all the
            parts that only training uses are left out.
        speaker_width: The size of the speaker embedding, or 0 for none.
        channels: The number of channels at the start of the decoder, a `HiFiGANGenerator`.
        upsample_factors: The decoder's upsampling factors, whose product is the hop length.
        upsample_kernels: The kernel sizes of the decoder's upsampling layers.
        kernels: The kernel sizes of the decoder's residual blocks.
        dilations: The dilations of each of those blocks.
        two_layer_blocks: Whether those blocks have two convolutions for each dilation.
        dropout: The dropout probability in the text encoder.
        noise: The default of the `noise` control, which scales the prior's standard deviation.
        duration_noise: The default of the `duration_noise` control.
        timbre: The arguments of a `TimbreFilter`, which only an adapted voice has.
        adapts_prosody: Whether the voice has a `ProsodyAdapter`, as only an adapted voice does.
    """

    gives_audio = True
    frontend_class = PiperFrontend
    control_specs = constants.CONTROL_SPECS
    exporters = {"piper": PIPER_EXPORTER}  # noqa: RUF012
    free_settings = ("noise", "duration_noise")

    def __init__(
        self,
        n_symbols: int,
        n_speakers: int = 1,
        n_fft: int = 1024,
        width: int = 192,
        hidden: int = 768,
        heads: int = 2,
        encoder_layers: int = 6,
        couplings: int = 4,
        coupling_layers: int = 4,
        posterior_layers: int = 16,
        speaker_width: int = 0,
        channels: int = 512,
        upsample_factors: Sequence[int] = (8, 8, 2, 2),
        upsample_kernels: Sequence[int] | None = None,
        kernels: Sequence[int] = (3, 7, 11),
        dilations: Sequence[Sequence[int]] = ((1, 3, 5),) * 3,
        two_layer_blocks: bool = True,
        dropout: float = 0.1,
        noise: float = constants.DEFAULT_NOISE,
        duration_noise: float = constants.DEFAULT_DURATION_NOISE,
        timbre: Mapping[str, Any] | None = None,
        adapts_prosody: bool = False,
    ) -> None:
        super().__init__()
        require_whole("coupling_layers", coupling_layers)
        require_whole("posterior_layers", posterior_layers, 0)
        require_number("noise", noise)
        require_number("duration_noise", duration_noise)
        self.controls = {"speed": 1.0, "noise": noise, "duration_noise": duration_noise}
        #: Whether the network has the parts that only training uses.
        self.has_posterior = posterior_layers > 0

        self.speakers = nn.Embedding(n_speakers, speaker_width) if speaker_width else None
        self.encoder = TextEncoder(n_symbols, width, hidden, heads, encoder_layers, dropout)
        self.durations = StochasticDurationPredictor(width, speaker_width, self.has_posterior)
        self.flow = CouplingFlow(width, couplings, coupling_layers, speaker_width)
        self.decoder = HiFiGANGenerator(
            width,
            channels,
            upsample_factors,
            upsample_kernels,
            kernels,
            dilations,
            two_layer_blocks,
        )
        self.decoder.output.bias = None
        self.decoder_speaker = build_speaker_projection(speaker_width, channels)
        hop_length = math.prod(upsample_factors)
        self.timbre = TimbreFilter(width, hop_length, **timbre) if timbre else None
        self.prosody = ProsodyAdapter(width) if adapts_prosody else None
        if self.has_posterior:
            self.posterior = ProjectedWaveNet(
                n_fft // 2 + 1, width, 2 * width, posterior_layers, speaker_width
            )

    def forward(
        self, batch: Mapping[str, Any], spectrogram: Tensor, segment: Tensor
    ) -> VitsTrainingOutput:
        """Run a training pass, which encodes whole utterances and decodes a segment of each.

        Args:
            batch: Holds `symbols` and `timing`, of shape (batch, symbols), and `speaker` and
                `frames`, of shape (batch,).
            spectrogram: Linear magnitudes of shape (batch, frames, n_fft // 2 + 1).
            segment: The indices of the frames to decode, of shape (batch, segment_frames).
        """
        n_frames = spectrogram.shape[1]
        text_mask = self._build_text_mask(batch)
        dtype = text_mask.dtype
        frame_mask = length_mask(batch["frames"], n_frames)[..., None].to(dtype)
        speaker = self._embed_speaker(batch)

        encoded, prior = self.encoder(batch["symbols"], text_mask)
        posterior = self.posterior(spectrogram, frame_mask, speaker).to(dtype)
        mean, log_std = posterior.chunk(2, dim=-1)
        z = (mean + torch.randn_like(mean) * log_std.exp()) * frame_mask
        z_prior = self.flow(z, frame_mask, speaker)

        with full_precision(z):
            prior = prior.to(dtype)
            log_likelihoods = _compute_log_likelihoods(z_prior.detach(), prior.detach())
            durations = search_durations(log_likelihoods, batch["timing"], batch["frames"])
            duration_loss = self.durations(encoded, text_mask, speaker, durations)

            frame_prior = repeat_by_duration(prior, durations, n_frames)
            prior_mean, prior_log_std = frame_prior.chunk(2, dim=-1)
            standardized = (z_prior - prior_mean) * (-prior_log_std).exp()
            kl = prior_log_std - log_std - 0.5 + standardized.square() / 2
            kl = (kl * frame_mask).sum(dim=-1)

        z_segment = z.gather(1, segment[..., None].expand(-1, -1, z.shape[2]))
        return VitsTrainingOutput(self._decode(z_segment, speaker), durations, kl, duration_loss)

    def synthesize(
        self, batch: Mapping[str, Any], generator: torch.Generator, **controls: float
    ) -> Speech:
        output = self.infer(batch, controls, lambda like: normal_like(like, generator))
        audio = self._apply_timbre(output)
        return Speech(audio=audio[0], alignment=hard_alignment(output.durations[0]))

    def onnx_forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self._apply_timbre(self.infer(inputs, inputs, torch.randn_like))

    def infer(
        self,
        batch: Mapping[str, Any],
        controls: Mapping[str, Any],
        randn_like: Callable[[Tensor], Tensor],
    ) -> VitsOutput:
        """Synthesize one sentence without the timbre filter, and return its latent variables too.

        Args:
            batch: As for `synthesize`.
            controls: A value for each of `controls`.
            randn_like: Returns standard normal noise with the shape of its argument.
        """
        text_mask = self._build_text_mask(batch)
        speaker = self._embed_speaker(batch)
        duration_noise = randn_like(text_mask.expand(-1, -1, 2)) * controls["duration_noise"]

        encoded, prior = self.encoder(batch["symbols"], text_mask)
        with full_precision(text_mask):
            lengths = self.durations.sample(encoded, text_mask, speaker, duration_noise)
            if self.prosody:
                lengths, prior = self.prosody(encoded, text_mask, lengths, prior)
        lengths = lengths.nan_to_num().clamp(*constants.LENGTH_RANGE)
        durations = (lengths / controls["speed"]).ceil().long()

        # During export this is a symbolic size, for which the exporter needs a lower bound.
        n_frames: Any = durations.sum().item()
        if torch.compiler.is_exporting():
            torch._check(n_frames >= 2)
        mean, log_std = repeat_by_duration(prior, durations, n_frames).chunk(2, dim=-1)
        sample = mean + randn_like(mean) * controls["noise"] * log_std.exp()
        frame_mask = torch.ones_like(sample[..., :1])
        z = self.flow.inverse(sample, frame_mask, speaker)
        audio = self._decode(z, speaker)
        return VitsOutput(audio, durations, mean, log_std, sample, encoded, lengths)

    def _apply_timbre(self, output: VitsOutput) -> Tensor:
        if not self.timbre:
            return output.audio
        with full_precision(output.audio):
            return self.timbre(output.audio.float(), output.prior_mean.float())

    def _embed_speaker(self, batch: Mapping[str, Any]) -> Tensor | None:
        return self.speakers(batch["speaker"])[:, None] if self.speakers else None

    def _decode(self, z: Tensor, speaker: Tensor | None) -> Tensor:
        """Decode latent frames of shape (batch, frames, width) to audio, (batch, samples)."""
        latents = z.mT
        condition = self.decoder_speaker(speaker).mT if self.decoder_speaker else None
        return self.decoder(latents, condition)

    def _build_text_mask(self, batch: Mapping[str, Any]) -> Tensor:
        """Return a mask of shape (batch, symbols, 1), in the dtype of the weights.

        The blank between symbols has the same id as padding, so the mask uses the symbol types.
        """
        return (batch["timing"] > 0)[..., None].to(self.encoder.symbols.weight.dtype)


def _compute_log_likelihoods(z: Tensor, prior: Tensor) -> Tensor:
    """Compute the log-likelihood of each frame under each symbol's Gaussian, up to a constant.

    Args:
        z: Frames of shape (batch, frames, width).
        prior: The means and log standard deviations, of shape (batch, symbols, 2 * width).

    Returns:
        A tensor of shape (batch, frames, symbols).
    """
    mean, log_std = prior.chunk(2, dim=-1)
    precision = (-2 * log_std).exp()
    constant = (log_std + mean.square() * precision / 2).sum(dim=-1)
    return z @ (mean * precision).mT - z.square() @ precision.mT / 2 - constant[:, None]
