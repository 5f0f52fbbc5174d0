"""A mock of the Hugging Face Hub on the loopback address, for the real client."""

import hashlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from huggingface_hub import constants, file_download


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repository, _, rest = self.path.lstrip("/").partition("/resolve/")
        revision, _, name = rest.partition("/")
        files = self.server.repositories.get(repository)
        body = (files or {}).get(name) if revision in ("main", self.server.commit) else None
        headers = {"Content-Length": len(body or b""), "X-Repo-Commit": self.server.commit}
        if body is None:
            headers["X-Error-Code"] = "RepoNotFound" if files is None else "EntryNotFound"
        else:
            headers["ETag"] = hashlib.sha1(body).hexdigest()
        self.send_response(404 if body is None else 200)
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()
        return name, body or b""

    def do_GET(self):
        name, body = self.do_HEAD()
        self.server.downloads.append(name)
        self.wfile.write(body[: len(body) // 2] if name in self.server.dropped else body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(monkeypatch, repositories):
    """Point this process's client at a mock Hub and an empty cache, and yield the server.

    `repositories` has the content of each file by name, for each repository. A test can set the
    server's `commit`, and add to `dropped` the names of files whose transfer ends halfway.
    `downloads` lists the files that were requested.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.repositories = repositories
        server.commit = "a" * 40
        server.dropped = set()
        server.downloads = []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
        # The client waits a second before each of its retries.
        monkeypatch.setattr(file_download, "time", type("Clock", (), {"sleep": lambda _: None}))
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
