"""Tacotron 2 (Shen and others, 2018), with guided attention (Tachibana and others, 2018).

Attention is drawn to the diagonal, and to the path that an aligner trained beside it finds.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import UserError, require_number, require_whole
from lt_tts.models.tacotron2.attention import (
    POOR_UTTERANCE,
    Focus,
    LocationAttention,
    alignment_score,
    attention_durations,
)
from lt_tts.networks.acoustic import AcousticNetwork, Batch, Reconstruction, Speech
from lt_tts.nn.aligner import Aligner, owners_of
from lt_tts.nn.cpu.layers import Dropout
from lt_tts.nn.cpu.stepwise import for_one_sequence, times
from lt_tts.nn.frames import full_precision, length_mask
from lt_tts.nn.sequence import Convolution, ConvolutionStack
from lt_tts.runtime import left_out_of_graphs
from lt_tts.text.symbol_types import SOUND

_STOP_WEIGHT = 8.0  # one step in an utterance stops, against dozens that go on
_SPARE_SECONDS = 1.0
_MOST_SOUNDS_UNREAD = 2

State = tuple[Tensor, Tensor] | None


@register_network("tacotron2")
class Tacotron2(AcousticNetwork):
    frame_rate: Tensor

    task_class = "lt_tts.models.tacotron2.task.AttentionVoiceTask"
    uses_durations = False
    teaches_durations = True

    free_settings = ("guide_width", "max_seconds_per_symbol")

    def __init__(
        self,
        n_symbols: int,
        n_speakers: int,
        n_mels: int,
        width: int = 512,
        encoder_layers: int = 3,
        prenet_width: int = 256,
        decoder_width: int = 1024,
        attention_width: int = 128,
        location_filters: int = 32,
        location_kernel: int = 31,
        postnet_width: int = 512,
        postnet_layers: int = 5,
        reduction: int = 2,
        dropout: float = 0.5,
        prenet_dropout: float = 0.5,
        decoder_dropout: float = 0.1,
        guide_width: float = 0.2,
        max_seconds_per_symbol: float = 0.2,
    ) -> None:
        super().__init__(n_symbols, n_speakers, n_mels, width)
        require_whole("reduction", reduction)
        require_whole("postnet_layers", postnet_layers, 2)
        require_number("guide_width", guide_width, least=0.01)
        require_number("max_seconds_per_symbol", max_seconds_per_symbol)
        if width % 2:
            raise UserError(f"width must be even; it is {width}.")
        self.aligner = Aligner(n_symbols, n_mels)
        self.encoder = ConvolutionStack(width, width, 5, encoder_layers, dropout)
        self.encoder_lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.memory_norm = nn.LayerNorm(width)
        self.prenet = nn.ModuleList(nn.Linear(n, prenet_width) for n in (n_mels, prenet_width))
        self.attention_lstm = nn.LSTMCell(prenet_width + width, decoder_width)
        self.attention = LocationAttention(
            decoder_width, width, attention_width, location_filters, location_kernel
        )
        self.decoder_lstm = nn.LSTM(decoder_width + width, decoder_width, batch_first=True)
        self.decoder_dropout = Dropout(decoder_dropout)
        self.output = nn.Linear(decoder_width + width, reduction * n_mels)
        self.stop = nn.Linear(decoder_width + width, 1)
        self.postnet = ConvolutionStack(n_mels, postnet_width, 5, postnet_layers - 1, dropout)
        self.postnet_output = Convolution(postnet_width, n_mels, 5)
        nn.init.zeros_(self.postnet_output.weight)
        self.register_buffer("frame_rate", torch.tensor(100.0))
        self.reduction, self.prenet_dropout = reduction, prenet_dropout
        self.guide_width, self.max_seconds_per_symbol = guide_width, max_seconds_per_symbol
        self.error_names = [
            *("mel", "decoder_mel", "stop"),
            *("guided_attention", "aligned_attention", "aligner"),
        ]

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        super().calibrate(config, mel, log_pitch)
        self.frame_rate.fill_(config.sample_rate / config.hop_length)

    def forward(self, batch: Batch) -> Reconstruction:
        mel, frames, text_mask = batch["mel"], batch["frames"], batch["symbols"] > 0
        size, reduction = mel.shape[1], self.reduction
        previous = functional.pad(self.mel_scale(mel), (0, 0, 1, 0))[:, :size:reduction]
        focus = self._encode(batch["symbols"], batch["speaker"])
        attended, attention, _ = self._attend(self._prenet(previous), focus, None)
        coarse, stop, _ = self._decode(attended, None)
        mask = length_mask(frames, size)
        rough, fine = self.mel_scale.undo(coarse[:, :size]), self._refine(coarse[:, :size], mask)

        steps = (frames + reduction - 1) // reduction
        step_mask = length_mask(steps, stop.shape[1])
        is_last = step_mask & ~length_mask(steps - 1, stop.shape[1])
        stop_error = functional.softplus(torch.where(is_last, -stop, stop))
        by_frame = attention.repeat_interleave(reduction, dim=1)[:, :size]
        durations, cost = self.aligner(batch["symbols"], batch["timing"], mel, frames, None)
        on_path = by_frame.gather(2, owners_of(durations, size)[..., None]).squeeze(2)
        errors = {
            "mel": ((fine - mel).abs().mean(dim=-1), mask),
            "decoder_mel": ((rough - mel).abs().mean(dim=-1), mask),
            "stop": (stop_error * torch.where(is_last, _STOP_WEIGHT, 1.0), step_mask),
            "guided_attention": (self._off_diagonal(attention, steps, text_mask), step_mask),
            "aligned_attention": (-(on_path + 1e-6).log(), mask),
            "aligner": (cost, mask),
        }
        return Reconstruction(fine, errors, durations, by_frame.detach())

    def extract_durations(self, batch: Batch) -> list[list[int] | str]:
        output: Any = self(batch)
        durations = attention_durations(output.attention, batch["timing"], batch["frames"])
        scores = alignment_score(output.attention, output.durations, batch["timing"])
        results: list[list[int] | str] = []
        for row, score in zip(durations.tolist(), scores.tolist(), strict=True):
            if score >= POOR_UTTERANCE:
                results.append(row)
            else:
                results.append(
                    f"is not aligned by the Tacotron 2 (score {score:.2f}, under "
                    f"{POOR_UTTERANCE}). Check its transcript, or train the Tacotron 2 further."
                )
        return results

    def synthesize(self, batch: Batch, generator: torch.Generator, **controls: float) -> Speech:
        symbols, speed = batch["symbols"], controls["speed"]
        seconds = _SPARE_SECONDS + self.max_seconds_per_symbol * symbols.shape[1]
        focus = self._encode(symbols, batch["speaker"])
        frame = self.output.weight.new_zeros(1, 1, len(self.mel_scale.mean))
        attention_state = decoder_state = None
        pieces, rows = [], []
        fault: str | None = None
        sounds = (batch["timing"][0] == SOUND).cumsum(dim=0)
        unread = int(sounds[-1])
        for _ in range(math.ceil(seconds * float(self.frame_rate) / self.reduction)):
            # The prenet's dropout stays on: without it, the decoder trusts its own errors.
            inputs, kept = frame, 1 - self.prenet_dropout
            for layer in self.prenet:
                inputs = layer(inputs).relu()
                mask = torch.empty(inputs.shape).bernoulli_(kept, generator=generator)
                inputs = inputs * (mask / kept).to(inputs)
            attended, row, attention_state = self._attend(inputs, focus, attention_state)
            coarse, stop, decoder_state = self._decode(attended, decoder_state)
            pieces.append(coarse)
            rows.append(row)
            frame = coarse[:, -1:]
            unread = min(unread, int(sounds[-1] - sounds[row.argmax()]))
            if stop.item() > 0 and unread <= _MOST_SOUNDS_UNREAD:  # or a pause passes for the end
                break
        else:
            fault = f"did not stop by itself, and was cut off at its bound of {seconds:.1f} seconds"
        alignment = torch.cat(rows, dim=1)[0].repeat_interleave(self.reduction, dim=0)
        coarse = torch.cat(pieces, dim=1)
        mel = self._refine(coarse, torch.ones_like(coarse[..., 0], dtype=torch.bool))[0]
        return Speech(_at_speed(mel, speed), _at_speed(alignment, speed), fault)

    def _encode(self, symbols: Tensor, speaker: Tensor) -> Focus:
        mask = symbols > 0
        x = self.encoder(self.symbols(symbols), mask).to(self.output.weight.dtype)
        in_context = self._in_context(x, mask)
        # The LSTM alone starts so faint that the decoder learns to do without the text.
        memory = x + in_context + self.symbols(symbols) + self.speakers(speaker)[:, None]
        return self.attention.begin(self.memory_norm(memory), mask)

    @left_out_of_graphs  # or it is compiled again for every length
    def _in_context(self, x: Tensor, mask: Tensor) -> Tensor:
        """The backward direction reads a copy with the padding first. Packing would do as well, but
        the host would have to wait for the lengths."""
        size = mask.shape[1]
        places, lengths = torch.arange(size, device=x.device), mask.sum(dim=1, keepdim=True)
        at_end = x.take_along_dim((places + lengths)[..., None] % size, dim=1)
        with full_precision(x):
            plain, moved = self.encoder_lstm(torch.cat([x, at_end]))[0].chunk(2)
        moved = moved.take_along_dim((places - lengths)[..., None] % size, dim=1)
        both = torch.cat([plain.chunk(2, dim=2)[0], moved.chunk(2, dim=2)[1]], dim=2)
        return both * mask[..., None]

    def _prenet(self, frames: Tensor) -> Tensor:
        for layer in self.prenet:
            frames = functional.dropout(layer(frames).relu(), self.prenet_dropout, self.training)
        return frames

    @left_out_of_graphs  # or it is unrolled, and compiled again for every length
    def _attend(self, inputs: Tensor, focus: Focus, state: State) -> tuple[Tensor, Tensor, State]:
        """The only part that must go step by step; nothing after it feeds back in training."""
        outputs, rows, cell = [], [], for_one_sequence(self.attention_lstm)
        times_memory = times(focus.memory)
        for step in inputs.unbind(dim=1):
            state = cell(torch.cat([step, focus.context], dim=1), state)
            query = self.decoder_dropout(state[0])
            self.attention(query, focus, times_memory)
            outputs.append(torch.cat([query, focus.context], dim=1))
            rows.append(focus.weights)
        return torch.stack(outputs, dim=1), torch.stack(rows, dim=1), state

    def _decode(self, attended: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        """Standardized frames, and each step's stop logit."""
        with full_precision(attended):
            hidden, state = self.decoder_lstm(attended.to(self.output.weight.dtype), state)
        context = attended[..., self.decoder_lstm.hidden_size :]
        x = torch.cat([self.decoder_dropout(hidden), context], dim=-1)
        frames = self.output(x).unflatten(2, (self.reduction, -1)).flatten(1, 2)
        return frames, self.stop(x).squeeze(2).to(self.stop.weight.dtype), state

    def _refine(self, coarse: Tensor, mask: Tensor) -> Tensor:
        return self.mel_scale.undo(coarse + self.postnet_output(self.postnet(coarse, mask), mask))

    def _off_diagonal(self, attention: Tensor, steps: Tensor, text_mask: Tensor) -> Tensor:
        times, places = (torch.arange(n, device=steps.device) + 0.5 for n in attention.shape[1:])
        through_audio = times / steps[:, None]
        through_text = places / text_mask.sum(dim=1, keepdim=True)
        distance = (through_audio[:, :, None] - through_text[:, None]) / self.guide_width
        return (attention * (1 - torch.exp(-distance.square() / 2))).sum(dim=2)


def _at_speed(frames: Tensor, speed: float) -> Tensor:
    """Tacotron 2 has no durations to scale, so its frames are resampled in time."""
    length = max(1, round(len(frames) / speed))
    return functional.interpolate(frames.T[None], length, mode="linear")[0].T
