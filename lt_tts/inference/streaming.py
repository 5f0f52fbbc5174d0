"""Compute mels and audio incrementally, with the same values as a single pass would give."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr
import torch
from torch import Tensor, nn

from lt_tts.audio import MelTransform

#: The most new frames in one pass. This bounds the memory, and is large enough that the context
#: which consecutive passes share is a small part of the work.
MAX_FRAMES_PER_PASS = 1024


def stream_resampled(
    blocks: Iterable[np.ndarray], sample_rate: int, target_rate: int
) -> Iterator[np.ndarray]:
    """Resample consecutive blocks of mono float32 audio."""
    if sample_rate == target_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(sample_rate, target_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def stream_mels(blocks: Iterable[Tensor], transform: MelTransform) -> Iterator[Tensor]:
    """Yield log-mels (bins, frames) as soon as their samples have arrived.

    Concatenated, they equal `transform.covering` of the concatenated blocks.
    """
    left_padding, right_padding = transform.config.padding
    hop = transform.config.hop_length
    n_fft = transform.config.n_fft
    buffer = transform.window.new_zeros(0)
    total_samples = 0
    is_left_padded = False
    # The position in `buffer` of the first frame that has not been yielded yet.
    start = 0
    for block in _split_all(blocks, MAX_FRAMES_PER_PASS * hop, dim=0):
        buffer = torch.cat([buffer, block])
        total_samples += len(block)
        if not is_left_padded and len(buffer) > n_fft:
            buffer = _reflection_pad(buffer, left_padding, 0)
            is_left_padded = True
        if is_left_padded and len(buffer) >= start + n_fft:
            mel = transform.without_padding(buffer[start:])
            # Keep the samples of the last frame, because the right padding may reflect them.
            buffer = buffer[start + (mel.shape[1] - 1) * hop :]
            start = hop
            yield mel

    if not is_left_padded:
        if total_samples:
            yield transform.covering(buffer)
        return
    buffer = nn.functional.pad(buffer, (0, -total_samples % hop))
    remainder = _reflection_pad(buffer, 0, right_padding)[start:]
    if len(remainder) >= n_fft:
        yield transform.without_padding(remainder)


def stream_audio(
    mels: Iterable[Tensor], generator: nn.Module, seed: int, live: bool
) -> Iterator[Tensor]:
    """Run a vocoder's generator over consecutive mels, and yield consecutive pieces of audio.

    Args:
        mels: The generator's input, in pieces of shape (bins, frames).
        generator: If it does not declare `context_frames`, it gets all frames in a single pass.
        seed: Determines the generator's noise.
        live: Whether to yield a frame's audio as soon as the frames that it depends on have
            arrived. Otherwise there are as few passes as the memory limit allows.
    """
    context: int | None = getattr(generator, "context_frames", None)
    window = _SlidingWindow(generator, seed)
    for mel in _split_all(mels, MAX_FRAMES_PER_PASS, dim=1):
        window.append(mel)
        if context is None:
            continue
        is_due = live or window.frames >= MAX_FRAMES_PER_PASS
        end = window.frames - context
        if is_due and end > window.emitted_frames:
            yield window.generate(end, context)
    if window.frames > window.emitted_frames:
        yield window.generate(window.frames, 0)


class _SlidingWindow:
    """The recent frames and their noise. The first `emitted_frames` only serve as context."""

    def __init__(self, generator: nn.Module, seed: int) -> None:
        self.frames = 0
        self.emitted_frames = 0
        self._generator = generator
        self._mels: list[Tensor] = []
        # Unlike PyTorch's, NumPy's random numbers do not depend on how many are drawn at once.
        self._random = np.random.default_rng(seed)
        self._noise_channels = getattr(generator, "noise_channels", 0)
        self._noise_per_frame = getattr(generator, "noise_per_frame", False)
        self._noise = self._draw_noise(0 if self._noise_per_frame else 1)

    def append(self, mel: Tensor) -> None:
        self._mels.append(mel)
        self.frames += mel.shape[1]
        if self._noise_per_frame:
            self._noise = torch.cat([self._noise, self._draw_noise(mel.shape[1])])

    @torch.inference_mode()
    def generate(self, end: int, context: int) -> Tensor:
        """Return the new audio up to frame `end`, and keep only `context` frames before that."""
        mel = torch.cat(self._mels, dim=1)
        if self._noise_channels:
            noise = self._noise[None] if self._noise_per_frame else self._noise
            audio = self._generator(mel[None], noise.to(mel.device))
        else:
            audio = self._generator(mel[None])
        new_audio = audio[0].reshape(self.frames, -1)[self.emitted_frames : end].flatten()

        dropped = max(0, end - context)
        self._mels = [mel[:, dropped:]]
        self.frames -= dropped
        self.emitted_frames = end - dropped
        if self._noise_per_frame:
            self._noise = self._noise[dropped:]
        return new_audio

    def _draw_noise(self, rows: int) -> Tensor:
        shape = (rows, self._noise_channels)
        return torch.from_numpy(self._random.standard_normal(shape, np.float32))


def _split_all(tensors: Iterable[Tensor], max_size: int, dim: int) -> Iterator[Tensor]:
    for tensor in tensors:
        yield from tensor.split(max_size, dim=dim)


def _reflection_pad(samples: Tensor, left: int, right: int) -> Tensor:
    return nn.functional.pad(samples[None], (left, right), "reflect")[0]
