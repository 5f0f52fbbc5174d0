"""`lt-tts check`."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from lt_tts.audio.files import UnusableAudio, read_audio
from lt_tts.cli.main import COMMANDS
from lt_tts.data.check import audio_problem, check_listing, decode_all, require_enough
from lt_tts.data.readers import read_corpus
from lt_tts.data.utterance import Utterance


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("lt-tts check", description=COMMANDS["check"])
    parser.add_argument("path", metavar="PATH", type=Path, help="a corpus folder or list file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)

    corpus = read_corpus(options.path.expanduser())
    rates = check_listing(corpus)
    usable = []
    for utterance, result in zip(
        corpus.utterances, decode_all(corpus.utterances, _seconds), strict=True
    ):
        if isinstance(result, UnusableAudio):
            corpus.problems.append(audio_problem(utterance, result.fault))
        else:
            usable.append((utterance, result))
    corpus.utterances = [utterance for utterance, _ in usable]

    if options.json:
        rows = [{"id": u.id, "speaker": u.speaker, "text": u.text, "seconds": s} for u, s in usable]
        print(json.dumps({"utterances": rows, "problems": [asdict(p) for p in corpus.problems]}))
    elif usable:
        minutes = sum(seconds for _, seconds in usable) / 60
        print(f"{corpus.path} ({corpus.layout}): {len(usable)} utterances, {minutes:.1f} minutes")
        print("Rates: " + ", ".join(f"{rate} Hz ({count})" for rate, count in rates.most_common()))
        print("\n".join(map(str, corpus.problems)) or "No problems.")
    require_enough(corpus, max_left_out=1)
    return int(any(problem.left_out for problem in corpus.problems))


def _seconds(utterance: Utterance) -> float:
    samples, rate = read_audio(utterance.audio)
    return len(samples) / rate
