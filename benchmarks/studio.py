"""Measure how quickly the studio answers on a large corpus, which repeats the demo's clips."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx

from lt_tts.audio.files import read_audio
from lt_tts.audio.writing import write_audio
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.terminal import format_table

_ROUNDS = 15


def write_corpus(folder: Path, count: int) -> None:
    """Write a corpus of `count` clips, most of which are hard links to the first few."""
    utterances = read_corpus(DEMO_CORPUS).utterances
    rows = []
    for number in range(count):
        original = number % len(utterances)
        path = folder / "wavs" / f"{number:06d}.wav"
        if number == original:
            samples, rate = read_audio(utterances[number].audio)
            write_audio(path, [samples], rate)
        else:
            path.hardlink_to(path.with_stem(f"{original:06d}"))
        rows.append(f"{path.stem}|{utterances[original].text}\n")
    (folder / "metadata.csv").write_text("".join(rows))


def time_requests(client: httpx.Client) -> dict[str, float]:
    """Return the median time of each of the page's requests, in milliseconds."""
    clip = {"id": "000001"}
    requests: dict[str, Callable[[int], httpx.Response]] = {
        "Poll the state": lambda _: client.get("state"),
        "Turn a page": lambda number: client.get("clips", params={"page": number}),
        "Search": lambda _: client.get("clips", params={"search": "ferry"}),
        "Draw a waveform": lambda _: client.get("clip/waveform", params=clip),
        "Reject or accept": lambda number: client.put(
            "clip", params=clip, json={"text": "A text.", "is_left_out": number % 2 == 0}
        ),
    }
    medians = {}
    for name, request in requests.items():
        times = []
        for number in range(_ROUNDS):
            start = time.perf_counter()
            request(number).raise_for_status()
            times.append(time.perf_counter() - start)
        medians[name] = 1000 * statistics.median(times)
    return medians


def main() -> None:
    """Start a studio, and print the times while it measures the clips and after that."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_corpus(Path(scratch), options.clips)
        command = [sys.executable, "-m", "lt_tts", "studio", scratch, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                [address] = re.findall(r"http://\S+", server.stdout.readline())
                client = httpx.Client(base_url=f"{address}api/", timeout=60, trust_env=False)
                while_measuring = time_requests(client)
                while client.get("state").json()["corpus"]["unmeasured"]:
                    time.sleep(1)
                afterward = time_requests(client)
            finally:
                server.terminate()
    rows = [[name, round(while_measuring[name]), round(afterward[name])] for name in afterward]
    print(format_table(["Milliseconds", "While measuring", "Afterward"], rows))


if __name__ == "__main__":
    main()
