"""A trained neural codec, which turns audio into discrete codes and back."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lt_tts.audio import MelConfig
from lt_tts.errors import UserError, require_number, require_whole
from lt_tts.inference.inputs import Array, check_is_stream, to_waveform
from lt_tts.inference.streaming import MAX_FRAMES_PER_PASS, stream_audio, stream_resampled
from lt_tts.networks.codec import CodecNetwork

# Bitrates are shown with three digits, so a value that is this much too low still counts.
_BITRATE_TOLERANCE = 1.005


class Codec:
    """A codec, as returned by `lt_tts.load`.

    Audio is a mono float32 array at `sample_rate`. Codes are an int64 array of shape (codebooks,
    frames), whose first `k` rows are the codes for the bitrate `bitrates[k - 1]`.

    The methods that take audio use all codebooks, unless they get either `codebooks`, a count, or
    `bitrate`, in kbit/s, which selects as many codebooks as fit.

    Args:
        network: The trained network.
        mel_config: The sample rate, and the settings with which validation measured the codec.
        device: The device to compute on.
        path: The checkpoint or exported folder that was opened.
    """

    def __init__(
        self, network: CodecNetwork, mel_config: MelConfig, device: torch.device, path: Path
    ) -> None:
        self.path = path
        self.mel_config = mel_config
        self.sample_rate = mel_config.sample_rate
        self.hop_length = network.hop_length
        self.frame_rate = self.sample_rate / self.hop_length
        self.codebooks = network.codebooks
        self.codebook_size = network.codebook_size
        step = self.frame_rate * math.log2(self.codebook_size) / 1000
        #: The bitrate in kbit/s with one codebook, with two, and so on.
        self.bitrates = tuple(step * count for count in range(1, self.codebooks + 1))
        self._network = network.to(device)
        self._device = device

    def encode(
        self,
        audio: Array,
        sample_rate: int,
        *,
        bitrate: float | None = None,
        codebooks: int | None = None,
    ) -> np.ndarray:
        """Return the codes of `audio`, of shape (samples,). Its last frame is padded with zeros."""
        count = self.count_codebooks(bitrate, codebooks)
        return _join(self._encode(self._resample([audio], sample_rate), count, live=False), "audio")

    def decode(self, codes: Array) -> np.ndarray:
        """Return `frames * hop_length` samples for codes of shape (codebooks, frames)."""
        return _join(self._decode([codes], live=False), "array of codes")

    def vocode(
        self,
        audio: Array,
        sample_rate: int,
        *,
        bitrate: float | None = None,
        codebooks: int | None = None,
    ) -> np.ndarray:
        """Encode and decode `audio`, of shape (samples,), at the same duration."""
        count = self.count_codebooks(bitrate, codebooks)
        return _join(self._resynthesize([audio], sample_rate, count, live=False), "audio")

    def encode_stream(
        self,
        chunks: Iterable[Array],
        sample_rate: int,
        *,
        bitrate: float | None = None,
        codebooks: int | None = None,
    ) -> Iterator[np.ndarray]:
        """Like `encode`, for audio that arrives in chunks of any size. Chunks are read lazily."""
        count = self.count_codebooks(bitrate, codebooks)
        return self._encode(self._resample(chunks, sample_rate), count, live=True)

    def decode_stream(self, chunks: Iterable[Array]) -> Iterator[np.ndarray]:
        """Like `decode`, for codes that arrive in chunks of any number of frames."""
        check_is_stream(chunks)
        return self._decode(chunks, live=True)

    def vocode_stream(
        self,
        chunks: Iterable[Array],
        sample_rate: int,
        *,
        bitrate: float | None = None,
        codebooks: int | None = None,
    ) -> Iterator[np.ndarray]:
        """Like `vocode`, for audio that arrives in chunks of any size."""
        count = self.count_codebooks(bitrate, codebooks)
        return self._resynthesize(chunks, sample_rate, count, live=True)

    def count_codebooks(self, bitrate: float | None = None, codebooks: int | None = None) -> int:
        """Return the number of codebooks that these arguments of `encode` select."""
        if bitrate is not None and codebooks is not None:
            raise UserError("Give either a bitrate or a number of codebooks, not both.")
        if codebooks is not None:
            require_whole("codebooks", codebooks)
            if codebooks > self.codebooks:
                raise UserError(f"This codec has {self.codebooks} codebooks, not {codebooks}.")
            return codebooks
        if bitrate is None:
            return self.codebooks
        require_number("The bitrate", bitrate)
        steps = bitrate * _BITRATE_TOLERANCE / self.bitrates[0]
        if not 1 <= steps < self.codebooks + 1:
            raise UserError(
                f"The bitrate is {bitrate:g} kbit/s. Give one from {self.bitrates[0]:.3g} to "
                f"{self.bitrates[-1]:.3g}, which is this codec's range."
            )
        return math.floor(steps)

    def _resample(self, chunks: Iterable[Array], sample_rate: int) -> Iterator[np.ndarray]:
        require_whole("sample_rate", sample_rate)
        check_is_stream(chunks)
        return stream_resampled(map(to_waveform, chunks), sample_rate, self.sample_rate)

    def _encode(self, blocks: Iterable[np.ndarray], count: int, live: bool) -> Iterator[np.ndarray]:
        frames = (
            torch.tensor(block, device=self._device).T
            for block in _cut_into_frames(blocks, self.hop_length)
        )
        for codes in stream_audio(frames, _Encoder(self._network), seed=0, live=live):
            yield codes.reshape(-1, self.codebooks).T[:count].contiguous().cpu().numpy()

    def _decode(self, chunks: Iterable[Array], live: bool) -> Iterator[np.ndarray]:
        pieces = stream_audio(self._to_tensors(chunks), _Decoder(self._network), seed=0, live=live)
        return (piece.cpu().numpy() for piece in pieces)

    def _resynthesize(
        self, chunks: Iterable[Array], sample_rate: int, count: int, live: bool
    ) -> Iterator[np.ndarray]:
        samples_owed = 0

        def count_samples(block: np.ndarray) -> np.ndarray:
            nonlocal samples_owed
            samples_owed += len(block)
            return block

        def drop_padding(piece: np.ndarray) -> np.ndarray:
            nonlocal samples_owed
            piece = piece[:samples_owed]
            samples_owed -= len(piece)
            return piece

        blocks = map(count_samples, self._resample(chunks, sample_rate))
        return map(drop_padding, self._decode(self._encode(blocks, count, live), live))

    def _to_tensors(self, chunks: Iterable[Array]) -> Iterator[Tensor]:
        """Check each chunk of codes, and move it to the device."""
        first_count = None
        for chunk in chunks:
            codes = self._check_codes(chunk)
            first_count = first_count or len(codes)
            if len(codes) != first_count:
                raise UserError(
                    f"The stream began with {first_count} codebooks, and now has {len(codes)}. "
                    "Start a new stream to change the bitrate."
                )
            yield torch.tensor(np.ascontiguousarray(codes, np.int64), device=self._device)

    def _check_codes(self, values: Array) -> np.ndarray:
        if isinstance(values, Tensor):
            values = (values.float() if values.is_floating_point() else values).numpy(force=True)
        try:
            codes = np.asarray(values)
        except ValueError as error:
            raise UserError("Each codebook's row of codes must have the same length.") from error
        if not np.issubdtype(codes.dtype, np.integer):
            raise UserError(f"The codes are {codes.dtype}. Give integers, as `encode` returns.")
        if codes.ndim != 2 or not 1 <= len(codes) <= self.codebooks:
            raise UserError(
                f"The codes have shape {codes.shape}. This codec takes (codebooks, frames), with "
                f"1 to {self.codebooks} codebooks."
            )
        invalid = np.argwhere((codes < 0) | (codes >= self.codebook_size))
        if len(invalid):
            row, frame = invalid[0]
            raise UserError(
                f"codes[{row}, {frame}] is {codes[row, frame]}, and this codec's codes go from 0 "
                f"to {self.codebook_size - 1}. Remove any padding or special tokens, and decode "
                "with the codec that made the codes."
            )
        return codes


class _Decoder(nn.Module):
    """Presents `decode` to `stream_audio` as a generator whose bins are the codebooks."""

    def __init__(self, network: CodecNetwork) -> None:
        super().__init__()
        self.network = network
        self.context_frames = network.context_frames

    def forward(self, codes: Tensor) -> Tensor:
        return self.network.decode(codes)


class _Encoder(_Decoder):
    """Presents `encode` in the same way, from (1, hop_length, frames) to (1, frames, codebooks)."""

    def forward(self, frames: Tensor) -> Tensor:
        return self.network.encode(frames.mT.flatten(1)).mT


def _cut_into_frames(blocks: Iterable[np.ndarray], hop_length: int) -> Iterator[np.ndarray]:
    """Regroup samples as arrays of shape (frames, hop_length). Zeros fill the last frame."""
    max_samples = MAX_FRAMES_PER_PASS * hop_length
    pending = np.zeros(0, np.float32)
    for block in blocks:
        for start in range(0, len(block), max_samples):
            pending = np.concatenate([pending, block[start : start + max_samples]])
            end = len(pending) - len(pending) % hop_length
            yield pending[:end].reshape(-1, hop_length)
            pending = pending[end:]
    if len(pending):
        yield np.pad(pending, (0, hop_length - len(pending)))[None]


def _join(pieces: Iterable[np.ndarray], input_name: str) -> np.ndarray:
    arrays = list(pieces)
    if not arrays:
        raise UserError(f"The {input_name} is empty.")
    return np.concatenate(arrays, axis=-1)
