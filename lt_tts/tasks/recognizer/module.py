"""The Lightning module that trains a transducer to transcribe mel spectrograms."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.text import CharErrorRate, WordErrorRate

from lt_tts.audio.augment import SpecAugment
from lt_tts.audio.mel_config import MelConfig
from lt_tts.engine import Losses, Seq2SeqModule, Table
from lt_tts.engine.terms import at_least_float32
from lt_tts.losses import transducer_loss
from lt_tts.networks.recognition import BLANK, TransducerNetwork
from lt_tts.settings import NonNegativeInt, PositiveInt, Settings
from lt_tts.tasks.base import RestorableTask, build_saved_network, count_frames_and_seconds
from lt_tts.tasks.recognition import build_augment
from lt_tts.tasks.spec import TaskRequest
from lt_tts.text.alphabet import Alphabet

#: A batch of `RecognitionData`, with the entries of `TranscriptTargets`.
Batch = Mapping[str, Any]


class RecognizerSettings(Settings):
    """The keys of `model` that are passed to `RecognizerTask`, which describes them."""

    beam: PositiveInt = 1
    score_every_n_steps: NonNegativeInt | None = None


class RecognizerTask(RestorableTask, Seq2SeqModule):
    """Trains a transducer with the RNN-T loss and, if the network has a CTC layer, a CTC loss.

    A batch holds `mel`, of shape (batch, frames, bins), `labels`, of shape (batch, labels), their
    lengths in `frames` and `label_lengths`, and the transcripts in `text`.

    Args:
        network: The network to train.
        mel: The settings of the mels.
        alphabet: Converts labels to text, for the error rates.
        augment: Augments the mels in training.
        beam: The beam width for the error rates and the samples. With 1, the search is greedy.
        score_every_n_steps: How often to log the error rates of a training step. None is never.
        loss_weights: The weights of the `transducer` and `ctc` losses.
        engine_options: The other arguments of `Seq2SeqModule`.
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
        weights = dict(loss_weights or {})
        if network.ctc is None:
            self.loss_names = ["transducer"]
            weights.pop("ctc", None)
        else:
            self.loss_names = ["transducer", "ctc"]
        super().__init__(network, loss_weights=weights, **engine_options)
        self._mel = mel
        self._alphabet = alphabet
        self._augment = augment
        self._beam = beam
        self.score_every_n_steps = score_every_n_steps
        self.score_metrics.update({"wer": WordErrorRate(), "cer": CharErrorRate()})

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        settings = request.settings(RecognizerSettings)
        return request.module(
            cls,
            network=build_saved_network(request),
            mel=request.base_model.mel_config,
            alphabet=Alphabet.from_header(request.base_model.text),
            augment=build_augment(request),
            **settings.model_dump(exclude_unset=True),
        )

    def losses(self, batch: Batch) -> Losses:
        """Return the losses per symbol, counting each utterance's final blank as a symbol."""
        mel = batch["mel"]
        frames = batch["frames"]
        labels = batch["labels"]
        lengths = batch["label_lengths"]
        if self.training and self._augment:
            mel, frames = self._augment(mel, frames, self._mel)

        logits, encoded, steps = self.network(mel, frames, labels)
        losses = {"transducer": transducer_loss(logits, labels, steps, lengths, BLANK)}
        if self.network.ctc is not None:
            losses["ctc"] = _ctc_loss(self.network.ctc(encoded), labels, steps, lengths)
        return {name: (loss.sum(), (lengths + 1).sum()) for name, loss in losses.items()}

    def scores(self, batch: Batch) -> Losses:
        """Update the word and character error rates in `score_metrics`."""
        predictions = self._transcribe(batch)
        for metric in self.score_metrics.values():
            metric.update(predictions, batch["text"])  # type: ignore[operator]
        return None

    def sample(self, batch: Batch) -> dict[str, Table]:
        """Return a table with each utterance's reference and predicted transcript."""
        rows = zip(batch["id"], batch["text"], self._transcribe(batch), strict=True)
        return {"transcripts": Table(["id", "said", "heard"], list(rows))}

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return count_frames_and_seconds(batch["frames"], self._mel)

    def _transcribe(self, batch: Batch) -> list[str]:
        encoded, steps = self.network.encode(batch["mel"], batch["frames"])
        texts = []
        for utterance, length in zip(encoded, steps.tolist(), strict=True):
            search = self.network.create_search(self._beam)
            search.advance(utterance[:length])
            texts.append(self._alphabet.decode(search.best))
        return texts


def _ctc_loss(logits: Tensor, labels: Tensor, steps: Tensor, lengths: Tensor) -> Tensor:
    """Compute each utterance's CTC loss, given logits of shape (batch, steps, symbols).

    The loss is 0 for an utterance with more symbols than steps. Only the transducer learns from it.
    """
    log_probs = at_least_float32(logits).log_softmax(-1).transpose(0, 1)
    # MPS has no CTC loss, and the backward pass of CUDA's is not deterministic.
    if logits.is_mps or torch.are_deterministic_algorithms_enabled():
        log_probs = log_probs.cpu()
        labels = labels.cpu()
        steps = steps.cpu()
        lengths = lengths.cpu()
    losses = functional.ctc_loss(
        log_probs, labels, steps, lengths, BLANK, reduction="none", zero_infinity=True
    )
    return losses.to(logits.device)
