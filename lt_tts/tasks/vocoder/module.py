"""The Lightning module that trains any generator against any discriminators as a vocoder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn

from lt_tts.audio import MelTransform
from lt_tts.engine import Audio, GANModule, Generated, Heatmaps, Losses, report
from lt_tts.losses.spectral import SubBandLoss
from lt_tts.metrics import Wav2VecDistances
from lt_tts.metrics.vocoder_scores import DISTRIBUTION_METRICS, AudioMetric
from lt_tts.tasks.base import RestorableTask, build_saved_network
from lt_tts.tasks.spec import TaskRequest

# `lt_tts.tasks.vocoder.data.CropDataset` describes the keys.
Batch = Mapping[str, Any]


class NamedLoss(nn.Module):
    """Adapts a plain loss function to what `VocoderTask` expects of its `losses`.

    Args:
        name: The name under which the loss is weighted and logged.
        loss: Maps generated and real audio, each (batch, samples), to a scalar or to a tensor
            whose first axis is the batch.
    """

    def __init__(self, name: str, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.loss_names = [name]
        self.loss = loss

    def forward(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Return the loss by its name, with one value for each example."""
        values = self.loss(fake, real)
        if values.ndim:
            values = values.reshape(len(values), -1).mean(dim=1)
        return {self.loss_names[0]: values.expand(len(fake))}


