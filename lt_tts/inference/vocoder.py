"""A trained vocoder."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.files import resample
from lt_tts.errors import UserError, require_whole
from lt_tts.inference import streaming
from lt_tts.inference.arrays import Array, audio_blocks, finite_floats, mono, several


class Vocoder:
    """Get one from `lt_tts.load`. It returns mono float32 arrays at `sample_rate`.

    `seed` decides the noise of a generator that takes any.
    """

    def __init__(
        self, generator: nn.Module, mel: MelTransform, device: torch.device, path: Path
    ) -> None:
        #: The checkpoint or exported folder that was opened.
        self.path = path
        self.mel_config: MelConfig = mel.config
        self.sample_rate = mel.config.sample_rate
        self._generator, self._mel, self._device = generator.to(device), mel.to(device), device

    def vocode(self, audio: Array, sample_rate: int, *, seed: int = 0) -> np.ndarray:
        """Remake mono audio from its own mels, at the same duration."""
        return _joined(self._remake([audio], sample_rate, seed, live=False), "audio")

    def mel(self, audio: Array, sample_rate: int) -> np.ndarray:
        """Log-mels (bins, frames) of mono audio, as `decode` takes them."""
        require_whole("sample_rate", sample_rate)
        samples = resample(mono(audio), sample_rate, self.sample_rate)
        if not len(samples):
            raise UserError("The audio is empty.")
        return self._mel(torch.tensor(samples, device=self._device)).cpu().numpy()

    def decode(self, mel: Array, *, seed: int = 0) -> np.ndarray:
        """Audio from log-mels (bins, frames) that follow `mel_config`, not standardized."""
        return _joined(self._generate([self._frames(mel)], seed, live=False), "mel spectrogram")

    def vocode_stream(
        self, chunks: Iterable[Array], sample_rate: int, *, seed: int = 0
    ) -> Iterator[np.ndarray]:
        """`vocode` for audio that comes in chunks of any size. Each is read only when needed."""
        return self._remake(chunks, sample_rate, seed, live=True)

    def decode_stream(self, chunks: Iterable[Array], *, seed: int = 0) -> Iterator[np.ndarray]:
        """`decode` for mels that come in chunks of any number of frames."""
        return self._generate(map(self._frames, several(chunks)), seed, live=True)

    def _remake(
        self, chunks: Iterable[Array], sample_rate: int, seed: int, live: bool
    ) -> Iterator[np.ndarray]:
        blocks = audio_blocks(chunks, sample_rate, self._mel)
        owed = 0  # the last frame runs past the end of the audio

        def counted() -> Iterator[Tensor]:
            nonlocal owed
            for block in blocks:
                owed += len(block)
                yield block

        def cut(piece: np.ndarray) -> np.ndarray:
            nonlocal owed
            piece = piece[:owed]
            owed -= len(piece)
            return piece

        pieces = self._generate(streaming.covering_mels(counted(), self._mel), seed, live)
        return filter(len, map(cut, pieces))

    def _frames(self, mel: Array) -> Tensor:
        values, bins = finite_floats(mel, "mel spectrogram"), self.mel_config.n_mels
        if values.ndim != 2 or len(values) != bins:
            raise UserError(
                f"The mels have shape {values.shape}; this model takes ({bins}, frames)."
            )
        return torch.tensor(values, device=self._device)

    def _generate(self, mels: Iterable[Tensor], seed: int, live: bool) -> Iterator[np.ndarray]:
        require_whole("seed", seed, 0)
        pieces = streaming.generated(map(self._mel.standardized, mels), self._generator, seed, live)
        return (piece.cpu().numpy() for piece in pieces)


def _joined(pieces: Iterable[np.ndarray], what: str) -> np.ndarray:
    if not (parts := list(pieces)):
        raise UserError(f"The {what} is empty.")
    return np.concatenate(parts)
