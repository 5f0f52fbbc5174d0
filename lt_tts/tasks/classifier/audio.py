"""A classifier of recordings, from their mels."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from torch import Tensor, nn

from lt_tts.audio.augment import SpecAugment
from lt_tts.audio.mel_config import MelConfig
from lt_tts.tasks.classifier.criteria import loss_and_metrics
from lt_tts.tasks.classifier.module import ClassifierTask
from lt_tts.tasks.recognition import build_augment
from lt_tts.tasks.restoring import RestorableTask, saved_network
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.throughput import frames_and_seconds


class AudioClassifierTask(RestorableTask, ClassifierTask):
    def __init__(
        self,
        network: nn.Module,
        classes: Sequence[str],
        mel: MelConfig,
        augment: SpecAugment,
        score_every_n_steps: int | None,
        **options: Any,
    ) -> None:
        super().__init__(network, classes, **options)
        self._mel, self._augment, self.score_every_n_steps = mel, augment, score_every_n_steps

    @classmethod
    def _rebuild(cls, request: TaskRequest) -> Self:
        info = request.base_model
        return request.module(
            cls,
            network=saved_network(request),
            classes=info.classes,
            mel=info.mel_config,
            augment=build_augment(request),
            **loss_and_metrics(request.model, len(info.classes)),
        )

    def logits(self, batch: Mapping[str, Any]) -> Tensor:
        mel, frames = batch["mel"], batch["frames"]
        if self.training:
            mel, frames = self._augment(mel, frames, self._mel)
        return self.network(mel, frames)

    def throughput(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        return frames_and_seconds(batch["frames"], self._mel)
