"""Tacotron 2 (Shen et al., 2018), with guided attention (Tachibana et al., 2018).

Two losses help attention to align. One pulls it toward the diagonal, and the other toward the path
found by an aligner that is trained alongside the network.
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
    MIN_UTTERANCE_SCORE,
    AttentionState,
    LocationSensitiveAttention,
    alignment_score,
    attention_to_durations,
)
from lt_tts.networks.acoustic import AcousticNetwork, Batch, Reconstruction
from lt_tts.networks.voice import Speech
from lt_tts.nn.aligner import Aligner, durations_to_indices
from lt_tts.nn.cpu.layers import Dropout
from lt_tts.nn.cpu.stepwise import build_lstm_step, build_matmul_step
from lt_tts.nn.frames import full_precision, length_mask
from lt_tts.nn.sequence import ConvolutionStack, MaskedConv1d
from lt_tts.runtime import disable_compile
from lt_tts.text.symbols import SOUND

# An utterance has one step with a stop token and dozens without, so that step gets more weight.
_STOP_WEIGHT = 8.0
# Synthesis may last this much longer than `max_seconds_per_symbol` allows.
_EXTRA_SECONDS = 1.0
# The stop token is ignored until attention has come within this many sounds of the end. Otherwise
# the decoder could mistake a pause for the end of the sentence.
_MAX_SOUNDS_LEFT_AT_STOP = 2

#: The hidden and cell states of an LSTM, or None before its first step.
LSTMState = tuple[Tensor, Tensor] | None


@register_network("tacotron2")
class Tacotron2(AcousticNetwork):
    """An autoregressive sequence-to-sequence network with location-sensitive attention.

    It maps symbol ids of shape (batch, symbols) to log-mels of shape (batch, frames, n_mels).

    Args:
        n_symbols: The size of the symbol table.
        n_speakers: The number of speakers.
        n_mels: The number of mel bins.
        width: The number of channels in the encoder, which must be even.
        encoder_layers: The number of convolutions before the encoder's LSTM.
        prenet_width: The size of the pre-net's two layers.
        decoder_width: The size of the decoder's two LSTMs.
        attention_width: The size of the attention's hidden layer.
        location_filters: The number of location filters.
        location_kernel: The length of a location filter, in symbols.
        postnet_width: The number of channels in the post-net.
        postnet_layers: The number of convolutions in the post-net.
        reduction: The reduction factor: the number of frames that one decoder step predicts.
        dropout: The dropout probability in the encoder and the post-net.
        prenet_dropout: The dropout probability in the pre-net, which also applies in synthesis.
        decoder_dropout: The dropout probability after the decoder's LSTMs.
        guide_width: The width of the guided attention loss's diagonal, as a fraction of the text.
        max_seconds_per_symbol: Limits the length of synthesis if the decoder does not stop.
    """

    task_class = "lt_tts.models.tacotron2.task.AttentionVoiceTask"
    uses_durations = False
    teaches_durations = True
    free_settings = ("guide_width", "max_seconds_per_symbol")

    frame_rate: Tensor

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
        require_number("guide_width", guide_width, minimum=0.01)
        require_number("max_seconds_per_symbol", max_seconds_per_symbol)
        if width % 2:
            raise UserError(f"width must be even; it is {width}.")

        self.aligner = Aligner(n_symbols, n_mels)
        self.encoder = ConvolutionStack(width, width, 5, encoder_layers, dropout)
        self.encoder_lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.memory_norm = nn.LayerNorm(width)

        self.prenet = nn.ModuleList(
            [nn.Linear(n_mels, prenet_width), nn.Linear(prenet_width, prenet_width)]
        )
        self.attention_lstm = nn.LSTMCell(prenet_width + width, decoder_width)
        self.attention = LocationSensitiveAttention(
            decoder_width, width, attention_width, location_filters, location_kernel
        )
        self.decoder_lstm = nn.LSTM(decoder_width + width, decoder_width, batch_first=True)
        self.decoder_dropout = Dropout(decoder_dropout)
        self.output = nn.Linear(decoder_width + width, reduction * n_mels)
        self.stop = nn.Linear(decoder_width + width, 1)

        self.postnet = ConvolutionStack(n_mels, postnet_width, 5, postnet_layers - 1, dropout)
        self.postnet_output = MaskedConv1d(postnet_width, n_mels, 5)
        nn.init.zeros_(self.postnet_output.weight)

        self.register_buffer("frame_rate", torch.tensor(100.0))
        self.reduction = reduction
        self.prenet_dropout = prenet_dropout
        self.guide_width = guide_width
        self.max_seconds_per_symbol = max_seconds_per_symbol
        self.error_names = [
            "mel",
            "decoder_mel",
            "stop",
            "guided_attention",
            "aligned_attention",
            "aligner",
        ]

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        super().calibrate(config, mel, log_pitch)
        self.frame_rate.fill_(config.sample_rate / config.hop_length)

    def forward(self, batch: Batch) -> Reconstruction:
        symbols = batch["symbols"]
        mel = batch["mel"]
        frames = batch["frames"]
        n_frames = mel.shape[1]
        frame_mask = length_mask(frames, n_frames)

        # With teacher forcing, a step's input is the last target frame of the step before it.
        shifted = functional.pad(self.mel_scale(mel), (0, 0, 1, 0))
        previous_frames = shifted[:, : n_frames : self.reduction]
        attention_state = self._encode(symbols, batch["speaker"])
        prenet_output = self._run_prenet(previous_frames)
        attended, step_attention, _ = self._attend(prenet_output, attention_state, None)
        decoded, stop_logits, _ = self._decode(attended, None)
        decoder_mel = self.mel_scale.undo(decoded[:, :n_frames])
        postnet_mel = self._run_postnet(decoded[:, :n_frames], frame_mask)

        steps = (frames + self.reduction - 1) // self.reduction
        step_mask = length_mask(steps, stop_logits.shape[1])
        is_last = step_mask & ~length_mask(steps - 1, stop_logits.shape[1])
        # This is the binary cross-entropy of the stop token.
        stop_error = functional.softplus(torch.where(is_last, -stop_logits, stop_logits))

        attention = step_attention.repeat_interleave(self.reduction, dim=1)[:, :n_frames]
        durations, aligner_error = self.aligner(symbols, batch["timing"], mel, frames, None)
        path = durations_to_indices(durations, n_frames)
        weight_on_path = attention.gather(2, path[..., None]).squeeze(2)

        errors = {
            "mel": ((postnet_mel - mel).abs().mean(dim=-1), frame_mask),
            "decoder_mel": ((decoder_mel - mel).abs().mean(dim=-1), frame_mask),
            "stop": (stop_error * torch.where(is_last, _STOP_WEIGHT, 1.0), step_mask),
            "guided_attention": (self._guide_error(step_attention, steps, symbols > 0), step_mask),
            "aligned_attention": (-(weight_on_path + 1e-6).log(), frame_mask),
            "aligner": (aligner_error, frame_mask),
        }
        return Reconstruction(postnet_mel, errors, durations, attention.detach())

    def extract_durations(self, batch: Batch) -> list[list[int] | str]:
        output: Any = self(batch)
        durations = attention_to_durations(output.attention, batch["timing"], batch["frames"])
        scores = alignment_score(output.attention, output.durations, batch["timing"])
        results: list[list[int] | str] = []
        for row, score in zip(durations.tolist(), scores.tolist(), strict=True):
            if score >= MIN_UTTERANCE_SCORE:
                results.append(row)
            else:
                results.append(
                    f"is not aligned by the Tacotron 2 (score {score:.2f}, under "
                    f"{MIN_UTTERANCE_SCORE}). Check its transcript, or train the Tacotron 2 "
                    "further."
                )
        return results

    def synthesize(self, batch: Batch, generator: torch.Generator, **controls: float) -> Speech:
        symbols = batch["symbols"]
        max_seconds = _EXTRA_SECONDS + self.max_seconds_per_symbol * symbols.shape[1]
        max_steps = math.ceil(max_seconds * float(self.frame_rate) / self.reduction)
        sound_numbers = (batch["timing"][0] == SOUND).cumsum(dim=0)
        sounds_left = int(sound_numbers[-1])

        attention_state = self._encode(symbols, batch["speaker"])
        previous_frame = self.output.weight.new_zeros(1, 1, len(self.mel_scale.mean))
        attention_lstm_state = None
        decoder_lstm_state = None
        all_frames = []
        all_weights = []
        problem = None
        for _ in range(max_steps):
            prenet_output = self._sample_prenet(previous_frame, generator)
            attended, weights, attention_lstm_state = self._attend(
                prenet_output, attention_state, attention_lstm_state
            )
            frames, stop_logit, decoder_lstm_state = self._decode(attended, decoder_lstm_state)
            all_frames.append(frames)
            all_weights.append(weights)
            previous_frame = frames[:, -1:]
            sounds_left = min(sounds_left, int(sound_numbers[-1] - sound_numbers[weights.argmax()]))
            if stop_logit.item() > 0 and sounds_left <= _MAX_SOUNDS_LEFT_AT_STOP:
                break
        else:
            problem = (
                f"did not stop by itself, and was cut off at its bound of {max_seconds:.1f} seconds"
            )

        alignment = torch.cat(all_weights, dim=1)[0].repeat_interleave(self.reduction, dim=0)
        decoded = torch.cat(all_frames, dim=1)
        mel = self._run_postnet(decoded, torch.ones_like(decoded[..., 0], dtype=torch.bool))[0]
        speed = controls["speed"]
        return Speech(_change_speed(mel, speed), _change_speed(alignment, speed), problem)

    def _encode(self, symbols: Tensor, speaker: Tensor) -> AttentionState:
        """Encode the text, and return the initial state of attention over it."""
        mask = symbols > 0
        convolved = self.encoder(self.symbols(symbols), mask).to(self.output.weight.dtype)
        recurrent = self._run_encoder_lstm(convolved, mask)
        # The LSTM's output starts so small that, without these skip connections, the decoder would
        # learn to ignore the text.
        memory = convolved + recurrent + self.symbols(symbols) + self.speakers(speaker)[:, None]
        return self.attention.initial_state(self.memory_norm(memory), mask)

    @disable_compile  # It would be recompiled for every length.
    def _run_encoder_lstm(self, x: Tensor, mask: Tensor) -> Tensor:
        """Run the bidirectional LSTM over (batch, symbols, width) so that padding has no effect.

        The backward direction reads a right-aligned copy of the batch, which has the padding first.
        A packed sequence would give the same result, but the host would wait for the lengths.
        """
        size = mask.shape[1]
        positions = torch.arange(size, device=x.device)
        lengths = mask.sum(dim=1, keepdim=True)
        right_aligned = x.take_along_dim((positions + lengths)[..., None] % size, dim=1)
        with full_precision(x):
            outputs, _ = self.encoder_lstm(torch.cat([x, right_aligned]))
        left_outputs, right_outputs = outputs.chunk(2)
        right_outputs = right_outputs.take_along_dim((positions - lengths)[..., None] % size, dim=1)
        forward, _ = left_outputs.chunk(2, dim=2)
        _, backward = right_outputs.chunk(2, dim=2)
        return torch.cat([forward, backward], dim=2) * mask[..., None]

    def _run_prenet(self, x: Tensor) -> Tensor:
        for layer in self.prenet:
            x = functional.dropout(layer(x).relu(), self.prenet_dropout, self.training)
        return x

    def _sample_prenet(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """Run the pre-net for synthesis, with dropout masks drawn from `generator`.

        The dropout stays on, because without it the decoder would build on its own errors.
        """
        keep_probability = 1 - self.prenet_dropout
        for layer in self.prenet:
            x = layer(x).relu()
            mask = torch.empty(x.shape).bernoulli_(keep_probability, generator=generator)
            x = x * (mask / keep_probability).to(x)
        return x

    @disable_compile  # The loop would be unrolled, and recompiled for every length.
    def _attend(
        self, inputs: Tensor, attention_state: AttentionState, lstm_state: LSTMState
    ) -> tuple[Tensor, Tensor, LSTMState]:
        """Run the attention LSTM and attention over `inputs`, of shape (batch, steps, prenet).

        Only this part needs a loop in training, where nothing after it feeds back.

        Returns:
            Each step's query and context, of shape (batch, steps, decoder_width + width), the
            attention weights, of shape (batch, steps, symbols), and the LSTM's final state.
        """
        cell = build_lstm_step(self.attention_lstm)
        times_memory = build_matmul_step(attention_state.memory)
        outputs = []
        weights = []
        for step_input in inputs.unbind(dim=1):
            lstm_state = cell(torch.cat([step_input, attention_state.context], dim=1), lstm_state)
            query = self.decoder_dropout(lstm_state[0])
            self.attention(query, attention_state, times_memory)
            outputs.append(torch.cat([query, attention_state.context], dim=1))
            weights.append(attention_state.weights)
        return torch.stack(outputs, dim=1), torch.stack(weights, dim=1), lstm_state

    def _decode(self, attended: Tensor, lstm_state: LSTMState) -> tuple[Tensor, Tensor, LSTMState]:
        """Run the decoder LSTM and the output projections on the outputs of `_attend`.

        Returns:
            Standardized mels of shape (batch, steps * reduction, bins), the stop logits, of shape
            (batch, steps), and the LSTM's final state.
        """
        dtype = self.output.weight.dtype
        with full_precision(attended):
            hidden, lstm_state = self.decoder_lstm(attended.to(dtype), lstm_state)
        context = attended[..., self.decoder_lstm.hidden_size :]
        x = torch.cat([self.decoder_dropout(hidden), context], dim=-1)
        frames = self.output(x).unflatten(2, (self.reduction, -1)).flatten(1, 2)
        stop_logits = self.stop(x).squeeze(2).to(dtype)
        return frames, stop_logits, lstm_state

    def _run_postnet(self, decoded: Tensor, mask: Tensor) -> Tensor:
        """Add the post-net's residual to standardized mels, and return log-mels."""
        residual = self.postnet_output(self.postnet(decoded, mask), mask)
        return self.mel_scale.undo(decoded + residual)

    def _guide_error(self, attention: Tensor, steps: Tensor, text_mask: Tensor) -> Tensor:
        """Compute the guided attention loss of each step, with shape (batch, steps)."""
        _, n_steps, n_symbols = attention.shape
        step_centers = torch.arange(n_steps, device=steps.device) + 0.5
        symbol_centers = torch.arange(n_symbols, device=steps.device) + 0.5
        audio_progress = step_centers / steps[:, None]
        text_progress = symbol_centers / text_mask.sum(dim=1, keepdim=True)
        distance = (audio_progress[:, :, None] - text_progress[:, None]) / self.guide_width
        penalty = 1 - torch.exp(-distance.square() / 2)
        return (attention * penalty).sum(dim=2)


def _change_speed(frames: Tensor, speed: float) -> Tensor:
    """Resample (frames, channels) in time, since Tacotron 2 has no durations to scale."""
    length = max(1, round(len(frames) / speed))
    return functional.interpolate(frames.T[None], length, mode="linear")[0].T
