"""A run's config as typed models. The files in conf/ describe each key."""

from collections.abc import Mapping
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, InstanceOf, field_validator, model_validator

from lt_tts.artifacts.class_names import convert_config, iter_descriptions
from lt_tts.artifacts.registry import has_target, import_object
from lt_tts.data.config import DataConfig, parse_data_config
from lt_tts.errors import UserError, check_argument_names, suggest_choice
from lt_tts.runtime import freeze_imports
from lt_tts.settings import (
    Arguments,
    CheckpointConfig,
    Duration,
    NonNegativeInt,
    NonNegativeNumber,
    PositiveInt,
    SamplesConfig,
    ScoresConfig,
    Settings,
    Text,
    explain_unknown_key,
    parse_settings,
)

_TRAINER = "lightning.Trainer"

_Strategy = Literal["auto", "ddp", "ddp_find_unused_parameters_true"]
_Precision = Literal[
    "32-true",
    "bf16-mixed",
    "16-mixed",
    "64-true",
    "bf16-true",
    "16-true",
    "transformer-engine",
    "transformer-engine-float16",
    "bf16",
    "16",
    "32",
    "64",
    16,
    32,
    64,
]


class TrainerConfig(Settings):
    """The `trainer` section. Keys that are not declared here are passed on to Lightning."""

    model_config = ConfigDict(extra="allow")

    target: str = Field(default=_TRAINER, alias="_target_")
    accelerator: str | Arguments = "auto"
    strategy: _Strategy | Arguments = "auto"
    devices: int | str | list[int] = 1
    num_nodes: PositiveInt = 1
    precision: _Precision | None = "32-true"
    max_steps: Annotated[int, Field(ge=-1)] | None = None
    max_epochs: PositiveInt | Literal[-1] | None = None
    max_time: Duration | None = None
    accumulate_grad_batches: PositiveInt = 1
    gradient_clip_val: NonNegativeNumber | None = None
    gradient_clip_algorithm: Literal["norm", "value"] | None = "norm"
    val_check_interval: NonNegativeNumber | str | Arguments | None = None
    check_val_every_n_epoch: PositiveInt | Literal[-1] | None = None
    limit_val_batches: NonNegativeNumber | None = None
    num_sanity_val_steps: Annotated[int, Field(ge=-1)] | None = 1
    log_every_n_steps: NonNegativeInt | None = 50
    log_every_n_epochs: NonNegativeInt | None = None
    enable_progress_bar: bool = True
    deterministic: bool | Literal["warn"] | None = False
    benchmark: bool | None = None
    profiler: Literal["pytorch", "simple", "advanced"] | Arguments | None = None
    fast_dev_run: bool | NonNegativeInt | None = None
    overfit_batches: NonNegativeNumber | None = None
    limit_train_batches: NonNegativeNumber | None = None
    limit_test_batches: NonNegativeNumber | None = None
    detect_anomaly: bool | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_time == timedelta(0):
            raise UserError("trainer.max_time is 0, so nothing would train. Set null for no limit.")
        if self.model_extra:
            with freeze_imports():
                trainer_class = import_object("trainer", self.target)
            check_argument_names("trainer", trainer_class, self.model_extra)
        return self


