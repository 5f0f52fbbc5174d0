"""The Lightning module that fine-tunes Whisper."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor
from torchmetrics.text import CharErrorRate, WordErrorRate

from lt_tts.engine import Losses, Seq2SeqModule, Table
from lt_tts.engine.terms import at_least_float32
from lt_tts.models.whisper.network import WhisperNetwork
from lt_tts.settings import Number, PositiveInt, Settings
from lt_tts.tasks.base import RestorableTask, build_saved_network
from lt_tts.tasks.spec import TaskRequest

#: A batch of `WhisperExamples`.
Batch = Mapping[str, Any]

_Share = Annotated[Number, Field(ge=0, le=1)]
_LORA_LEARNING_RATE = 5e-4
_FULL_LEARNING_RATE = 1e-5


class WhisperSettings(Settings):
    """The keys of `model` that conf/model/whisper.yaml describes."""

    beam: PositiveInt = 1
    join_share: _Share = 0.5
    timestamp_share: _Share = 0.2


class WhisperTask(RestorableTask, Seq2SeqModule):
    """Trains Whisper to predict each token of a transcript, and validates by decoding.

    Args:
        network: The network to train.
        beam: The beam width for the error rates and the samples. With 1, the search is greedy.
        engine_options: The other arguments of `Seq2SeqModule`.
    """

    network: WhisperNetwork
    loss_names = ("tokens",)
    main_metrics = ("wer", "cer", "loss")

    def __init__(self, network: WhisperNetwork, beam: int = 1, **engine_options: Any) -> None:
        super().__init__(network, **engine_options)
        self._beam = beam
        self._last_encoding: tuple[Batch, Tensor] | None = None
        self.score_metrics.update({"wer": WordErrorRate(), "cer": CharErrorRate()})

    @classmethod
    def build(cls, request: TaskRequest, network: WhisperNetwork) -> Self:
        """Build the module around `network`, with the learning rate that suits it by default."""
        settings = request.settings(WhisperSettings)
        optimizer = dict(request.model["optimizer"])
        if optimizer.get("lr") is None:
            has_adapters = network.peft_model is not None
            optimizer["lr"] = _LORA_LEARNING_RATE if has_adapters else _FULL_LEARNING_RATE
        request = replace(request, model={**request.model, "optimizer": optimizer})
        return request.module(cls, network=network, beam=settings.beam)

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        return cls.build(request, build_saved_network(request))

    def losses(self, batch: Batch) -> Losses:
        """Return the cross entropy per token of the transcripts, with their end tokens.

        For a transcript without punctuation, the probabilities are those among the other tokens.
        For one without case, a token's probability includes that of its capitalized form.
        """
        tokens = batch["tokens"]
        is_target = batch["is_target"][:, 1:]
        logits, encoded = self.network(batch["features"], tokens[:, :-1])
        if not self.training:
            self._last_encoding = (batch, encoded)  # `scores` follows, and the encoder is slow.

        logits = at_least_float32(logits).masked_fill(batch["is_free"][:, None], -torch.inf)
        targets = torch.stack([tokens, batch["capitalized"]], dim=-1)[:, 1:]
        # Padding is the token 0, which is a punctuation mark and so may have been masked.
        targets = targets.where(is_target[..., None], self.network.vocabulary.end)
        written, capitalized = logits.log_softmax(-1).gather(-1, targets).unbind(-1)
        has_two_forms = targets[..., 0] != targets[..., 1]
        log_probs = torch.where(has_two_forms, torch.logaddexp(written, capitalized), written)
        return {"tokens": (-(log_probs * is_target).sum(), is_target.sum())}

    def scores(self, batch: Batch) -> Losses:
        """Update the word and character error rates, which ignore case and punctuation."""
        normalize = self.network.normalize
        predictions = list(map(normalize, self._transcribe(batch), batch["language"]))
        references = list(map(normalize, batch["text"], batch["language"]))
        for metric in self.score_metrics.values():
            metric.update(predictions, references)  # type: ignore[operator]
        return None

    def sample(self, batch: Batch) -> dict[str, Table]:
        """Return a table with each utterance's reference and predicted transcript."""
        rows = zip(batch["id"], batch["text"], self._transcribe(batch), strict=True)
        return {"transcripts": Table(["id", "said", "heard"], list(rows))}

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return {"audio_seconds": batch["seconds"].sum()}

    def _transcribe(self, batch: Batch) -> list[str]:
        last = self._last_encoding
        self._last_encoding = None
        encoded = last[1] if last and last[0] is batch else self.network.encode(batch["features"])
        seconds = batch["seconds"].tolist()
        return self.network.decode(encoded, batch["language"], seconds, self._beam)
