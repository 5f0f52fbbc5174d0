"""The task of a voice that aligns by attention."""

import logging
from typing import Any

from lt_tts.audio import MelTransform
from lt_tts.engine import Losses
from lt_tts.errors import require_whole
from lt_tts.models.tacotron2.attention import POOR_ALIGNMENT, alignment_score
from lt_tts.networks.acoustic import AcousticNetwork, Batch, Reconstruction
from lt_tts.tasks.acoustic.module import VoiceTask
from lt_tts.tasks.speech_scores import SCORE_MODES

log = logging.getLogger(__name__)


class AttentionVoiceTask(VoiceTask):
    """Also scores the attention, and says so if it has not found the text by `align_by_step`."""

    score_modes = SCORE_MODES | {"alignment": "max"}

    def __init__(
        self, network: AcousticNetwork, mel: MelTransform, align_by_step: int, **engine_options: Any
    ) -> None:
        require_whole("align_by_step", align_by_step, 0)
        super().__init__(network, mel, **engine_options)
        self._align_by_step = align_by_step
        self._validated: tuple[Batch, Reconstruction] | None = None

    def _reconstruct(self, batch: Batch) -> Reconstruction:
        given = self.network(batch)
        is_validating = self._trainer and self._trainer.evaluating and not self.network.training
        self._validated = (batch, given) if is_validating else None  # `scores` comes next
        return given

    def scores(self, batch: Batch) -> Losses:
        kept, self._validated = self._validated, None
        given: Any = kept[1] if kept and kept[0] is batch else self.network(batch)
        score = alignment_score(given.attention, given.durations, batch["timing"])
        return {"alignment": score, **(super().scores(batch) or {})}

    def on_validation_end(self) -> None:
        score = self.trainer.callback_metrics.get("val/alignment")
        if self.trainer.sanity_checking or score is None or score >= POOR_ALIGNMENT:
            return
        if self.global_step >= self._align_by_step or self._lifecycle.is_final:
            log.warning(
                "step %d: attention is not aligned (val/alignment is %.2f; speech needs over %g), "
                "so this voice will babble. See the alignment pictures in samples/. If more steps "
                "do not help, check the transcripts, trim long silences, raise "
                "model.network.reduction or model.loss_weights.aligned_attention, or train "
                "model=fastspeech2, which needs no attention.",
                *(self.global_step, float(score), POOR_ALIGNMENT),
            )
