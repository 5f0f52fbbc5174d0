"""Mels and audio a piece at a time, with the same values as in one pass."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import soxr
import torch
from torch import Tensor, nn

from lt_tts.audio import MelTransform

# Bounds the memory of a pass. The context that neighbouring passes repeat is a small part of it.
MOST_FRAMES = 1024


def resampled(blocks: Iterable[np.ndarray], rate: int, target_rate: int) -> Iterator[np.ndarray]:
    if rate == target_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, target_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def covering_mels(blocks: Iterable[Tensor], transform: MelTransform) -> Iterator[Tensor]:
    """`transform.covering` of the joined blocks, as each frame's samples arrive."""
    config = transform.config
    (before, after), hop, n_fft = config.padding, config.hop_length, config.n_fft
    waiting, total = transform.window.new_zeros(0), 0
    done = None  # how many of the frames in `waiting` have been given, once it has begun
    for block in chain.from_iterable(block.split(MOST_FRAMES * hop) for block in blocks):
        waiting, total = torch.cat([waiting, block]), total + len(block)
        if done is None and len(waiting) > n_fft:
            waiting, done = _reflected(waiting, before, 0), 0
        if done is not None and len(waiting) >= done * hop + n_fft:
            mel = transform.without_padding(waiting[done * hop :])
            # The last frame's samples stay, as the end of the signal may be reflected from them.
            waiting, done = waiting[(done + mel.shape[1] - 1) * hop :], 1
            yield mel
    if done is None:
        yield from [transform.covering(waiting)] if total else []
        return
    rest = _reflected(nn.functional.pad(waiting, (0, -total % hop)), 0, after)[done * hop :]
    if len(rest) >= n_fft:
        yield transform.without_padding(rest)


def generated(
    mels: Iterable[Tensor], generator: nn.Module, seed: int, live: bool
) -> Iterator[Tensor]:
    """Each frame's audio: if `live`, as soon as the frames that it depends on have come, and
    otherwise in as few passes as memory allows.

    A generator that does not state its `context_frames` gets them all in one pass.
    """
    context: int | None = getattr(generator, "context_frames", None)
    window = _Window(generator, seed)
    for mel in chain.from_iterable(mel.split(MOST_FRAMES, dim=1) for mel in mels):
        window.add(mel)
        is_due = live or window.frames >= MOST_FRAMES
        if is_due and context is not None and window.frames - context > window.done:
            yield window.take(window.frames - context, context)
    if window.frames > window.done:
        yield window.take(window.frames, 0)


class _Window:
    """Recent frames and their noise. The first `done` have been heard, and are only context."""

    def __init__(self, generator: nn.Module, seed: int) -> None:
        self._generator = generator
        self._mels: list[Tensor] = []
        self.frames = self.done = 0
        # numpy's draws, unlike torch's, do not depend on how many are asked for at once.
        self._chance = np.random.default_rng(seed)
        self._channels = getattr(generator, "noise_channels", 0)
        self._per_frame = getattr(generator, "noise_per_frame", False)
        self._noise = self._draw(0 if self._per_frame else 1)

    def add(self, mel: Tensor) -> None:
        self._mels.append(mel)
        self.frames += mel.shape[1]
        if self._per_frame:
            self._noise = torch.cat([self._noise, self._draw(mel.shape[1])])

    @torch.inference_mode()
    def take(self, end: int, context: int) -> Tensor:
        mel = torch.cat(self._mels, dim=1)
        noise = self._noise[None] if self._per_frame else self._noise
        extra = [noise.to(mel.device)] if self._channels else []
        audio = self._generator(mel[None], *extra)[0].reshape(self.frames, -1)[self.done : end]
        dropped = max(0, end - context)
        self._mels, self.frames, self.done = (
            [mel[:, dropped:]],
            self.frames - dropped,
            end - dropped,
        )
        if self._per_frame:
            self._noise = self._noise[dropped:]
        return audio.flatten()

    def _draw(self, rows: int) -> Tensor:
        return torch.from_numpy(self._chance.standard_normal((rows, self._channels), np.float32))


def _reflected(samples: Tensor, before: int, after: int) -> Tensor:
    return nn.functional.pad(samples[None], (before, after), "reflect")[0]
