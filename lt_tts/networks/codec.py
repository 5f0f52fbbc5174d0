"""The base class of a neural audio codec's network."""

from torch import Tensor, nn


class CodecNetwork(nn.Module):
    """Base class for networks that turn audio into discrete codes, and codes back into audio.

    Each frame of `hop_length` samples has one code from each codebook. The codebooks are ordered,
    so that the codes of the first few describe the audio at a lower bitrate.
    """

    #: The number of samples in a frame.
    hop_length: int
    #: The number of codebooks.
    codebooks: int
    #: The number of entries in each codebook.
    codebook_size: int
    #: The number of frames on either side that a frame's result depends on, in `encode` and in
    #: `decode`. With None, a recording of any length is processed in one pass.
    context_frames: int | None = None

    def encode(self, audio: Tensor) -> Tensor:
        """Turn audio (batch, frames * hop_length) into int64 codes (batch, codebooks, frames)."""
        raise NotImplementedError

    def decode(self, codes: Tensor) -> Tensor:
        """Turn the first `k` codebooks' codes (batch, k, frames) into (batch, frames * hop)."""
        raise NotImplementedError
