"""The spec of the `vits` task, and the setup steps that it shares with adaptation."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from lt_tts.artifacts.checkpoint import HEADER, extract_weights
from lt_tts.artifacts.registry import find_network_class
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio import MelTransform
from lt_tts.data.config import DataConfig
from lt_tts.data.readers import ONE_SPEAKER_ADVICE, require_one_speaker
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError
from lt_tts.metrics.voice_scores import VOICE_METRICS
from lt_tts.models.vits.base_voice import choose_base_voice, choose_phoneme_language
from lt_tts.models.vits.constants import TRAINING_ONLY_PREFIXES
from lt_tts.models.vits.data import VitsData
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.task import (
    CommonSettings,
    VitsSettings,
    VitsTask,
    resolve_warm_start_steps,
)
from lt_tts.networks.generator_settings import fit_upsampling
from lt_tts.tasks.initial_weights import load_initial_weights
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SpeechScores
from lt_tts.tasks.vocoder.ensemble import build_ensemble

#: The arguments of a `Vits` that adaptation sets. A run that starts from it leaves them out.
ADAPTATION_ARGUMENTS = ("timbre", "adapts_prosody")
# A run that starts from another voice takes the network's arguments from it, except for these.
_NOT_INHERITED = (
    "n_symbols",
    "n_speakers",
    "n_fft",
    "dropout",
    "posterior_layers",
    "speaker_width",
)
# These arguments are inherited only if the config leaves them null.
_NOISE_DEFAULTS = ("noise", "duration_noise")

log = logging.getLogger(__name__)


def set_up(request: TaskRequest) -> TaskSetup:
    """Prepare the corpus, and build VITS, its discriminators, its module and its data module."""
    settings = request.settings(VitsSettings)
    builder = VitsBuilder(request, settings, "generator", settings.generator)
    request = builder.request
    if not builder.network.has_posterior:
        raise UserError("Training needs a model.generator.posterior_layers above 0.")

    module = request.module(
        VitsTask,
        generator=builder.network,
        discriminator=build_ensemble(request, builder.mel),
        mel=MelTransform(builder.mel),
        segment_length=request.corpus.segment_length,
        warm_start_steps=resolve_warm_start_steps(request, settings),
    )
    module.speech_scores = SpeechScores.from_request(request, builder.corpus)
    module.recommends_best = str(request.checkpoint.monitor).rpartition("/")[2] in VOICE_METRICS
    builder.load_base_weights(
        {"generator": module.generator, "discriminator": module.discriminator}
    )
    return builder.build_setup(module)


class VitsBuilder:
    """Prepares the corpus and builds a `Vits`, both to match the base voice if there is one.

    The base voice is the one that the run starts from or resumes. If a published voice has to be
    chosen, the `request` attribute is a copy of the request that has it as `initial`.

    Args:
        request: The run's settings.
        settings: The parsed keys of `model`.
        role: The network's key under `model`.
        description: The config's value for that key.
        trains_encoder: Whether the task trains the text encoder, which can then learn new phonemes.
    """

    def __init__(
        self,
        request: TaskRequest,
        settings: CommonSettings,
        role: str,
        description: Mapping[str, Any],
        trains_encoder: bool = True,
    ) -> None:
        if settings.needs_base and not request.initial and not request.resumed:
            request = replace(request, initial=choose_base_voice(request.corpus))
        request.require_initial("voice")
        self.request = request
        self._role = role
        self._base_arguments = self._read_base_arguments()

        network_class = find_network_class(f"model.{role}", description, trust=True)
        if not issubclass(network_class, Vits):
            raise UserError(f"model.{role}: {network_class.__name__} is not a Vits.")

        config = self._resolve_data_config(settings, trains_encoder)
        self.corpus = VoiceCorpus(config, request.base_model, network_class.frontend_class)
        request.check_corpus(self.corpus.recordings, self.corpus.identity(), self.corpus.info({}))
        if request.is_clone:
            require_one_speaker(self.corpus.speakers)
        self.mel = self.corpus.recordings.mel
        if self.mel.centered or config.segment_length % self.mel.hop_length:
            raise UserError(
                "VITS needs data.mel.centered=false, and a data.segment_length that is a multiple "
                f"of the hop ({self.mel.hop_length})."
            )
        self.data = VitsData(self.corpus, config, request.seed)
        self.network = self._build_network(description)

    def load_base_weights(self, networks: Mapping[str, nn.Module]) -> None:
        """Load the weights of `init_from`, if it is set, into the networks given by role.

        The parts that the base voice lacks, such as a posterior encoder, keep their random weights.
        """
        base = self.request.initial
        if not base:
            return
        weights = {}
        for name, tensor in self._adapt_generator_weights(base).items():
            weights[f"{self._role}.{name}"] = tensor
        discriminator_weights = extract_weights(
            base.checkpoint, "discriminator", prefer_average=False
        )
        for name, tensor in discriminator_weights.items():
            weights[f"discriminator.{name}"] = tensor

        header = dict(base.header)
        if not self._base_arguments.get("speaker_width"):
            # The speaker embedding is the new network's own, so its rows are this corpus's.
            header["speakers"] = self.corpus.speakers
        adapted_base = ModelFile(base.path, {HEADER: header, "state_dict": weights})
        tables = {"symbols": self.corpus.frontend.table.symbols, "speakers": self.corpus.speakers}
        load_initial_weights(networks, adapted_base, tables, self.request.init_strict)

    def build_setup(self, module: EngineModule) -> TaskSetup:
        """Return the setup for `module`. The new voice keeps the provenance of its base."""
        base_model = self.request.base_model
        info = replace(
            self.corpus.info(self.request.networks),
            imported_from=base_model.imported_from,
            licence_at=base_model.licence_at,
        )
        return TaskSetup(
            module=module,
            data=self.data,
            info=info,
            sample_batch=self.data.named_samples(self.request.samples),
            recordings=self.corpus.recordings,
            identity=self.corpus.identity(),
            usage=self.corpus.usage(),
        )

    def _read_base_arguments(self) -> dict[str, Any]:
        """Return the base voice's network arguments but those of adaptation, if there is one."""
        base_model = self.request.base_model
        saved = base_model.networks.get(base_model.role, {})
        arguments = {key: saved[key] for key in saved if key not in ADAPTATION_ARGUMENTS}
        initial = self.request.initial
        if initial:
            if "id_map" not in base_model.text:
                raise UserError(f"init_from: {initial.path} is not a VITS. Give one that is.")
            if saved.get("timbre"):
                log.info(
                    "%s is an adapted voice. Its timbre filter is left out, with any rhythm and "
                    "intonation that it learned.",
                    initial.path,
                )
            if base_model.licence_at:
                source = base_model.imported_from
                log.info("The license of %s is stated in %s", source, base_model.licence_at)
        return arguments

    def _resolve_data_config(self, settings: CommonSettings, trains_encoder: bool) -> DataConfig:
        """Return the data settings with the defaults of VITS, or with its base's phonemes."""
        config = self.request.corpus
        base_model = self.request.base_model
        if not self._base_arguments:
            if settings.sample_rate and not config.mel.preset and not config.mel.sample_rate:
                config = config.with_mel(sample_rate=settings.sample_rate)
            if config.text.phonemes is None:
                config = config.with_text(phonemes=True)
            return config

        uses_base_phonemes = base_model.text.get("phonemes") and config.text.phonemes is not False
        requested = config.text.language
        if not uses_base_phonemes or requested is None:
            return config
        choose = partial(choose_phoneme_language, base=base_model, trains_encoder=trains_encoder)
        if isinstance(requested, str):
            return config.with_text(language=choose(requested))
        return config.with_text(language=[choose(code) if code else None for code in requested])

    def _build_network(self, description: Mapping[str, Any]) -> Vits:
        role = self._role
        request = replace(self.request, model={role: self._resolve_arguments(description)})
        network = request.network(
            role,
            n_symbols=len(self.corpus.frontend.table.symbols),
            n_speakers=len(self.corpus.speakers),
            n_fft=self.mel.n_fft,
        )
        hop_length = self.mel.hop_length
        upsampling = math.prod(request.networks[role].get("upsample_factors") or [hop_length])
        if upsampling != hop_length:
            raise UserError(
                f"model.{role}.upsample_factors make {upsampling} samples per frame, but the hop "
                f"is {hop_length}. Set data.mel.hop_length={upsampling}."
            )
        return network

    def _resolve_arguments(self, description: Mapping[str, Any]) -> dict[str, Any]:
        """Combine the config's description of the network with the base voice's."""
        base = self._base_arguments
        arguments = dict(description)
        noise_defaults = {}
        for key in _NOISE_DEFAULTS:
            value = arguments.pop(key, None)
            if value is not None:
                noise_defaults[key] = value

        if base and (self.request.init_strict or self.request.resumed):
            inherited = {key: value for key, value in base.items() if key not in _NOT_INHERITED}
            configured = {key: arguments[key] for key in _NOT_INHERITED if key in arguments}
            arguments = configured | inherited
            # The config decides whether there is a posterior encoder, and the base its size.
            if arguments.get("posterior_layers") and base["posterior_layers"]:
                arguments["posterior_layers"] = base["posterior_layers"]
        arguments |= fit_upsampling(arguments, self.mel)
        arguments |= noise_defaults

        n_speakers = len(self.corpus.speakers)
        if base.get("speaker_width"):
            arguments["speaker_width"] = base["speaker_width"]
        elif n_speakers <= 1:
            arguments["speaker_width"] = 0
        elif not arguments.get("speaker_width"):
            raise UserError(
                f"{n_speakers} speakers need a model.{self._role}.speaker_width above 0. "
                f"{ONE_SPEAKER_ADVICE}"
            )
        return arguments

    def _adapt_generator_weights(self, base: ModelFile) -> dict[str, Tensor]:
        """Return the base's weights without the parts that are unused here, and with the new parts.

        Strict loading then reports only real mismatches.
        """
        unused_prefixes = ["timbre.", "prosody."]
        if not self.network.has_posterior:
            unused_prefixes += TRAINING_ONLY_PREFIXES
        weights = {}
        saved = extract_weights(base.checkpoint, base.info.role, prefer_average=True)
        for name, tensor in saved.items():
            if not name.startswith(tuple(unused_prefixes)):
                weights[name] = tensor

        base_has_posterior = self._base_arguments.get("posterior_layers")
        base_has_speakers = self._base_arguments.get("speaker_width")
        for name, tensor in self.network.state_dict().items():
            is_new_speaker_layer = "speaker" in name and not base_has_speakers
            is_new_posterior = name.startswith(TRAINING_ONLY_PREFIXES) and not base_has_posterior
            if is_new_speaker_layer or is_new_posterior:
                weights[name] = tensor
        return weights
