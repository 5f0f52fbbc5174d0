"""A trained recogniser."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.errors import UserError
from lt_tts.inference import streaming
from lt_tts.inference.arrays import Array, audio_blocks, covering_mel
from lt_tts.models.rnnt.decoding import BeamSearch, GreedySearch, new_search
from lt_tts.models.rnnt.network import Transducer
from lt_tts.text.alphabet import Alphabet

_TIMES_THE_LONGEST = 2

log = logging.getLogger(__name__)


class Recognizer:
    """Get one from `lt_tts.load`. It takes mono floats, and writes words in lower case.

    `beam` is how many transcripts the search keeps; 1 is greedy.
    """

    def __init__(
        self,
        network: Transducer,
        alphabet: Alphabet,
        longest_seconds: float,
        mel: MelTransform,
        device: torch.device,
        path: Path,
    ) -> None:
        #: The checkpoint or exported folder that was opened.
        self.path = path
        self.mel_config: MelConfig = mel.config
        self.sample_rate = mel.config.sample_rate
        #: What the joint network's outputs stand for. The first is the blank.
        self.symbols = list(alphabet.symbols)
        self._network, self._mel, self._alphabet = network.to(device), mel.to(device), alphabet
        self._longest_seconds, self._warned = longest_seconds, False

    def transcribe(self, audio: Array, sample_rate: int, *, beam: int = 1) -> str:
        return deque(self.transcribe_stream([audio], sample_rate, beam=beam), maxlen=1)[0]

    def transcribe_stream(
        self, chunks: Iterable[Array], sample_rate: int, *, beam: int = 1
    ) -> Iterator[str]:
        """The whole transcript so far, as the chunks arrive. The last is that of `transcribe`."""
        blocks = audio_blocks(chunks, sample_rate, self._mel)
        mels = self._in_whole_steps(streaming.covering_mels(blocks, self._mel))
        return self._decoded(mels, new_search(self._network, beam))

    def mel(self, audio: Array, sample_rate: int) -> np.ndarray:
        """Log-mels (bins, frames) and their closing silence, as encoder.onnx takes them."""
        mel = covering_mel(audio, sample_rate, self._mel)
        return torch.cat([mel, self._closing(mel.shape[1])], dim=1).numpy(force=True)

    def _decoded(self, mels: Iterable[Tensor], search: GreedySearch | BeamSearch) -> Iterator[str]:
        state = self._network.encoder.start(1)
        for mel in mels:
            encoded, state = self._network.encode_more(mel.T[None], state)
            search.advance(encoded[0])
            yield self._alphabet.decode(search.best)

    def _in_whole_steps(self, mels: Iterable[Tensor]) -> Iterator[Tensor]:
        stride, frames = self._network.encoder.stride, 0
        waiting = self._closing(0)[:, :0]
        for mel in mels:
            waiting, frames = torch.cat([waiting, mel], dim=1), frames + mel.shape[1]
            self._warn_if_long(frames * self.mel_config.hop_length / self.sample_rate)
            if ready := waiting.shape[1] // stride * stride:
                yield waiting[:, :ready]
                waiting = waiting[:, ready:]
        if not frames:
            raise UserError("The audio is empty.")
        if (last := torch.cat([waiting, self._closing(frames)], dim=1)).numel():
            yield last

    def _closing(self, frames: int) -> Tensor:
        shape = self.mel_config.n_mels, self._network.closing_frames(frames)
        return self._network.silence.expand(shape)

    def _warn_if_long(self, seconds: float) -> None:
        if seconds > _TIMES_THE_LONGEST * self._longest_seconds + 1 and not self._warned:
            self._warned = True
            log.warning(
                "This recogniser learned from recordings of at most %.1f seconds, and may drop "
                "words from much longer ones. Cut them at their pauses.",
                self._longest_seconds,
            )
