"""Training a VITS's timbre filter, with the rest of the network as it is."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from torch import Tensor

from lt_tts.artifacts.checkpoint import weights_of
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio import MelTransform
from lt_tts.engine import Losses, Seq2SeqModule
from lt_tts.engine.media import Media
from lt_tts.errors import UserError, abridged, construct
from lt_tts.models.vits.adaptation.calibration import calibrate, recorded_band
from lt_tts.models.vits.adaptation.data import AdaptationData
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.setup import VitsParts
from lt_tts.models.vits.task import READ_HERE, Batch, show, speak
from lt_tts.models.vits.timbre import TimbreFilter
from lt_tts.nn.frames import length_mask
from lt_tts.tasks.restoring import RestorableTask, saved_network
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SCORE_MODES, SpeechScores
from lt_tts.tasks.throughput import frames_and_seconds
from lt_tts.text.locales import family_of
from lt_tts.text.tokenizer import Tokenizer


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
        network, mel = saved_network(request), MelTransform(request.base_model.mel_config)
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


# The spec of an adapted voice.

_CLIPS_SCANNED = 25

log = logging.getLogger(__name__)


def set_up(request: TaskRequest) -> TaskSetup:
    parts = VitsParts(request, "network", trains_encoder=False)
    network, corpus, mel = parts.network.eval(), parts.corpus, parts.mel
    if len(corpus.speakers) > 1:
        raise UserError(
            f"Adaptation makes one voice, and the corpus has {abridged(corpus.speakers)}. "
            "Give it one speaker's recordings, or train model=vits_finetune on a GPU."
        )
    if mel != parts.request.base_model.mel:
        raise UserError("Adaptation keeps its base's sample rate and frames. Leave data.mel out.")
    if base := parts.request.initial:
        _require_known_symbols(base, corpus.frontend.tokenizer)
    scores, settings = SpeechScores.of(request, corpus), dict(request.model["timbre"])

    if request.resumed:
        band = request.base_model.networks["network"]["timbre"]["band"]
    else:
        band = recorded_band([line.clip.utterance for line in corpus.train[:_CLIPS_SCANNED]], mel)

    def timbre_filter(output_hop: int) -> TimbreFilter:
        settings.update(sample_rate=mel.sample_rate, output_hop=output_hop, band=band)
        sizes = {"prior_width": network.encoder.symbols.embedding_dim, "hop": mel.hop_length}
        return construct("model.timbre", TimbreFilter, settings | sizes)

    if request.resumed:
        settings = dict(request.base_model.networks["network"]["timbre"])
        network.timbre = timbre = timbre_filter(settings["output_hop"])
        network.load_state_dict(weights_of(request.resumed.checkpoint, "network", False))
    else:
        timbre_filter(mel.hop_length)  # so that bad settings fail before the slow part
        parts.load_base({"network": network})
        log.info("Measuring the speaker's pitch, pace and formants.")
        network.timbre = timbre = timbre_filter(calibrate(network, corpus, band))
    log.info("Reading the transcripts with that voice, to compare it with the recordings.")
    data = AdaptationData(network, timbre.envelopes, corpus, request.corpus, request.seed)
    timbre.mean, timbre.offset = data.means[0], data.means[1] - data.means[0]
    request.networks["network"] = request.networks["network"] | {"timbre": settings}
    module = request.module(
        AdaptationTask, *READ_HERE, "timbre", network=network.train(), mel=MelTransform(mel)
    )
    module.speech_scores = scores
    return replace(parts.setup(module), data=data)


def _require_known_symbols(base: ModelFile, tokenizer: Tokenizer) -> None:
    """Adaptation does not train the text encoder, so it cannot learn another way to read."""
    text = base.info.text
    base_reads_phonemes = bool(text["phonemes"] or text.get("as_written"))
    if base_reads_phonemes != (tokenizer.phonemes or tokenizer.as_written):
        kind = "phonemes" if base_reads_phonemes else "characters"
        raise UserError(
            f"{base.path} reads {kind}, and adaptation cannot change that. Leave out "
            "data.text.phonemes and data.text.as_written, or train model=vits_finetune."
        )
    theirs, ours = text["language"], tokenizer.language
    if theirs and ours and family_of(theirs) != family_of(ours):
        raise UserError(
            f"{base.path} speaks {theirs}, and adaptation cannot teach it {ours}. Leave out "
            "init_from to start from a voice of that language, or train model=vits_finetune."
        )
