"""Tests for announcing a pretrained model's download, with a mock Hub on the loopback address."""

import logging
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants

from lt_tts import UserError
from lt_tts.metrics.pretrained import announce_download, find_file

WEIGHTS = bytes(3_000_000)


class MockHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        exists = self.path == "/someone/scorer/resolve/main/pytorch_model.bin"
        self.send_response(200 if exists else 404)
        headers = {"Content-Length": len(WEIGHTS) if exists else 0, "X-Repo-Commit": "a" * 40}
        if exists:
            headers["ETag"] = "b" * 40
        elif self.path.startswith("/someone/scorer/"):
            headers["X-Error-Code"] = "EntryNotFound"
        else:
            headers["X-Error-Code"] = "RepoNotFound"
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()

    def do_GET(self):
        self.server.num_downloads += 1
        self.do_HEAD()
        self.wfile.write(WEIGHTS)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as server:
        server.num_downloads = 0
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_name_and_size_are_announced_before_the_first_download_only(hub, caplog, monkeypatch):
    with caplog.at_level(logging.INFO, "lt_tts"):
        file = announce_download("someone/scorer")
        assert hub.num_downloads == 0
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
