"""Measure the memory of `lt-tts speak` over a long book.

The book is a generated EPUB. MODEL is loaded and reads the text as usual, but its network is
replaced with a recording of the right length, so that ten hours take minutes. What remains is all
that handles a book: parsing, phonemes, leveling, saving, encoding and subtitles.
"""

import argparse
import random
import resource
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import soundfile

from lt_tts.cli import main as command_line
from lt_tts.cli import speak_voices
from lt_tts.inference import Voice
from lt_tts.terminal import format_table, listen_to_progress
from lt_tts.text.frontend import Sentence

DEMO = Path(__file__).parents[1] / "lt_tts/data/demo"
CHARACTERS_PER_SECOND = 15
CHAPTER_SECONDS = 15 * 60
STEPS = (0.1, 0.5, 0.99)


def write_book(path: Path, hours: float) -> None:
    """Write an EPUB of random sentences from the demo corpus's words."""
    rows = (DEMO / "metadata.csv").read_text().splitlines()
    words = [word for row in rows for word in row.split("|")[-1].lower().split() if word.isalpha()]
    rng = random.Random(0)
    items = spine = ""
    with zipfile.ZipFile(path, "w") as book:
        for number in range(max(1, round(hours * 3600 / CHAPTER_SECONDS))):
            body = f"<h1>Chapter {number + 1}</h1>"
            while len(body) < min(CHAPTER_SECONDS, hours * 3600) * CHARACTERS_PER_SECOND:
                sentences = [" ".join(rng.choices(words, k=rng.randint(5, 30))) for _ in range(4)]
                body += f"<p>{'. '.join(map(str.capitalize, sentences))}.</p>"
            book.writestr(f"{number}.xhtml", f"<html><body>{body}</body></html>")
            items += f'<item id="c{number}" href="{number}.xhtml"/>'
            spine += f'<itemref idref="c{number}"/>'
        book.writestr("book.opf", f"<package>{items}{spine}</package>")
        book.writestr("META-INF/container.xml", '<c><rootfile full-path="book.opf"/></c>')


def replace_network(voice: Voice) -> Voice:
    """Make a voice answer each sentence with recorded speech, repeated to a usual length."""
    speech, _ = soundfile.read(DEMO / "wavs/demo_11.flac", dtype="float32")

    def synthesize(sentence: Sentence, *_: object) -> Iterator[np.ndarray]:
        yield np.resize(speech, len(sentence.text) * voice.sample_rate // CHARACTERS_PER_SECOND)

    voice._synthesizer.synthesize = synthesize
    return voice


def main() -> None:
    """Speak the book, and print the resident memory at several points of each stage."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a voice with one speaker")
    parser.add_argument("--hours", type=float, default=10, help="the length, without pauses")
    parser.add_argument("--output", default="book.m4b", help="a file's or a folder's name")
    options = parser.parse_args()
    megabytes: dict[str, dict[float, int]] = {}

    def record(stage: str, fraction: float, _seconds_left: float | None) -> None:
        for step in STEPS:
            if fraction >= step and step not in megabytes.setdefault(stage, {}):
                megabytes[stage][step] = psutil.Process().memory_info().rss // 10**6

    load_voice = speak_voices.load_voice
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        mock.patch.object(speak_voices, "load_voice", lambda *a: replace_network(load_voice(*a))),
        listen_to_progress(record),
    ):
        write_book(Path(folder, "book.epub"), options.hours)
        files = ["--text-file", f"{folder}/book.epub", "-o", f"{folder}/{options.output}"]
        status = command_line.main(
            ["speak", options.model, *files, "--subtitles", f"{folder}/book.srt"]
        )
    if status:
        sys.exit(status)

    rows = [[stage, *(sizes.get(step, "") for step in STEPS)] for stage, sizes in megabytes.items()]
    print(format_table(["MB at", *(f"{step:.0%}" for step in STEPS)], rows))
    print(f"Peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6} MB")


if __name__ == "__main__":
    main()
