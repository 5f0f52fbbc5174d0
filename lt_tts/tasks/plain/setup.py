"""The spec of a model that names no task."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import instantiate
from lt_tts.data.batching.module import DatasetsModule
from lt_tts.engine import Seq2SeqModule
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError, construct
from lt_tts.tasks.spec import TaskRequest, TaskSetup, build_module


def set_up(request: TaskRequest) -> TaskSetup:
    if "_target_" not in request.model:
        raise UserError(
            "The model's YAML needs `_target_`, the import path of your module; or `task`, such "
            "as vocoder or voice. See docs/extending.md."
        )
    if "_target_" in request.data:
        data = instantiate("data", request.data)
    elif "train" in request.data:
        sections = {key: instantiate(f"data.{key}", value) for key, value in request.data.items()}
        data = construct("data", DatasetsModule, sections | {"seed": request.seed})
    else:
        raise UserError(
            "A model with no `task` needs datasets. Write data/NAME.yaml with `train: {_target_: "
            "...}`, and add data=NAME. See docs/extending.md."
        )
    roles = ("network", "generator", "discriminator")
    networks = {k: request.network(k) for k in roles if isinstance(request.model.get(k), Mapping)}
    module = request.module(Seq2SeqModule, **networks)
    role = module._updates[0].role
    if networks.get(role) is not module.get_submodule(role):  # the module made it
        whole = {"model": request.model, "_recursive_": False}
        request.networks[role] = {"name": f"{__name__}.main_network", **whole}
    request.load_initial(module)
    has_samples = type(module).sample is not EngineModule.sample and hasattr(data, "sample_batch")
    batch = data.sample_batch(request.samples["count"]) if has_samples else None
    return TaskSetup(module, data, ModelInfo(kind="network", networks=request.networks), batch)


def main_network(model: Mapping[str, Any]) -> nn.Module:
    """Checkpoints hold the import path of this function, so it cannot move."""
    module = build_module(model, Seq2SeqModule, {})
    return module.get_submodule(module._updates[0].role)
