"""Mel spectrogram to text, with a transducer."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor
from torchmetrics.text import CharErrorRate, WordErrorRate

from lt_tts.audio.augment import SpecAugment
from lt_tts.audio.mel_config import MelConfig
from lt_tts.engine import Losses, Seq2SeqModule, Table
from lt_tts.engine.terms import at_least_float32
from lt_tts.errors import require_whole
from lt_tts.losses import transducer_loss
from lt_tts.networks.recognition import BLANK, TransducerNetwork
from lt_tts.tasks.recognition import build_augment
from lt_tts.tasks.restoring import RestorableTask, saved_network
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.throughput import frames_and_seconds
from lt_tts.text.alphabet import Alphabet

# The keys that MelExamples and TranscriptTargets document, in lt_tts.data.
Batch = Mapping[str, Any]


class RecognizerTask(RestorableTask, Seq2SeqModule):
    """Trains a transducer on `mel` (batch, frames, bins) and `labels` (batch, labels).

    Args:
        alphabet: Turns labels into text, for the error rates.
        beam: The width of the search in validation; 1 is greedy.
    """

    network: TransducerNetwork

    def __init__(
        self,
        network: TransducerNetwork,
        mel: MelConfig,
        alphabet: Alphabet,
        augment: SpecAugment | None = None,
        beam: int = 1,
        score_every_n_steps: int | None = None,
        loss_weights: Mapping[str, float] | None = None,
        **engine_options: Any,
    ) -> None:
        require_whole("beam", beam)
        self.loss_names, weights = ["transducer", "ctc"], dict(loss_weights or {})
        if network.ctc is None:
            self.loss_names.remove("ctc")
            weights.pop("ctc", None)
        super().__init__(network, loss_weights=weights, **engine_options)
        self._mel, self._alphabet, self._augment, self._beam = mel, alphabet, augment, beam
        self.score_every_n_steps = score_every_n_steps
        self.score_metrics.update({"wer": WordErrorRate(), "cer": CharErrorRate()})

    @classmethod
    def _rebuild(cls, request: TaskRequest) -> Self:
        return request.module(
            cls,
            network=saved_network(request),
            mel=request.base_model.mel_config,
            alphabet=Alphabet.from_header(request.base_model.text),
            augment=build_augment(request),
        )

    def losses(self, batch: Batch) -> Losses:
        """Each is per symbol, the final blank included."""
        mel, frames = batch["mel"], batch["frames"]
        labels, lengths = batch["labels"], batch["label_lengths"]
        if self.training and self._augment:
            mel, frames = self._augment(mel, frames, self._mel)
        logits, encoded, steps = self.network(mel, frames, labels)
        losses = {"transducer": transducer_loss(logits, labels, steps, lengths, BLANK)}
        if self.network.ctc is not None:
            losses["ctc"] = _ctc_loss(self.network.ctc(encoded), labels, steps, lengths)
        return {name: (loss.sum(), (lengths + 1).sum()) for name, loss in losses.items()}

    def scores(self, batch: Batch) -> Losses:
        heard = self._transcribe(batch)
        for metric in self.score_metrics.values():
            metric.update(heard, batch["text"])  # type: ignore[operator]
        return None

    def sample(self, batch: Batch) -> dict[str, Table]:
        rows = zip(batch["id"], batch["text"], self._transcribe(batch), strict=True)
        return {"transcripts": Table(["id", "said", "heard"], list(rows))}

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return frames_and_seconds(batch["frames"], self._mel)

    def _transcribe(self, batch: Batch) -> list[str]:
        encoded, steps = self.network.encode(batch["mel"], batch["frames"])
        texts = []
        for utterance, length in zip(encoded, steps.tolist(), strict=True):
            search = self.network.create_search(self._beam)
            search.advance(utterance[:length])
            texts.append(self._alphabet.decode(search.best))
        return texts


def _ctc_loss(logits: Tensor, labels: Tensor, steps: Tensor, lengths: Tensor) -> Tensor:
    """0 for speech with more symbols than steps, which the transducer alone can learn from."""
    chances = at_least_float32(logits).log_softmax(-1).transpose(0, 1)
    inputs = [chances, labels, steps, lengths]
    # MPS has no such loss, and CUDA's backward is not deterministic.
    if logits.is_mps or torch.are_deterministic_algorithms_enabled():
        inputs = [each.cpu() for each in inputs]
    chances, labels, steps, lengths = inputs
    losses = torch.nn.functional.ctc_loss(
        chances, labels, steps, lengths, BLANK, reduction="none", zero_infinity=True
    )
    return losses.to(logits.device)
