"""Matcha-TTS (Mehta et al., 2024)."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.controls import Control
from lt_tts.errors import require_number, require_whole
from lt_tts.models.matcha.flow_matching import (
    VectorField,
    flow_matching_errors,
    gaussian_velocity,
    solve_euler,
)
from lt_tts.models.matcha.unet import UNet
from lt_tts.networks.acoustic import Batch, Reconstruction
from lt_tts.networks.parallel import ControlValue, ParallelNetwork
from lt_tts.networks.voice import Speech, normal_like
from lt_tts.nn.aligner import hard_alignment, repeat_by_duration
from lt_tts.nn.frames import length_mask
from lt_tts.nn.sequence import ConvolutionStack, Transformer, VariancePredictor

# The typical standard deviation of standardized mels around the mean of their symbol.
_RESIDUAL_STD = 0.3


class _TextEncoder(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.prenet = ConvolutionStack(width, width, kernel=5, layers=3, dropout=dropout)
        self.transformer = Transformer(width, layers, heads, hidden, (3, 3), dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.transformer(x + self.prenet(x, mask), mask)


@register_network("matcha")
class Matcha(ParallelNetwork):
    """Predicts a mean mel for each symbol, which conditions a flow from noise to a detailed mel.

    It maps symbol ids of shape (batch, symbols) to log-mels of shape (batch, frames, n_mels). The
    defaults are the paper's.

    Args:
        n_symbols: The size of the symbol table.
        n_speakers: The number of speakers.
        n_mels: The number of mel bins.
        width: The number of channels in the text encoder.
        hidden: The number of channels inside the text encoder's feed-forward layers.
        heads: The number of attention heads, in the encoder and in the decoder.
        encoder_layers: The number of transformer blocks in the text encoder.
        predictor_width: The number of channels in the duration predictor.
        decoder_width: The number of channels in the U-Net decoder.
        middle_levels: The number of blocks between the U-Net's down and up paths.
        head_width: The size of one attention head in the decoder.
        dropout: The dropout probability in the text encoder and the duration predictor.
        decoder_dropout: The dropout probability in the decoder.
        steps: The default of the `steps` control, and the number of steps in an ONNX graph.
        temperature: The default of the `temperature` control, which scales the initial noise.
    """

    control_specs = {  # noqa: RUF012
        "steps": Control("the number of steps of the ODE solver", 1, 200, integer=True),
        "temperature": Control("how much the sound varies; 0 is none", 0, 2, scales_noise=True),
    }
    fixed_in_onnx = ("steps",)
    free_settings = ("steps", "temperature")

    def __init__(
        self,
        n_symbols: int,
        n_speakers: int,
        n_mels: int,
        width: int = 192,
        hidden: int = 768,
        heads: int = 2,
        encoder_layers: int = 6,
        predictor_width: int = 256,
        decoder_width: int = 256,
        middle_levels: int = 2,
        head_width: int = 64,
        dropout: float = 0.1,
        decoder_dropout: float = 0.05,
        steps: int = 10,
        temperature: float = 0.667,
    ) -> None:
        require_whole("steps", steps)
        require_number("temperature", temperature)
        encoder = _TextEncoder(width, hidden, heads, encoder_layers, dropout)
        duration = VariancePredictor(width, predictor_width, kernel=3, layers=2, dropout=dropout)
        super().__init__(n_symbols, n_speakers, n_mels, width, encoder, duration, prosody={})
        self.output = nn.Linear(width, n_mels)
        self.decoder_speaker = nn.Linear(width, n_mels)
        # The decoder's input is the current point, the mean mel and the speaker, concatenated.
        self.decoder = UNet(
            3 * n_mels, n_mels, decoder_width, middle_levels, heads, head_width, decoder_dropout
        )
        self.error_names.append("flow")
        self._controls = {"speed": 1.0, "steps": steps, "temperature": temperature}

    @property
    def controls(self) -> Mapping[str, float]:  # type: ignore[override]
        return self._controls

    def decode(
        self,
        x: Tensor,
        durations: Tensor,
        mask: Tensor,
        log_pitch: Tensor | None,
        pitch_shift: ControlValue,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the mean mel of each frame's symbol, which the paper calls mu."""
        return repeat_by_duration(self.output(x), durations, mask.shape[1]), {}

    def forward(self, batch: Batch) -> Reconstruction:
        """Add the flow matching loss to the base class's pass. The returned mel is the mean."""
        output = super().forward(batch)
        target = self.mel_scale(batch["mel"])
        mask = length_mask(batch["frames"], target.shape[1])
        field = self._build_vector_field(output.mel, mask, batch["speaker"])
        time = torch.rand(len(target), device=target.device, dtype=target.dtype)
        noise = torch.randn_like(target)
        flow_error = flow_matching_errors(field, target, noise, time).mean(dim=-1)
        return replace(output, errors=output.errors | {"flow": (flow_error, mask)})

    def synthesize(self, batch: Batch, generator: torch.Generator, **controls: float) -> Speech:
        mean_mel, durations = self._predict(batch, controls["speed"], 0.0)
        noise = normal_like(mean_mel, generator) * controls["temperature"]
        mel = self._sample(mean_mel, noise, batch["speaker"], int(controls["steps"]))
        return Speech(mel[0], hard_alignment(durations[0]))

    def onnx_forward(self, inputs: Batch) -> Tensor:
        mean_mel, _ = self._predict(inputs, inputs["speed"], 0.0)
        if torch.compiler.is_exporting():
            # The exporter needs at least two frames after the U-Net has halved the length.
            torch._check(mean_mel.shape[1] >= 4)
        noise = torch.randn_like(mean_mel) * inputs["temperature"]
        return self._sample(mean_mel, noise, inputs["speaker"], int(self.controls["steps"])).mT

    def _sample(self, mean_mel: Tensor, noise: Tensor, speaker: Tensor, steps: int) -> Tensor:
        """Solve the ODE from `noise` to log-mels of the same shape, (1, frames, bins)."""
        mask = torch.ones_like(mean_mel[..., 0], dtype=torch.bool)
        field = self._build_vector_field(mean_mel, mask, speaker)
        return self.mel_scale.undo(solve_euler(field, noise, steps))

    def _build_vector_field(self, mean_mel: Tensor, mask: Tensor, speaker: Tensor) -> VectorField:
        """Return the vector field over standardized mels, given the mean mel and the speaker.

        The velocity for a Gaussian around the mean has a closed form, so the decoder has to learn
        only the difference from it.
        """
        speaker_vector = self.decoder_speaker(self.speakers(speaker))[:, None].to(mean_mel.dtype)
        mean = self.mel_scale(mean_mel)
        speaker_frames = speaker_vector.expand_as(mean_mel)

        def field(x: Tensor, time: Tensor) -> Tensor:
            correction = self.decoder(torch.cat([x, mean, speaker_frames], dim=-1), mask, time)
            return gaussian_velocity(x, time, mean, _RESIDUAL_STD) + correction

        return field
