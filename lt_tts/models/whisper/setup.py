"""The spec of the `whisper` task."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.datamodules import DatasetsModule, collate
from lt_tts.data.recordings import Recordings
from lt_tts.errors import UserError
from lt_tts.models.whisper.data import MEL, Languages, WhisperExamples
from lt_tts.models.whisper.network import WhisperNetwork
from lt_tts.models.whisper.task import WhisperSettings, WhisperTask
from lt_tts.tasks.spec import TaskRequest, TaskSetup

log = logging.getLogger(__name__)


def set_up(request: TaskRequest) -> TaskSetup:
    """Load the base, prepare the corpus, and build the Lightning module and its data module."""
    settings = request.settings(WhisperSettings)
    request.require_initial("recognizer")
    network = _build_network(request)
    module = WhisperTask.build(request, network)
    request.load_initial(module)

    config = request.corpus
    config = replace(config, max_seconds=min(config.max_seconds, network.window_seconds))
    languages = Languages(config, network.vocabulary)
    recordings = Recordings.prepare(config, MEL, languages)
    log.info("Whisper is told that the language is %s.", " or ".join(languages.codes))
    split = recordings.split
    examples = partial(
        WhisperExamples,
        audio=recordings.audio,
        languages=languages,
        vocabulary=network.vocabulary,
        feature_extractor=network.feature_extractor,
        max_tokens=network.whisper.config.max_target_positions,
        vocabulary_size=network.whisper.config.vocab_size,
    )
    train = examples(
        clips=split.train,
        join_share=settings.join_share,
        timestamp_share=settings.timestamp_share,
    )
    data = DatasetsModule(
        train,
        examples(clips=split.validation),
        examples(clips=split.test),
        collate_fn=collate,
        seed=request.seed,
        split=split,
        **config.loader_settings,
    )

    base = str(network.name_or_path)
    info = ModelInfo(
        kind="recognizer",
        networks={"network": _describe_network(request, module)},
        text={"language": languages.codes[0] if len(languages.codes) == 1 else None},
        imported_from=base if network.revision else Path(base).name,
    )
    return TaskSetup(
        module=module,
        data=data,
        info=info,
        sample_batch=data.sample_batch(request.samples.count),
        recordings=recordings,
        identity=recordings.identity(lambda utterance: utterance.text),
        usage=["transcribe", "some.wav"],
    )


def _build_network(request: TaskRequest) -> WhisperNetwork:
    """Build `model.network`. A resumed run keeps its base's commit, even if the Hub has a newer."""
    pinned = {}
    if request.resumed:
        revision = request.base_model.networks["network"].get("revision")
        pinned = {"revision": revision} if revision else {}
    network = request.network("network", **pinned)
    if not isinstance(network, WhisperNetwork) or not network.name_or_path:
        raise UserError("model.network must be a WhisperNetwork with a `base`.")
    return network


def _describe_network(request: TaskRequest, module: WhisperTask) -> dict[str, Any]:
    """Return what checkpoints store of the network. If all of it trains, they need no base."""
    network = module.network
    description = request.networks["network"]
    if network.peft_model is None and module._updates[0].config.train_only is None:
        network.name_or_path = None
        return description | {"base": None, "revision": None} | network.standalone_arguments()
    return description | {"base": network.name_or_path, "revision": network.revision}
