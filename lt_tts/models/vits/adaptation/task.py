"""The `adaptation` task, which trains a timbre filter on top of a frozen, calibrated VITS."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field
from torch import Tensor

from lt_tts.artifacts.checkpoint import extract_weights
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio import MelTransform
from lt_tts.engine import Losses, Seq2SeqModule
from lt_tts.engine.media import Media
from lt_tts.errors import UserError, construct
from lt_tts.models.vits.adaptation.calibration import calibrate, measure_bandwidth
from lt_tts.models.vits.adaptation.data import AdaptationData
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.prosody import ProsodyAdapter
from lt_tts.models.vits.setup import ADAPTATION_ARGUMENTS, VitsBuilder
from lt_tts.models.vits.task import CommonSettings
from lt_tts.models.vits.timbre import TimbreFilter
from lt_tts.networks.acoustic import Batch
from lt_tts.nn.frames import length_mask
from lt_tts.settings import Arguments, Number, PositiveInt, Settings
from lt_tts.tasks.acoustic.module import build_waveform_media, score_waveforms
from lt_tts.tasks.base import RestorableTask, build_saved_network, count_frames_and_seconds
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SCORE_MODES, SpeechScores
from lt_tts.text.locales import language_family
from lt_tts.text.tokenizer import Tokenizer

# The bandwidth of the corpus is measured on this many clips.
_BANDWIDTH_CLIPS = 25

log = logging.getLogger(__name__)


class TimbreSettings(Settings):
    """The `model.timbre` section. `TimbreFilter` describes each key, and has its default."""

    cepstra: PositiveInt | None = None
    width: PositiveInt | None = None
    kernel: PositiveInt | None = None
    limit: Annotated[Number, Field(ge=0.01)] | None = None
    dropout: Annotated[Number, Field(ge=0, le=1)] | None = None


class AdaptationSettings(CommonSettings):
    """The keys of `model` that the spec of adaptation reads.

    Args:
        network: The class of a `Vits`, and the arguments that it does not take from its base.
        timbre: The arguments of the timbre filter that are not measured.
    """

    network: Arguments
    timbre: TimbreSettings = Field(default_factory=TimbreSettings)


class AdaptationTask(RestorableTask, Seq2SeqModule):
    """Trains a voice's timbre filter to turn its spectral envelopes into the speaker's.

    It takes the batches of `AdaptationData`, whose `source` and `target` envelopes have the shape
    (batch, frames, cepstra).

    Args:
        network: A voice that has a timbre filter.
        mel: The transform for the samples' spectrograms.
        engine_options: The arguments of `Seq2SeqModule`.
    """

    network: Vits
    loss_names = ("envelope", "variance")
    score_modes = SCORE_MODES
    speech_scores: SpeechScores | None = None

    def __init__(self, network: Vits, mel: MelTransform, **engine_options: Any) -> None:
        super().__init__(network, **engine_options)
        self.mel = mel

    @classmethod
    def rebuild(cls, request: TaskRequest) -> Self:
        request.settings(AdaptationSettings)  # This keeps its keys out of the module's arguments.
        network = build_saved_network(request)
        return request.module(cls, network=network, mel=MelTransform(request.base_model.mel_config))

    def losses(self, batch: Batch) -> Losses:
        timbre = self.network.timbre
        assert timbre is not None
        basis = timbre.envelopes.basis
        source = batch["source"]
        target = batch["target"]
        mask = length_mask(batch["frames"], source.shape[1])[..., None].to(source.dtype)

        predicted = source + timbre.predict_log_gains(source, batch["prior"], mask) @ basis
        log_mel_errors = ((predicted - target) @ basis.T).abs() * mask
        # The envelope with the lowest mean error is over-smoothed, so the variance must match too.
        log_ratios = _compute_log_variance(predicted, mask) - _compute_log_variance(target, mask)
        return {
            "envelope": (log_mel_errors.float().mean(dim=-1).sum(), batch["frames"].sum()),
            "variance": log_ratios.abs().mean(dim=-1) / 2,
        }

    def scores(self, batch: Batch) -> Losses:
        return score_waveforms(self.speech_scores, self, self.network, batch)

    def sample(self, batch: Mapping[str, Batch]) -> dict[str, Media]:
        """Return audio and plots for each named batch of one."""
        media: dict[str, Media] = {}
        for name, example in batch.items():
            media |= build_waveform_media(self.network, self.mel, name, example)
        return media

    def throughput(self, batch: Batch) -> dict[str, Tensor]:
        return count_frames_and_seconds(batch["frames"], self.mel.config)


def _compute_log_variance(envelopes: Tensor, mask: Tensor) -> Tensor:
    """Return the log variance over each example's frames, with shape (batch, cepstra)."""
    weights = mask / mask.sum(dim=1, keepdim=True)
    deviations = envelopes - (envelopes * weights).sum(dim=1, keepdim=True)
    return ((deviations.square() * weights).sum(dim=1) + 1e-3).log()


