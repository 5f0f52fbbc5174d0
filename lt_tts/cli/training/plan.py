"""Everything a run needs, built and checked before anything in its folder changes."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from lt_tts.artifacts.run_folder import Found, RunFolder, find_model
from lt_tts.audio import MelConfig
from lt_tts.cli.training import resume
from lt_tts.cli.training.dashboards import check_dashboard
from lt_tts.cli.training.initial_weights import load_initial_weights
from lt_tts.cli.training.progress import ProgressReport
from lt_tts.cli.training.trainer import build_trainer
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.vocoder import VocoderData
from lt_tts.engine import Checkpoints, Samples, StopOnSignal
from lt_tts.engine.module import EngineModule
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import construct, require_choice, require_whole
from lt_tts.tasks.vocoder_builder import build_vocoder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]  # with the mel settings filled in
    task: EngineModule
    data: VocoderData
    trainer: Trainer
    checkpoints: Checkpoints
    signals: StopOnSignal
    resume_from: str | None
    first_step: int
    has_test_split: bool


def plan_run(config: dict[str, Any], folder: RunFolder) -> Plan:
    model, seed = dict(config["model"]), config["seed"]
    require_choice("model.task", model.pop("task"), ["vocoder"])
    require_whole("seed", seed, 0)
    check_dashboard(config["logger"])
    data_config = construct("data", DataConfig, config["data"])
    checkpoints = construct(
        "checkpoint", Checkpoints, {"directory": folder.checkpoints, **config["checkpoint"]}
    )

    resumed, initial = resume.find_resume(config["resume"], folder), None
    if resumed:
        resume.require_same_model(resumed, config)
    elif config["init_from"] is not None:
        initial = find_model(str(config["init_from"]))
    earlier = resumed or initial
    earlier_mel = (
        MelConfig(**earlier.header["mel"]) if earlier and "mel" in earlier.header else None
    )

    recordings = Recordings.prepare(data_config, earlier_mel if config["init_from"] else None)
    mel = asdict(recordings.mel)
    config = config | {"data": config["data"] | {"mel": mel}}
    if resumed:
        resume.require_same_data(resumed, mel, recordings.identity())
    data = VocoderData(recordings, data_config, seed)

    reseed(derive_seed(seed, "initial weights"), torch.device("cpu"))
    statistics = _mel_statistics(recordings, earlier, earlier_mel)
    task = build_vocoder(model, recordings.mel, statistics, data_config.segment_length, seed)
    task.log_every_n_epochs = config["trainer"]["log_every_n_epochs"]
    task._description |= {
        "config": config,
        "corpus": recordings.identity(),
        "init_from": resume.absolute(config["init_from"]),
    }
    networks = {update.role: update.network for update in task._updates}
    if initial:
        load_initial_weights(networks, initial, strict=config["init_strict"])
    if config["compile"]:
        for network in networks.values():
            network.compile()  # in place, so the weights keep their names

    signals = StopOnSignal()
    progress = ProgressReport(show_bar=config["trainer"]["enable_progress_bar"])
    callbacks = [signals, progress, *_samples(config["samples"], data, folder), checkpoints]
    trainer = build_trainer(config, callbacks, can_validate=bool(recordings.split.validation))
    if not recordings.split.validation:
        log.info("No utterance is held out, so there is no validation.")
    if resumed:
        resume.announce(resumed, config)
    return Plan(
        config,
        task,
        data,
        trainer,
        checkpoints,
        signals,
        resume_from=str(resumed.path) if resumed else None,
        first_step=resumed.step if resumed else 0,
        has_test_split=bool(recordings.split.test),
    )


def _mel_statistics(
    recordings: Recordings, earlier: Found | None, earlier_mel: MelConfig | None
) -> Any:
    """Weights go with the statistics that they were trained on."""
    if earlier and earlier_mel == recordings.mel:
        return earlier.header["mel_statistics"]
    if earlier_mel:
        differences = ", ".join(earlier_mel.differences(recordings.mel))
        log.warning("These weights learned from other mels, and must adapt (%s).", differences)
    return recordings.mel_statistics() if recordings.mel.standardize else None


def _samples(section: Mapping[str, Any], data: VocoderData, folder: RunFolder) -> list[Callback]:
    settings = dict(section)
    require_whole("samples.count", count := settings.pop("count"), 0)
    if not count:
        return []
    settings |= {"directory": folder.samples, "batch": data.sample_batch(count)}
    return [construct("samples", Samples, settings)]
