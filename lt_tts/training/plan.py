"""Everything a run needs, built and checked before anything in its folder changes."""

import logging
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from lightning.pytorch import Callback, LightningDataModule, Trainer

from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.engine import Checkpoints, Samples, StopOnSignal
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import construct
from lt_tts.tasks import DatasetsModule, TaskRequest, TaskSetup
from lt_tts.tasks.registry import find_spec
from lt_tts.training import resume
from lt_tts.training.checkpointing import build_checkpoints, monitored_name, with_modes
from lt_tts.training.compiling import compile_network
from lt_tts.training.config import RunConfig
from lt_tts.training.dashboards import check_dashboard
from lt_tts.training.progress import ProgressReport
from lt_tts.training.run_record import RunRecord
from lt_tts.training.trainer import build_trainer, first_device

_READ_BY_THE_TASK = ("count", "texts", "speaker")
_HOOKS = {"validation": "val_dataloader", "test": "test_dataloader"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    config: RunConfig  # with the mel settings filled in
    setup: TaskSetup
    trainer: Trainer
    checkpoints: Checkpoints
    signals: StopOnSignal
    resume_from: str | None
    first_step: int


def plan_run(config: RunConfig, memory: Callback) -> Plan:
    folder = RunFolder(config.run_dir)
    check_dashboard(config.logger)
    checkpoints = build_checkpoints(config.checkpoint, folder)
    if resumed := resume.find_resume(config, folder):
        resume.require_same_model(resumed, config.plain)
    setup, record = set_up_task(config, resumed)
    if setup.info.mel:
        data = config.data | {"mel": asdict(setup.info.mel)}
        config = replace(config, plain=config.plain | {"data": data})
    checkpoints.monitor = monitored_name(checkpoints.monitor, setup.module)
    config = replace(config, callbacks=with_modes(config.callbacks, setup.module))
    record |= {"config": config.plain, "init_from": resume.absolute(config.init_from)}
    record["ckpt_path"] = resume.origin(config, resumed)
    signals = StopOnSignal()
    progress = ProgressReport(show_bar=config.trainer["enable_progress_bar"])
    callbacks = [RunRecord(record), memory, signals, progress]
    if setup.sample_batch is not None:
        settings = {k: v for k, v in config.samples.items() if k not in _READ_BY_THE_TASK}
        settings |= {"directory": folder.samples, "batch": setup.sample_batch}
        callbacks.append(construct("samples", Samples, settings))
    if not (can_validate := has_split(setup.data, "validation")):
        log.info("Nothing is held out, so there is no validation.")
    trainer = build_trainer(config, [*callbacks, checkpoints], can_validate, setup.fixed_shapes)
    if resumed:
        resume.announce(resumed, config.plain)
    start = (str(resumed.path), resumed.step) if resumed else (None, 0)
    return Plan(config, setup, trainer, checkpoints, signals, *start)


def set_up_task(config: RunConfig, resumed: ModelFile | None) -> tuple[TaskSetup, dict[str, Any]]:
    """The task, and what checkpoints record of its data."""
    spec = find_spec(config.model.get("task", "plain"))
    is_fine_tuning = config.init_from is not None
    initial = find_model(str(config.init_from)) if is_fine_tuning and not resumed else None
    shared = ("model", "data", "samples", "checkpoint", "seed", "trust", "init_strict")
    request = TaskRequest(
        **{name: getattr(config, name) for name in shared},
        scores=config.scores or {},
        device=first_device(config.trainer),
        is_fine_tuning=is_fine_tuning,
        resumed=resumed,
        initial=initial,
    )
    # A dataset that draws its examples must draw the same on every rank, and at every start.
    reseed(derive_seed(config.seed, "data"), torch.device("cpu"))
    setup = spec(request)
    record = _data_record(request, setup)
    module, mels = setup.module, (request.base_model.mel, setup.info.mel)
    if resumed:
        resume.require_same_data(resumed, setup.info, record["corpus"])
    elif mels[0] and mels[1] and (differences := ", ".join(mels[0].differences(mels[1]))):
        log.warning("These weights learned from other mels, and must adapt (%s).", differences)
    module.model_info, module.log_time_parts = setup.info, config.log_time_parts
    module.log_every_n_epochs = config.trainer["log_every_n_epochs"]
    module._apply_train_only()
    for network in module._networks().values() if config.compile else ():
        compile_network(network, request.device, setup.fixed_shapes)
    return setup, record


def has_split(data: LightningDataModule, split: str) -> bool:
    if isinstance(data, DatasetsModule):
        return len(getattr(data, split)) > 0
    return getattr(type(data), _HOOKS[split]) is not getattr(LightningDataModule, _HOOKS[split])


def _data_record(request: TaskRequest, setup: TaskSetup) -> dict[str, Any]:
    splits = ("train", *_HOOKS) if isinstance(setup.data, DatasetsModule) else ()
    sizes = {split: {"utterances": len(getattr(setup.data, split))} for split in splits}
    if setup.recordings is None:
        return {"corpus": setup.identity or sizes}
    checksums, earlier = setup.recordings.checksums(), request.resumed or request.initial
    # What the weights of `init_from` learned from counts as trained on, too.
    if earlier and (theirs := earlier.header.get("checksums")):
        checksums["train"] = torch.cat([checksums["train"], theirs["train"]]).unique()
    paths = [str(path.resolve()) for path in request.corpus.corpus_paths]
    return {"corpus": setup.identity or sizes, "corpus_paths": paths, "checksums": checksums}
