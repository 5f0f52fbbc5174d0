"""Progress, lost connections and new commits, with the real client and a mock Hub."""

import json

import pytest
from huggingface_hub import constants

from lt_tts import UserError
from lt_tts.artifacts.hub import download_file
from lt_tts.artifacts.models import find_model
from lt_tts.models.kokoro import hub as kokoro_hub
from lt_tts.models.vits.piper import hub as piper_hub
from tests.mock_hub import serve_hub
from tests.progress import record_progress

GRAPHS = {name: f"en/en_US/{name}/low/en_US-{name}-low.onnx" for name in ("ann", "bob")}


@pytest.fixture
def hub(monkeypatch):
    catalogue = {f"en_US-{name}-low": {"files": [file]} for name, file in GRAPHS.items()}
    piper_files = {"voices.json": json.dumps(catalogue).encode()}
    for name, file in GRAPHS.items():
        piper_files |= {file: name.encode() * 100, f"{file}.json": b"{}"}
    repositories = {
        piper_hub.REPOSITORY: piper_files,
        kokoro_hub.REPOSITORY: {"onnx/model.onnx": b"weights", "voices/af_ann.bin": b"voice"},
        "someone/model": {"large.bin": bytes(4_000_000), "config.json": b"{}"},
    }
    with serve_hub(monkeypatch, repositories) as server:
        yield server


def test_progress_is_the_fraction_of_the_bytes(hub, monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1_000_000)
    fractions = record_progress(monkeypatch)
    for _ in range(2):
        assert download_file("someone/model", "large.bin").stat().st_size == 4_000_000
    [(description, reported)] = fractions.items()
    assert description == "Downloading large.bin from someone/model (4 MB)"
    assert sorted(set(reported) - {0}) == [0.25, 0.5, 0.75, 1]


def test_voices_from_before_a_new_commit_are_found_offline(hub, monkeypatch):
    ann = piper_hub.download("en_US-ann-low")
    weights = kokoro_hub.download_weights()
    hub.commit = "b" * 40
    bob = piper_hub.download("en_US-bob-low")
    voice = kokoro_hub.download_voice("af_ann")

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert [piper_hub.download(f"en_US-{name}-low") for name in GRAPHS] == [ann, bob]
    assert ann[0].read_bytes() == b"ann" * 100
    assert (kokoro_hub.download_weights(), kokoro_hub.download_voice("af_ann")) == (weights, voice)


def test_catalogue_outlives_a_failed_update(hub, monkeypatch):
    catalogue = piper_hub.catalogue()
    hub.commit = "b" * 40
    hub.repositories[piper_hub.REPOSITORY]["voices.json"] += b"\n"
    hub.dropped.add("voices.json")
    assert piper_hub.catalogue() == catalogue
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert piper_hub.catalogue() == catalogue


@pytest.mark.parametrize(
    ("file", "download"),
    [
        (GRAPHS["ann"], lambda: piper_hub.download("en_US-ann-low")),
        ("onnx/model.onnx", kokoro_hub.download_weights),
    ],
)
def test_dropped_download_is_an_error_and_can_be_repeated(hub, file, download):
    hub.dropped.add(file)
    with pytest.raises(UserError, match=f"(?s){file} did not come from .*Check the network"):
        download()
    hub.dropped.clear()
    assert download()


def test_dropped_download_of_an_export_is_an_error(hub):
    hub.dropped.add("config.json")
    with pytest.raises(UserError, match="did not come from the Hugging Face Hub"):
        find_model("hf://someone/model")
