"""`lt-tts check`."""

import argparse
import json
import os
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import compress
from statistics import median

from lt_tts.audio.mel_config import default_rate
from lt_tts.audio.scanning import Scan, scan
from lt_tts.cli.main import COMMANDS, user_path
from lt_tts.data import checks
from lt_tts.data.checks import results_or_faults
from lt_tts.data.readers import read_corpus
from lt_tts.data.utterance import Corpus
from lt_tts.errors import UserError, abridged, require_number
from lt_tts.terminal import progress

_RARE = 5  # a voice does not learn a symbol from fewer


def run(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    require_number("--max-seconds", options.max_seconds, least=0.1)
    paths = options.paths
    corpus = read_corpus(*paths, columns=options.columns, speaker_folders=options.speaker_folders)
    has_text = any(utterance.text is not None for utterance in corpus.utterances)
    checks.drop_repeated_ids(corpus)
    results = []
    with progress("Checking") as report:
        for result in results_or_faults(lambda u: scan(u.audio, u.span), corpus.utterances):
            results.append(result)
            report(len(results) / len(corpus.utterances))
    checks.leave_out_audio(corpus, {n: r for n, r in enumerate(results) if isinstance(r, str)})
    scans = [result for result in results if isinstance(result, Scan)]
    rate = default_rate(Counter(each.rate for each in scans)) if scans else 0
    max_seconds = options.max_seconds if has_text and not options.audio_only else None
    kept = checks.judge(corpus, scans, rate, max_seconds, any_band=True)
    scans = list(compress(scans, kept))
    advice = f"A vocoder needs no text, and can use {len(kept)}; see --audio-only."
    advice = "" if all(kept) else advice
    if scans and not has_text and not options.audio_only:
        advice = (
            "There is no text, so only a vocoder can use this. `lt-tts prepare` makes a corpus "
        )
        advice += "for a voice, with words from subtitles, a transcript or Whisper."

    if options.json:
        _show(json.dumps(_as_json(corpus, scans)))
    elif scans or corpus.problems:
        _show("\n".join(filter(None, [*_summary(corpus, scans), *_problems(corpus), advice])))
    if corpus.problems and not scans:
        first = f" The first problem: {checks.in_order(corpus.problems)[0]}"
        raise UserError(f"Nothing in {corpus.name} is usable.{first} {advice}".strip())
    checks.require_enough(corpus, max_left_out=1)
    return int(any(problem.left_out for problem in corpus.problems))


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("lt-tts check", description=COMMANDS["check"])
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="+", type=user_path, help="a corpus folder or list file")
    add("--json", action="store_true", help="print one JSON object")
    add("--audio-only", action="store_true", help="check for a vocoder, which needs no text")
    add("--columns", metavar="NAMES", help="what a list's columns hold, such as id,speaker,text")
    add(
        "--speaker-folders",
        action=argparse.BooleanOptionalAction,
        help="whether folders name the speakers that no list does",
    )
    add(
        "--max-seconds",
        type=float,
        default=checks.DEFAULT_MAX_SECONDS,
        help="the longest clip for a model of text (default: %(default)s)",
    )
    return parser.parse_intermixed_args(arguments)


def _show(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as with `| head`; Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _as_json(corpus: Corpus, scans: Sequence[Scan]) -> dict[str, list]:
    return {
        "utterances": [
            {"id": each.id, "speaker": each.speaker, "text": each.text, "seconds": found.seconds}
            for each, found in zip(corpus.utterances, scans, strict=True)
        ],
        "problems": [asdict(problem) for problem in checks.in_order(corpus.problems)],
    }


def _summary(corpus: Corpus, scans: Sequence[Scan]) -> Iterator[str]:
    yield f"{corpus.name} ({corpus.layout})"
    if not scans:
        return
    seconds = [each.seconds for each in scans]
    yield _entry(
        "Usable",
        f"{len(scans)} utterances, {sum(seconds) / 3600:.2f} hours ({_time(sum(seconds))})",
    )
    yield _entry(
        "Lengths", f"{min(seconds):.1f} to {max(seconds):.1f} seconds, median {median(seconds):.1f}"
    )
    rates = Counter(each.rate for each in scans).most_common()
    yield _entry("Rates", ", ".join(f"{rate} Hz ({count})" for rate, count in rates))
    speakers: dict[str | None, float] = {}
    for utterance, length in zip(corpus.utterances, seconds, strict=True):
        speakers[utterance.speaker] = speakers.get(utterance.speaker, 0) + length
    ranked = sorted(speakers.items(), key=lambda entry: -entry[1])
    named = abridged((f"{(name or 'unnamed')[:20]} ({_time(time)})" for name, time in ranked))
    yield _entry("Speakers", f"{len(speakers)}: {named}" if any(speakers) else "none named")
    symbols = Counter(s for each in corpus.utterances for s in each.text or "" if s != " ")
    if symbols:
        yield _entry("Symbols", f"{len(symbols)}: {_shown(sorted(symbols))}")
        if rare := sorted(symbol for symbol, count in symbols.items() if count < _RARE):
            yield _entry("Rare", f"under {_RARE} times: {_shown(rare)}")


def _problems(corpus: Corpus) -> Iterator[str]:
    for left_out, heading in ((False, "Usable, despite problems"), (True, "Left out")):
        if chosen := checks.in_order(p for p in corpus.problems if p.left_out == left_out):
            yield f"\n{heading} ({len(chosen)}):"
            yield from (f"  {problem}" for problem in chosen)
    if not corpus.problems:
        yield "No problems."


def _entry(title: str, text: str) -> str:
    return textwrap.fill(text, 100, initial_indent=f"  {title:10}", subsequent_indent=" " * 12)


def _time(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds / 60:.1f} min"


def _shown(symbols: Sequence[str]) -> str:
    shown = (s if s.isprintable() else f"U+{ord(s):04X}" for s in symbols[:300])
    return " ".join(shown) + (" ..." if len(symbols) > 300 else "")
