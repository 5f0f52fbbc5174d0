"""The Lightning module of VITS, which trains a variational autoencoder against discriminators."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from lt_tts.audio import MelTransform
from lt_tts.engine import GANModule, Generated, Losses
from lt_tts.engine.media import Media
from lt_tts.losses.spectral import MelLoss
from lt_tts.models.vits.constants import TRAINING_ONLY_PREFIXES
from lt_tts.models.vits.data import sample_segment, slice_audio
from lt_tts.models.vits.network import Vits
from lt_tts.networks.acoustic import Batch
from lt_tts.settings import Arguments, NonNegativeInt, Settings
from lt_tts.tasks.acoustic.module import build_waveform_media, score_waveforms
from lt_tts.tasks.base import RestorableTask, build_saved_network, count_frames_and_seconds
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.speech_scores import SCORE_MODES, SCORE_NAMES, SpeechScores
from lt_tts.tasks.vocoder.ensemble import build_ensemble

_DEFAULT_WARM_START_STEPS = 2000

log = logging.getLogger(__name__)


class CommonSettings(Settings):
    """The keys of `model` that VITS training and adaptation share.

    Args:
        sample_rate: The sample rate, unless `data.mel` or `init_from` sets it. With None, it is the
            corpus's.
        needs_base: Whether to start from a published voice if `init_from` is not set.
    """

    sample_rate: Annotated[int, Field(ge=1000)] | None = None
    needs_base: bool = False


class VitsSettings(CommonSettings):
    """The keys of `model` that the spec of VITS reads.

    Args:
        generator: The class of a `Vits`, and its arguments.
        warm_start_steps: See `VitsTask`. With None, `resolve_warm_start_steps` chooses.
    """

    generator: Arguments
    warm_start_steps: NonNegativeInt | None = None


class VitsTask(RestorableTask, GANModule):
    """Trains VITS with its reconstruction, KL, duration and adversarial losses.

    It takes the batches of `VitsData`, whose `symbols` have the shape (batch, symbols) and whose
    `context` is audio of shape (batch, samples).

    Args:
        generator: The network to train.
        discriminator: Takes audio of shape (batch, samples).
        mel: The transform for the reconstruction loss and the samples. The posterior encoder's
            spectrogram uses its STFT settings.
        segment_length: How many samples of each utterance are decoded in a training step.
        warm_start_steps: For this many steps, only the parts that a published voice lacks are
            trained, so that their random initial outputs do not damage the pretrained parts.
        engine_options: The other arguments of `GANModule`.
    """

    generator: Vits
    generator_loss_names = ("mel", "kl", "duration")
    main_metrics = ("mel", "kl", "duration", *SCORE_NAMES)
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
        super().__init__(generator, discriminator, **engine_options)
        self.mel = mel
        self.mel_loss = MelLoss(mel.config, full_band=True)
        self._segment_frames = segment_length // mel.config.hop_length
        self._warm_start_steps = warm_start_steps
        if warm_start_steps:
            for name, parameter in generator.named_parameters():
                if not name.startswith(TRAINING_ONLY_PREFIXES) and "speaker" not in name:
                    parameter.register_hook(self._zero_during_warm_start)

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        settings = request.settings(VitsSettings)
        mel = request.base_model.mel_config
        return request.module(
            cls,
            generator=build_saved_network(request),
            discriminator=build_ensemble(request, mel),
            mel=MelTransform(mel),
            segment_length=request.data["segment_length"],
            warm_start_steps=resolve_warm_start_steps(request, settings),
        )

    def generate(self, batch: Batch) -> Generated:
        """Reconstruct a random segment of each utterance."""
        segment = sample_segment(batch["frames"], self._segment_frames)
        output = self.generator(batch, self._compute_spectrogram(batch["context"]), segment)
        target = slice_audio(batch["context"], segment, self.mel.config)
        return Generated(output.audio, target, extras=vars(output))

    def generator_losses(self, batch: Batch, generated: Generated) -> Losses:
        n_symbols = (batch["timing"] > 0).sum()
        return {
            "mel": self.mel_loss(generated.fake, generated.real)["mel"],
            "kl": (generated.extras["kl"].sum(), batch["frames"].sum()),
            "duration": (generated.extras["duration_loss"].sum(), n_symbols),
        }

    def scores(self, batch: Batch) -> Losses:
        return score_waveforms(self.speech_scores, self, self.generator, batch)

    def sample(self, batch: Mapping[str, Batch]) -> dict[str, Media]:
        """Return audio and plots for each named batch of one, as from `VitsData.named_samples`."""
        media: dict[str, Media] = {}
        for name, example in batch.items():
            durations = self._align_recording(example) if "context" in example else None
            media |= build_waveform_media(self.generator, self.mel, name, example, durations)
        return media

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return count_frames_and_seconds(batch["frames"], self.mel.config)

    def on_train_start(self) -> None:
        super().on_train_start()
        last_step = self._lifecycle.last_step()
        if last_step is not None and 0 < last_step <= self._warm_start_steps:
            log.warning(
                "This run ends at step %d, but model.warm_start_steps is %d. Until then only the "
                "parts that a published voice lacks are trained, so the voice will not learn this "
                "corpus. Train for more steps, or lower model.warm_start_steps.",
                last_step,
                self._warm_start_steps,
            )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["warm_start_steps"] = self._warm_start_steps

    def _align_recording(self, example: Batch) -> Tensor:
        """Return the durations that alignment search finds in a batch of one, as (symbols,)."""
        segment = sample_segment(example["frames"], 1)
        spectrogram = self._compute_spectrogram(example["context"])
        # Calling `forward` directly avoids compiling the network for a shape that never recurs.
        return self.generator.forward(example, spectrogram, segment).durations[0]

    def _compute_spectrogram(self, context: Tensor) -> Tensor:
        """Return the linear magnitudes of padded audio, with shape (batch, frames, frequencies)."""
        config = self.mel.config
        stft = torch.stft(
            context,
            config.n_fft,
            config.hop_length,
            config.win_length,
            self.mel.window,
            center=False,
            return_complex=True,
        ).mT
        return (stft.real.square() + stft.imag.square() + 1e-6).sqrt()

    def _zero_during_warm_start(self, gradient: Tensor) -> Tensor:
        if self._step < self._warm_start_steps:
            return torch.zeros_like(gradient)
        return gradient


def resolve_warm_start_steps(request: TaskRequest, settings: VitsSettings) -> int:
    """Return the length of the warm start.

    Unless the config sets it, a resumed run keeps the one that it began with, and a new run has one
    only if it starts from a voice without a posterior encoder.
    """
    if settings.warm_start_steps is not None:
        return settings.warm_start_steps
    if request.resumed:
        return request.resumed.checkpoint.get("warm_start_steps", 0)
    base = request.initial
    if not base or base.info.networks[base.info.role].get("posterior_layers"):
        return 0
    log.info(
        "%s has no posterior encoder, so only the missing parts train for the first %d steps "
        "(model.warm_start_steps).",
        base.path,
        _DEFAULT_WARM_START_STEPS,
    )
    return _DEFAULT_WARM_START_STEPS
