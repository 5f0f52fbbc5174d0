"""A trained speech recognizer."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.errors import UserError
from lt_tts.inference.inputs import Array, audio_blocks, compute_mel
from lt_tts.inference.streaming import stream_mels
from lt_tts.networks.recognition import Search, TransducerNetwork
from lt_tts.text.alphabet import Alphabet

# Input that is this many times as long as any training recording gets a warning.
_LONG_INPUT_FACTOR = 2

log = logging.getLogger(__name__)


class Recognizer:
    """A recognizer, as returned by `lt_tts.load`. It takes float audio of shape (samples,).

    Transcripts are in lower case. The `beam` argument of its methods is the number of hypotheses
    that the search keeps; with 1, the search is greedy.

    Args:
        network: The trained network.
        alphabet: Converts symbol ids to text.
        longest_seconds: The duration of the longest training recording.
        mel: The transform that the network was trained with.
        device: The device to compute on.
        path: The checkpoint or exported folder that was opened.
    """

    def __init__(
        self,
        network: TransducerNetwork,
        alphabet: Alphabet,
        longest_seconds: float,
        mel: MelTransform,
        device: torch.device,
        path: Path,
    ) -> None:
        self.path = path
        self.mel_config: MelConfig = mel.config
        self.sample_rate = mel.config.sample_rate
        #: The symbol of each of the joint network's outputs. The first is the blank.
        self.symbols = list(alphabet.symbols)
        self._network = network.to(device)
        self._mel = mel.to(device)
        self._alphabet = alphabet
        self._longest_seconds = longest_seconds
        self._has_warned = False

    def transcribe(self, audio: Array, sample_rate: int, *, beam: int = 1) -> str:
        """Return the transcript of `audio`."""
        transcript = ""
        for partial in self.transcribe_stream([audio], sample_rate, beam=beam):
            transcript = partial
        return transcript

    def transcribe_stream(
        self, chunks: Iterable[Array], sample_rate: int, *, beam: int = 1
    ) -> Iterator[str]:
        """Yield the whole transcript so far as chunks arrive. The last equals `transcribe`'s."""
        blocks = audio_blocks(chunks, sample_rate, self._mel)
        mels = self._group_into_steps(stream_mels(blocks, self._mel))
        return self._decode(mels, self._network.create_search(beam))

    def mel(self, audio: Array, sample_rate: int) -> np.ndarray:
        """Return log-mels (bins, frames) with their closing silence, as encoder.onnx takes them."""
        mel = compute_mel(audio, sample_rate, self._mel)
        return torch.cat([mel, self._closing_silence(mel.shape[1])], dim=1).numpy(force=True)

    def _decode(self, mels: Iterable[Tensor], search: Search) -> Iterator[str]:
        state = self._network.initial_state(1)
        for mel in mels:
            encoded, state = self._network.encode_chunk(mel.T[None], state)
            search.advance(encoded[0])
            yield self._alphabet.decode(search.best)

    def _group_into_steps(self, mels: Iterable[Tensor]) -> Iterator[Tensor]:
        """Regroup the frames into whole encoder steps, and append the closing silence."""
        stride = self._network.stride
        buffer = self._network.silence.new_zeros(self.mel_config.n_mels, 0)
        total_frames = 0
        for mel in mels:
            buffer = torch.cat([buffer, mel], dim=1)
            total_frames += mel.shape[1]
            self._warn_if_long(total_frames * self.mel_config.hop_length / self.sample_rate)
            ready_frames = buffer.shape[1] // stride * stride
            if ready_frames:
                yield buffer[:, :ready_frames]
                buffer = buffer[:, ready_frames:]
        if not total_frames:
            raise UserError("The audio is empty.")
        buffer = torch.cat([buffer, self._closing_silence(total_frames)], dim=1)
        if buffer.numel():
            yield buffer

    def _closing_silence(self, frames: int) -> Tensor:
        silent_frames = self._network.closing_frames(frames)
        return self._network.silence.expand(self.mel_config.n_mels, silent_frames)

    def _warn_if_long(self, seconds: float) -> None:
        if seconds > _LONG_INPUT_FACTOR * self._longest_seconds + 1 and not self._has_warned:
            self._has_warned = True
            log.warning(
                "This recognizer learned from recordings of at most %.1f seconds, and may drop "
                "words from much longer ones. Cut them at their pauses.",
                self._longest_seconds,
            )
