"""Training a VITS's timbre filter, with the rest of the network as it is."""

from collections.abc import Mapping
from typing import Any, Self

from torch import Tensor

from lt_tts.audio import MelTransform
from lt_tts.engine import Losses, Seq2SeqModule
from lt_tts.engine.media import Media
from lt_tts.networks.frames import length_mask
from lt_tts.networks.vits.model import Vits
from lt_tts.tasks.restoring import RestorableTask, saved_network
from lt_tts.tasks.spec import TaskRequest
from lt_tts.tasks.speech_scores import SCORE_MODES, SpeechScores
from lt_tts.tasks.throughput import frames_and_seconds
from lt_tts.tasks.vits.listening import Batch, show, speak
from lt_tts.tasks.vits.module import READ_HERE


class AdaptationTask(RestorableTask, Seq2SeqModule):
    """Trains on the batches of `AdaptationData`."""

    network: Vits
    loss_names = ("envelope", "variance")
    score_modes = SCORE_MODES
    speech_scores: SpeechScores | None = None

    def __init__(self, network: Vits, mel: MelTransform, **engine_options: Any) -> None:
        super().__init__(network, **engine_options)
        self.mel = mel

    @classmethod
    def _rebuild(cls, request: TaskRequest) -> Self:
        network, mel = saved_network(request), MelTransform(request.earlier.mel_config)
        return request.module(cls, *READ_HERE, "timbre", network=network, mel=mel)

    def losses(self, batch: Batch) -> Losses:
        timbre = self.network.timbre
        assert timbre
        made, real, basis = batch["made"], batch["real"], timbre.envelopes.basis
        mask = length_mask(batch["frames"], made.shape[1])[..., None].to(made.dtype)
        changed = made + timbre.gains(made, batch["prior"], mask) @ basis
        distances = ((changed - real) @ basis.T).abs() * mask
        # The nearest envelope on average is a blurred one, so the variances must match too.
        ratios = _log_variance(changed, mask) - _log_variance(real, mask)
        return {
            "envelope": (distances.float().mean(dim=-1).sum(), batch["frames"].sum()),
            "variance": ratios.abs().mean(dim=-1) / 2,
        }

    def scores(self, batch: Batch) -> Losses:
        if not self.speech_scores:
            return None
        return self.speech_scores(self, batch, lambda one: speak(self.network, one).audio)

    def sample(self, batch: Mapping[str, Batch]) -> dict[str, Media]:
        media: dict[str, Media] = {}
        for name, example in batch.items():
            media |= show(name, example, speak(self.network, example), None, self.mel)
        return media

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return frames_and_seconds(batch["frames"], self.mel.config)


def _log_variance(values: Tensor, mask: Tensor) -> Tensor:
    """Over each example's frames: (batch, cepstra)."""
    shares = mask / mask.sum(dim=1, keepdim=True)
    deviations = values - (values * shares).sum(dim=1, keepdim=True)
    return ((deviations.square() * shares).sum(dim=1) + 1e-3).log()
