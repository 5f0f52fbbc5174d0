"""Compare `lt-tts serve` and `lt-tts speak` with Piper's server and command, on one voice.

The two take turns in every timed measurement, so that a change in the machine's load affects both.
"""

import argparse
import http.client
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed.driver import ROOT
from benchmarks.speed.preparation import install_peer
from lt_tts.artifacts.models import find_model
from lt_tts.terminal import log_to_terminal, progress

HOST = "127.0.0.1"
CLIENTS = 8
#: Few characters with many syllables, at the lowest speed: the most work that a short text can be.
SLOW_REQUEST = ("1:" * 75, 0.25)

_WAV_HEADER_BYTES = 44
_BYTES_PER_SAMPLE = 2
_DEFAULT_SENTENCES = 25
_MEMORY_READINGS = 4


@dataclass(frozen=True)
class Server:
    """A running server.

    Args:
        name: `lt_tts` or `Piper`.
        port: Its port on the loopback address.
        process: Its process.
    """

    name: str
    port: int
    process: psutil.Process

    def speak(self, text: str, speed: float = 1) -> tuple[float, int]:
        """Return the seconds until the first sample arrives, and the number of samples."""
        route = "/v1/audio/speech"
        body = {"input": text, "speed": speed, "response_format": "wav"}
        if self.name == "Piper":
            route = "/synthesize"
            body = {"text": text, "length_scale": 1 / speed}
        connection = http.client.HTTPConnection(HOST, self.port)
        start = time.perf_counter()
        connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        assert response.read(_WAV_HEADER_BYTES + _BYTES_PER_SAMPLE).startswith(b"RIFF"), body
        latency = time.perf_counter() - start
        samples = 1 + len(response.read()) // _BYTES_PER_SAMPLE
        connection.close()
        return latency, samples

    def read_peak_megabytes(self) -> float:
        """Return the most memory that has been resident so far. This needs Linux."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def run_server(name: str, command: list[str]) -> Iterator[Server]:
    """Start a server on a free loopback port, and yield it once it has spoken."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", HOST, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server = Server(name, port, psutil.Process(process.pid))
            while True:
                if process.poll() is not None:
                    raise SystemExit(f"This server has stopped: {' '.join(command)}")
                with suppress(ConnectionError):
                    server.speak("Hello.")
                    break
                time.sleep(0.2)
            yield server
        finally:
            process.kill()


