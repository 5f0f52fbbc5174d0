"""A client for the studio's API, and a studio in a process of its own."""

import io
import re
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import soundfile

from tests.cli.commands import Process
from tests.preparing.readings import RATE, SENTENCES, load_samples


class Client:
    """Makes the requests that the studio's page makes, through an httpx client."""

    def __init__(self, http):
        self.http = http

    def call(self, method, path, status=200, **arguments):
        response = self.http.request(method, f"/api/{path}", **arguments)
        assert response.status_code == status, response.text
        return response.json()

    @property
    def state(self):
        return self.call("GET", "state")

    def clips(self, **query):
        return {clip["id"]: clip for clip in self.call("GET", "clips", params=query)["clips"]}

    def update(self, clip_id, status=200, **state):
        return self.call("PUT", "clip", status, params={"id": clip_id}, json=state)

    def upload(self, name, content):
        self.call("PUT", "uploads", params={"name": name}, content=content)

    def record(self, number, text=None, change=lambda samples: samples):
        """Send a demo sentence as a take of `text`, which by default is that sentence."""
        wav = io.BytesIO()
        soundfile.write(
            wav, change(np.pad(load_samples(number), RATE)), RATE, "FLOAT", format="WAV"
        )
        query = {"text": text or SENTENCES[number]}
        return self.call("POST", "takes", params=query, content=wav.getvalue())

    def wait_until(self, condition):
        """Wait until `condition(state)` is true, and return that state."""
        deadline = time.monotonic() + 300
        while not condition(state := self.state):
            assert time.monotonic() < deadline, state
            time.sleep(0.05)
        return state

    def wait_for_job(self, kind):
        """Wait until a job has ended, and return it."""
        state = self.wait_until(lambda s: s["jobs"][kind]["state"] not in ("running", "stopping"))
        return state["jobs"][kind]


class StudioProcess(Process):
    """`lt-tts studio`, with its `address` and a `client` for it."""

    def __init__(self, *arguments, port=0):
        command = [sys.executable, "-m", "lt_tts", "studio", *arguments, "--port", str(port)]
        super().__init__(command, name="studio")
        self.wait_until(lambda: "Ctrl-C" in self.output or self.popen.poll() is not None)
        match = re.search(r"http://127\.0\.0\.1:(\d+)/", self.output)
        assert match, self.output
        self.address = match[0]
        self.port = int(match[1])
        self.client = Client(httpx.Client(base_url=self.address, timeout=300, trust_env=False))

    def __exit__(self, *arguments):
        with ending(self.workers()):
            self.client.http.close()
            super().__exit__(*arguments)

    def workers(self):
        """Return the processes of the server's jobs, which are not in its process group."""
        if self.popen.poll() is not None:
            return []
        return psutil.Process(self.popen.pid).children(recursive=True)


@contextmanager
def ending(processes):
    """Kill `processes` when the block ends."""
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def write_corpus(folder, count):
    """Write a corpus by hand, in which the demo's sentences repeat as often as necessary."""
    Path(folder, "wavs").mkdir(parents=True)
    rows = []
    for number in range(count):
        path = Path(folder, "wavs", f"clip-{number:04d}.wav")
        sentence = number % len(SENTENCES)
        if number == sentence:
            soundfile.write(path, load_samples(number), RATE)
        else:
            path.hardlink_to(path.with_stem(f"clip-{sentence:04d}"))
        rows.append(f"{path.stem}|{SENTENCES[sentence]}\n")
    Path(folder, "metadata.csv").write_text("".join(rows))