class LoggerConfig(Settings):
    """The `logger` section. For wandb, keys that are not declared here go to `WandbLogger`."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["wandb", "tensorboard", "none"]
    project: Text | None = None
    entity: Text | None = None
    name: Text | None = None
    group: Text | None = None
    tags: list[Text] | Text | None = None
    notes: Text | None = None
    job_type: Text | None = None
    log_model: bool | Literal["all"] | None = None
    offline: bool | None = None
    #: A Lightning logger's `_target_` and arguments, or several such by name. It replaces `kind`.
    custom: Arguments | None = Field(default=None, alias="_custom")

    @model_validator(mode="before")
    @classmethod
    def _separate_custom_loggers(cls, section: Any) -> Any:
        if not isinstance(section, Mapping) or not has_target(section):
            return section
        custom = dict(section)
        if "kind" in custom:  # The user's keys were merged into those of a shipped choice.
            del custom["kind"]
            custom.pop("log_model", None)
        return {"kind": "none", "log_model": bool(section.get("log_model")), "_custom": custom}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind == "tensorboard" and not find_spec("tensorboard"):
            raise UserError(
                'TensorBoard is missing. In a clone of lt_tts, run: pip install ".[tensorboard]"'
            )
        for name in self.model_extra or {}:
            if self.kind != "wandb":
                raise UserError(explain_unknown_key("logger", type(self), name))
            # Lightning and wandb are slow to import, so this waits until there is a key to check.
            with freeze_imports():
                from lt_tts.training.dashboards import list_wandb_arguments

            known = list_wandb_arguments()
            if name not in known:
                raise UserError(f"logger has no setting {name!r}. {suggest_choice(name, known)}")
        return self


class RunConfig(Settings):
    """The whole config of a run. `parse_config` builds it.

    `model`, `data` and `callbacks` stay plain, since their keys are the arguments of whichever
    classes they name. A task parses its own keys of `model` with `TaskRequest.settings`.
    """

    run_dir: Annotated[Path, Field(description="a path")]
    resume: Text | bool | None = "auto"  # This is only the default of `ckpt_path`.
    ckpt_path: Text | None = "auto"
    retrain: bool = False
    init_from: Text | None = None
    init_strict: bool = True
    trust: bool = False
    seed: NonNegativeInt = 0
    validate_at_start: bool = False
    is_debug: bool = False
    compile: bool = False
    tf32: bool = True
    log_time_parts: bool = False
    trainer: TrainerConfig
    checkpoint: CheckpointConfig
    samples: SamplesConfig
    scores: ScoresConfig = Field(default_factory=ScoresConfig)
    logger: LoggerConfig
    model: Arguments
    data: Arguments
    callbacks: Arguments | None = None

    #: The typed `data` section, if the task is a shipped one that reads a corpus.
    corpus: InstanceOf[DataConfig] | None = Field(default=None, alias="_corpus")
    #: The config as Hydra composed it, to be saved and compared.
    plain: Arguments = Field(default_factory=dict, alias="_plain")

    @field_validator("run_dir", mode="before")
    @classmethod
    def _expand_run_dir(cls, value: object) -> object:
        return Path(value).expanduser() if isinstance(value, str) else value

    @field_validator("ckpt_path", mode="before")
    @classmethod
    def _refuse_switch(cls, value: object) -> object:
        if value is not None and str(value).lower() in ("none", "false", "true", "no", "never"):
            raise UserError(
                "resume is auto, or a checkpoint's path, and so is ckpt_path. To start again from "
                "step 0, set another run_dir or delete the run's folder."
            )
        return value

    @property
    def task(self) -> str:
        """The registered name or the import path of the task's spec."""
        return str(self.model.get("task", "plain"))

    def to_stored(self) -> dict[str, Any]:
        """Return the config as checkpoints store it, with known classes under their short names."""
        return convert_config(self.plain, to="name")


def parse_config(plain: dict[str, Any]) -> RunConfig:
    """Parse and check a composed config whose `run_dir` is set. No corpus or model is read."""
    config = parse_settings("", RunConfig, plain)
    _check_library_classes(config.model)
    corpus = None
    # Other tasks decide for themselves what `data` holds.
    if config.task != "plain" and "." not in config.task:
        corpus = parse_data_config(config.data)
    return config.model_copy(update={"plain": plain, "corpus": corpus})


def _check_library_classes(model: Mapping[str, Any]) -> None:
    """Check the argument names of each class from lt_tts or torch that `model` names.

    The user's own classes are checked when they are built, so that the launcher need not import
    them.
    """
    for where, description, _ in iter_descriptions(model):
        path = str(description.get("_target_"))
        if not path.startswith(("lt_tts.", "torch.")):
            continue
        names = [
            str(name)
            for name, value in description.items()
            if value is not None and name != "weight" and not str(name).startswith("_")
        ]
        check_argument_names(where, import_object(where, path), names)
