"""Measure the time to first audio, and the throughput, of `lt-tts serve` and of Piper's server."""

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
from benchmarks.speed.preparation import install_peer
from lt_tts.artifacts.models import find_model
from lt_tts.terminal import format_table

HOST = "127.0.0.1"
CLIENTS = 8
_WAV_HEADER_BYTES = 44
_BYTES_PER_SAMPLE = 2


@contextmanager
def run_server(command: list[str]) -> Iterator[int]:
    """Start a server on a free loopback port, and yield the port once it accepts connections."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", HOST, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
                    break
                time.sleep(0.2)
            yield port
        finally:
            process.kill()


def request_speech(port: int, route: str, body: dict) -> tuple[float, int]:
    """Return the seconds until the first sample arrives, and the number of samples."""
    connection = http.client.HTTPConnection(HOST, port)
    start = time.perf_counter()
    connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    assert response.read(_WAV_HEADER_BYTES + _BYTES_PER_SAMPLE).startswith(b"RIFF")
    latency = time.perf_counter() - start
    return latency, 1 + len(response.read()) // _BYTES_PER_SAMPLE


def measure_server(port: int, route: str, field: str, texts: list[str], rate: int) -> list[str]:
    """Return the table cells: the latency for a sentence and for five, and the throughput."""

    def speak(text: str) -> tuple[float, int]:
        return request_speech(port, route, {field: text, "response_format": "wav"})

    speak(texts[0])  # warm-up
    paragraphs = [" ".join(texts[start : start + 5]) for start in range(0, len(texts), 5)]
    cells = []
    for requests in (texts, paragraphs):
        latency = statistics.median(speak(text)[0] for text in requests)
        cells.append(f"{1000 * latency:.0f}")
    with ThreadPoolExecutor(CLIENTS) as pool:
        start = time.perf_counter()
        samples = sum(count for _, count in pool.map(speak, texts))
        throughput = samples / rate / (time.perf_counter() - start)
    return [*cells, f"{throughput:.1f}"]


def main() -> None:
    """Print a table with one row per server."""
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    parser.add_argument("texts", type=Path, help="one sentence, or id|sentence, per line")
    parser.add_argument("--voice", default="piper:en_US-ljspeech-medium")
    parser.add_argument("--environments", type=Path, default=ROOT / "build/peers")
    options = parser.parse_args()
    texts = [line.rpartition("|")[2] for line in options.texts.read_text("utf-8").splitlines()]
    voice = find_model(options.voice)
    piper_python = install_peer("piper", options.environments)
    servers = [
        ("lt_tts", [sys.executable, "-m", "lt_tts", "serve"], "/v1/audio/speech", "input"),
        ("Piper", [piper_python, "-m", "piper.http_server", "-m"], "/synthesize", "text"),
    ]
    rows = []
    for name, command, route, field in servers:
        with run_server([*command, str(voice.path)]) as port:
            cells = measure_server(port, route, field, texts, voice.info.mel.sample_rate)
        rows.append([name, *cells])
    header = [
        "",
        "ms to first audio: a sentence",
        "five sentences",
        f"audio seconds/s, {CLIENTS} clients",
    ]
    print(format_table(header, rows))


if __name__ == "__main__":
    main()
