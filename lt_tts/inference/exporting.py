"""Writing a model as an exported folder."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from lt_tts.artifacts.export import require_free, write_export
from lt_tts.artifacts.registry import with_defaults
from lt_tts.errors import UserError, abridged
from lt_tts.inference.loading import find_usable, network_of
from lt_tts.inference.onnx_graphs import checked_graph

_ROLES = {"vocoder": "generator", "voice": "network"}
# Not the config or the corpus, which hold a user's paths and are of no use to inference.
_KEPT = ("kind", "mel", "mel_statistics", "text", "speakers", "imported_from")

log = logging.getLogger(__name__)


def export_model(model: str | Path, folder: Path, onnx: bool, trust: bool) -> None:
    require_free(folder)
    found = find_usable(model)
    log.info("Using %s", found.path)
    role = _ROLES[found.header["kind"]]
    network = network_of(found, role, trust)
    if broken := [name for name, w in network.state_dict().items() if not w.isfinite().all()]:
        raise UserError(f"{found.path} holds NaN in {abridged(broken, 3)}. Export an earlier one.")
    header = {key: found.header[key] for key in _KEPT if key in found.header}
    header |= {
        "step": found.step,
        "networks": {role: with_defaults(found.header["networks"][role])},
    }
    save_export(folder, header, network, checked_graph(network, header) if onnx else None)


def save_export(
    folder: Path, header: Mapping[str, Any], network: nn.Module, graph: bytes | None = None
) -> None:
    write_export(folder, header, network.state_dict(prefix=f"{_ROLES[header['kind']]}."), graph)
