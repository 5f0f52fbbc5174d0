"""What the codecs of this family share: a residual vector quantizer between two networks."""

from torch import Tensor

from lt_tts import UserError
from lt_tts.models.codec.quantizer import ResidualQuantizer
from lt_tts.networks import CodecNetwork


class QuantizedAutoencoder(CodecNetwork):
    """Base class for a codec with a `ResidualQuantizer`. Subclasses implement the two halves.

    Args:
        hop_length: The number of samples in a frame.
        channels: The size of a latent vector.
        codebooks: The number of codebooks.
        codebook_size: The number of entries in each codebook.
        codebook_dim: The size of an entry.
    """

    #: The names of the losses that `forward` returns.
    loss_names: tuple[str, ...] = ResidualQuantizer.loss_names

    def __init__(
        self, hop_length: int, channels: int, codebooks: int, codebook_size: int, codebook_dim: int
    ) -> None:
        super().__init__()
        check_sizes(codebooks=codebooks)
        check_sizes(2, codebook_size=codebook_size, codebook_dim=codebook_dim)
        self.hop_length = hop_length
        self.codebooks = codebooks
        self.codebook_size = codebook_size
        self.quantizer = ResidualQuantizer(channels, codebooks, codebook_size, codebook_dim)

    def to_latents(self, audio: Tensor) -> Tensor:
        """Turn audio (batch, frames * hop_length) into latents (batch, frames, channels)."""
        raise NotImplementedError

    def to_audio(self, latents: Tensor) -> Tensor:
        """Turn latents (batch, frames, channels) into audio (batch, frames * hop_length)."""
        raise NotImplementedError

    def forward(
        self, audio: Tensor, codebooks: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Reconstruct audio for training.

        Args:
            audio: Shape (batch, frames * hop_length).
            codebooks: How many codebooks each example uses, (batch,). The default is all.

        Returns:
            Audio of the same shape, and each of `loss_names` with one value per example.
        """
        quantized = self.quantizer(self.to_latents(audio), codebooks)
        return self.to_audio(quantized.latents), quantized.losses

    def encode(self, audio: Tensor) -> Tensor:
        """Turn audio (batch, frames * hop_length) into codes (batch, codebooks, frames)."""
        return self.quantizer(self.to_latents(audio)).codes

    def decode(self, codes: Tensor) -> Tensor:
        """Turn the first `k` codebooks' codes (batch, k, frames) into (batch, frames * hop)."""
        return self.to_audio(self.quantizer.look_up(codes))


def check_sizes(minimum: int = 1, **sizes: object) -> None:
    """Raise a `UserError` unless each of `sizes` is a whole number of at least `minimum`."""
    for name, size in sizes.items():
        if type(size) is not int or size < minimum:
            raise UserError(f"{name} must be a whole number, at least {minimum}; it is {size!r}.")
