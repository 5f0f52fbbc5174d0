"""Text to mel spectrogram, with any acoustic network."""

import logging
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor

from lt_tts.artifacts.registry import import_object
from lt_tts.audio import MelTransform
from lt_tts.audio.griffin_lim import griffin_lim
from lt_tts.engine import Audio, Heatmaps, Losses, Seq2SeqModule
from lt_tts.engine.media import Media
from lt_tts.networks.acoustic import AcousticNetwork, Batch, Reconstruction
from lt_tts.networks.parallel import hard_alignment
from lt_tts.tasks.restoring import RestorableTask, saved_network
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.speech_scores import SCORE_MODES, SpeechScores
from lt_tts.tasks.throughput import frames_and_seconds

log = logging.getLogger(__name__)


class VoiceTask(RestorableTask, Seq2SeqModule):
    """Trains `network` on the errors that its `forward` returns. `mel` is used for samples."""

    network: AcousticNetwork
    score_modes = SCORE_MODES
    speech_scores: SpeechScores | None = None

    def __init__(self, network: AcousticNetwork, mel: MelTransform, **engine_options: Any) -> None:
        self.loss_names = network.error_names
        super().__init__(network, **engine_options)
        self.mel = mel

    @classmethod
    def _rebuild(cls, request: TaskRequest) -> Self:
        network = saved_network(request)
        task = task_class_of(network) if cls is VoiceTask else cls
        mel = MelTransform(request.base_model.mel_config)
        return request.module(task, network=network, mel=mel)

    def losses(self, batch: Batch) -> Losses:
        errors = self._reconstruct(batch).errors
        return {
            name: (error.masked_fill(~counted, 0).sum(), counted.sum())
            for name, (error, counted) in errors.items()
        }

    def _reconstruct(self, batch: Batch) -> Reconstruction:
        return self.network(batch)

    def scores(self, batch: Batch) -> Losses:
        def speak(example: Batch) -> Tensor:
            speech = self.network.synthesize(
                example, torch.default_generator, **self.network.controls
            )
            return griffin_lim(speech.mel.T, self.mel)

        return self.speech_scores(self, batch, speak) if self.speech_scores else {}

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return frames_and_seconds(batch["frames"], self.mel.config)

    def sample(self, batch: Mapping[str, Batch]) -> dict[str, Media]:
        """`batch` holds batches of one by name: recordings, and sentences that have none."""
        return {
            f"{name}/{kind}": media
            for name, example in batch.items()
            for kind, media in self._show(name, example).items()
        }

    def _show(self, name: str, example: Batch) -> dict[str, Media]:
        config = self.mel.config
        media: dict[str, Media] = {}
        mels: dict[str, Tensor] = {}
        alignments: dict[str, Tensor] = {}
        if "mel" in example:
            given = self.network.forward(example)  # uncompiled, for a shape that never recurs
            mels = {"real": example["mel"][0], "predicted, given the recording": given.mel[0]}
            alignments["found in the recording"] = hard_alignment(given.durations[0])
            if given.attention is not None:
                alignments["attention, given the recording"] = given.attention[0]
            media["real"] = Audio(example["audio"], config.sample_rate)
        speech = self.network.synthesize(example, torch.default_generator, **self.network.controls)
        if speech.fault:
            log.info("step %d: reading %s, the voice %s.", self.global_step, name, speech.fault)
        mels["from the text alone"], alignments["from the text alone"] = (
            speech.mel,
            speech.alignment,
        )
        media["generated"] = Audio(griffin_lim(speech.mel.T, self.mel), config.sample_rate)
        for kind, panels, rows in (
            ("spectrogram", mels, "mel bin"),
            ("alignment", alignments, "symbol"),
        ):
            titled = {f"{name}, {title}": values.T for title, values in panels.items()}
            names = example.get("names", ()) if kind == "alignment" else ()
            seconds = config.hop_length / config.sample_rate
            media[kind] = Heatmaps(titled, "seconds", rows, seconds, names)
        return media


def task_class_of(network: AcousticNetwork) -> Any:
    """Return the Lightning module class that trains `network` by default."""
    if network.task_class is None:
        return VoiceTask
    return import_object(f"{type(network).__name__}.task_class", network.task_class)
