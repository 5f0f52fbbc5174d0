"""Matcha-TTS (Mehta and others, 2024): an average mel for each symbol, and a flow to a real one."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_number, require_whole
from lt_tts.models.matcha.unet import UNet
from lt_tts.networks.acoustic import Batch, Reconstruction
from lt_tts.networks.parallel import (
    Factor,
    ParallelNetwork,
    hard_alignment,
    repeat_by_duration,
)
from lt_tts.networks.voice import Control, Speech, normal_like
from lt_tts.nn.frames import length_mask
from lt_tts.nn.sequence import ConvolutionStack, Predictor, Transformer

_USUAL_DEVIATION = 0.3  # of standardized mels from their symbol's average


# From points (batch, ...) and their times (batch,), between 0 and 1, to their velocities.
Field = Callable[[Tensor, Tensor], Tensor]


class _Encoder(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.prenet = ConvolutionStack(width, width, 5, 3, dropout)
        self.transformer = Transformer(width, layers, heads, hidden, (3, 3), dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.transformer(x + self.prenet(x, mask), mask)


@register_network("matcha")
class Matcha(ParallelNetwork):
    """The defaults are the paper's. `steps` and `temperature` are those controls' defaults."""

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
        encoder = _Encoder(width, hidden, heads, encoder_layers, dropout)
        duration = Predictor(width, predictor_width, 3, 2, dropout)
        super().__init__(n_symbols, n_speakers, n_mels, width, encoder, duration, prosody={})
        self.output, self.decoder_speaker = nn.Linear(width, n_mels), nn.Linear(width, n_mels)
        sizes = decoder_width, middle_levels, heads, head_width, decoder_dropout
        self.decoder = UNet(3 * n_mels, n_mels, *sizes)
        self.error_names.append("flow")
        self._controls = {"speed": 1.0, "steps": steps, "temperature": temperature}

    @property
    def controls(self) -> Mapping[str, float]:  # type: ignore[override]
        return self._controls

    def decode(
        self, x: Tensor, durations: Tensor, mask: Tensor, log_pitch: Tensor | None, shift: Factor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return repeat_by_duration(self.output(x), durations, mask.shape[1]), {}

    def forward(self, batch: Batch) -> Reconstruction:
        given, target = super().forward(batch), self.mel_scale(batch["mel"])
        mask = length_mask(batch["frames"], target.shape[1])
        field = self._field(given.mel, mask, batch["speaker"])
        time = torch.rand(len(target), device=target.device, dtype=target.dtype)
        errors = flow_errors(field, target, torch.randn_like(target), time).mean(dim=-1)
        return replace(given, errors=given.errors | {"flow": (errors, mask)})

    def synthesize(self, batch: Batch, generator: torch.Generator, **controls: float) -> Speech:
        average, durations = self._predict(batch, controls["speed"], 0.0)
        noise = normal_like(average, generator) * controls["temperature"]
        mel = self._sample(average, noise, batch["speaker"], int(controls["steps"]))
        return Speech(mel[0], hard_alignment(durations[0]))

    def onnx_forward(self, inputs: Batch) -> Tensor:
        average, _ = self._predict(inputs, inputs["speed"], 0.0)
        torch._check(average.shape[1] >= 4 if torch.compiler.is_exporting() else True)
        noise = torch.randn_like(average) * inputs["temperature"]
        return self._sample(average, noise, inputs["speaker"], int(self.controls["steps"])).mT

    def _sample(self, average: Tensor, noise: Tensor, speaker: Tensor, steps: int) -> Tensor:
        mask = torch.ones_like(average[..., 0], dtype=torch.bool)
        return self.mel_scale.undo(solve(self._field(average, mask, speaker), noise, steps))

    def _field(self, average: Tensor, mask: Tensor, speaker: Tensor) -> Field:
        voice = self.decoder_speaker(self.speakers(speaker))[:, None].to(average.dtype)
        given = [self.mel_scale(average), voice.expand_as(average)]

        def field(x: Tensor, time: Tensor) -> Tensor:
            learned = self.decoder(torch.cat([x, *given], dim=-1), mask, time)
            return gaussian_field(x, time, given[0], _USUAL_DEVIATION) + learned

        return field


# Conditional flow matching on optimal-transport paths (Lipman and others, 2023).

SIGMA_MIN = 1e-4


def flow_errors(field: Field, target: Tensor, noise: Tensor, time: Tensor) -> Tensor:
    """The squared error of the velocity, at `time` on the straight path from noise to target."""
    share = time.reshape(-1, *[1] * (target.ndim - 1))
    point = (1 - (1 - SIGMA_MIN) * share) * noise + share * target
    return (field(point, time) - (target - (1 - SIGMA_MIN) * noise)).square()


def gaussian_field(point: Tensor, time: Tensor, mean: Tensor, deviation: float) -> Tensor:
    """The best velocity if the targets were normal about `mean`, which a network need not learn."""
    share, kept = time[:, None, None], 1 - SIGMA_MIN
    signal, noise = share * deviation**2, 1 - kept * share
    return mean + (signal - kept * noise) / (share * signal + noise**2) * (point - share * mean)


def solve(field: Field, point: Tensor, steps: int) -> Tensor:
    """Euler's method, from time 0 to 1."""
    for step in range(steps):
        point = point + field(point, torch.full_like(point[:, 0, 0], step / steps)) / steps
    return point
