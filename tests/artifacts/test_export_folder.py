"""Which existing files `lt-tts export` and `lt-tts import` may replace."""

import shutil
from pathlib import Path

import pytest

import lt_tts
from lt_tts.artifacts.models import find_model
from lt_tts.networks import Exporter
from tests.cli.commands import command, train
from tests.cli.test_import import save as save_hifigan
from tests.folders import PINNED, snapshot, unpack_release

RUNS = PINNED / "7b75cce/runs"


@pytest.fixture
def fake_graphs(monkeypatch):
    """Replace the slow ONNX exporter by one that returns a different file on each call."""
    traced = []

    def graphs(*_):
        traced.append(None)
        return {"model.onnx": f"graph {len(traced)}".encode()}

    monkeypatch.setattr("lt_tts.inference.exporting.ONNX_EXPORTER", Exporter("", graphs))
    return traced


def test_a_run_replaces_its_earlier_export_and_names_stale_graphs(fake_graphs):
    train("run_dir=run", "trainer.max_steps=1")
    command("export", "run", "-o", "out", "--onnx")
    assert not command("export", "run", "-o", "out").err
    train("run_dir=run", "trainer.max_steps=2")
    Path("run").rename("moved")
    for model in ("moved", find_model("moved").path):
        assert "model.onnx" in command("export", model, "-o", "out").err
    assert find_model("out").step == 2
    assert Path("out/model.onnx").read_text() == "graph 1"
    with pytest.raises(lt_tts.UserError, match="from an earlier export"):
        find_model("out/model.onnx")
    assert not command("export", "moved", "-o", "out", "--onnx").err
    assert Path("out/model.onnx").read_text() == "graph 2"
    assert find_model("out/model.onnx").step == 2


def test_a_different_model_is_refused_before_the_slow_part(fake_graphs, monkeypatch):
    monkeypatch.setattr("lt_tts.cli.import_.find_nearest_recipe", lambda *_: [])
    save_hifigan()
    command("export", RUNS / "melgan", "-o", "out")
    before = snapshot()
    for arguments in (["export", RUNS / "hifigan", "--onnx"], ["import", "g_1"]):
        assert "a different model" in command(*arguments, "-o", "out", status=2).err
    assert snapshot() == before
    assert not fake_graphs
    command("import", "g_1", "-o", "out", "--overwrite")
    save_hifigan()  # the same file and config, with other weights
    assert "a different model" in command("import", "g_1", "-o", "out", status=2).err


@pytest.mark.parametrize("first", [[], ["--onnx"]])
def test_a_users_graph_is_kept(first, fake_graphs):
    export = ["export", RUNS / "melgan", "-o", "out"]
    command(*export, *first)
    Path("out/model.onnx").write_text("mine")
    command(*export)
    command(*export, "--overwrite")
    assert "model.onnx would be overwritten" in command(*export, "--onnx", status=2).err
    assert Path("out/model.onnx").read_text() == "mine"


def test_an_import_never_replaces_the_config_that_it_reads():
    save_hifigan()
    before = snapshot()
    assert "being read" in command("import", "g_1", "-o", ".", "--overwrite", status=2).err
    assert snapshot() == before


def test_unsealed_export_can_be_extended_but_not_replaced(fake_graphs):
    unpack_release("runs/", "exports/")
    for export in sorted(Path("exports").iterdir()):
        weights = (export / "model.safetensors").read_bytes()
        assert "--overwrite" in command("export", RUNS / "melgan", "-o", export, status=2).err
        command("export", export, "-o", export, "--onnx")
        assert (export / "model.safetensors").read_bytes() == weights
        assert (export / "model.onnx").exists()
        lt_tts.load(export)


def test_unlisted_graph_is_reported_while_it_is_stale(fake_graphs):
    unpack_release("exports/stopped_gan")
    Path("exports/stopped_gan/model.onnx").write_text("of the earlier weights")
    export = ["export", RUNS / "melgan", "-o", "exports/stopped_gan"]
    assert "model.onnx" in command(*export, "--overwrite").err
    assert "model.onnx" in command(*export).err
    assert "would be overwritten" in command(*export, "--onnx", status=2).err


def test_edited_unsealed_config_is_kept():
    unpack_release("exports/stopped_gan")
    config = shutil.copytree("exports/stopped_gan", Path("out")) / "config.json"
    config.write_text(config.read_text().replace('"f_min": 0', '"f_min": 50'))
    error = command("export", "exports/stopped_gan", "-o", "out", status=2).err
    assert "config.json would be overwritten" in error
