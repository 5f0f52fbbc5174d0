"""Mel spectrogram to waveform, with any generator and any discriminators."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.audio import MelTransform
from lt_tts.engine import Audio, GANModule, Generated, Heatmaps, Losses

Batch = Mapping[str, Any]


class VocoderTask(GANModule):
    """Each of `losses` takes (fake, real) and returns the losses in its `loss_names`."""

    def __init__(
        self,
        generator: nn.Module,
        discriminator: nn.Module,
        mel: MelTransform,
        losses: Sequence[Any] = (),
        **engine_options: Any,
    ) -> None:
        self.generator_loss_names = [name for loss in losses for name in loss.loss_names]
        super().__init__(generator, discriminator, **engine_options)
        self.mel = mel
        self.spectral_losses = nn.ModuleList(losses)

    def generate(self, batch: Batch) -> Generated:
        mel = self.mel.without_padding(batch["context"])  # (batch, bins, frames)
        return Generated(fake=self.generator(self.mel.standardized(mel)), real=batch["audio"])

    def generator_losses(self, batch: Batch, generated: Generated) -> Losses:
        results = (loss(generated.fake, generated.real) for loss in self.spectral_losses)
        return {name: values for result in results for name, values in result.items()}

    def scores(self, batch: Batch) -> Losses:
        wholes = batch["whole"]
        if self._trainer and self._trainer.sanity_checking:  # if the longest can be scored, all can
            wholes = [max(wholes, key=len)]
        distances = [(self.mel(self._copy(real)) - self.mel(real)).abs() for real in wholes]
        return {"mel_l1": torch.stack([distance.mean() for distance in distances])}

    def sample(self, batch: Batch) -> dict[str, Audio | Heatmaps]:
        media: dict[str, Audio | Heatmaps] = {}
        rate, hop = self.mel.config.sample_rate, self.mel.config.hop_length
        for name, real in zip(batch["id"], batch["whole"], strict=True):
            signals = {"real": real, "generated": self._copy(real)}
            media |= {f"{name}/{kind}": Audio(audio, rate) for kind, audio in signals.items()}
            mels = {f"{name}, {kind}": self.mel(audio) for kind, audio in signals.items()}
            media[f"{name}/spectrogram"] = Heatmaps(mels, "seconds", "mel bin", hop / rate)
        return media

    def throughput(self, batch: Batch) -> dict[str, float]:
        return {"audio_seconds": batch["audio"].numel() / self.mel.config.sample_rate}

    def _copy(self, real: Tensor) -> Tensor:
        mel = self.mel.standardized(self.mel.covering(real))
        # Uncompiled, since every utterance has a new length.
        return self.generator.forward(mel[None])[0, : len(real)].to(real.dtype)
