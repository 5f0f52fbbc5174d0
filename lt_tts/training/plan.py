"""Building a run from its config: the data, the model, the callbacks and the Trainer.

Everything is built and checked before anything in the run's folder changes.
"""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import torch
from lightning.pytorch import Callback, LightningDataModule, Trainer
from torch import nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.registry import import_object
from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.data.cache.store import digest
from lt_tts.data.recordings import Recordings
from lt_tts.engine import Checkpoints, Samples, StopOnSignal
from lt_tts.engine.module import EngineModule
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import UserError, construct
from lt_tts.settings import SECOND_CHECKPOINT_ADVICE, CheckpointConfig
from lt_tts.tasks import DatasetsModule, TaskRequest, TaskSetup
from lt_tts.tasks.bases import record_bases
from lt_tts.tasks.spec import find_spec
from lt_tts.training import resume
from lt_tts.training.callbacks import ProgressReport, RunRecord
from lt_tts.training.config import RunConfig
from lt_tts.training.recipes import flatten
from lt_tts.training.scoring_progress import ScoringProgress
from lt_tts.training.trainer import build_trainer, find_first_device

_LOADER_HOOKS = {"validation": "val_dataloader", "test": "test_dataloader"}
# These settings decide which examples each rank takes in a step.
_SHARED_KEYS = (
    "seed",
    "data.weights",
    "data.batch_size",
    "data.batch_frames",
    "trainer.accumulate_grad_batches",
)
_MAX_COMPILED_PARAMETERS_ON_CPU = 2_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """A run that is ready to train.

    Args:
        config: The run's config. Its `plain` form has the mel settings filled in.
        setup: The module and the data.
        trainer: The Trainer, with all callbacks.
        checkpoints: The callback that saves and ranks checkpoints.
        signals: The callback that stops the run on a signal.
        resumed_path: The checkpoint to continue from, or None for a new run.
        first_step: The step of that checkpoint, or 0.
        origin: The latest `ckpt_path` that the run has been given, if any.
    """

    config: RunConfig
    setup: TaskSetup
    trainer: Trainer
    checkpoints: Checkpoints
    signals: StopOnSignal
    resumed_path: str | None
    first_step: int
    origin: str | None

    def list_shared_facts(self) -> dict[str, str]:
        """Return, by name, what must be the same on every machine. None of it is a path."""
        facts = {}
        for split, identity in (self.setup.identity or _count_examples(self.setup)).items():
            facts[f"the {split} split"] = f"{identity.get('utterances')} ({digest(identity)})"
        facts["the mel and text settings"] = digest(resume.describe_features(self.setup.info))
        settings = flatten(self.config.plain)
        return facts | {key: str(settings.get(key)) for key in _SHARED_KEYS}


def plan_run(
    config: RunConfig,
    memory_watch: Callback,
    resumed: ModelFile | None = None,
    replaced: ModelFile | None = None,
) -> Plan:
    """Build everything that a run needs, and check that it can continue any earlier run.

    Args:
        config: The run's config.
        memory_watch: The callback that explains a lack of memory.
        resumed: The checkpoint to continue from, if any.
        replaced: For a new retraining, the newest checkpoint of the run that it will replace.
    """
    # The quick checks come first, since preparing a corpus can take minutes.
    folder = RunFolder(config.run_dir)
    checkpoints = _build_checkpoints(config.checkpoint, folder)
    if resumed:
        resume.check_same_model(resumed, config.plain)

    # The data and the model.
    setup, record = set_up_task(config, resumed, replaced)
    config = _complete_config(config, setup)
    can_validate = has_split(setup.data, "validation")
    if not can_validate:
        log.info("Nothing is held out, so there is no validation.")

    # The callbacks.
    origin = resume.find_origin(config, resumed)
    record["config"] = config.to_stored()
    record["init_from"] = resume.make_absolute(config.init_from)
    record["ckpt_path"] = origin
    signals = StopOnSignal()
    progress = ProgressReport(show_bar=config.trainer.enable_progress_bar)
    callbacks = [RunRecord(record), memory_watch, signals, progress]
    if config.trainer.enable_progress_bar:
        callbacks.append(ScoringProgress())
    if setup.sample_batch is not None:
        samples = Samples(
            folder.samples,
            setup.sample_batch,
            every_n_steps=config.samples.every_n_steps,
            every_n_epochs=config.samples.every_n_epochs,
        )
        callbacks.append(samples)
    checkpoints.monitor = _resolve_monitor(checkpoints.monitor, setup.module)
    callbacks.append(checkpoints)

    # The Trainer.
    trainer = build_trainer(config, callbacks, can_validate, setup.fixed_shapes)

    if resumed:
        resume.log_changes(resumed, config.plain)
    return Plan(
        config=config,
        setup=setup,
        trainer=trainer,
        checkpoints=checkpoints,
        signals=signals,
        resumed_path=str(resumed.path) if resumed else None,
        first_step=resumed.step if resumed else 0,
        origin=origin,
    )


