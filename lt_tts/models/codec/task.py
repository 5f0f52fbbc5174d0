"""The Lightning module that trains a codec against discriminators."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field
from torch import Tensor, nn

from lt_tts import UserError
from lt_tts.audio import MelTransform
from lt_tts.engine import Audio, Generated, Heatmaps, Losses
from lt_tts.metrics import CodebookUse
from lt_tts.models.codec.network import QuantizedAutoencoder
from lt_tts.networks import CodecNetwork
from lt_tts.settings import Settings
from lt_tts.tasks import (
    TaskRequest,
    VocoderTask,
    build_saved_network,
    build_vocoder_task,
    without_autotuning,
)

Batch = Mapping[str, Any]


class CodecSettings(Settings):
    """The keys of `model` that a codec has in addition to a vocoder's."""

    quantizer_dropout: Annotated[float, Field(ge=0, le=1)] = 0.5
    sample_rate: Annotated[int, Field(ge=1000)] | None = None


class CodecTask(VocoderTask):
    """Trains a codec to reconstruct audio. It is a vocoder whose input is its own codes.

    A batch needs only `audio`, (batch, samples). If it has `codebooks`, (batch,), each example uses
    only that many, which is quantizer dropout.

    Args:
        generator: A `CodecNetwork` with the `forward` and `loss_names` of `QuantizedAutoencoder`.
        discriminator: Takes audio, (batch, samples).
        mel: Computes the mels of the metrics and the pictures.
        options: More arguments of `VocoderTask`.
    """

    generator: QuantizedAutoencoder
    main_metrics = ("mel_l1", "stoi", "pesq", "codebook_use")
    score_modes = {"codebook_use": "max", "perplexity": "max"}  # noqa: RUF012

    def __init__(
        self,
        generator: QuantizedAutoencoder,
        discriminator: nn.Module,
        mel: MelTransform,
        **options: Any,
    ) -> None:
        if not isinstance(generator, CodecNetwork):
            raise UserError("a codec's generator must subclass lt_tts.networks.CodecNetwork.")
        self.generator_loss_names = generator.loss_names
        super().__init__(generator, discriminator, mel, **options)
        self.score_metrics["codebooks"] = CodebookUse(generator.codebooks, generator.codebook_size)

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        """Build the module that a checkpoint describes, for `load_from_checkpoint`."""
        request.settings(CodecSettings)
        mel = MelTransform(request.base_model.mel_config)
        return build_vocoder_task(cls, request, build_saved_network(request), mel)

    def generate(self, batch: Batch) -> Generated:
        """Pass the batch's crops through the encoder, the quantizer and the decoder."""
        audio, losses = self.generator(batch["audio"], batch.get("codebooks"))
        return Generated(audio, batch["audio"], extras=losses)

    def generator_losses(self, batch: Batch, generated: Generated) -> Losses:
        """Return the network's own losses, and those that compare its audio with the real audio."""
        return {**generated.extras, **(super().generator_losses(batch, generated) or {})}

    def scores(self, batch: Batch) -> Losses:
        """Count the codes of the whole utterances, and score their audio at the highest bitrate."""
        for audio in batch.get("whole", batch["audio"]):
            self.score_metrics["codebooks"].update(self._encode(audio))  # type: ignore[operator]
        return super().scores(batch)

    def resynthesize(self, batch: Batch, index: int) -> Tensor:
        """Encode and decode one whole utterance, (samples,), with all codebooks."""
        real = batch["whole"][index]
        return self._decode(self._encode(real), like=real)

    def sample(self, batch: Batch) -> dict[str, Audio | Heatmaps]:
        """Return each utterance, its audio at the lowest and highest bitrates, and their mels."""
        sample_rate = self.mel.config.sample_rate
        frame_seconds = self.mel.config.hop_length / sample_rate
        media: dict[str, Audio | Heatmaps] = {}
        for name, real in zip(batch["id"], batch["whole"], strict=True):
            codes = self._encode(real)
            signals = {"real": real}
            for count in (self.generator.codebooks, 1):
                signals[f"codebooks_{count}"] = self._decode(codes[:, :count], like=real)
            media |= {f"{name}/{key}": Audio(audio, sample_rate) for key, audio in signals.items()}
            mels = {f"{name}, {key}": self.mel(audio) for key, audio in signals.items()}
            media[f"{name}/spectrogram"] = Heatmaps(mels, "seconds", "mel bin", frame_seconds)
        return media

    def _encode(self, audio: Tensor) -> Tensor:
        padding = -len(audio) % self.generator.hop_length
        with without_autotuning():
            return self.generator.encode(nn.functional.pad(audio, (0, padding))[None])

    def _decode(self, codes: Tensor, like: Tensor) -> Tensor:
        with without_autotuning():
            return self.generator.decode(codes)[0, : len(like)].to(like.dtype)
