"""Mel spectrogram to waveform, with any generator and any discriminators."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn

from lt_tts.audio import MelTransform
from lt_tts.engine import Audio, GANModule, Generated, Heatmaps, Losses, scoring
from lt_tts.losses.spectral import SubBandLoss
from lt_tts.metrics import Wav2VecDistances
from lt_tts.metrics.base import AudioMetric
from lt_tts.metrics.vocoder_scores import OF_SETS
from lt_tts.tasks.restoring import RestorableTask, saved_network
from lt_tts.tasks.spec import TaskRequest

# The keys that lt_tts.tasks.vocoder.data.Crops documents.
Batch = Mapping[str, Any]


class NamedLoss(nn.Module):
    """Gives a name to a loss that takes (fake, real) and returns one tensor."""

    def __init__(self, name: str, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.loss_names, self.loss = [name], loss

    def forward(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        values = self.loss(fake, real)
        by_example = values.reshape(len(values), -1).mean(dim=1) if values.ndim else values
        return {self.loss_names[0]: by_example.expand(len(fake))}


class VocoderTask(RestorableTask, GANModule):
    """Trains a generator to turn mels into audio.

    Args:
        generator: (batch, bins, frames) to (batch, frames * hop).
        discriminator: Takes audio (batch, samples) and its mels.
        mel: Computes the generator's input.
        losses: Each takes (fake, real), and returns a dict with the keys in its `loss_names`.
        scores: Computed in validation, on the batch's `whole` utterances.
        distances: Scores of the whole validation set.
    """

    main_figures = ("mel_l1", "stoi", "pesq", "pitch_error")

    def __init__(
        self,
        generator: nn.Module,
        discriminator: nn.Module,
        mel: MelTransform,
        losses: Sequence[Any] = (),
        scores: Mapping[str, AudioMetric] | None = None,
        distances: Wav2VecDistances | None = None,
        **engine_options: Any,
    ) -> None:
        self.generator_loss_names = [name for loss in losses for name in loss.loss_names]
        super().__init__(generator, discriminator, **engine_options)
        self.mel = mel
        self.spectral_losses, self.metrics = nn.ModuleList(losses), nn.ModuleDict(scores)
        if distances is not None:
            self.score_metrics["distances"] = distances
        self._needs_bands = any(isinstance(loss, SubBandLoss) for loss in losses)

    @classmethod
    def _rebuild(cls, request: TaskRequest) -> Self:
        from lt_tts.tasks.vocoder.builder import build_task  # it imports this file

        info = request.base_model
        transform = MelTransform(info.mel_config, info.mel_statistics)
        return build_task(cls, request, saved_network(request), transform)

    def generate(self, batch: Batch) -> Generated:
        if "mel" in batch:
            mel = batch["mel"]
        elif "context" in batch:
            mel = self.mel.without_padding(batch["context"])
        else:
            frames = batch["audio"].shape[1] // self.mel.config.hop_length
            mel = self.mel(batch["audio"])[..., :frames]
        mel = self.mel.standardized(mel)  # (batch, bins, frames)
        if not self._needs_bands:
            return Generated(self.generator(mel), batch["audio"], mel)
        fake, bands = self.generator(mel, with_bands=True)
        return Generated(fake, batch["audio"], mel, {"bands": bands})

    def generator_losses(self, batch: Batch, generated: Generated) -> Losses:
        losses: dict[str, Tensor] = {}
        for loss in self.spectral_losses:
            fake = generated.extras["bands"] if isinstance(loss, SubBandLoss) else generated.fake
            losses |= loss(fake, generated.real)
        return losses

    def scores(self, batch: Batch) -> Losses:
        if "whole" not in batch:
            batch = {**batch, "whole": batch["audio"]}
        places: Sequence[int] = range(len(batch["whole"]))
        metrics: list[tuple[str, Any]] = list(self.metrics.items())
        if self._trainer and self._trainer.sanity_checking:  # if the longest can be scored, all can
            places, metrics = [max(places, key=lambda at: len(batch["whole"][at]))], metrics[:1]
        fakes, reals = (
            [self._copy(batch, at) for at in places],
            [batch["whole"][at] for at in places],
        )
        for distances in self.score_metrics.values():
            distances.update(fakes, reals)  # type: ignore[operator]
        tallies = {name: torch.zeros(2, dtype=torch.float64) for name, _ in metrics}
        for fake, real in zip(
            fakes, reals, strict=True
        ):  # in turn, so that its pitch is remembered
            for name, metric in metrics:
                tallies[name] += torch.tensor(metric.tally([fake], [real]), dtype=torch.float64)
        return {name: (total.float(), float(count)) for name, (total, count) in tallies.items()}

    def higher_is_better(self, name: str) -> bool | None:
        if name in self.metrics:
            return scoring.higher_is_better(self.metrics, name)
        return False if name in OF_SETS else super().higher_is_better(name)

    def sample(self, batch: Batch) -> dict[str, Audio | Heatmaps]:
        media: dict[str, Audio | Heatmaps] = {}
        rate, hop = self.mel.config.sample_rate, self.mel.config.hop_length
        for place, name in enumerate(batch["id"]):
            signals = {"real": batch["whole"][place], "generated": self._copy(batch, place)}
            media |= {f"{name}/{kind}": Audio(audio, rate) for kind, audio in signals.items()}
            mels = {f"{name}, {kind}": self.mel(audio) for kind, audio in signals.items()}
            if "whole_mel" in batch:
                mels[f"{name}, the voice's mels"] = batch["whole_mel"][place]
            media[f"{name}/spectrogram"] = Heatmaps(mels, "seconds", "mel bin", hop / rate)
        return media

    def throughput(self, batch: Batch) -> dict[str, float]:
        return {"audio_seconds": batch["audio"].numel() / self.mel.config.sample_rate}

    def _copy(self, batch: Batch, place: int) -> Tensor:
        real = batch["whole"][place]
        mel = batch["whole_mel"][place] if "whole_mel" in batch else self.mel.covering(real)
        # Neither compiled nor tuned, since every utterance has a new length.
        with _without_autotuning():
            made = self.generator.forward(self.mel.standardized(mel)[None])
        return made[0, : len(real)].to(real.dtype)


@contextmanager
def _without_autotuning() -> Iterator[None]:
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
