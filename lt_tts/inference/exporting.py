"""Writing a model as an exported folder."""

import logging
from dataclasses import replace
from pathlib import Path

from lt_tts.artifacts.export import piper_name, require_free, write_export
from lt_tts.artifacts.registry import with_defaults
from lt_tts.errors import UserError, abridged
from lt_tts.inference.loading import find_usable, network_of
from lt_tts.inference.onnx_export import checked_graphs
from lt_tts.inference.piper_export import piper_files

log = logging.getLogger(__name__)


def export_model(
    model: str | Path, folder: Path, onnx: bool, trust: bool, piper: bool = False
) -> None:
    if onnx and piper and piper_name(folder) == "model":
        raise UserError("--onnx and --piper would both write model.onnx. Give -o another name.")
    require_free(folder)
    found = find_usable(model)
    log.info("Using %s", found.path)
    network, role = network_of(found, trust), found.info.role
    if broken := [name for name, w in network.state_dict().items() if not w.isfinite().all()]:
        raise UserError(f"{found.path} holds NaN in {abridged(broken, 3)}. Export an earlier one.")
    info = replace(found.info, networks={role: with_defaults(found.info.networks[role], trust)})
    graphs = piper_files(network, info, piper_name(folder)) if piper else {}
    graphs |= checked_graphs(network, info) if onnx else {}
    write_export(folder, info, found.step, network, graphs)
    if info.licence_at:
        log.info("The licence of %s is stated in %s", info.imported_from, info.licence_at)
