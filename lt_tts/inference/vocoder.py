"""A trained vocoder, which turns mel spectrograms into audio."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.files import resample
from lt_tts.errors import UserError, require_whole
from lt_tts.inference.inputs import Array, audio_blocks, check_is_stream, to_float32, to_waveform
from lt_tts.inference.streaming import stream_audio, stream_mels

# A voice and a vocoder may differ in these: a vocoder standardizes with its own statistics, and
# changing the base of the logarithm is one multiplication.
_CONVERTIBLE_MEL_SETTINGS = ("log", "standardize")


class Vocoder:
    """A vocoder, as returned by `lt_tts.load`. It returns mono float32 arrays at `sample_rate`.

    The `seed` argument of its methods determines the noise of a generator that takes any.

    Args:
        generator: The trained generator.
        mel: The transform that the generator was trained with.
        device: The device to compute on.
        path: The checkpoint or exported folder that was opened.
    """

    def __init__(
        self, generator: nn.Module, mel: MelTransform, device: torch.device, path: Path
    ) -> None:
        self.path = path
        self.mel_config: MelConfig = mel.config
        self.sample_rate = mel.config.sample_rate
        self._generator = generator.to(device)
        self._mel = mel.to(device)
        self._device = device

    def vocode(self, audio: Array, sample_rate: int, *, seed: int = 0) -> np.ndarray:
        """Resynthesize `audio`, of shape (samples,), from its own mels, at the same duration."""
        return _concatenate(self._resynthesize([audio], sample_rate, seed, live=False), "audio")

    def mel(self, audio: Array, sample_rate: int) -> np.ndarray:
        """Return the log-mels of mono `audio`, of shape (bins, frames), as `decode` takes them."""
        require_whole("sample_rate", sample_rate)
        samples = resample(to_waveform(audio), sample_rate, self.sample_rate)
        if not len(samples):
            raise UserError("The audio is empty.")
        return self._mel(torch.tensor(samples, device=self._device)).cpu().numpy()

    def decode(self, mel: Array, *, seed: int = 0) -> np.ndarray:
        """Generate audio from unstandardized log-mels (bins, frames) that follow `mel_config`."""
        pieces = self._generate([self._to_mel_tensor(mel)], seed, live=False)
        return _concatenate(pieces, "mel spectrogram")

    def vocode_stream(
        self, chunks: Iterable[Array], sample_rate: int, *, seed: int = 0
    ) -> Iterator[np.ndarray]:
        """Like `vocode`, for audio that arrives in chunks of any size. Chunks are read lazily."""
        return self._resynthesize(chunks, sample_rate, seed, live=True)

    def decode_stream(self, chunks: Iterable[Array], *, seed: int = 0) -> Iterator[np.ndarray]:
        """Like `decode`, for mels that arrive in chunks of any number of frames."""
        check_is_stream(chunks)
        return self._generate(map(self._to_mel_tensor, chunks), seed, live=True)

    def _resynthesize(
        self, chunks: Iterable[Array], sample_rate: int, seed: int, live: bool
    ) -> Iterator[np.ndarray]:
        blocks = audio_blocks(chunks, sample_rate, self._mel)
        # The last frame extends past the end of the input, so the output is trimmed to its length.
        pending_samples = 0

        def count_input() -> Iterator[Tensor]:
            nonlocal pending_samples
            for block in blocks:
                pending_samples += len(block)
                yield block

        def trim_output(pieces: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            nonlocal pending_samples
            for piece in pieces:
                piece = piece[:pending_samples]
                pending_samples -= len(piece)
                if len(piece):
                    yield piece

        return trim_output(self._generate(stream_mels(count_input(), self._mel), seed, live))

    def _to_mel_tensor(self, mel: Array) -> Tensor:
        values = to_float32(mel, "mel spectrogram")
        n_mels = self.mel_config.n_mels
        if values.ndim != 2 or len(values) != n_mels:
            raise UserError(
                f"The mels have shape {values.shape}; this model takes ({n_mels}, frames)."
            )
        return torch.tensor(values, device=self._device)

    def _generate(self, mels: Iterable[Tensor], seed: int, live: bool) -> Iterator[np.ndarray]:
        require_whole("seed", seed, 0)
        pieces = stream_audio(map(self._mel.standardized, mels), self._generator, seed, live)
        return (piece.cpu().numpy() for piece in pieces)


def check_vocoder_fits(voice_mel: MelConfig, vocoder: Vocoder) -> None:
    """Check that `vocoder` takes the mels of a voice, or else say how to train one that does."""
    keys = _mismatched_settings(voice_mel, vocoder.mel_config)
    if keys:
        overrides = " ".join(f"data.mel.{key}={getattr(voice_mel, key)}" for key in keys)
        raise UserError(
            f"The vocoder {vocoder.path} expects other mels than this voice makes:\n"
            f"{describe_mel_mismatches(voice_mel, vocoder.mel_config)}\n"
            f"Leave it out to use Griffin-Lim, or train a vocoder with {overrides}"
        )


def describe_mel_mismatches(voice: MelConfig, vocoder: MelConfig) -> str:
    """Return one line for each setting that makes a voice and a vocoder incompatible."""
    return "\n".join(
        f"  {key}: {getattr(voice, key)} in the voice, {getattr(vocoder, key)} in the vocoder"
        for key in _mismatched_settings(voice, vocoder)
    )


def _mismatched_settings(voice: MelConfig, vocoder: MelConfig) -> list[str]:
    return [
        key
        for key, value in vars(voice).items()
        if key not in _CONVERTIBLE_MEL_SETTINGS and value != getattr(vocoder, key)
    ]


def _concatenate(pieces: Iterable[np.ndarray], input_name: str) -> np.ndarray:
    arrays = list(pieces)
    if not arrays:
        raise UserError(f"The {input_name} is empty.")
    return np.concatenate(arrays)
