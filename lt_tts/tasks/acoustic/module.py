"""The Lightning module that trains any text-to-mel network, and the plots that voices log."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from lt_tts.artifacts.registry import import_object
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.griffin_lim import griffin_lim
from lt_tts.engine import Audio, Heatmaps, Losses, Seq2SeqModule
from lt_tts.engine.media import Media
from lt_tts.engine.module import EngineModule
from lt_tts.networks.acoustic import AcousticNetwork, Batch, Reconstruction
from lt_tts.networks.voice import Speech, VoiceNetwork
from lt_tts.nn.aligner import hard_alignment
from lt_tts.settings import Settings
from lt_tts.tasks.base import RestorableTask, build_saved_network, count_frames_and_seconds
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.speech_scores import SCORE_MODES, SpeechScores

log = logging.getLogger(__name__)


class VoiceTask(RestorableTask, Seq2SeqModule):
    """Trains a text-to-mel network on the errors that its `forward` returns.

    It takes the batches of `VoiceData`, whose `symbols` have the shape (batch, symbols) and whose
    `mel` has the shape (batch, frames, bins).

    Args:
        network: The network to train.
        mel: The transform that computed the mels. Griffin-Lim inverts it for samples and scores.
        engine_options: The arguments of `Seq2SeqModule`.
    """

    #: Declares the keys of `model` that a subclass adds to its constructor, to have them validated.
    settings_class: type[Settings] = Settings

    network: AcousticNetwork
    score_modes = SCORE_MODES
    speech_scores: SpeechScores | None = None

    def __init__(self, network: AcousticNetwork, mel: MelTransform, **engine_options: Any) -> None:
        self.loss_names = network.error_names
        super().__init__(network, **engine_options)
        self.mel = mel

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        network = build_saved_network(request)
        task_class = find_task_class(type(network)) if cls is VoiceTask else cls
        options = request.settings(task_class.settings_class).model_dump(exclude_unset=True)
        mel = MelTransform(request.base_model.mel_config)
        return request.module(task_class, network=network, mel=mel, **options)

    def losses(self, batch: Batch) -> Losses:
        losses = {}
        for name, (error, mask) in self._reconstruct(batch).errors.items():
            losses[name] = (error.masked_fill(~mask, 0).sum(), mask.sum())
        return losses

    def _reconstruct(self, batch: Batch) -> Reconstruction:
        """Run the teacher-forced pass of `losses`. A subclass may override this to keep it."""
        return self.network(batch)

    def scores(self, batch: Batch) -> Losses:
        if not self.speech_scores:
            return {}

        def speak(example: Batch) -> Tensor:
            speech = synthesize_with_defaults(self.network, example)
            return griffin_lim(speech.mel.T, self.mel)

        return self.speech_scores(self, batch, speak)

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return count_frames_and_seconds(batch["frames"], self.mel.config)

    def sample(self, batch: Mapping[str, Batch]) -> dict[str, Media]:
        """Return audio and plots for each named batch of one, as from `VoiceData.named_samples`."""
        media: dict[str, Media] = {}
        for name, example in batch.items():
            media |= self._sample_example(name, example)
        return media

    def _sample_example(self, name: str, example: Batch) -> dict[str, Media]:
        config = self.mel.config
        media: dict[str, Media] = {}
        mels = {}
        alignments = {}
        if "mel" in example:
            # Calling `forward` directly avoids compiling the network for a shape that never recurs.
            output = self.network.forward(example)
            mels["real"] = example["mel"][0]
            mels["predicted, given the recording"] = output.mel[0]
            alignments["found in the recording"] = hard_alignment(output.durations[0])
            if output.attention is not None:
                alignments["attention, given the recording"] = output.attention[0]
            media[f"{name}/real"] = Audio(example["audio"], config.sample_rate)

        speech = synthesize_with_defaults(self.network, example)
        if speech.fault:
            log.info("step %d: reading %s, the voice %s.", self.global_step, name, speech.fault)
        mels["from the text alone"] = speech.mel
        alignments["from the text alone"] = speech.alignment
        media[f"{name}/generated"] = Audio(griffin_lim(speech.mel.T, self.mel), config.sample_rate)
        return media | build_heatmaps(name, mels, alignments, example.get("names", ()), config)


def find_task_class(network_class: type) -> Any:
    """Return the Lightning module class that trains a network of this class by default."""
    import_path = getattr(network_class, "task_class", None)
    if import_path is None:
        return VoiceTask
    return import_object(f"{network_class.__name__}.task_class", import_path)


def synthesize_with_defaults(network: VoiceNetwork, example: Batch) -> Speech:
    """Synthesize a batch of one with the default controls and the global random generator."""
    return network.synthesize(example, torch.default_generator, **network.controls)


def score_waveforms(
    speech_scores: SpeechScores | None, module: EngineModule, network: VoiceNetwork, batch: Batch
) -> Losses:
    """Score the speech of a voice that gives audio, or return None if there is no scorer."""
    if not speech_scores:
        return None
    return speech_scores(
        module, batch, lambda example: synthesize_with_defaults(network, example).audio
    )


def build_waveform_media(
    network: VoiceNetwork,
    mel: MelTransform,
    name: str,
    example: Batch,
    durations: Tensor | None = None,
) -> dict[str, Media]:
    """Synthesize one sample, and return its audio and plots under keys that start with `name`.

    Args:
        network: A voice that gives audio.
        mel: The transform for the spectrogram plot.
        name: The sample's name.
        example: A batch of one. If it has the recording's `audio`, that is included too.
        durations: The durations found in the recording, of shape (symbols,), if there are any.
    """
    speech = synthesize_with_defaults(network, example)
    waveforms = {}
    if "audio" in example:
        waveforms["real"] = example["audio"]
    waveforms["generated"] = speech.audio.float()
    alignments = {}
    if durations is not None:
        alignments["found in the recording"] = hard_alignment(durations)
    alignments["from the text alone"] = speech.alignment

    media: dict[str, Media] = {}
    mels = {}
    for title, audio in waveforms.items():
        media[f"{name}/{title}"] = Audio(audio, mel.config.sample_rate)
        mels[title] = mel(audio).T
    return media | build_heatmaps(name, mels, alignments, example.get("names", ()), mel.config)


def build_heatmaps(
    name: str,
    mels: Mapping[str, Tensor],
    alignments: Mapping[str, Tensor],
    symbol_labels: Sequence[str],
    config: MelConfig,
) -> dict[str, Media]:
    """Return a sample's two plots, under the keys `<name>/spectrogram` and `<name>/alignment`.

    Args:
        name: The sample's name.
        mels: Log-mels of shape (frames, bins), by the title of their panel.
        alignments: Weights of shape (frames, symbols), by the title of their panel.
        symbol_labels: The label of each symbol. If there are none, the symbols are numbered.
        config: The mel settings, which give the duration of a frame.
    """
    frame_seconds = config.hop_length / config.sample_rate

    def build_plot(panels: Mapping[str, Tensor], y_label: str, labels: Sequence[str]) -> Heatmaps:
        titled_panels = {f"{name}, {title}": values.T for title, values in panels.items()}
        return Heatmaps(titled_panels, "seconds", y_label, frame_seconds, labels)

    return {
        f"{name}/spectrogram": build_plot(mels, "mel bin", ()),
        f"{name}/alignment": build_plot(alignments, "symbol", symbol_labels),
    }
