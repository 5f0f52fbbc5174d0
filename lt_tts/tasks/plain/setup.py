"""The spec of a model whose config names no task."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import LightningDataModule
from torch import nn
from torch.utils.data import IterableDataset

from lt_tts.artifacts.class_names import NETWORK_ROLES
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import instantiate
from lt_tts.data.datamodules import DatasetsModule
from lt_tts.data.streams import StreamsModule
from lt_tts.engine import Seq2SeqModule
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError, construct
from lt_tts.tasks.builders import build_module
from lt_tts.tasks.spec import TaskRequest, TaskSetup


def set_up(request: TaskRequest) -> TaskSetup:
    """Build the module that `model._target_` names, and the datasets that `data` names."""
    if "_target_" not in request.model:
        raise UserError(
            "The model's YAML needs `_target_`, the import path of your module; or `task`, such "
            "as vocoder or voice. See docs/extending.md."
        )
    data = _build_data(request)
    networks = {}
    for role in NETWORK_ROLES:
        if isinstance(request.model.get(role), Mapping):
            networks[role] = request.network(role)
    module = request.module(Seq2SeqModule, **networks)

    main_role = module._updates[0].role
    if networks.get(main_role) is not module.get_submodule(main_role):
        # The module has built its own network, so loading it means building the module again.
        request.networks[main_role] = {
            "name": f"{__name__}.main_network",
            "model": request.model,
            "_recursive_": False,
        }
    request.load_initial(module)

    sample_batch = None
    if type(module).sample is not EngineModule.sample and hasattr(data, "sample_batch"):
        sample_batch = data.sample_batch(request.samples.count)
    info = ModelInfo(kind="network", networks=request.networks)
    return TaskSetup(module, data, info, sample_batch)


def _build_data(request: TaskRequest) -> LightningDataModule:
    if "_target_" in request.data:
        return instantiate("data", request.data)
    if "train" not in request.data:
        raise UserError(
            "A model with no `task` needs datasets. Write data/NAME.yaml with `train: {_target_: "
            "...}`, and add data=NAME. See docs/extending.md."
        )
    arguments = {key: instantiate(f"data.{key}", value) for key, value in request.data.items()}
    has_streams = any(isinstance(value, IterableDataset) for value in arguments.values())
    data_class = StreamsModule if has_streams else DatasetsModule
    return construct("data", data_class, arguments | {"seed": request.seed})


def main_network(model: Mapping[str, Any]) -> nn.Module:
    """Build the module that `model` describes, and return its network or its generator.

    Checkpoints store the import path of this function, so it cannot be moved or renamed.
    """
    module = build_module(model, Seq2SeqModule, {})
    return module.get_submodule(module._updates[0].role)
