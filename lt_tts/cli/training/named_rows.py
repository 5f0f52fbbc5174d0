"""Fine-tuning with other symbols, speakers or classes: each known one keeps its rows."""

import logging
from collections.abc import Mapping, Sequence

from torch import nn

from lt_tts.artifacts.checkpoint import weights_of
from lt_tts.artifacts.run_folder import Found
from lt_tts.errors import abridged
from lt_tts.text.symbols import name_of

log = logging.getLogger(__name__)


def with_rows_moved(
    source: Found, network: nn.Module, tables: Mapping[str, Sequence[str]]
) -> Found:
    """`tables` names the rows of `network`'s layers called `symbols`, `speakers` or `classes`."""
    weights, own = (
        weights_of(source.checkpoint, "network", prefer_average=True),
        network.state_dict(),
    )
    theirs = source.header | source.header.get("text", {})
    for table, names in tables.items():
        old_rows = {name: row for row, name in enumerate(theirs[table])}
        known = [(row, old_rows[name]) for row, name in enumerate(names) if name in old_rows]
        for key, old in weights.items():
            if (
                f".{key}".endswith((f".{table}.weight", f".{table}.bias"))
                and key in own
                and own[key].shape[1:] == old.shape[1:]
            ):
                # A new speaker starts as the average one; anything else, as in a new network.
                new = (
                    old.mean(dim=0).repeat(len(names), 1)
                    if table == "speakers"
                    else own[key].clone()
                )
                for row, old_row in known:
                    new[row] = old[old_row]
                weights[key] = new
        shown = name_of if table == "symbols" else str
        added = [shown(name) for name in names if name not in old_rows]
        dropped = [shown(name) for name in old_rows if name not in names]
        log.info(
            "Kept %d %s by name. New: %s.%s",
            *(len(known), table, abridged(added, 200) or "none"),
            f" Not in this corpus, and dropped: {abridged(dropped)}." if dropped else "",
        )
    state = {f"network.{key}": value for key, value in weights.items()}
    return Found(source.path, source.checkpoint | {"state_dict": state})
