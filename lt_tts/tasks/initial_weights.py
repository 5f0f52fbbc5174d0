"""Starting a new run from another model's weights (`init_from`)."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from torch import Tensor, nn

from lt_tts.artifacts.base_weights import build_described_network, restore_base_weights
from lt_tts.artifacts.checkpoint import extract_weights
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.artifacts.weights import unfold_weights
from lt_tts.engine.module import EngineModule
from lt_tts.engine.module_state import named_parameters
from lt_tts.errors import UserError, format_list
from lt_tts.text.symbols import describe_symbol

StateDict = Mapping[str, Tensor]

log = logging.getLogger(__name__)


def load_initial_weights(
    networks: Mapping[str, nn.Module],
    source: ModelFile,
    tables: Mapping[str, Sequence[str]],
    strict: bool,
    trust: bool = False,
) -> None:
    """Load the weights of `source` into a run's networks.

    Args:
        networks: The networks by role. `source` must have the first, which is the main network.
            The others are loaded if it has them.
        source: The model to load from. Its averaged weights are used if it has any.
        tables: This run's names for the rows of layers such as `symbols` and `speakers`.
        strict: Whether a weight that is missing, unexpected or of another shape is an error.
        trust: Whether classes from outside lt_tts may be imported, if `source` holds only trained
            weights and its base is not that of `networks`.
    """
    main_role = next(iter(networks))
    for role, network in networks.items():
        rebuild = partial(build_described_network, source, role, trust)
        checkpoint = restore_base_weights(source.checkpoint, role, network, source.path, rebuild)
        saved = extract_weights(checkpoint, role, prefer_average=True)
        if role == main_role:
            for table, names in tables.items():
                saved_names = _get_row_names(source, table)
                saved |= _reorder_rows(saved, network.state_dict(), table, saved_names, names)
        saved = unfold_weights(saved, network)
        if not saved and role != main_role:
            log.info("%s has no %s, so that starts from random weights.", source.path, role)
            continue

        current = network.state_dict()
        matching = _select_matching(current, saved)
        if not matching and role == main_role:
            raise UserError(
                f"Nothing in {source.path} fits this {role}. Check model and init_from."
            )
        if strict and _describe_mismatches(current, saved):
            raise UserError(
                f"The {role} in {source.path} does not fit this one:\n"
                f"{_describe_mismatches(current, saved)}\n"
                "Use the same network settings, or set init_strict=false to load what fits."
            )
        network.load_state_dict(matching, strict=False)
        log.info(
            "Loaded %d of the %s's %d tensors from %s.",
            len(matching),
            role,
            len(current),
            source.path,
        )
        mismatches = _describe_mismatches(current, saved, limit=len(current) + len(saved))
        if mismatches:
            log.warning("These did not fit the %s:\n%s", role, mismatches)


def load_extra_layers(module: EngineModule, source: ModelFile, strict: bool) -> None:
    """Load the layers that a task trains beside its networks, such as `self.head`."""
    network_parameters: set[nn.Parameter] = set()
    for network in module._networks().values():
        network_parameters.update(network.parameters())
    layers = {
        name.partition(".")[0]
        for name, parameter in named_parameters(module._trained_modules()).items()
        if parameter.requires_grad and parameter not in network_parameters
    }
    current = {
        name: weight
        for name, weight in module.state_dict().items()
        if name.partition(".")[0] in layers
    }
    state_dict = source.checkpoint.get("state_dict", {})
    saved = {name: weight for name, weight in state_dict.items() if name in current}

    matching = _select_matching(current, saved)
    if strict and len(matching) < len(saved):
        raise UserError(
            f"Layers in {source.path} do not fit this module:\n"
            f"{_describe_mismatches(current, saved)}\n"
            "Use the same settings, or set init_strict=false to load what fits."
        )
    module.load_state_dict(matching, strict=False)
    not_loaded = [name for name in current if name not in matching]
    if not_loaded:
        log.info(
            "These are not loaded from %s, and keep their initial values: %s.",
            source.path,
            format_list(not_loaded),
        )


def _select_matching(current: StateDict, saved: StateDict) -> dict[str, Tensor]:
    """Return the saved weights that have the name and the shape of a current one."""
    return {
        name: weight
        for name, weight in saved.items()
        if name in current and weight.shape == current[name].shape
    }


def _get_row_names(source: ModelFile, table: str) -> Sequence[str]:
    if table == "symbols":
        return source.info.text["symbols"]
    return getattr(source.info, table)


def _reorder_rows(
    saved: StateDict,
    current: StateDict,
    table: str,
    saved_names: Sequence[str],
    names: Sequence[str],
) -> dict[str, Tensor]:
    """Return the weights of the layers called `table`, with each saved row in its new position."""
    saved_rows = {name: row for row, name in enumerate(saved_names)}
    kept_rows = {row: saved_rows[name] for row, name in enumerate(names) if name in saved_rows}
    reordered = {}
    for key, weight in saved.items():
        is_table = f".{key}".endswith((f".{table}.weight", f".{table}.bias"))
        if is_table and key in current and current[key].shape[1:] == weight.shape[1:]:
            reordered[key] = current[key].clone()
            if table == "speakers":  # A new speaker starts as the average of the saved ones.
                reordered[key][:] = weight.mean(dim=0)
            reordered[key][list(kept_rows)] = weight[list(kept_rows.values())]

    display = describe_symbol if table == "symbols" else str
    added = [display(name) for name in names if name not in saved_rows]
    dropped = [display(name) for name in saved_rows if name not in names]
    message = f"Kept {len(kept_rows)} {table} by name. New: {format_list(added, 200) or 'none'}."
    if dropped:
        message += f" Not in this corpus, and dropped: {format_list(dropped)}."
    log.info("%s", message)
    return reordered


def _describe_mismatches(current: StateDict, saved: StateDict, limit: int = 4) -> str:
    """Return one line for each kind of mismatch, with up to `limit` names. It may be empty."""
    mismatches = {
        "missing from the file": [name for name in current if name not in saved],
        "only in the file": [name for name in saved if name not in current],
        "of another shape": [
            f"{name} ({list(saved[name].shape)} there, {list(current[name].shape)} here)"
            for name in current
            if name in saved and saved[name].shape != current[name].shape
        ],
    }
    lines = [
        f"  {kind}: {format_list(names, limit)}" for kind, names in mismatches.items() if names
    ]
    return "\n".join(lines)