def set_up(request: TaskRequest) -> TaskSetup:
    """Calibrate the base voice to the speaker, and prepare to train its timbre filter."""
    request = replace(request, is_clone=True)
    settings = request.settings(AdaptationSettings)
    builder = VitsBuilder(request, settings, "network", settings.network, trains_encoder=False)
    request = builder.request
    network = builder.network.eval()
    corpus = builder.corpus
    _check_adaptable(builder)
    speech_scores = SpeechScores.from_request(request, corpus)

    if request.resumed:
        saved = request.base_model.networks["network"]
        added_arguments = {key: saved[key] for key in ADAPTATION_ARGUMENTS if key in saved}
        timbre = _build_timbre_filter(builder, saved["timbre"])
        network.timbre = timbre
        if saved.get("adapts_prosody"):
            network.prosody = ProsodyAdapter(network.encoder.symbols.embedding_dim)
        weights = extract_weights(request.resumed.checkpoint, "network", prefer_average=False)
        network.load_state_dict(weights)
    else:
        timbre_arguments = _calibrate_base_voice(builder, settings.timbre)
        added_arguments = {"timbre": timbre_arguments, "adapts_prosody": True}
        timbre = _build_timbre_filter(builder, timbre_arguments)
        network.timbre = timbre
    request.networks["network"] = request.networks["network"] | added_arguments

    log.info("Reading the transcripts with that voice, to compare it with the recordings.")
    data = AdaptationData(network, timbre.envelopes, corpus, request.corpus, request.seed)
    timbre.mean = data.source_mean
    timbre.offset = data.target_mean - data.source_mean

    module = request.module(AdaptationTask, network=network.train(), mel=MelTransform(builder.mel))
    module.speech_scores = speech_scores
    return replace(builder.build_setup(module), data=data)


def _calibrate_base_voice(builder: VitsBuilder, settings: TimbreSettings) -> dict[str, Any]:
    """Load and calibrate the base voice, and return the arguments of its timbre filter."""
    corpus = builder.corpus
    mel = builder.mel
    utterances = [line.clip.utterance for line in corpus.train[:_BANDWIDTH_CLIPS]]
    band = measure_bandwidth(utterances, mel)
    arguments = settings.non_null()
    arguments.update(sample_rate=mel.sample_rate, output_hop=mel.hop_length, band=band)
    # A trial filter reports unusable settings before the slow part. It draws random numbers, so the
    # real filter's initial weights depend on it.
    _build_timbre_filter(builder, arguments)

    builder.load_base_weights({"network": builder.network})
    log.info("Measuring the speaker's pitch, rhythm, intonation and formants.")
    arguments["output_hop"] = calibrate(builder.network, corpus, band)
    return arguments


def _build_timbre_filter(builder: VitsBuilder, arguments: Mapping[str, Any]) -> TimbreFilter:
    sizes = {
        "prior_width": builder.network.encoder.symbols.embedding_dim,
        "hop": builder.mel.hop_length,
    }
    return construct("model.timbre", TimbreFilter, {**arguments, **sizes})


def _check_adaptable(builder: VitsBuilder) -> None:
    """Raise a `UserError` if the corpus needs a change that adaptation cannot make."""
    request = builder.request
    if builder.mel != request.base_model.mel:
        raise UserError("Adaptation keeps its base's sample rate and frames. Leave data.mel out.")
    if request.initial:
        _check_same_symbols(request.initial, builder.corpus.frontend.tokenizer)


def _check_same_symbols(base: ModelFile, tokenizer: Tokenizer) -> None:
    """Refuse another language or kind of symbol, since the text encoder is not trained."""
    text = base.info.text
    base_reads_phonemes = bool(text["phonemes"] or text.get("as_written"))
    if base_reads_phonemes != (tokenizer.phonemes or tokenizer.as_written):
        kind = "phonemes" if base_reads_phonemes else "characters"
        raise UserError(
            f"{base.path} reads {kind}, and adaptation cannot change that. Leave out "
            "data.text.phonemes and data.text.as_written, or train model=vits_finetune."
        )
    base_language = text["language"]
    language = tokenizer.language
    if base_language and language and language_family(base_language) != language_family(language):
        raise UserError(
            f"{base.path} speaks {base_language}, and adaptation cannot teach it {language}. Leave "
            "out init_from to start from a voice of that language, or train model=vits_finetune."
        )
