"""The Lightning module that fine-tunes Kokoro on one speaker."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from lt_tts.audio import MelTransform
from lt_tts.engine import Losses, Seq2SeqModule
from lt_tts.engine.media import Media
from lt_tts.engine.seq2seq import DEFAULT_OPTIMIZER
from lt_tts.engine.update_config import OptimizerFactory
from lt_tts.models.kokoro.cloning.spectral import SpectralLosses
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.models.kokoro.network import FRAMES_PER_UNIT, Kokoro, expand
from lt_tts.networks.acoustic import Batch
from lt_tts.settings import Arguments, NonNegativeNumber, Number, Settings
from lt_tts.tasks.acoustic.module import build_waveform_media, score_waveforms
from lt_tts.tasks.base import RestorableTask, build_saved_network, count_frames_and_seconds
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.speech_scores import SCORE_MODES, SCORE_NAMES, SpeechScores

_SYMBOL_KEYS = ("symbols", "durations")
_FRAME_KEYS = ("pitch", "is_voiced", "is_pause", "energy")
# Pitch that was interpolated, or is zero in a pause, counts this much beside measured pitch.
_UNVOICED_WEIGHT = 0.3
# Duration errors up to this many units are squared. Absolute errors alone would give each symbol
# its median duration, which is shorter than its mean.
_DURATION_BETA = 2.0


class LearningRateFactors(Settings):
    """The learning rate of each part of Kokoro, as a multiple of the optimizer's. 0 freezes it.

    Args:
        style: The style vector.
        norms: The biases of the adaptive normalizations in the decoder and the generator.
        decoder: The decoder's convolutions.
        text_encoder: The encoder whose output the decoder pronounces.
        prosody: The predictor of durations, pitch and energy.
        equalizer: The equalizer.
        generator: The convolutions of the waveform generator.
    """

    style: NonNegativeNumber = 100
    norms: NonNegativeNumber = 13
    decoder: NonNegativeNumber = 1
    text_encoder: NonNegativeNumber = 0.7
    prosody: NonNegativeNumber = 0.5
    equalizer: NonNegativeNumber = 3
    generator: NonNegativeNumber = 0


class CloningSettings(Settings):
    """The keys of `model` that a clone's spec reads.

    Args:
        network: The class of a `Kokoro`, and the arguments that it does not take from its base.
        lr_factors: See `LearningRateFactors`.
        crop_seconds: See `CloningTask`.
        max_minutes: The most speech that is aligned and trained on.
        check_texts: Whether to leave out the recordings that do not seem to say their texts.
    """

    network: Arguments
    lr_factors: LearningRateFactors = Field(default_factory=LearningRateFactors)
    crop_seconds: Annotated[Number, Field(ge=0.5)] = 4
    max_minutes: Annotated[Number, Field(gt=0)] = 60
    check_texts: bool = True


class CloningTask(RestorableTask, Seq2SeqModule):
    """Trains Kokoro's prosody on a speaker's measurements, and its sound on their spectrum.

    It takes the batches of `CloningData`. Kokoro normalizes over whole utterances, so those of a
    batch are processed one at a time, without padding.

    Args:
        network: A network with one style vector, on which `fix_source_style` has been called.
        mel: The transform for the samples' spectrograms.
        optimizer: Builds the optimizer from one parameter group for each part of the network.
        lr_factors: Scales the learning rate of each part.
        crop_seconds: In training, audio is made for a random part of a longer recording.
        engine_options: The other arguments of `Seq2SeqModule`.
    """

    network: Kokoro
    loss_names = (*SpectralLosses.names, "duration", "length", "pitch", "pitch_range", "energy")
    main_metrics = ("mel", "duration", "pitch", *SCORE_NAMES)
    score_modes = SCORE_MODES
    speech_scores: SpeechScores | None = None

    def __init__(
        self,
        network: Kokoro,
        mel: MelTransform,
        optimizer: OptimizerFactory = DEFAULT_OPTIMIZER,
        lr_factors: LearningRateFactors | None = None,
        crop_seconds: float = 4,
        **engine_options: Any,
    ) -> None:
        self._lr_factors = dict(lr_factors or LearningRateFactors())
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(bool(self._lr_factors.get(_find_part(name))))
        super().__init__(network, optimizer, **engine_options)
        self.mel = mel
        self.spectral_losses = SpectralLosses()
        #: By utterance id, the durations that were found with the base voice. Checkpoints hold
        #: them, because a resumed run no longer has that voice.
        self.durations: Mapping[str, Tensor] = {}
        self._build_optimizer = optimizer
        self._crop_units = round(crop_seconds * SAMPLE_RATE / FRAME_LENGTH / FRAMES_PER_UNIT)

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        return cls.from_request(request, build_saved_network(request))

    @classmethod
    def from_request(cls, request: TaskRequest, network: Kokoro) -> Self:
        """Build the module that a run's config describes."""
        settings = request.settings(CloningSettings)
        return request.module(
            cls,
            network=network,
            mel=MelTransform(request.base_model.mel_config),
            lr_factors=settings.lr_factors,
            crop_seconds=settings.crop_seconds,
        )

    def configure_optimizers(self) -> Optimizer:
        parts: dict[str, list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                parts.setdefault(_find_part(name), []).append(parameter)
        optimizer = self._build_optimizer([{"params": values} for values in parts.values()])
        for part, group in zip(parts, optimizer.param_groups, strict=True):
            group["lr"] *= self._lr_factors.get(part) or 1
        return optimizer

    def losses(self, batch: Batch) -> Losses:
        rows = []
        for row in range(len(batch["id"])):
            example = _remove_padding(batch, row)
            rows.append(self._compute_sound_losses(example) | self._compute_prosody_losses(example))
        return {name: torch.stack([losses[name] for losses in rows]) for name in rows[0]}

    def _compute_prosody_losses(self, example: Batch) -> dict[str, Tensor]:
        prosody = self.network.prosody
        _, style = self.network.styles.chunk(2, dim=1)
        encoded = prosody.encode(self.network.bert(example["symbols"][None]), style)
        durations = prosody.predict_durations(encoded)[0]
        pitch, energy = prosody.predict_contours(expand(encoded, example["durations"]), style)

        # Speech uses rounded durations. The gradient passes through the rounding unchanged.
        rounded = durations + (durations.round().clamp(min=1) - durations).detach()
        target_durations = example["durations"].float()
        target_pitch = example["pitch"]
        is_voiced = example["is_voiced"]
        weights = torch.where(is_voiced, 1.0, _UNVOICED_WEIGHT)
        # The contour with the lowest error is flatter than any real one, so its range must match.
        range_error = _measure_range(pitch[0], is_voiced) - _measure_range(target_pitch, is_voiced)
        mean_pitch = target_pitch[~example["is_pause"]].mean()
        return {
            "duration": functional.smooth_l1_loss(durations, target_durations, beta=_DURATION_BETA),
            "length": (rounded.sum() / target_durations.sum()).log().abs(),
            "pitch": (weights * (pitch[0] - target_pitch).abs()).mean() / mean_pitch,
            "pitch_range": range_error.abs() / mean_pitch,
            "energy": functional.smooth_l1_loss(energy[0], example["energy"]),
        }

    def _compute_sound_losses(self, example: Batch) -> dict[str, Tensor]:
        """Make audio with the recording's own prosody, and compare the two."""
        network = self.network
        units = expand(network.text_encoder(example["symbols"][None]), example["durations"])
        start = 0
        end = units.shape[1]
        if self.training and end > self._crop_units:
            # Starts beyond the ends are clamped, so that the first and last words are not rare.
            margin = self._crop_units // 2
            last_start = end - self._crop_units
            start = int(torch.randint(-margin, last_start + margin, ()).clamp(0, last_start))
            end = start + self._crop_units
        frames = slice(FRAMES_PER_UNIT * start, FRAMES_PER_UNIT * end)
        recording = example["waveform"][FRAME_LENGTH * frames.start : FRAME_LENGTH * frames.stop]

        speech = network.decode(
            units[:, start:end],
            example["pitch"][None, frames],
            example["energy"][None, frames],
            network.styles.chunk(2, dim=1)[0],
            torch.randn_like(recording)[None],
            source_uses_style=False,
        )
        return self.spectral_losses(speech[0], recording, example["is_pause"][frames])

    def scores(self, batch: Batch) -> Losses:
        return score_waveforms(self.speech_scores, self, self.network, batch)

    def sample(self, batch: Mapping[str, Batch]) -> dict[str, Media]:
        """Return audio and plots for each named batch of one."""
        media: dict[str, Media] = {}
        for name, example in batch.items():
            durations = None
            if "durations" in example:
                durations = FRAMES_PER_UNIT * example["durations"][0]
                example = {**example, "audio": example["waveform"][0]}
            media |= build_waveform_media(self.network, self.mel, name, example, durations)
        return media

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        frames = batch["frames"].clamp(max=FRAMES_PER_UNIT * self._crop_units)
        return count_frames_and_seconds(frames, self.mel.config)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["durations"] = dict(self.durations)


def _find_part(name: str) -> str:
    """Return the field of `LearningRateFactors` that a parameter belongs to, or "" if none."""
    if name == "styles":
        return "style"
    module, *_, kind = name.split(".")
    if module not in ("decoder", "generator"):
        return module
    # The excitation's branch stays frozen, which saves a third of the backward pass.
    if ".source" in name or kind == "alpha":
        return ""
    if ".norm" in name:
        # With one style vector, a projection's weight could add nothing to its bias.
        return "norms" if kind == "bias" else ""
    return module


def _measure_range(pitch: Tensor, is_voiced: Tensor) -> Tensor:
    """Return the mean absolute deviation of the voiced frames' pitch, or 0 if there are none."""
    weights = is_voiced / is_voiced.sum().clamp(min=1)
    return (weights * (pitch - (weights * pitch).sum()).abs()).sum()


def _remove_padding(batch: Batch, row: int) -> dict[str, Tensor]:
    """Return one utterance of a batch, without its batch dimension."""
    n_symbols = int((batch["durations"][row] > 0).sum())
    n_frames = int(batch["frames"][row])
    example = {key: batch[key][row, :n_symbols] for key in _SYMBOL_KEYS}
    example |= {key: batch[key][row, :n_frames] for key in _FRAME_KEYS}
    example["waveform"] = batch["waveform"][row, : FRAME_LENGTH * n_frames]
    return example
