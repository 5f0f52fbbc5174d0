"""The Lightning module of Tacotron 2, which also monitors whether attention has aligned."""

import logging
from typing import Any

from lt_tts.audio import MelTransform
from lt_tts.engine import Losses
from lt_tts.models.tacotron2.attention import MIN_MEAN_SCORE, alignment_score
from lt_tts.networks.acoustic import AcousticNetwork, Batch, Reconstruction
from lt_tts.settings import NonNegativeInt, Settings
from lt_tts.tasks.acoustic.module import VoiceTask
from lt_tts.tasks.speech_scores import SCORE_MODES

_DEFAULT_ALIGN_BY_STEP = 5000

log = logging.getLogger(__name__)


class AttentionSettings(Settings):
    """The keys of `model` that are passed to `AttentionVoiceTask`, which describes them."""

    align_by_step: NonNegativeInt = _DEFAULT_ALIGN_BY_STEP


class AttentionVoiceTask(VoiceTask):
    """A `VoiceTask` that adds the `alignment` metric, and warns if it stays low.

    Args:
        network: A network whose teacher-forced pass returns attention weights.
        mel: As for `VoiceTask`.
        align_by_step: From this step on, a validation with poor alignment logs a warning. So does
            the last validation of a shorter run.
        engine_options: The arguments of `Seq2SeqModule`.
    """

    settings_class = AttentionSettings
    score_modes = SCORE_MODES | {"alignment": "max"}

    def __init__(
        self,
        network: AcousticNetwork,
        mel: MelTransform,
        align_by_step: int = _DEFAULT_ALIGN_BY_STEP,
        **engine_options: Any,
    ) -> None:
        super().__init__(network, mel, **engine_options)
        self._align_by_step = align_by_step
        self._cached_pass: tuple[Batch, Reconstruction] | None = None

    def _reconstruct(self, batch: Batch) -> Reconstruction:
        output = self.network(batch)
        # In validation, `scores` is called next with the same batch, and reuses this slow pass.
        is_validating = self._trainer and self._trainer.evaluating and not self.network.training
        self._cached_pass = (batch, output) if is_validating else None
        return output

    def scores(self, batch: Batch) -> Losses:
        cached_pass = self._cached_pass
        self._cached_pass = None
        output: Any
        if cached_pass is not None and cached_pass[0] is batch:
            output = cached_pass[1]
        else:
            output = self.network(batch)
        score = alignment_score(output.attention, output.durations, batch["timing"])
        return {"alignment": score, **(super().scores(batch) or {})}

    def on_validation_end(self) -> None:
        score = self.trainer.callback_metrics.get("val/alignment")
        if self.trainer.sanity_checking or score is None or score >= MIN_MEAN_SCORE:
            return
        if self.global_step >= self._align_by_step or self._lifecycle.is_final:
            log.warning(
                "step %d: attention is not aligned (val/alignment is %.2f; speech needs over %g), "
                "so this voice will babble. See the alignment pictures in samples/. If more steps "
                "do not help, check the transcripts, trim long silences, raise "
                "model.network.reduction or model.loss_weights.aligned_attention, or train "
                "model=fastspeech2, which needs no attention.",
                self.global_step,
                float(score),
                MIN_MEAN_SCORE,
            )
