"""The FastSpeech family's plan: encode, repeat each symbol for its duration, decode."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.mel_config import MelConfig
from lt_tts.networks.acoustic import AcousticNetwork, Batch, Reconstruction, Speech
from lt_tts.nn.aligner import Aligner, owners_of
from lt_tts.nn.frames import Scale, length_mask
from lt_tts.text.symbol_types import MUTE, SOUND

_MOST_FRAMES_PER_SYMBOL = 200

# A tensor, where it is an input of an exported graph.
Factor = float | Tensor


class Prosody(nn.Module):
    """Predicts one quantity for each symbol, and embeds it."""

    def __init__(self, predictor: nn.Module, width: int) -> None:
        super().__init__()
        self.predictor, self.scale, self.embedding = predictor, Scale(), nn.Linear(1, width)


class ParallelNetwork(AcousticNetwork):
    """`prosody` may hold predictors of `pitch` and `energy`. A subclass writes `decode`."""

    decoder_shifts_pitch = False

    def __init__(
        self,
        n_symbols: int,
        n_speakers: int,
        n_mels: int,
        width: int,
        encoder: nn.Module,
        duration: nn.Module,
        prosody: dict[str, nn.Module],
    ) -> None:
        super().__init__(n_symbols, n_speakers, n_mels, width)
        self.aligner = Aligner(n_symbols, n_mels)
        self.encoder, self.duration = encoder, duration
        self.prosody = nn.ModuleDict({name: Prosody(p, width) for name, p in prosody.items()})
        self.controls_pitch = "pitch" in prosody
        self.error_names = ["mel", "aligner", "duration", *prosody]

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        super().calibrate(config, mel, log_pitch)
        for name, part in self._prosody():
            part.scale.fit(log_pitch if name == "pitch" else _energy(mel))

    def decode(
        self, x: Tensor, durations: Tensor, mask: Tensor, log_pitch: Tensor | None, shift: Factor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Standardized mels from encoded symbols, and any errors of its own for each frame.

        `log_pitch` is the recording's, in training. `shift` is added to a predicted one.
        """
        raise NotImplementedError

    def forward(self, batch: Batch) -> Reconstruction:
        symbols, symbol_types, mel = batch["symbols"], batch["timing"], batch["mel"]
        text_mask, frame_mask = symbols > 0, length_mask(batch["frames"], mel.shape[1])
        durations, cost = self.aligner(
            symbols, symbol_types, mel, batch["frames"], batch.get("durations")
        )
        errors = {"aligner": (cost, frame_mask)}
        encoded = x = self._encode(symbols, batch["speaker"])
        missed = self.duration(encoded, text_mask) - durations.log1p()
        errors["duration"] = missed.square(), symbol_types != MUTE
        for name, part in self._prosody():
            track = batch["log_pitch"] if name == "pitch" else _energy(mel)
            target = _average_by_symbol(part.scale(track) * frame_mask, durations)
            errors[name] = (part.predictor(encoded, text_mask) - target).square(), durations > 0
            x = x + part.embedding(target[..., None])
        standardized, more = self.decode(x, durations, frame_mask, batch["log_pitch"], 0.0)
        predicted = self.mel_scale.undo(standardized)
        errors["mel"] = (predicted - mel).abs().mean(dim=-1), frame_mask
        errors |= {name: (error, frame_mask) for name, error in more.items()}
        return Reconstruction(predicted, errors, durations)

    def synthesize(self, batch: Batch, generator: torch.Generator, **controls: float) -> Speech:
        mel, durations = self._predict(batch, controls["speed"], math.log(controls.get("pitch", 1)))
        return Speech(mel[0], hard_alignment(durations[0]))

    def onnx_forward(self, inputs: Batch) -> Tensor:
        shift = inputs["pitch"].log() if "pitch" in inputs else 0.0
        return self._predict(inputs, inputs["speed"], shift)[0].mT

    def _predict(self, batch: Batch, speed: Factor, shift: Factor) -> tuple[Tensor, Tensor]:
        """The mels and durations of a batch of one. `shift` is added to the log pitch."""
        symbols, symbol_types = batch["symbols"], batch["timing"]
        encoded = x = self._encode(symbols, batch["speaker"])
        durations = _whole_frames(self.duration(encoded, symbols > 0).expm1(), symbol_types, speed)
        for name, part in self._prosody():
            value = part.predictor(encoded, symbols > 0)
            if name == "pitch" and not self.decoder_shifts_pitch:
                value = value + shift / part.scale.std
            x = x + part.embedding(value[..., None])
        frames: Any = durations.sum().item()  # a symbol, and no number, while it is exported
        torch._check(frames >= 2 if torch.compiler.is_exporting() else True)
        mask = torch.ones(1, frames, dtype=torch.bool, device=x.device)
        standardized, _ = self.decode(x, durations, mask, None, shift)
        return self.mel_scale.undo(standardized), durations

    def _encode(self, symbols: Tensor, speaker: Tensor) -> Tensor:
        return self.encoder(self.symbols(symbols), symbols > 0) + self.speakers(speaker)[:, None]

    def _prosody(self) -> list[tuple[str, Prosody]]:
        return list(self.prosody.items())  # type: ignore[arg-type]


def repeat_by_duration(x: Tensor, durations: Tensor, frames: int) -> Tensor:
    """(batch, symbols, width) to (batch, frames, width)."""
    return x.gather(1, owners_of(durations, frames)[..., None].expand(-1, -1, x.shape[2]))


def hard_alignment(durations: Tensor) -> Tensor:
    """(symbols,) to (frames, symbols), with one 1 in each row."""
    return functional.one_hot(torch.repeat_interleave(durations), len(durations)).float()


def _energy(mel: Tensor) -> Tensor:
    return (2 * mel).logsumexp(dim=-1) / 2


def _average_by_symbol(track: Tensor, durations: Tensor) -> Tensor:
    running, ends = functional.pad(track.cumsum(dim=1), (1, 0)), durations.cumsum(dim=1)
    totals = running.gather(1, ends) - running.gather(1, ends - durations)
    return totals / durations.clamp(min=1)


def _whole_frames(lengths: Tensor, symbol_types: Tensor, speed: Factor) -> Tensor:
    """The ends are rounded, and not the lengths, whose errors would add up and bend the speed."""
    lengths = (
        lengths.nan_to_num().clamp(0, _MOST_FRAMES_PER_SYMBOL) * (symbol_types != MUTE) / speed
    )
    ends = lengths.cumsum(dim=1).round().long()
    return torch.maximum(functional.pad(ends, (1, 0)).diff(dim=1), (symbol_types == SOUND).long())
