"""Export a model: its weights, its description, and any other formats that its network offers."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torch import nn

from lt_tts.artifacts.export import CONFIG, WEIGHTS, voice_name
from lt_tts.artifacts.export_folder import ExportFolder
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.pretrained import make_standalone
from lt_tts.artifacts.registry import registered_networks, with_defaults
from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.artifacts.weights import find_non_finite
from lt_tts.errors import UserError, format_list, suggest_choice
from lt_tts.files.ownership import Owner
from lt_tts.inference.loading import find_usable_model, load_network
from lt_tts.inference.onnx_export import ONNX_EXPORTER
from lt_tts.networks.export import Exporter

log = logging.getLogger(__name__)


def export_model(
    model: str | Path,
    folder: Path,
    owner: Owner | None = None,
    *,
    formats: Sequence[str] = (),
    trust: bool,
) -> None:
    """Write `model` to `folder` as safetensors and a JSON config.

    Args:
        model: Anything that `lt_tts.load` accepts.
        folder: The output folder.
        owner: Decides which existing files may be replaced. By default, only earlier exports may.
        formats: The names of additional formats to write, from `available_exporters`.
        trust: Whether classes from outside lt_tts may be imported.
    """
    destination = ExportFolder(folder, owner or Owner("export"), inputs=[Path(model).expanduser()])
    model_file = find_usable_model(model)
    log.info("Using %s", model_file.path)
    network = load_network(model_file, trust)
    exporters = {name: _find_exporter(network, name) for name in formats}
    non_finite = find_non_finite(network.state_dict())
    if non_finite:
        raise UserError(
            f"{model_file.path} holds NaN in {format_list(non_finite, 3)}. Export an earlier one."
        )

    role = model_file.info.role
    description = with_defaults(make_standalone(network, model_file.info.networks[role]), trust)
    info = replace(model_file.info, networks={role: description})
    destination.write(
        info,
        model_file.step,
        network,
        run=_run_fingerprint(model_file),
        build_extra_files=lambda: _run_exporters(exporters, network, info, voice_name(folder)),
    )
    if info.licence_at:
        log.info("The license of %s is stated in %s", info.imported_from, info.licence_at)


def available_exporters(network: nn.Module | type[nn.Module]) -> dict[str, Exporter]:
    """Return the formats in which a network or its class can be exported, by name."""
    return {"onnx": ONNX_EXPORTER, **getattr(network, "exporters", {})}


def _find_exporter(network: nn.Module, name: str) -> Exporter:
    exporters = available_exporters(network)
    if name in exporters:
        return exporters[name]
    flag = f"--{name}"
    supporting = [
        network_class.__name__
        for network_class in registered_networks().values()
        if name in available_exporters(network_class)
    ]
    if supporting:
        advice = f"It is for {format_list(supporting)} models. Leave it out."
    else:
        advice = suggest_choice(flag, [f"--{known}" for known in exporters])
    raise UserError(f"A {type(network).__name__} cannot be exported with {flag}. {advice}")


def _run_exporters(
    exporters: Mapping[str, Exporter], network: nn.Module, info: ModelInfo, folder_name: str
) -> dict[str, bytes]:
    """Collect the files of all exporters, and check that each has its own place in the folder."""
    files: dict[str, bytes] = {}
    writers = {CONFIG: "The export itself", WEIGHTS: "The export itself"}
    for name, exporter in exporters.items():
        flag = f"--{name}"
        for file_name, content in exporter.build_files(network, info, folder_name).items():
            if Path(file_name).is_absolute() or ".." in Path(file_name).parts:
                raise UserError(
                    f"{flag} would write {file_name}, which is outside the output folder. Make "
                    "its exporter return relative paths."
                )
            if file_name in writers:
                raise UserError(
                    f"{writers[file_name]} and {flag} would both write {file_name}. Give -o "
                    "another name."
                )
            writers[file_name] = flag
            files[file_name] = content
    return files


def _run_fingerprint(model_file: ModelFile) -> str | None:
    """Identify the run that trained a model, without revealing the id of its dashboard."""
    is_export = model_file.path.is_dir()
    if is_export:
        return model_file.header.get("run")
    checkpoint_folder = model_file.path.resolve().parent
    run = RunFolder(checkpoint_folder.parent)
    if checkpoint_folder != run.checkpoints:
        return None
    run_id = run.read_record().get("id")
    if not run_id:
        return None
    return hashlib.sha256(str(run_id).encode()).hexdigest()[:16]
