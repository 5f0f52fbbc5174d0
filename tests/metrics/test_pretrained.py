"""Tests for announcing a pretrained model's download, with a mock Hub on the loopback address."""

import logging

import pytest
from huggingface_hub import constants

from lt_tts import UserError
from lt_tts.metrics.pretrained import announce_download, find_file
from tests.mock_hub import serve_hub

WEIGHTS = bytes(3_000_000)


@pytest.fixture
def hub(monkeypatch):
    with serve_hub(monkeypatch, {"someone/scorer": {"pytorch_model.bin": WEIGHTS}}) as server:
        yield server


def test_name_and_size_are_announced_before_the_first_download_only(hub, caplog, monkeypatch):
    with caplog.at_level(logging.INFO, "lt_tts"):
        file = announce_download("someone/scorer")
        assert not hub.downloads
        assert find_file("someone/scorer", file).read_bytes() == WEIGHTS
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert announce_download("someone/scorer") is None
    announcements = [message for message in caplog.messages if "Downloading" in message]
    assert announcements == ["Downloading someone/scorer (3 MB) from the Hugging Face Hub."]


def test_unavailable_model_is_a_user_error(hub, monkeypatch):
    for name in ("someone/absent", "./no/such/folder"):
        with pytest.raises(UserError, match=f"Cannot load {name}"):
            announce_download(name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="Cannot load someone/scorer"):
        announce_download("someone/scorer")
