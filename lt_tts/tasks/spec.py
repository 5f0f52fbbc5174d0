"""The interface between a run and its task.

A task's spec is a function that takes a `TaskRequest` and returns a `TaskSetup`. `model.task`
names it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from lightning.pytorch import LightningDataModule

from lt_tts.artifacts import registry
from lt_tts.artifacts.class_names import convert_description, known_networks
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio import MelConfig
from lt_tts.data.config import DATASET_KEYS, DataConfig, parse_data_config
from lt_tts.data.from_datasets import convert_datasets_to_corpus
from lt_tts.data.recordings import Recordings
from lt_tts.engine.module import EngineModule
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import UserError, require_choice
from lt_tts.settings import CheckpointConfig, SamplesConfig, ScoresConfig, Settings, parse_settings
from lt_tts.tasks.builders import Module, build_module
from lt_tts.tasks.initial_weights import load_extra_layers, load_initial_weights

ModelSettings = TypeVar("ModelSettings", bound=Settings)

# The specs that several model families share. A family adds its own with `register_task`.
_SHARED_SPECS = {
    "acoustic": "lt_tts.tasks.acoustic.setup.set_up",
    "classifier": "lt_tts.tasks.classifier.audio.set_up",
    "plain": "lt_tts.tasks.plain.setup.set_up",
    "recognizer": "lt_tts.tasks.recognizer.setup.set_up",
    "vocoder": "lt_tts.tasks.vocoder.setup.set_up",
    "voice": "lt_tts.tasks.acoustic.setup.set_up",
}


@dataclass(frozen=True, kw_only=True)
class TaskRequest:
    """A run's settings, with methods that build the run's parts from them.

    Args:
        model: The config's `model` section. Parse a task's own keys with `settings`.
        data: The config's `data` section as written, for a task that builds its own datasets.
        samples: The config's `samples` section.
        checkpoint: The config's `checkpoint` section.
        seed: The run's seed.
        device: The device for slow preparation, such as running another model over the corpus.
        trust: Whether a model that the run reads may import classes from outside lt_tts.
        init_strict: Whether all of the weights of `init_from` must fit.
        is_fine_tuning: Whether `init_from` is set, in a new run or in a resumed one.
        resumed: The checkpoint that the run continues from, if any.
        initial: The model that `init_from` names, unless the run is resumed.
        scores: The config's `scores` section.
        data_config: The `data` section, if it has already been parsed. Read it through `corpus`.
        networks: Filled by `network` with each network's description, for `ModelInfo.networks`.
        may_retrain: Whether `retrain=true` lets a new run replace one that cannot be continued.
        is_clone: Whether the run learns one person's voice from minutes of speech, which changes
            the default split and speakers. A spec sets it with `dataclasses.replace`.
        check_corpus: Takes the `recordings`, the `identity` and optionally the `info` of the future
            `TaskSetup`, and raises an error if they do not suit the run that is continued or
            replaced. The run checks this anyway, so a spec calls it only to fail before slow work.
    """

    model: Mapping[str, Any]
    data: Mapping[str, Any]
    samples: SamplesConfig
    checkpoint: CheckpointConfig
    seed: int
    device: torch.device
    trust: bool
    init_strict: bool
    is_fine_tuning: bool
    resumed: ModelFile | None
    initial: ModelFile | None
    scores: ScoresConfig = field(default_factory=ScoresConfig)
    data_config: DataConfig | None = None
    networks: dict[str, Any] = field(default_factory=dict)
    may_retrain: bool = False
    is_clone: bool = False
    check_corpus: Callable[..., None] = lambda *_: None
    _parsed_keys: set[str] = field(default_factory=set)

    def settings(self, schema: type[ModelSettings]) -> ModelSettings:
        """Parse the keys of `model` that `schema` declares. `module` then leaves those keys out."""
        self._parsed_keys.update(schema.model_fields)
        values = {key: value for key, value in self.model.items() if key in schema.model_fields}
        return parse_settings("model", schema, values)

    @cached_property
    def corpus(self) -> DataConfig:
        """The typed `data` section, for a task that reads a corpus.

        If `data` names datasets, the result has a path that stands for them.
        """
        config = self.data_config or parse_data_config(self.data)
        if any(self.data.get(key) for key in DATASET_KEYS):
            resumed_paths = self.resumed.header.get("corpus_paths", ()) if self.resumed else ()
            section = convert_datasets_to_corpus(self.data, self.seed, resumed_paths)
            config = parse_data_config(section)
        if self.is_clone:
            config = replace(config, _is_clone=True)
            if config.speaker_folders is None and len(config.corpus_paths) > 1:
                config = replace(config, speaker_folders=False)  # They are one person's sittings.
        return config.for_resumed_run(self.resumed, self.may_retrain)

    @property
    def base_model(self) -> ModelInfo:
        """The model that the run continues or starts from. It is empty if there is none."""
        model = self.resumed or self.initial
        if model is None:
            return ModelInfo()
        # Older files may have a `_target_`. With one form, descriptions can be compared.
        networks = {
            role: convert_description(description, known_networks(), to="name")
            for role, description in model.info.networks.items()
        }
        return replace(model.info, networks=networks)

    @property
    def inherited(self) -> ModelInfo:
        """`base_model` if the run takes its mel and text settings from `init_from`, else empty."""
        return self.base_model if self.is_fine_tuning else ModelInfo()

    def require_initial(self, kind: str) -> None:
        """Raise a `UserError` if `init_from` names a model of another kind."""
        if self.initial and self.initial.info.kind != kind:
            raise UserError(f"init_from: {self.initial.path} is not a {kind}. Give one that is.")

    def network(self, key: str, mel: MelConfig | None = None, **sizes: Any) -> Any:
        """Build the network at `model.<key>`, and record its description in `networks`.

        Args:
            key: A key of `model`, or a dotted one such as `discriminators.period`.
            mel: Provides the arguments that the network's class lists in `mel_settings`.
            sizes: More arguments for the network, such as those that depend on the corpus.
        """
        where = f"model.{key}"
        section = self.model
        for part in key.split("."):
            section = section.get(part, ())
            if not isinstance(section, Mapping):
                raise UserError(f"{where} must name a network with `_target_`.")
        description = convert_description(section, known_networks(), to="name")
        if "." in key:
            description.pop("weight", None)  # This is the member's loss weight in its ensemble.

        # A class that the user's own config names is trusted, unlike one that a checkpoint names.
        network_class = registry.find_network_class(where, description, trust=True)
        if mel:
            mel_arguments = asdict(mel) | {"mel": asdict(mel)}
            for name in getattr(network_class, "mel_settings", ()):
                sizes[name] = mel_arguments[name]
                if description.get(name, sizes[name]) != sizes[name]:
                    raise UserError(f"{where}.{name} follows the mels. Set data.mel.{name}.")

        if not self.networks:
            reseed(derive_seed(self.seed, "initial weights"), torch.device("cpu"))
        self.networks[key] = registry.with_defaults(description | sizes, trust=True)
        return registry.build_network(where, description | sizes, trust=True)

    def module(self, default: Callable[..., Module], *unused: str, **given: Any) -> Module:
        """Build the Lightning module from the parts given and the remaining keys of `model`.

        Args:
            default: The class to build if `model` has no `_target_`.
            unused: Keys of `model` that are not arguments of the module. Those that `settings`
                has parsed need not be listed.
            given: Arguments that the spec has built, such as the networks.
        """
        left_out = {*unused, *self._parsed_keys}
        model = {key: value for key, value in self.model.items() if key not in left_out}
        module = build_module(model, default, given)
        module._engine_state.seed = model.get("seed", self.seed)
        return module

    def load_initial(self, module: EngineModule, **tables: Sequence[str]) -> None:
        """Load the weights of `init_from` into `module`, if the run starts from it.

        Args:
            module: The module that `module()` has built.
            tables: For each layer with one row per name, such as `symbols` or `speakers`, this
                run's names. Rows are matched by name, since their order may differ.
        """
        if self.initial:
            networks = module._networks()
            load_initial_weights(networks, self.initial, tables, self.init_strict, self.trust)
            load_extra_layers(module, self.initial, self.init_strict)


@dataclass(frozen=True)
class TaskSetup:
    """What a run trains.

    Args:
        module: The Lightning module, with its initial weights.
        data: The data module.
        info: What checkpoints store about the model.
        sample_batch: The argument of the module's `sample` method. With None, no samples are made.
        recordings: The corpus, so that `lt-tts evaluate` knows which recordings were trained on.
        identity: By split, what a resumed run's data must equal. With None, only the numbers of
            examples are compared.
        usage: The command that the run suggests at its end, without `lt-tts` and the run folder.
        fixed_shapes: Whether all training batches have one shape, which cuDNN and `compile` use.
    """

    module: EngineModule
    data: LightningDataModule
    info: ModelInfo
    sample_batch: Any = None
    recordings: Recordings | None = None
    identity: Mapping[str, Any] | None = None
    usage: Sequence[str] = ("export", "-o", "exported")
    fixed_shapes: bool = False


def find_spec(name: str) -> Callable[[TaskRequest], TaskSetup]:
    """Return the spec with this registered name or import path."""
    if "." in name:
        return registry.import_object("model.task", name)
    specs = {**_SHARED_SPECS, **registry.registered_tasks()}
    require_choice("model.task, unless it is a dotted path,", name, specs)
    return registry.import_object("model.task", specs[name])
