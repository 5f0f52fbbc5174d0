"""Writing a model as an exported folder."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

from lt_tts.artifacts.export import piper_name
from lt_tts.artifacts.export_folder import ExportFolder
from lt_tts.artifacts.registry import with_defaults
from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.errors import UserError, abridged
from lt_tts.files.ownership import Owner
from lt_tts.inference.loading import find_usable, network_of
from lt_tts.inference.onnx_export import checked_graphs
from lt_tts.models.vits.piper.exporter import piper_files

_DEFAULT_OWNER = Owner("export")

log = logging.getLogger(__name__)


def export_model(
    model: str | Path,
    folder: Path,
    onnx: bool,
    trust: bool,
    piper: bool = False,
    owner: Owner = _DEFAULT_OWNER,
) -> None:
    if onnx and piper and piper_name(folder) == "model":
        raise UserError("--onnx and --piper would both write model.onnx. Give -o another name.")
    destination = ExportFolder(folder, owner, inputs=[Path(model).expanduser()])
    found = find_usable(model)
    log.info("Using %s", found.path)
    network, role = network_of(found, trust), found.info.role
    if broken := [name for name, w in network.state_dict().items() if not w.isfinite().all()]:
        raise UserError(f"{found.path} holds NaN in {abridged(broken, 3)}. Export an earlier one.")
    info = replace(found.info, networks={role: with_defaults(found.info.networks[role], trust)})
    run = _run_fingerprint(found)
    if onnx or piper:
        destination.require_replaceable(info, found.step, network, run)
    graphs = piper_files(network, info, piper_name(folder)) if piper else {}
    graphs |= checked_graphs(network, info) if onnx else {}
    destination.write(info, found.step, network, run, graphs)
    if info.licence_at:
        log.info("The licence of %s is stated in %s", info.imported_from, info.licence_at)


def _run_fingerprint(found: ModelFile) -> str | None:
    """Identify the run that trained a model, without revealing its dashboard's id."""
    if found.path.is_dir():  # an export
        return found.header.get("run")
    checkpoints = found.path.resolve().parent
    run = RunFolder(checkpoints.parent)
    if checkpoints != run.checkpoints or not (run_id := run.read_record().get("id")):
        return None
    return hashlib.sha256(str(run_id).encode()).hexdigest()[:16]
