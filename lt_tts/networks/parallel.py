"""The base class of non-autoregressive text-to-mel networks, which predict durations."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.mel_config import MelConfig
from lt_tts.networks.acoustic import AcousticNetwork, Batch, Reconstruction
from lt_tts.networks.voice import Speech
from lt_tts.nn.aligner import Aligner, hard_alignment
from lt_tts.nn.frames import Scale, length_mask
from lt_tts.text.symbols import MUTE, SOUND

_MAX_FRAMES_PER_SYMBOL = 200

#: The value of a control. It is a tensor of shape (1,) when it is an input of an ONNX graph.
ControlValue = float | Tensor


class Prosody(nn.Module):
    """The layers that predict, standardize and embed one prosodic feature, such as pitch.

    Args:
        predictor: Maps encoded symbols of shape (batch, symbols, width) and a mask to standardized
            values of shape (batch, symbols).
        width: The size of the embedding.
    """

    def __init__(self, predictor: nn.Module, width: int) -> None:
        super().__init__()
        self.predictor = predictor
        self.scale = Scale()
        self.embedding = nn.Linear(1, width)


class ParallelNetwork(AcousticNetwork):
    """Base class for voices that encode symbols, repeat each for its duration, and decode.

    In training, the durations come from the batch or from an aligner that is trained with the
    network. A subclass implements `decode`. The modules below are called with encoded symbols of
    shape (batch, symbols, width) and a mask of shape (batch, symbols).

    Args:
        n_symbols: The size of the symbol table.
        n_speakers: The number of speakers.
        n_mels: The number of mel bins.
        width: The size of the embeddings and of the encoder's output.
        encoder: Returns (batch, symbols, width).
        duration: Predicts log(1 + frames), of shape (batch, symbols).
        prosody: Optional predictors of `pitch` and `energy`, which return (batch, symbols).
    """

    #: Whether `decode` applies the pitch control. If not, the predicted pitch of each symbol is
    #: shifted before it is embedded.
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
        self.encoder = encoder
        self.duration = duration
        self.prosody = nn.ModuleDict(
            {name: Prosody(predictor, width) for name, predictor in prosody.items()}
        )
        self.controls_pitch = "pitch" in prosody
        self.error_names = ["mel", "aligner", "duration", *prosody]

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        super().calibrate(config, mel, log_pitch)
        for name, feature in self._list_prosody():
            feature.scale.fit(log_pitch if name == "pitch" else _compute_log_energy(mel))

    def decode(
        self,
        x: Tensor,
        durations: Tensor,
        mask: Tensor,
        log_pitch: Tensor | None,
        pitch_shift: ControlValue,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Decode encoded symbols to mels.

        Args:
            x: The encoded symbols with their prosody, of shape (batch, symbols, width).
            durations: The frames of each symbol, of shape (batch, symbols).
            mask: The frames that are not padding, of shape (batch, frames).
            log_pitch: In training, the recording's log pitch, of shape (batch, frames). In
                synthesis, None.
            pitch_shift: The amount to add to the log pitch, if `decoder_shifts_pitch` is set.

        Returns:
            Standardized mels of shape (batch, frames, bins), and the errors of any losses that the
            decoder adds, each of shape (batch, frames).
        """
        raise NotImplementedError

    def forward(self, batch: Batch) -> Reconstruction:
        symbols = batch["symbols"]
        symbol_types = batch["timing"]
        mel = batch["mel"]
        text_mask = symbols > 0
        frame_mask = length_mask(batch["frames"], mel.shape[1])

        durations, aligner_error = self.aligner(
            symbols, symbol_types, mel, batch["frames"], batch.get("durations")
        )
        errors = {"aligner": (aligner_error, frame_mask)}

        encoded = self._encode(symbols, batch["speaker"])
        duration_error = (self.duration(encoded, text_mask) - durations.log1p()).square()
        errors["duration"] = (duration_error, symbol_types != MUTE)

        # The decoder is given the recording's prosody, not the predicted one.
        x = encoded
        for name, feature in self._list_prosody():
            by_frame = batch["log_pitch"] if name == "pitch" else _compute_log_energy(mel)
            target = _average_by_symbol(feature.scale(by_frame) * frame_mask, durations)
            prosody_error = (feature.predictor(encoded, text_mask) - target).square()
            errors[name] = (prosody_error, durations > 0)
            x = x + feature.embedding(target[..., None])

        decoded, decoder_errors = self.decode(x, durations, frame_mask, batch["log_pitch"], 0.0)
        predicted = self.mel_scale.undo(decoded)
        errors["mel"] = ((predicted - mel).abs().mean(dim=-1), frame_mask)
        for name, error in decoder_errors.items():
            errors[name] = (error, frame_mask)
        return Reconstruction(predicted, errors, durations)

    def synthesize(self, batch: Batch, generator: torch.Generator, **controls: float) -> Speech:
        pitch_shift = math.log(controls.get("pitch", 1))
        mel, durations = self._predict(batch, controls["speed"], pitch_shift)
        return Speech(mel[0], hard_alignment(durations[0]))

    def onnx_forward(self, inputs: Batch) -> Tensor:
        pitch_shift = inputs["pitch"].log() if "pitch" in inputs else 0.0
        mel, _ = self._predict(inputs, inputs["speed"], pitch_shift)
        return mel.mT

    def _predict(
        self, batch: Batch, speed: ControlValue, pitch_shift: ControlValue
    ) -> tuple[Tensor, Tensor]:
        """Predict one sentence's mels, of shape (1, frames, bins), and durations, (1, symbols)."""
        symbols = batch["symbols"]
        text_mask = symbols > 0
        encoded = self._encode(symbols, batch["speaker"])
        lengths = self.duration(encoded, text_mask).expm1()
        durations = _round_durations(lengths, batch["timing"], speed)

        x = encoded
        for name, feature in self._list_prosody():
            value = feature.predictor(encoded, text_mask)
            if name == "pitch" and not self.decoder_shifts_pitch:
                value = value + pitch_shift / feature.scale.std
            x = x + feature.embedding(value[..., None])

        # During export this is a symbolic size, for which the exporter needs a lower bound.
        n_frames: Any = durations.sum().item()
        if torch.compiler.is_exporting():
            torch._check(n_frames >= 2)
        frame_mask = torch.ones(1, n_frames, dtype=torch.bool, device=x.device)
        decoded, _ = self.decode(x, durations, frame_mask, None, pitch_shift)
        return self.mel_scale.undo(decoded), durations

    def _encode(self, symbols: Tensor, speaker: Tensor) -> Tensor:
        return self.encoder(self.symbols(symbols), symbols > 0) + self.speakers(speaker)[:, None]

    def _list_prosody(self) -> list[tuple[str, Prosody]]:
        return list(self.prosody.items())  # type: ignore[arg-type]


def _compute_log_energy(mel: Tensor) -> Tensor:
    """Return the log of each frame's L2 norm, given log-mels of shape (..., bins)."""
    return (2 * mel).logsumexp(dim=-1) / 2


def _average_by_symbol(values: Tensor, durations: Tensor) -> Tensor:
    """Average `values`, of shape (batch, frames), over each symbol's frames."""
    cumulative = functional.pad(values.cumsum(dim=1), (1, 0))
    ends = durations.cumsum(dim=1)
    totals = cumulative.gather(1, ends) - cumulative.gather(1, ends - durations)
    return totals / durations.clamp(min=1)


def _round_durations(lengths: Tensor, symbol_types: Tensor, speed: ControlValue) -> Tensor:
    """Convert predicted lengths to whole frames, with at least one for each sound.

    The end times are rounded instead of the lengths, whose rounding errors would add up and change
    the speed.
    """
    lengths = lengths.nan_to_num().clamp(0, _MAX_FRAMES_PER_SYMBOL)
    lengths = lengths * (symbol_types != MUTE) / speed
    ends = lengths.cumsum(dim=1).round().long()
    durations = functional.pad(ends, (1, 0)).diff(dim=1)
    return torch.maximum(durations, (symbol_types == SOUND).long())