class VocoderTask(RestorableTask, GANModule):
    """Trains a generator to turn mels into audio.

    A batch needs only `audio`, (batch, samples).

    Args:
        generator: Maps mels, (batch, bins, frames), to audio, (batch, frames * hop).
        discriminator: Takes audio, (batch, samples), and its mels, (batch, bins, frames).
        mel: Computes the generator's input.
        losses: Each takes generated and real audio, and returns a dict with the keys in its
            `loss_names`.
        scores: Metrics that validation computes on the batch's `whole` utterances.
        distances: Metrics that compare the whole validation set with its resynthesis.
        engine_options: More arguments of `GANModule`.
    """

    main_metrics = ("mel_l1", "stoi", "pesq", "pitch_error")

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
        loss_names = list(self.generator_loss_names)
        for loss in losses:
            loss_names += loss.loss_names
        self.generator_loss_names = loss_names
        super().__init__(generator, discriminator, **engine_options)
        self.mel = mel
        self.spectral_losses = nn.ModuleList(losses)
        self.metrics = nn.ModuleDict(scores)
        if distances is not None:
            self.score_metrics["distances"] = distances
        self._needs_bands = any(isinstance(loss, SubBandLoss) for loss in losses)
        self._last_input_mel: tuple[Tensor, tuple[int, int], Tensor] | None = None

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        from lt_tts.tasks.vocoder.setup import build_vocoder_task  # That module imports this one.

        info = request.base_model
        transform = MelTransform(info.mel_config, info.mel_statistics)
        return build_vocoder_task(cls, request, build_saved_network(request), transform)

    def generate(self, batch: Batch) -> Generated:
        """Generate audio, (batch, samples), from the mels of the batch's crops."""
        mel = self._input_mel(batch)
        if not self._needs_bands:
            return Generated(self.generator(mel), batch["audio"], mel)
        fake, bands = self.generator(mel, with_bands=True)
        return Generated(fake, batch["audio"], mel, {"bands": bands})

    def _input_mel(self, batch: Batch) -> Tensor:
        """Return the generator's input, (batch, bins, frames).

        A step may generate twice from one batch. Both calls get the same tensor, which is how the
        engine knows on a GPU that the discriminator's pass over the real audio can be reused.
        """
        key = next(key for key in ("mel", "context", "audio") if key in batch)
        source = batch[key]
        is_cacheable = self.training and not source.is_inference() and not source.requires_grad
        if is_cacheable and self._last_input_mel:
            last_source, last_version, last_mel = self._last_input_mel
            if last_source is source and last_version == (source._version, last_mel._version):
                return last_mel

        if key == "mel":
            mel = source
        elif key == "context":
            mel = self.mel.without_padding(source)
        else:
            mel = self.mel(source)[..., : source.shape[1] // self.mel.config.hop_length]
        mel = self.mel.standardized(mel)
        self._last_input_mel = None
        if is_cacheable and not mel.is_inference():
            self._last_input_mel = (source, (source._version, mel._version), mel)
        return mel

    def generator_losses(self, batch: Batch, generated: Generated) -> Losses:
        """Return the losses that compare the generated audio with the real audio."""
        losses: dict[str, Tensor] = {}
        for loss in self.spectral_losses:
            fake = generated.extras["bands"] if isinstance(loss, SubBandLoss) else generated.fake
            losses |= loss(fake, generated.real)
        return losses

    def scores(self, batch: Batch) -> Losses:
        """Resynthesize the batch's whole utterances, and return each metric's sum and count."""
        if "whole" not in batch:
            batch = {**batch, "whole": batch["audio"]}
        indices: Sequence[int] = range(len(batch["whole"]))
        metrics: list[tuple[str, Any]] = list(self.metrics.items())
        if self._trainer and self._trainer.sanity_checking:
            # If the longest utterance can be scored, then all of them can.
            indices = [max(indices, key=lambda index: len(batch["whole"][index]))]
            metrics = metrics[:1]
        fakes = [self.resynthesize(batch, index) for index in indices]
        reals = [batch["whole"][index] for index in indices]

        if "distances" in self.score_metrics:
            self.score_metrics["distances"].update(fakes, reals)  # type: ignore[operator]
        totals = {name: torch.zeros(2, dtype=torch.float64) for name, _ in metrics}
        # One utterance at a time, so that the metrics can share its cached pitch.
        for fake, real in zip(fakes, reals, strict=True):
            for name, metric in metrics:
                totals[name] += torch.tensor(metric.tally([fake], [real]), dtype=torch.float64)
        return {name: (total.float(), float(count)) for name, (total, count) in totals.items()}

    def higher_is_better(self, name: str) -> bool | None:
        """Return whether a higher value of the metric `name` is better, or None if unknown."""
        if name in self.metrics:
            return report.higher_is_better(self.metrics, name)
        if name in DISTRIBUTION_METRICS:
            return False
        return super().higher_is_better(name)

    def sample(self, batch: Batch) -> dict[str, Audio | Heatmaps]:
        """Return each utterance's real and generated audio, and a picture of their mels."""
        sample_rate = self.mel.config.sample_rate
        frame_seconds = self.mel.config.hop_length / sample_rate
        media: dict[str, Audio | Heatmaps] = {}
        for index, name in enumerate(batch["id"]):
            signals = {"real": batch["whole"][index], "generated": self.resynthesize(batch, index)}
            mels = {}
            for kind, audio in signals.items():
                media[f"{name}/{kind}"] = Audio(audio, sample_rate)
                mels[f"{name}, {kind}"] = self.mel(audio)
            if "whole_mel" in batch:
                mels[f"{name}, the voice's mels"] = batch["whole_mel"][index]
            media[f"{name}/spectrogram"] = Heatmaps(mels, "seconds", "mel bin", frame_seconds)
        return media

    def throughput(self, batch: Batch) -> dict[str, float]:
        """Return the seconds of audio in a batch."""
        return {"audio_seconds": batch["audio"].numel() / self.mel.config.sample_rate}

    def resynthesize(self, batch: Batch, index: int) -> Tensor:
        """Generate one whole utterance, (samples,), from its mels."""
        real = batch["whole"][index]
        mel = batch["whole_mel"][index] if "whole_mel" in batch else self.mel.covering(real)
        # Every utterance has a new length, so this skips autotuning, and calls `forward` directly
        # to skip any compiled version.
        with without_autotuning():
            audio = self.generator.forward(self.mel.standardized(mel)[None])
        return audio[0, : len(real)].to(real.dtype)


@contextmanager
def without_autotuning() -> Iterator[None]:
    """Keep cuDNN from timing its kernels, which it would do again for every new length."""
    was_enabled = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = was_enabled
