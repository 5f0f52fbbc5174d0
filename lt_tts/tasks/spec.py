"""A task's spec is a function that takes a `TaskRequest` and returns a `TaskSetup`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from lightning.pytorch import LightningDataModule

from lt_tts.artifacts import registry
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio import MelConfig
from lt_tts.data.config import DataConfig
from lt_tts.data.from_datasets import with_datasets_as_corpus
from lt_tts.data.recordings import Recordings
from lt_tts.engine.module import EngineModule
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import UserError, construct
from lt_tts.settings import Settings, parse_settings
from lt_tts.tasks.initial_weights import load_initial_weights, load_other_parameters
from lt_tts.tasks.settings import optimizer_from, update_from

Module = TypeVar("Module", bound=EngineModule)
ModelSettings = TypeVar("ModelSettings", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class TaskRequest:
    """A run's settings, and methods that build its parts from them."""

    model: Mapping[str, Any]  # the config's sections, by their names
    data: Mapping[str, Any]
    samples: Mapping[str, Any]
    checkpoint: Mapping[str, Any]
    seed: int
    device: torch.device  # for slow preparation
    trust: bool
    init_strict: bool
    is_fine_tuning: bool  # `init_from` is set, in a new run or in a resumed one
    resumed: ModelFile | None
    initial: ModelFile | None  # `init_from`, unless the run is resumed
    scores: Mapping[str, Any] = field(default_factory=dict)
    #: The description of each network that `network` has built, for `ModelInfo.networks`.
    networks: dict[str, Any] = field(default_factory=dict)
    _parsed_keys: set[str] = field(default_factory=set)

    def settings(self, schema: type[ModelSettings]) -> ModelSettings:
        """Parse the keys of `model` that `schema` declares, and keep them from `module`."""
        self._parsed_keys.update(schema.model_fields)
        values = {key: value for key, value in self.model.items() if key in schema.model_fields}
        return parse_settings("model", schema, values)

    @cached_property
    def corpus(self) -> DataConfig:
        """The `data` section, for a task that reads a corpus."""
        config = construct("data", DataConfig, with_datasets_as_corpus(self.data, self.seed))
        return config.resuming(self.resumed)

    @property
    def base_model(self) -> ModelInfo:
        """Of the weights that this run continues or starts from. Empty if there are none."""
        model = self.resumed or self.initial
        return model.info if model else ModelInfo()

    @property
    def inherited(self) -> ModelInfo:
        """`base_model`, if the run takes its mel and text settings from `init_from`."""
        return self.base_model if self.is_fine_tuning else ModelInfo()

    def require_initial(self, kind: str) -> None:
        if self.initial and self.initial.info.kind != kind:
            raise UserError(f"init_from: {self.initial.path} is not a {kind}. Give one that is.")

    def network(self, key: str, mel: MelConfig | None = None, **sizes: Any) -> Any:
        """Build `model.<key>` with `sizes`, and with what its class lists in `mel_settings`."""
        where, section = f"model.{key}", self.model
        for part in key.split("."):
            if not isinstance(section := section.get(part, ()), Mapping):
                raise UserError(f"{where} must name a network, with `_target_` or `name`.")
        description = {k: v for k, v in section.items() if k != "weight" or "." not in key}
        # A class that the user's own config names is trusted; one that a checkpoint names is not.
        network_class = registry.network_class(where, description, trust=True)
        offered = asdict(mel) | {"mel": asdict(mel)} if mel else {}
        for name in getattr(network_class, "mel_settings", ()) if mel else ():
            sizes[name] = offered[name]
            if description.get(name, sizes[name]) != sizes[name]:
                raise UserError(f"{where}.{name} follows the mels. Set data.mel.{name}.")
        if not self.networks:
            reseed(derive_seed(self.seed, "initial weights"), torch.device("cpu"))
        self.networks[key] = registry.with_defaults(description | sizes, trust=True)
        return registry.build_network(where, description | sizes, trust=True)

    def module(self, default: Callable[..., Module], *unused: str, **given: Any) -> Module:
        """Build `model._target_`, or else `default`, from `given` and the rest of `model`."""
        left_out = {*unused, *self._parsed_keys}
        model = {key: value for key, value in self.model.items() if key not in left_out}
        module = build_module(model, default, given)
        module._engine_state.seed = model.get("seed", self.seed)
        return module

    def load_initial(self, module: EngineModule, **tables: Sequence[str]) -> None:
        """Load `init_from`, if set. Rows of the layers named in `tables` are matched by name."""
        if self.initial:
            load_initial_weights(module._networks(), self.initial, tables, self.init_strict)
            load_other_parameters(module, self.initial, self.init_strict)


@dataclass(frozen=True)
class TaskSetup:
    """What a run trains. `module` has its initial weights, and `data` gives its loaders."""

    module: EngineModule
    data: LightningDataModule
    info: ModelInfo
    #: Given to the module's `sample` at each validation. None makes no samples.
    sample_batch: Any = None
    #: The corpus, so that `lt-tts evaluate` knows which recordings were trained on.
    recordings: Recordings | None = None
    #: By split: what a resumed run's data must equal. None compares the numbers of examples.
    identity: Mapping[str, Any] | None = None
    #: The command that the run suggests at its end, without `lt-tts` and the run folder.
    usage: Sequence[str] = ("export", "-o", "exported")
    #: Whether all training batches have one shape, which cuDNN and `compile` make use of.
    fixed_shapes: bool = False


def build_module(
    model: Mapping[str, Any], default: Callable[..., Module], given: Mapping[str, Any]
) -> Module:
    settings = dict(given)
    for key, value in model.items():
        if key in given or key in ("task", "_target_", "_convert_"):
            continue
        build: Any = registry.instantiate
        if isinstance(value, Mapping) and key.endswith(("optimizer", "update")):
            build = optimizer_from if key.endswith("optimizer") else update_from
        settings[key] = build(f"model.{key}", value)
    if "_target_" in model:
        default = registry.import_object("model._target_", str(model["_target_"]))
    if not isinstance(module := construct("model", default, settings), EngineModule):
        raise UserError("model._target_ must be a subclass of Seq2SeqModule or GANModule.")
    return module