def set_up_task(
    config: RunConfig, resumed: ModelFile | None, replaced: ModelFile | None = None
) -> tuple[TaskSetup, dict[str, Any]]:
    """Run the task's spec. Return its data and module, and what checkpoints record of the data."""
    spec = find_spec(config.task)
    initial = None
    if config.init_from is not None and not resumed:
        initial = find_model(config.init_from)

    def check_corpus(
        recordings: Recordings, identity: Mapping[str, Any], info: ModelInfo | None = None
    ) -> None:
        if resumed:
            resume.check_same_data(resumed, info, identity)
        elif replaced:
            resume.check_related_corpus(replaced, _describe_recordings(request, recordings))

    request = TaskRequest(
        model=config.model,
        data=config.data,
        data_config=config.corpus,
        samples=config.samples,
        scores=config.scores,
        checkpoint=config.checkpoint,
        seed=config.seed,
        device=find_first_device(config.trainer),
        trust=config.trust,
        init_strict=config.init_strict,
        is_fine_tuning=config.init_from is not None,
        resumed=resumed,
        initial=initial,
        may_retrain=config.retrain,
        check_corpus=check_corpus,
    )
    # A dataset that draws its examples must draw the same on every rank, and at every start.
    reseed(derive_seed(config.seed, "data"), torch.device("cpu"))
    setup = spec(request)

    record = _describe_data(request, setup)
    if replaced and setup.recordings:  # A spec need not have called `check_corpus`.
        check_corpus(setup.recordings, record["corpus"])
    base_mel = request.base_model.mel
    if resumed:
        resume.check_same_data(resumed, setup.info, record["corpus"])
    elif base_mel and setup.info.mel and base_mel != setup.info.mel:
        differences = ", ".join(base_mel.differences(setup.info.mel))
        log.warning("These weights learned from other mels, and must adapt (%s).", differences)

    module = setup.module
    module.model_info = setup.info
    module.log_time_parts = config.log_time_parts
    module.log_every_n_epochs = config.trainer.log_every_n_epochs
    module._apply_train_only()
    record_bases(module, resumed)
    if config.compile:
        for network in module._networks().values():
            _compile_network(network, request.device, setup.fixed_shapes)
    return setup, record


def has_split(data: LightningDataModule, split: str) -> bool:
    """Return whether a data module has a "validation" or a "test" split."""
    if isinstance(data, DatasetsModule):
        return len(getattr(data, split)) > 0
    hook = _LOADER_HOOKS[split]
    return getattr(type(data), hook) is not getattr(LightningDataModule, hook)


