"""Time to first audio, and throughput, of `lt-tts serve` and of Piper's own server."""

import argparse
import http.client
import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.speed.driver import ROOT
from benchmarks.speed.environments import python_of
from lt_tts.artifacts.models import find_model
from lt_tts.terminal import aligned

HOST, CLIENTS = "127.0.0.1", 8


@contextmanager
def serving(command: list[str]) -> Iterator[int]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--host", HOST, "--port", str(port)], **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
                    break
                time.sleep(0.2)
            yield port
        finally:
            process.kill()


def ask(port: int, route: str, body: dict) -> tuple[float, int]:
    """The seconds until the first sample, and the number of samples."""
    connection, start = http.client.HTTPConnection(HOST, port), time.perf_counter()
    connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    assert response.read(46).startswith(b"RIFF")
    return time.perf_counter() - start, 1 + len(response.read()) // 2


def measure(port: int, route: str, field: str, texts: list[str], rate: int) -> list[str]:
    def say(text: str) -> tuple[float, int]:
        return ask(port, route, {field: text, "response_format": "wav"})

    say(texts[0])
    paragraphs = [" ".join(texts[at : at + 5]) for at in range(0, len(texts), 5)]
    waits = [statistics.median(say(text)[0] for text in each) for each in (texts, paragraphs)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        start = time.perf_counter()
        samples = sum(count for _, count in pool.map(say, texts))
        speed = samples / rate / (time.perf_counter() - start)
    return [*(f"{1000 * wait:.0f}" for wait in waits), f"{speed:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    parser.add_argument("texts", type=Path, help="a sentence on each line, or id|sentence")
    parser.add_argument("--voice", default="piper:en_US-ljspeech-medium")
    parser.add_argument("--environments", type=Path, default=ROOT / "build/peers")
    options = parser.parse_args()
    texts = [line.rpartition("|")[2] for line in options.texts.read_text("utf-8").splitlines()]
    voice, piper, rows = find_model(options.voice), python_of("piper", options.environments), []
    for name, command, route, field in (
        ("lt_tts", [sys.executable, "-m", "lt_tts", "serve"], "/v1/audio/speech", "input"),
        ("Piper", [piper, "-m", "piper.http_server", "-m"], "/synthesize", "text"),
    ):
        with serving([*command, str(voice.path)]) as port:
            rows.append([name, *measure(port, route, field, texts, voice.info.mel.sample_rate)])
    waits = ["ms to first audio: a sentence", "five sentences"]
    print(aligned(["", *waits, f"audio seconds/s, {CLIENTS} clients"], rows))


if __name__ == "__main__":
    main()
