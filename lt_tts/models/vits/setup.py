"""The corpus and the network of a VITS run, which follow the voice that it starts from."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

from torch import nn

from lt_tts.artifacts.checkpoint import HEADER, weights_of
from lt_tts.artifacts.registry import network_class
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio import MelTransform
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError, require_whole
from lt_tts.metrics.voice_scores import NAMES
from lt_tts.models.vits.base_voice import choose_base, language_to_read
from lt_tts.models.vits.data import VitsData
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.task import READ_HERE, TRAINING_ONLY, VitsTask, known_warm_start_steps
from lt_tts.networks.generator_settings import fitted_upsampling
from lt_tts.tasks.initial_weights import load_initial_weights
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SpeechScores
from lt_tts.tasks.vocoder.ensemble import build_ensemble

_NOT_SIZES = ("n_symbols", "n_speakers", "n_fft", "dropout", "posterior_layers", "speaker_width")
_NOISES = ("noise", "duration_noise")

log = logging.getLogger(__name__)


class VitsParts:
    """Prepares the corpus and builds the network.

    Args:
        request: The run's settings.
        role: The network's key under `model`.
        trains_encoder: Whether the task trains the text encoder, which can then learn new phonemes.
    """

    def __init__(self, request: TaskRequest, role: str, trains_encoder: bool = True) -> None:
        if request.model.get("needs_base") and not (request.initial or request.resumed):
            request = replace(request, initial=choose_base(request.corpus))
        request.require_initial("voice")
        self.request, self._role, earlier = request, role, request.base_model
        self._base = dict(earlier.networks.get(earlier.role, {}))
        if self._base.pop("timbre", None) and request.initial:
            log.info("%s is an adapted voice. Its timbre filter is left out.", request.initial.path)
        if request.initial and "id_map" not in earlier.text:
            raise UserError(f"init_from: {request.initial.path} is not a VITS. Give one that is.")
        if request.initial and earlier.licence_at:
            log.info("The licence of %s is stated in %s", earlier.imported_from, earlier.licence_at)
        chosen_class = network_class(f"model.{role}", request.model[role], trust=True)
        if not issubclass(chosen_class, Vits):
            raise UserError(f"model.{role}: {chosen_class.__name__} is not a Vits.")
        config = request.corpus
        if not self._base:
            if rate := request.model.get("sample_rate"):
                require_whole("model.sample_rate", rate)
                if "preset" not in config.given_mel:
                    config = replace(config, mel={"sample_rate": rate} | config.given_mel)
            if (text := config.text or {}).get("phonemes") is None:
                config = replace(config, text={**text, "phonemes": True})
        elif earlier.text.get("phonemes"):
            text = config.text or {}
            if isinstance(text.get("language"), str) and text.get("phonemes") is not False:
                language = language_to_read(text["language"], earlier, trains_encoder)
                config = replace(config, text={**text, "language": language})
        self.corpus = VoiceCorpus(config, earlier, chosen_class.frontend_class)
        self.mel = mel = self.corpus.recordings.mel
        if mel.centered or config.segment_length % mel.hop_length:
            raise UserError(
                "VITS needs data.mel.centered=false, and a data.segment_length that is a multiple "
                f"of the hop ({mel.hop_length})."
            )
        self.data = VitsData(self.corpus, config, request.seed)
        self.network = self._network()

    def load_base(self, networks: Mapping[str, nn.Module]) -> None:
        """What the base lacks, such as a posterior encoder, keeps its random weights."""
        if not (base := self.request.initial):
            return
        offered = weights_of(base.checkpoint, base.info.role, prefer_average=True)
        unused = ("timbre.", *(() if hasattr(self.network, "posterior") else TRAINING_ONLY))
        offered = {name: w for name, w in offered.items() if not name.startswith(unused)}
        has_posterior, has_speakers = map(self._base.get, ("posterior_layers", "speaker_width"))
        for name, values in self.network.state_dict().items():
            is_new = "speaker" in name and not has_speakers
            if is_new or (name.startswith(TRAINING_ONLY) and not has_posterior):
                offered[name] = values
        weights = {f"{self._role}.{name}": values for name, values in offered.items()}
        weights |= {
            f"discriminator.{name}": values
            for name, values in weights_of(base.checkpoint, "discriminator", False).items()
        }
        header = base.header | ({} if has_speakers else {"speakers": self.corpus.speakers})
        fitted = ModelFile(base.path, {HEADER: header, "state_dict": weights})
        tables = {"symbols": self.corpus.frontend.table.symbols, "speakers": self.corpus.speakers}
        load_initial_weights(networks, fitted, tables, self.request.init_strict)

    def setup(self, module: EngineModule) -> TaskSetup:
        corpus, earlier = self.corpus, self.request.base_model
        source = {"imported_from": earlier.imported_from, "licence_at": earlier.licence_at}
        info = replace(corpus.info(self.request.networks), **source)  # type: ignore[arg-type]
        samples = self.data.named_samples(self.request.samples)
        return TaskSetup(
            module, self.data, info, samples, corpus.recordings, corpus.identity(), corpus.usage()
        )

    def _network(self) -> Vits:
        request, base, speakers = self.request, self._base, len(self.corpus.speakers)
        section = dict(request.model[self._role])
        noises = {key: value for key in _NOISES if (value := section.pop(key, None)) is not None}
        if base and (request.init_strict or request.resumed):
            sizes = {key: value for key, value in base.items() if key not in _NOT_SIZES}
            section = {key: section[key] for key in _NOT_SIZES if key in section} | sizes
            if section.get("posterior_layers") and base["posterior_layers"]:
                section["posterior_layers"] = base["posterior_layers"]
        section |= fitted_upsampling(section, self.mel)
        usual_width = section.get("speaker_width", 0) if speakers > 1 else 0
        section |= noises | {"speaker_width": base.get("speaker_width") or usual_width}
        if speakers > 1 and not section["speaker_width"]:
            raise UserError(f"{speakers} speakers need a model.{self._role}.speaker_width above 0.")
        network = replace(request, model={self._role: section}).network(
            self._role,
            n_symbols=len(self.corpus.frontend.table.symbols),
            n_speakers=speakers,
            n_fft=self.mel.n_fft,
        )
        factors = request.networks[self._role].get("upsample_factors") or [self.mel.hop_length]
        if (made := math.prod(factors)) != self.mel.hop_length:
            raise UserError(
                f"model.{self._role}.upsample_factors make {made} samples a frame, and the hop is "
                f"{self.mel.hop_length}. Set data.mel.hop_length={made}."
            )
        return network


# The spec of VITS.

_WARM_START_STEPS = 2000


def set_up(request: TaskRequest) -> TaskSetup:
    parts = VitsParts(request, "generator")
    if not hasattr(parts.network, "posterior"):
        raise UserError("Training needs a model.generator.posterior_layers above 0.")
    module = parts.request.module(
        VitsTask,
        *(*READ_HERE, "discriminators"),
        generator=parts.network,
        discriminator=build_ensemble(parts.request, parts.mel),
        mel=MelTransform(parts.mel),
        segment_length=request.corpus.segment_length,
        warm_start_steps=_warm_start_steps(parts.request),
    )
    module.speech_scores = SpeechScores.of(request, parts.corpus)
    module.recommends_best = str(request.checkpoint["monitor"]).removeprefix("val/") in NAMES
    parts.load_base({"generator": module.generator, "discriminator": module.discriminator})
    return parts.setup(module)


def _warm_start_steps(request: TaskRequest) -> int:
    """A new posterior encoder's first gradients would damage the voice, so it trains alone."""
    if (steps := known_warm_start_steps(request)) is not None:
        return steps
    base = request.initial
    if not base or base.info.networks[base.info.role].get("posterior_layers"):
        return 0
    log.info(
        "%s has no posterior encoder, so only the missing parts train for the first %d steps "
        "(model.warm_start_steps).",
        base.path,
        _WARM_START_STEPS,
    )
    return _WARM_START_STEPS