def _describe_data(request: TaskRequest, setup: TaskSetup) -> dict[str, Any]:
    """Return the entries about the data that go into each checkpoint's header."""
    record: dict[str, Any] = {"corpus": setup.identity or _count_examples(setup)}
    if setup.recordings is None:
        return record

    record |= _describe_recordings(request, setup.recordings)
    checksums = record["checksums"]
    # What the base model was trained on counts as trained on here too.
    base_model = request.resumed or request.initial
    base_checksums = base_model.header.get("checksums") if base_model else None
    if base_checksums:
        checksums["train"] = torch.cat([checksums["train"], base_checksums["train"]]).unique()
    return record


def _count_examples(setup: TaskSetup) -> dict[str, Any]:
    """Return the size of each split, which stands in for a task's missing `identity`."""
    if not isinstance(setup.data, DatasetsModule):
        return {}
    splits = ("train", "validation", "test")
    return {split: {"utterances": len(getattr(setup.data, split))} for split in splits}


def _describe_recordings(request: TaskRequest, recordings: Recordings) -> dict[str, Any]:
    return {
        "corpus_paths": [str(path.resolve()) for path in request.corpus.corpus_paths],
        "checksums": recordings.checksums(),
    }


def _compile_network(network: nn.Module, device: torch.device, fixed_shapes: bool) -> None:
    """Compile a network in place, so that its weights keep their names.

    On a CPU, large shipped networks are left alone, since the compiler would replace their
    convolutions with slower ones.
    """
    shipped_parameters: set[nn.Parameter] = set()
    for layer in network.modules():
        if type(layer).__module__.startswith("lt_tts."):
            shipped_parameters.update(layer.parameters())
    size = sum(parameter.numel() for parameter in shipped_parameters)
    if device.type == "cpu" and size > _MAX_COMPILED_PARAMETERS_ON_CPU:
        log.info("%s stays uncompiled, which on a CPU is faster.", type(network).__name__)
    else:
        network.compile(dynamic=not fixed_shapes)


def _build_checkpoints(section: CheckpointConfig, folder: RunFolder) -> Checkpoints:
    callback_class = import_object("checkpoint._target_", section.target)
    if not (isinstance(callback_class, type) and issubclass(callback_class, Checkpoints)):
        raise UserError(
            "checkpoint._target_ must be lt_tts.engine.Checkpoints or a subclass, which a run "
            f"resumes from. {SECOND_CHECKPOINT_ADVICE}"
        )
    arguments = section.arguments() | {"dirpath": folder.checkpoints}
    return construct("checkpoint", callback_class, arguments)


def _complete_config(config: RunConfig, setup: TaskSetup) -> RunConfig:
    """Return the config with the values that are known only once the task is built."""
    plain = config.plain
    if setup.info.mel:
        plain = plain | {"data": config.data | {"mel": asdict(setup.info.mel)}}
    callbacks = {
        name: _complete_monitor(name, section, setup.module)
        for name, section in (config.callbacks or {}).items()
    }
    return config.model_copy(update={"plain": plain, "callbacks": callbacks})


def _complete_monitor(name: str, section: Any, module: EngineModule) -> Any:
    """Resolve the `monitor` of `callbacks.<name>`, and take a null `mode` from that metric."""
    if not isinstance(section, Mapping) or not section.get("monitor"):
        return section
    monitor = _resolve_monitor(section["monitor"], module)
    completed = {**section, "monitor": monitor}
    if "mode" in section and section["mode"] is None:
        higher_is_better = module.higher_is_better(monitor.rpartition("/")[2])
        if higher_is_better is None:
            raise UserError(
                f"callbacks.{name} monitors {monitor}, which does not say whether higher is "
                f"better. Set checkpoint.mode or callbacks.{name}.mode to min or max."
            )
        completed["mode"] = "max" if higher_is_better else "min"
    return completed


def _resolve_monitor(monitor: Any, module: EngineModule) -> Any:
    """Return the name under which a metric is logged. A GAN's `val/loss` is its generator's."""
    stage, _, name = str(monitor).rpartition("/")
    if name == "loss" and stage.partition("/")[0] == "val":  # The stage may name a corpus too.
        return f"{stage}/{module._updates[0].prefix}loss"
    return monitor
