"""Leaving the weights of a pretrained base out of a checkpoint, and putting them back.

A tensor is left out only if it is frozen and, at the moment of saving, equals that of a second copy
of the network that was built with another seed. That one comparison keeps random weights, weights
from `init_from`, weights that were trained and then frozen, and buffers that have changed.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.checkpoint import (
    BASES,
    FORMAT_WITH_BASES,
    HEADER,
    Checkpoint,
    extract_weights,
)
from lt_tts.artifacts.pretrained import Revisions
from lt_tts.artifacts.registry import build_network
from lt_tts.errors import UserError, format_list

if TYPE_CHECKING:
    from lt_tts.artifacts.run_folder import ModelFile

# peft's other initializations, such as PiSSA, replace the base's weights by the result of a
# decomposition, which another machine would not compute to the same bits.
_EXACT_INITIALIZATIONS = (True, False, "gaussian")


@dataclass(frozen=True)
class Base:
    """The weights that a network has whenever it is built.

    Args:
        models: The pretrained models that the weights come from.
        description: The description that builds the network.
        digests: The digest of each tensor of a newly built network, by name.
    """

    models: Revisions
    description: Mapping[str, Any]
    digests: Mapping[str, bytes]

    @classmethod
    def measure(cls, models: Revisions, description: Mapping[str, Any]) -> "Base":
        """Build the network, and record its tensors. The seed must differ from the run's."""
        network = build_network("The base", description, trust=True)
        changes_base_layers = any(
            getattr(config, "init_lora_weights", True) not in _EXACT_INITIALIZATIONS
            for module in network.modules()
            for config in getattr(module, "peft_config", {}).values()
        )
        digests = {}
        for name, value in network.state_dict().items():
            if torch.is_tensor(value) and not (changes_base_layers and "base_layer." in name):
                digests[name] = _digest_tensor(value)
        return cls(models, description, digests)

    def rebuild(self) -> nn.Module:
        """Build the network again, with the base's weights."""
        with torch.random.fork_rng(devices=[]):
            return build_network("The base", self.description, trust=True)

    def omit_from(self, checkpoint: Checkpoint, role: str, network: nn.Module) -> None:
        """Remove the tensors of the network `role` that equal the base's. This may be repeated."""
        state_dict = checkpoint["state_dict"]
        header = checkpoint[HEADER]
        frozen = {
            name: value
            for name, value in network.state_dict(keep_vars=True).items()
            if name in self.digests and not value.requires_grad
        }
        if not any(isinstance(value, nn.Parameter) for value in frozen.values()):
            return  # A few buffers are not worth depending on the base.

        omitted = set(header.get(BASES, {}).get(role, {}).get("omitted", ()))
        for name in frozen:
            for key in (f"{role}.{name}", f"{role}_average.{name}"):
                if key in state_dict and _digest_tensor(state_dict[key]) == self.digests[name]:
                    del state_dict[key]
                    omitted.add(key)
                if key not in omitted:
                    break  # An average is left out only together with its weight.
        if omitted:
            header["format"] = FORMAT_WITH_BASES
            header.setdefault(BASES, {})[role] = {
                "models": dict(self.models),
                "digest": _combine_digests(self.digests[name] for name in _list_names(omitted)),
                "omitted": sorted(omitted),
            }


def restore_base_weights(
    checkpoint: Checkpoint,
    role: str,
    network: nn.Module,
    source: object,
    rebuild: Callable[[], nn.Module] | None = None,
) -> Checkpoint:
    """Return `checkpoint` with the weights that were left out of the network `role`, if any were.

    Args:
        checkpoint: The checkpoint, which is not modified.
        role: The network's attribute name in the module.
        network: A network that may still have the base's weights. The result shares them.
        source: What to call the checkpoint in error messages.
        rebuild: Builds a network that does have them. It is called only if `network` does not.
    """
    bases = dict(checkpoint[HEADER].get(BASES, {}))
    entry = bases.pop(role, None)
    if entry is None:
        return checkpoint

    weights = network.state_dict()
    is_same = _has_base_weights(weights, entry)
    if rebuild and not is_same:
        weights = rebuild().state_dict()
        is_same = _has_base_weights(weights, entry)
    if not is_same:
        raise UserError(
            f"{source} holds only the weights that were trained, and the others differ from those "
            f"of its base, {_describe_models(entry)}. Restore the base as it was when the run "
            "started, and use the same network settings."
        )
    restored = {key: weights[key.partition(".")[2]] for key in entry["omitted"]}
    return checkpoint | {
        "state_dict": checkpoint["state_dict"] | restored,
        HEADER: checkpoint[HEADER] | {BASES: bases},
    }


def build_described_network(model_file: "ModelFile", role: str, trust: bool) -> Any:
    """Build the network that a model describes. It has the base's weights, and no trained ones."""
    where = f"The {role} in {model_file.path}"
    try:
        # Initializing the layers must not advance the caller's random number generator.
        with torch.random.fork_rng(devices=[]):
            return build_network(where, model_file.info.networks[role], trust=trust)
    except (UserError, OSError) as error:
        entry = model_file.header.get(BASES, {}).get(role)
        if entry is None:
            raise
        raise UserError(
            f"{error}\nThis checkpoint holds only the weights that were trained, and needs its "
            f"base, {_describe_models(entry)}. An export of it would not."
        ) from error


def load_network_weights(model_file: "ModelFile", trust: bool) -> tuple[Any, dict[str, Tensor]]:
    """Build a model's main network, and return it with all of the weights to load into it."""
    role = model_file.info.role
    network = build_described_network(model_file, role, trust)
    checkpoint = model_file.with_tensors().checkpoint
    checkpoint = restore_base_weights(checkpoint, role, network, model_file.path)
    return network, extract_weights(checkpoint, role, prefer_average=True)


def _has_base_weights(weights: Mapping[str, Tensor], entry: Mapping[str, Any]) -> bool:
    names = _list_names(entry["omitted"])
    if not all(name in weights for name in names):
        return False
    return _combine_digests(_digest_tensor(weights[name]) for name in names) == entry["digest"]


def _list_names(keys: Iterable[str]) -> list[str]:
    """Return the distinct names that keys of a checkpoint have within their network, in order."""
    return sorted({key.partition(".")[2] for key in keys})


def _describe_models(entry: Mapping[str, Any]) -> str:
    return format_list(
        f"{name} at revision {revision}" if revision else name
        for name, revision in entry["models"].items()
    )


def _digest_tensor(tensor: Tensor) -> bytes:
    values = tensor.detach()
    if values.is_floating_point() and values.element_size() > 1:
        values = values + 0  # This turns -0 into 0, as averaging a frozen weight with itself does.
    hasher = hashlib.sha256(f"{values.dtype} {tuple(values.shape)}".encode())
    hasher.update(values.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return hasher.digest()


def _combine_digests(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(digests)).hexdigest()
