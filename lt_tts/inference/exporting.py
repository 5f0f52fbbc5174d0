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
from lt_tts.inference.onnx_export import checked_graphs

# Not the config or the corpus, which hold a user's paths and are of no use to inference.
_KEPT = (
    *("kind", "mel", "mel_statistics", "imported_from"),
    *("text", "speakers", "longest_seconds", "classes", "label"),
)

log = logging.getLogger(__name__)


def export_model(model: str | Path, folder: Path, onnx: bool, trust: bool) -> None:
    require_free(folder)
    found = find_usable(model)
    log.info("Using %s", found.path)
    role = _role(found.header)
    network = network_of(found, role, trust)
    if broken := [name for name, w in network.state_dict().items() if not w.isfinite().all()]:
        raise UserError(f"{found.path} holds NaN in {abridged(broken, 3)}. Export an earlier one.")
    header = {key: found.header[key] for key in _KEPT if key in found.header}
    header |= {
        "step": found.step,
        "networks": {role: with_defaults(found.header["networks"][role])},
    }
    save_export(folder, header, network, checked_graphs(network, header) if onnx else {})


def save_export(
    folder: Path, header: Mapping[str, Any], network: nn.Module, graphs: Mapping[str, bytes]
) -> None:
    write_export(folder, header, network.state_dict(prefix=f"{_role(header)}."), graphs)


def _role(header: Mapping[str, Any]) -> str:
    return "generator" if header["kind"] == "vocoder" else "network"
