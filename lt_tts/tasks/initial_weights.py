"""Starting a new run from another model's weights."""

import logging
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from lt_tts.artifacts.checkpoint import weights_of
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.artifacts.weights import unfolded
from lt_tts.engine.module import EngineModule
from lt_tts.engine.parameters import named_parameters
from lt_tts.errors import UserError, abridged
from lt_tts.text.symbols import name_of

log = logging.getLogger(__name__)


def load_initial_weights(
    networks: Mapping[str, nn.Module],
    source: ModelFile,
    tables: Mapping[str, Sequence[str]],
    strict: bool,
) -> None:
    """The first of `networks` must be in `source`. The others are loaded if they are."""
    for position, (role, network) in enumerate(networks.items()):
        offered = weights_of(source.checkpoint, role, prefer_average=True)
        for table, names in tables.items() if not position else ():
            theirs = source.info.text[table] if table == "symbols" else getattr(source.info, table)
            offered |= _moved_rows(offered, network.state_dict(), table, theirs, names)
        offered = unfolded(offered, network)
        if not offered and position:
            log.info("%s has no %s, so that starts from random weights.", source.path, role)
            continue
        own = network.state_dict()
        fitting = {n: w for n, w in offered.items() if n in own and w.shape == own[n].shape}
        if not fitting and not position:
            raise UserError(
                f"Nothing in {source.path} fits this {role}. Check model and init_from."
            )
        if strict and (misfits := _misfits(own, offered, most=4)):
            raise UserError(
                f"The {role} in {source.path} does not fit this one:\n{misfits}\n"
                "Use the same network settings, or set init_strict=false to load what fits."
            )
        network.load_state_dict(fitting, strict=False)
        log.info(
            "Loaded %d of the %s's %d tensors from %s.", len(fitting), role, len(own), source.path
        )
        if misfits := _misfits(own, offered, most=len(own) + len(offered)):
            log.warning("These did not fit the %s:\n%s", role, misfits)


def load_other_parameters(module: EngineModule, source: ModelFile, strict: bool) -> None:
    """Load the layers that a task trains beside its networks, such as `self.head`."""
    in_networks = {p for network in module._networks().values() for p in network.parameters()}
    layers = {
        name.partition(".")[0]
        for name, parameter in named_parameters(module._trained_modules()).items()
        if parameter.requires_grad and parameter not in in_networks
    }
    own = {n: w for n, w in module.state_dict().items() if n.partition(".")[0] in layers}
    offered = {n: w for n, w in source.checkpoint.get("state_dict", {}).items() if n in own}
    fitting = {name: weight for name, weight in offered.items() if weight.shape == own[name].shape}
    if strict and len(fitting) < len(offered):
        raise UserError(
            f"Layers in {source.path} do not fit this module:\n{_misfits(own, offered, most=4)}\n"
            "Use the same settings, or set init_strict=false to load what fits."
        )
    module.load_state_dict(fitting, strict=False)
    if fresh := [name for name in own if name not in fitting]:
        log.info(
            "These are not loaded from %s, and start afresh: %s.", source.path, abridged(fresh)
        )


def _moved_rows(
    offered: Mapping[str, Tensor],
    own: Mapping[str, Tensor],
    table: str,
    old_names: Sequence[str],
    names: Sequence[str],
) -> dict[str, Tensor]:
    """The weights of the layers called `table`, with each known name's row in its new place."""
    old_rows, moved = {name: row for row, name in enumerate(old_names)}, {}
    known = {row: old_rows[name] for row, name in enumerate(names) if name in old_rows}
    for key, old in offered.items():
        is_table = f".{key}".endswith((f".{table}.weight", f".{table}.bias"))
        if is_table and key in own and own[key].shape[1:] == old.shape[1:]:
            moved[key] = own[key].clone()
            if table == "speakers":  # a new speaker starts as the average one
                moved[key][:] = old.mean(dim=0)
            moved[key][list(known)] = old[list(known.values())]
    shown = name_of if table == "symbols" else str
    added = [shown(name) for name in names if name not in old_rows]
    dropped = [shown(name) for name in old_rows if name not in names]
    log.info(
        "Kept %d %s by name. New: %s.%s",
        *(len(known), table, abridged(added, 200) or "none"),
        f" Not in this corpus, and dropped: {abridged(dropped)}." if dropped else "",
    )
    return moved


def _misfits(own: Mapping[str, Tensor], offered: Mapping[str, Tensor], most: int) -> str:
    kinds = {
        "missing from the file": [name for name in own if name not in offered],
        "only in the file": [name for name in offered if name not in own],
        "of another shape": [
            f"{name} ({list(offered[name].shape)} there, {list(own[name].shape)} here)"
            for name in own
            if name in offered and offered[name].shape != own[name].shape
        ],
    }
    return "\n".join(f"  {kind}: {abridged(names, most)}" for kind, names in kinds.items() if names)