def print_medians(
    title: str, measure: Callable[[Any, Any], float], subjects: Sequence, cases: Sequence
) -> None:
    """Measure lt_tts and Piper in turn on each case, and print their medians and the ratio's."""
    pairs = []
    with progress(title) as report_progress:
        for case in cases:
            pairs.append([measure(subject, case) for subject in subjects])
            report_progress(len(pairs) / len(cases))
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    ratios = [first / second for first, second in pairs]
    print(
        f"{title}: lt_tts {ours:.4g}, Piper {theirs:.4g}, ratio {statistics.median(ratios):.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def compare_commands(voice: Path, piper_python: str, texts: Sequence[str]) -> None:
    """Time the two commands as whole processes."""

    def time_command(command: list[str], text: str) -> float:
        start = time.perf_counter()
        subprocess.run(command, input=text.encode(), check=True, capture_output=True)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        commands = [
            [sys.executable, "-m", "lt_tts", "speak", str(voice), "-", "-o", f"{folder}/ours.wav"],
            [piper_python, "-m", "piper", "-m", str(voice), "-f", f"{folder}/piper.wav"],
        ]
        for command in commands:  # This fills the file cache.
            time_command(command, texts[0])
        print_medians("Seconds for the command, one sentence", time_command, commands, texts)


def compare_speed(servers: Sequence[Server], texts: Sequence[str], rate: int, rounds: int) -> None:
    """Measure the time to first audio, and the throughput."""

    def first_audio(server: Server, text: str) -> float:
        return 1000 * server.speak(text)[0]

    def throughput(server: Server, clients: int) -> float:
        with ThreadPoolExecutor(clients) as pool:
            start = time.perf_counter()
            samples = sum(count for _, count in pool.map(server.speak, texts))
            return samples / rate / (time.perf_counter() - start)

    paragraphs = [" ".join(texts[start : start + 5]) for start in range(0, len(texts), 5)]
    print_medians("Milliseconds to first audio, one sentence", first_audio, servers, texts)
    print_medians("Milliseconds to first audio, five sentences", first_audio, servers, paragraphs)
    for clients in (1, CLIENTS):
        title = f"Seconds of audio per second, {clients} at a time"
        print_medians(title, throughput, servers, [clients] * rounds)


def build_varied_requests(texts: Sequence[str], count: int) -> list[tuple[str, float]]:
    """Return texts and speeds. Most have a few words, and every hundredth has up to sixty."""
    words = [word for word in " ".join(texts).split() if any(map(str.isalnum, word))]
    generator = random.Random(0)
    requests = []
    for index in range(count):
        length = generator.randint(1, 4 if index % 100 else 60)
        start = generator.randrange(len(words))
        requests.append((" ".join(words[start : start + length]), generator.uniform(0.75, 2)))
    return requests


def measure_memory(server: Server, requests: Sequence[tuple[str, float]]) -> list[str]:
    """Return the resident megabytes after each part of `requests`, and then the peak."""
    readings = []
    with progress(f"Sending {len(requests):,} requests to {server.name}") as report_progress:
        for number, request in enumerate(requests, start=1):
            server.speak(*request)
            report_progress(number / len(requests))
            if number * _MEMORY_READINGS >= (len(readings) + 1) * len(requests):
                readings.append(server.process.memory_info().rss / 1e6)
    return [f"{megabytes:,.0f}" for megabytes in (*readings, server.read_peak_megabytes())]


def measure_hold_up(server: Server) -> list[str]:
    """Return the longest wait for a short text during `SLOW_REQUEST`, and the peak memory."""
    waits = []
    with ThreadPoolExecutor(1) as pool:
        slow_request = pool.submit(server.speak, *SLOW_REQUEST)
        while not waits or not slow_request.done():
            waits.append(server.speak("Yes.")[0])
            time.sleep(0.1)
        slow_request.result()
    return [f"{max(waits):.2f}", f"{server.read_peak_megabytes():,.0f}"]


def compare_limits(commands: dict[str, list[str]], requests: Sequence[tuple[str, float]]) -> None:
    """Measure the memory of a new server, and how long one request can hold up another."""
    for name, command in commands.items():
        with run_server(name, command) as server:
            *readings, peak = measure_memory(server, requests)
            title = f"MB after each quarter of {len(requests):,} requests"
            print(f"{title}: {name} {' / '.join(readings)}, peak {peak}", flush=True)
            wait, peak = measure_hold_up(server)
            print(f"Seconds held up by a slow request: {name} {wait}, peak {peak} MB", flush=True)


def main() -> None:
    """Print each result as soon as it is known."""
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, nargs="?", help="one sentence, or id|sentence, per line")
    add("--voice", default="piper:en_US-ljspeech-medium")
    add("--rounds", type=int, default=3, help="the rounds of each throughput measurement")
    add("--requests", type=int, default=2000, help="the requests of the memory measurement")
    add("--environments", type=Path, default=ROOT / "build/peers", help="where Piper is installed")
    options = parser.parse_args()
    log_to_terminal()
    # Piper always uses every core, so lt_tts must not be limited either.
    os.environ.pop("OMP_NUM_THREADS", None)
    script = (ROOT / "lt_tts/studio/script.txt").read_text("utf-8").splitlines()
    texts = script[:: len(script) // _DEFAULT_SENTENCES]
    if options.texts:
        lines = options.texts.read_text("utf-8").splitlines()
        texts = [line.rpartition("|")[2] for line in lines if line]

    voice = find_model(options.voice)
    piper_python = install_peer("piper", options.environments)
    commands = {
        "lt_tts": [sys.executable, "-m", "lt_tts", "serve", str(voice.path)],
        "Piper": [piper_python, "-m", "piper.http_server", "-m", str(voice.path)],
    }
    compare_commands(voice.path, piper_python, texts[:5])
    with ExitStack() as stack:
        servers = [stack.enter_context(run_server(*item)) for item in commands.items()]
        compare_speed(servers, texts, voice.info.mel_config.sample_rate, options.rounds)
    if options.requests:
        compare_limits(commands, build_varied_requests(script, options.requests))


if __name__ == "__main__":
    main()
