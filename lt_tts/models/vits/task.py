"""VITS's training: a variational autoencoder whose decoder also faces discriminators."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from lt_tts.audio import MelTransform
from lt_tts.engine import Audio, GANModule, Generated, Heatmaps, Losses
from lt_tts.engine.media import Media
from lt_tts.errors import require_whole
from lt_tts.losses.spectral import MelLoss
from lt_tts.models.vits.data import audio_of, random_segment
from lt_tts.models.vits.network import Vits
from lt_tts.networks.parallel import hard_alignment
from lt_tts.networks.voice import Speech
from lt_tts.tasks.restoring import RestorableTask, saved_network
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.speech_scores import FIGURES, SCORE_MODES, SpeechScores
from lt_tts.tasks.throughput import frames_and_seconds
from lt_tts.tasks.vocoder.ensemble import build_ensemble

#: The keys of `model` that the spec reads, and that are no arguments of the module.
READ_HERE = ("sample_rate", "needs_base")
#: The parameters that a published voice lacks.
TRAINING_ONLY = ("posterior.", "durations.posterior", "durations.flow.couplings.0.")


Batch = Mapping[str, Any]


def known_warm_start_steps(request: TaskRequest) -> int | None:
    """The config's value, or else the one that a resumed run began with."""
    steps = request.model.get("warm_start_steps")
    if steps is None and request.resumed:
        return request.resumed.checkpoint.get("warm_start_steps", 0)
    return steps


class VitsTask(RestorableTask, GANModule):
    """Trains on batches of `lt_tts.models.vits.data.Waveforms`.

    Args:
        discriminator: Takes audio (batch, samples).
        segment_length: How many samples of each utterance are decoded and judged.
        warm_start_steps: Until then only the parts that a published voice lacks are trained, so
            that their random first outputs do not undo what the rest has learned.
    """

    generator: Vits
    generator_loss_names = ("mel", "kl", "duration")
    main_figures = ("mel", "kl", "duration", *FIGURES)
    score_modes = SCORE_MODES
    speech_scores: SpeechScores | None = None

    def __init__(
        self,
        generator: Vits,
        discriminator: nn.Module,
        mel: MelTransform,
        segment_length: int = 8192,
        warm_start_steps: int = 0,
        **engine_options: Any,
    ) -> None:
        require_whole("warm_start_steps", warm_start_steps, 0)
        super().__init__(generator, discriminator, **engine_options)
        self.mel, self.mel_loss = mel, MelLoss(mel.config, full_band=True)
        self._segment_frames = segment_length // mel.config.hop_length
        self._warm_start_steps = warm_start_steps
        for name, parameter in generator.named_parameters() if warm_start_steps else ():
            if not name.startswith(TRAINING_ONLY) and "speaker" not in name:
                parameter.register_hook(self._held_at_first)

    @classmethod
    def _rebuild(cls, request: TaskRequest) -> Self:
        mel = request.base_model.mel_config
        return request.module(
            cls,
            *(*READ_HERE, "discriminators"),
            generator=saved_network(request),
            discriminator=build_ensemble(request, mel),
            mel=MelTransform(mel),
            segment_length=request.data["segment_length"],
            warm_start_steps=known_warm_start_steps(request),
        )

    def generate(self, batch: Batch) -> Generated:
        segment = random_segment(batch["frames"], self._segment_frames)
        made = self.generator(batch, self._spectrum(batch["context"]), segment)
        real = audio_of(batch["context"], segment, self.mel)
        return Generated(made.audio, real, extras=vars(made))

    def generator_losses(self, batch: Batch, generated: Generated) -> Losses:
        return {
            "mel": self.mel_loss(generated.fake, generated.real)["mel"],
            "kl": (generated.extras["kl"].sum(), batch["frames"].sum()),
            "duration": (generated.extras["duration_cost"].sum(), (batch["timing"] > 0).sum()),
        }

    def scores(self, batch: Batch) -> Losses:
        if not self.speech_scores:
            return None
        return self.speech_scores(self, batch, lambda one: speak(self.generator, one).audio)

    def sample(self, batch: Mapping[str, Batch]) -> dict[str, Media]:
        media: dict[str, Media] = {}
        for name, example in batch.items():
            durations = None
            if "context" in example:
                segment = random_segment(example["frames"], 1)
                spectrum = self._spectrum(example["context"])
                durations = self.generator.forward(example, spectrum, segment).durations[0]
            media |= show(name, example, speak(self.generator, example), durations, self.mel)
        return media

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return frames_and_seconds(batch["frames"], self.mel.config)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["warm_start_steps"] = self._warm_start_steps

    def _spectrum(self, context: Tensor) -> Tensor:
        config, window = self.mel.config, self.mel.window
        sizes = config.n_fft, config.hop_length, config.win_length
        values = torch.stft(context, *sizes, window, center=False, return_complex=True).mT
        return (values.real.square() + values.imag.square() + 1e-6).sqrt()

    def _held_at_first(self, gradient: Tensor) -> Tensor:
        return gradient if self._step >= self._warm_start_steps else torch.zeros_like(gradient)


# What both ways of training VITS show and score at each validation.


def speak(network: Vits, example: Batch) -> Speech:
    return network.synthesize(example, torch.default_generator, **network.controls)


def show(
    name: str, example: Batch, speech: Speech, durations: Tensor | None, mel: MelTransform
) -> dict[str, Media]:
    """`durations` are those found in the recording, if any were."""
    rate, signals = mel.config.sample_rate, {"generated": speech.audio.float()}
    alignments = {"from the text alone": speech.alignment}
    if "audio" in example:
        signals = {"real": example["audio"]} | signals
    if durations is not None:
        alignments = {"found in the recording": hard_alignment(durations)} | alignments
    media: dict[str, Media] = {kind: Audio(audio, rate) for kind, audio in signals.items()}
    for kind, panels, rows in (
        ("spectrogram", {title: mel(audio) for title, audio in signals.items()}, "mel bin"),
        ("alignment", {title: values.T for title, values in alignments.items()}, "symbol"),
    ):
        titled = {f"{name}, {title}": values for title, values in panels.items()}
        names = example.get("names", ()) if kind == "alignment" else ()
        media[kind] = Heatmaps(titled, "seconds", rows, mel.config.hop_length / rate, names)
    return {f"{name}/{kind}": each for kind, each in media.items()}
