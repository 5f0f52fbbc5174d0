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
        """Return the cross entropy per token of the transcripts, with their end tokens."""
        is_target = batch["is_target"][:, 1:]
        logits, encoded = self.network(batch["features"], batch["tokens"][:, :-1])
        if not self.training:
            self._last_encoding = (batch, encoded)  # `scores` follows, and the encoder is slow.
        log_probs = _score_targets(at_least_float32(logits), batch, self.network.vocabulary.end)
        return {"tokens": (-log_probs.where(is_target, 0).sum(), is_target.sum())}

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


def _score_targets(logits: Tensor, batch: Batch, end_token: int) -> Tensor:
    """Return the log probability of each next token, (batch, tokens), in any valid formatting.

    A token's capitalized form counts as right. Free tokens, which are punctuation, are left out of
    the softmax. Where the text ends they count as right instead, or else the end token would learn
    to displace the period.
    """
    targets = torch.stack([batch["tokens"], batch["capitalized"]], dim=-1)[:, 1:]
    written, capitalized = logits.gather(-1, targets).unbind(-1)
    has_two_forms = targets[..., 0] != targets[..., 1]
    right = torch.where(has_two_forms, torch.logaddexp(written, capitalized), written)

    is_free = batch["is_free"][:, None]
    impossible = torch.finfo(logits.dtype).min  # With -inf, an empty set would give NaN gradients.
    free = logits.masked_fill(~is_free, impossible).logsumexp(-1)
    others = logits.masked_fill(is_free, impossible).logsumexp(-1)
    at_end = torch.logaddexp(right, free) - torch.logaddexp(others, free)
    is_text = targets[..., 0] < end_token  # The timestamps come after the end token.
    return torch.where(is_text, right - others, at_end)
