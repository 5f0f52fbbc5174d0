"""Everything a run needs, built and checked before anything in its folder changes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.run_folder import Found, RunFolder
from lt_tts.cli.training import resume
from lt_tts.cli.training.dashboards import check_dashboard
from lt_tts.cli.training.listener_setup import set_up_classifier, set_up_recognizer
from lt_tts.cli.training.progress import ProgressReport
from lt_tts.cli.training.same_corpus import SameCorpus
from lt_tts.cli.training.setup import Request, Setup
from lt_tts.cli.training.trainer import build_trainer
from lt_tts.cli.training.vocoder_setup import set_up_vocoder
from lt_tts.cli.training.voice_setup import set_up_voice
from lt_tts.data.config import DataConfig
from lt_tts.engine import Checkpoints, Samples, StopOnSignal
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError, construct, require_choice, require_whole

_TASKS = {
    "vocoder": set_up_vocoder,
    "voice": set_up_voice,
    "recognizer": set_up_recognizer,
    "classifier": set_up_classifier,
}
_READ_BY_THE_TASK = ("count", "texts", "speaker")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]  # with the mel settings filled in
    setup: Setup
    trainer: Trainer
    checkpoints: Checkpoints
    signals: StopOnSignal
    resume_from: str | None
    first_step: int

    @property
    def task(self) -> EngineModule:
        return self.setup.task


def plan_run(config: dict[str, Any], folder: RunFolder, memory: Callback) -> Plan:
    model = dict(config["model"])
    require_choice("model.task", kind := model.pop("task"), _TASKS)
    require_whole("seed", config["seed"], 0)
    require_whole("samples.count", config["samples"]["count"], 0)
    for name in ("compile", "tf32", "log_time_parts"):
        if not isinstance(config[name], bool):
            raise UserError(f"{name} is true or false; it cannot be {config[name]!r}.")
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
    setup = _TASKS[kind](Request(config, model, data_config, resumed, initial))
    task = setup.task
    config = config | {"data": config["data"] | {"mel": task._description["mel"]}}
    task.log_every_n_epochs = config["trainer"]["log_every_n_epochs"]
    task.log_time_parts = config["log_time_parts"]
    task._description |= {
        "config": config,
        "corpus": setup.corpus,
        "corpus_paths": [str(path.resolve()) for path in data_config.corpus_paths],
        "checksums": _checksums(setup, resumed or initial),
        "init_from": resume.absolute(config["init_from"]),
    }
    if config["compile"]:
        for update in task._updates:
            # In place, so the weights keep their names. Only a vocoder's batches have one shape.
            update.network.compile(dynamic=kind != "vocoder")

    signals = StopOnSignal()
    progress = ProgressReport(show_bar=config["trainer"]["enable_progress_bar"])
    guards = [SameCorpus(setup.corpus), memory, signals]
    callbacks = [*guards, progress, *_samples(config["samples"], setup, folder), checkpoints]
    trainer = build_trainer(config, callbacks, can_validate=setup.has_validation)
    if not setup.has_validation:
        log.info("No utterance is held out, so there is no validation.")
    if resumed:
        resume.announce(resumed, config)
    return Plan(
        config,
        setup,
        trainer,
        checkpoints,
        signals,
        resume_from=str(resumed.path) if resumed else None,
        first_step=resumed.step if resumed else 0,
    )


def _checksums(setup: Setup, earlier: Found | None) -> dict[str, torch.Tensor]:
    """What the weights of `init_from` learned from counts as trained on, too."""
    checksums = setup.recordings.checksums()
    if earlier and (theirs := earlier.header.get("checksums")):
        checksums["train"] = torch.cat([checksums["train"], theirs["train"]]).unique()
    return checksums


def _samples(section: Mapping[str, Any], setup: Setup, folder: RunFolder) -> list[Callback]:
    if setup.sample_batch is None:
        return []
    settings = {key: value for key, value in section.items() if key not in _READ_BY_THE_TASK}
    settings |= {"directory": folder.samples, "batch": setup.sample_batch}
    return [construct("samples", Samples, settings)]
