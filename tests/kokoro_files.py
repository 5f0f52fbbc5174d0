"""Kokoro's files for tests: the published voices, and a tiny model."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

import torch

from lt_tts.artifacts.export_folder import ExportFolder
from lt_tts.artifacts.info import ModelInfo
from lt_tts.files.ownership import Owner
from lt_tts.models.kokoro import Kokoro, hub
from lt_tts.models.kokoro.frontend import KokoroFrontend
from lt_tts.models.kokoro.importer import KOKORO_MEL

TINY_SIZES = {
    "width": 32,
    "decoder_width": 16,
    "bert_embedding_width": 8,
    "bert_width": 16,
    "bert_feedforward_width": 16,
    "bert_heads": 2,
    "bert_layers": 1,
}
_PACKAGE = Path(__file__).parents[1] / "build/kokoro-js-1.2.1.tgz"


def use_packaged_voices(monkeypatch):
    """Take the published voices from the makers' npm package, which every mirror has.

    Each voice that is asked for is unpacked into the folder `packaged`.
    """
    if not _PACKAGE.exists():
        _PACKAGE.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_PACKAGE.parent) as folder:
            subprocess.run(["npm", "pack", "--silent", "kokoro-js@1.2.1"], cwd=folder, check=True)
            Path(folder, _PACKAGE.name).replace(_PACKAGE)

    def unpack(name):
        path = Path("packaged", f"{name}.bin").absolute()
        path.parent.mkdir(exist_ok=True)
        with tarfile.open(_PACKAGE) as archive:
            path.write_bytes(archive.extractfile(f"package/voices/{name}.bin").read())
        return path

    monkeypatch.setattr(hub, "download_voice", unpack)


def list_packaged_voices():
    """Return the names of the voices in the package. Call `use_packaged_voices` first."""
    with tarfile.open(_PACKAGE) as archive:
        return sorted(Path(name).stem for name in archive.getnames() if name.endswith(".bin"))


@torch.no_grad()
def write_tiny_kokoro(folder, style_rows=1):
    """Export a tiny Kokoro with random weights, whose symbols last about two units each."""
    settings = {**TINY_SIZES, "style_rows": style_rows}
    network = Kokoro(**settings)
    network.styles.normal_(std=0.1)
    network.prosody.duration_output.bias.fill_(-3)
    info = ModelInfo(
        kind="voice",
        networks={"generator": {"name": "kokoro", **settings}},
        mel=KOKORO_MEL,
        text=KokoroFrontend.for_language("en-us").to_header(),
        speakers=["default"],
    )
    ExportFolder(Path(folder), Owner("export")).write(info, 0, network)
    return network
