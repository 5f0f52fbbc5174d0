"""The real Hub client, against a mock server on the loopback address."""

import hashlib
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from lt_tts.artifacts.models import is_remote
from tests.cli.commands import ROOT, command, run
from tests.speech import DEMO_CLIPS

COMMIT = "a" * 40


class MockHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repository, _, rest = self.path.partition("/resolve/")
        revision, _, name = rest.partition("/")
        exists = repository == "/someone/vocoder" and revision in ("main", COMMIT)
        body = Path("export", name).read_bytes() if exists else b""
        self.send_response(200 if exists else 404)
        headers = {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest()}
        headers |= {"X-Repo-Commit": COMMIT} if exists else {"X-Error-Code": "RepoNotFound"}
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@contextmanager
def mock_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_hub_model_is_downloaded_and_then_works_offline(trained, tmp_path):
    command("export", trained, "-o", "export")
    command("vocode", "export", DEMO_CLIPS[0], "-o", "local")
    with mock_hub() as endpoint:

        def vocode(model, folder, offline="0", status=0):
            arguments = [sys.executable, "-m", "lt_tts", "vocode", model, DEMO_CLIPS[0]]
            arguments += ["-o", folder]
            settings = {
                "HF_ENDPOINT": endpoint,
                "HF_HOME": str(tmp_path),
                "HF_HUB_OFFLINE": offline,
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "no_proxy": "127.0.0.1",
            }
            return run(arguments, status, PYTHONPATH=str(ROOT), **settings)

        vocode("someone/vocoder", "online")
        vocode(f"hf://someone/vocoder@{COMMIT}", "offline", offline="1")
        assert "not a file or folder here" in vocode("someone/absent", "never", status=2)
    copies = {Path(f, "demo_01.wav").read_bytes() for f in ("local", "online", "offline")}
    assert len(copies) == 1


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("someone/vocoder", True),
        ("someone/vocoder@v2", True),
        ("hf://here/vocoder", True),
        *((path, False) for path in ("here/typo", "runs/typo", "a/b.ckpt", "./a/b", "a/b/c", "a")),
    ],
)
def test_a_mistyped_path_is_not_taken_for_an_id(model, expected):
    Path("here").mkdir()
    assert is_remote(model) == expected
