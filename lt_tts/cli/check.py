"""The `lt-tts check` command, which summarizes a corpus and lists its problems."""

import argparse
import json
import os
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import compress
from statistics import median

from lt_tts.audio.mel_config import default_rate
from lt_tts.audio.scanning import Scan, scan
from lt_tts.cli.main import COMMANDS, user_path
from lt_tts.data import checks
from lt_tts.data.readers import read_corpus
from lt_tts.data.utterance import Corpus
from lt_tts.errors import UserError, format_list, require_number
from lt_tts.terminal import progress

# A voice does not learn a symbol that occurs fewer times than this.
_MIN_SYMBOL_COUNT = 5
_MAX_SYMBOLS_SHOWN = 300


def run(arguments: Sequence[str]) -> int:
    """Check a corpus. Return the exit status, which is 1 if any utterance is left out."""
    options = _parse_arguments(arguments)
    require_number("--max-seconds", options.max_seconds, 0.1)
    corpus = read_corpus(
        *options.paths, columns=options.columns, speaker_folders=options.speaker_folders
    )
    has_text = any(utterance.text is not None for utterance in corpus.utterances)
    checks.drop_repeated_ids(corpus)
    scans = _scan_audio(corpus)

    rate = default_rate(Counter(result.rate for result in scans)) if scans else 0
    max_seconds = options.max_seconds if has_text and not options.audio_only else None
    keep = checks.check_utterances(corpus, scans, rate, max_seconds, report_all_upsampling=True)
    scans = list(compress(scans, keep))

    advice = ""
    if scans and not has_text and not options.audio_only:
        advice = (
            "There is no text, so only a vocoder can use this. `lt-tts prepare` makes a corpus "
            "for a voice, with words from subtitles, a transcript or Whisper."
        )
    elif not all(keep):
        advice = f"A vocoder needs no text, and can use {len(keep)}; see --audio-only."

    if options.json:
        _print(json.dumps(_build_json_report(corpus, scans)))
    elif scans or corpus.problems:
        lines = _format_summary(corpus, scans) + _format_problems(corpus)
        if advice:
            lines.append(advice)
        _print("\n".join(lines))

    if corpus.problems and not scans:
        first_problem = checks.sort_problems(corpus.problems)[0]
        message = f"Nothing in {corpus.name} is usable. The first problem: {first_problem} {advice}"
        raise UserError(message.strip())
    checks.require_enough_utterances(corpus, max_left_out=1)
    return 1 if any(problem.left_out for problem in corpus.problems) else 0


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("lt-tts check", description=COMMANDS["check"])
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", type=user_path, help="a corpus folder or list file"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--audio-only", action="store_true", help="check for a vocoder, which needs no text"
    )
    parser.add_argument(
        "--columns", metavar="NAMES", help="the columns of a list, such as id,speaker,text"
    )
    parser.add_argument(
        "--speaker-folders",
        action=argparse.BooleanOptionalAction,
        help="whether to use folder names for the speakers that no list names",
    )
    parser.add_argument(
        "--max-seconds",
        type=float,
        default=checks.DEFAULT_MAX_SECONDS,
        help="the longest clip for a model that uses text (default: %(default)s)",
    )
    return parser.parse_intermixed_args(arguments)


def _scan_audio(corpus: Corpus) -> list[Scan]:
    """Measure every utterance's audio, and drop the utterances whose audio is unusable."""
    scans = []
    errors = {}
    with progress("Checking") as report_progress:
        results = checks.map_audio_files(
            lambda item: scan(item.audio, item.span), corpus.utterances
        )
        for index, result in enumerate(results):
            if isinstance(result, str):
                errors[index] = result
            else:
                scans.append(result)
            report_progress((index + 1) / len(corpus.utterances))
    checks.drop_unusable_audio(corpus, errors)
    return scans


def _print(text: str) -> None:
    """Print text, and ignore a reader that stops early, as `| head` does."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # Python flushes standard output again at exit, which would raise the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _build_json_report(corpus: Corpus, scans: Sequence[Scan]) -> dict[str, list]:
    utterances = [
        {"id": item.id, "speaker": item.speaker, "text": item.text, "seconds": result.seconds}
        for item, result in zip(corpus.utterances, scans, strict=True)
    ]
    problems = [asdict(problem) for problem in checks.sort_problems(corpus.problems)]
    return {"utterances": utterances, "problems": problems}


def _format_summary(corpus: Corpus, scans: Sequence[Scan]) -> list[str]:
    lines = [f"{corpus.name} ({corpus.layout})"]
    if not scans:
        return lines
    lengths = [result.seconds for result in scans]
    total = sum(lengths)
    rates = Counter(result.rate for result in scans).most_common()
    entries = {
        "Usable": f"{len(scans)} utterances, {total / 3600:.2f} hours ({_format_duration(total)})",
        "Lengths": (
            f"{min(lengths):.1f} to {max(lengths):.1f} seconds, median {median(lengths):.1f}"
        ),
        "Rates": ", ".join(f"{rate} Hz ({count})" for rate, count in rates),
        "Speakers": _format_speakers(corpus, lengths),
    }

    symbol_counts: Counter[str] = Counter()
    for utterance in corpus.utterances:
        symbol_counts.update((utterance.text or "").replace(" ", ""))
    if symbol_counts:
        entries["Symbols"] = f"{len(symbol_counts)}: {_format_symbols(sorted(symbol_counts))}"
    rare = sorted(symbol for symbol, count in symbol_counts.items() if count < _MIN_SYMBOL_COUNT)
    if rare:
        entries["Rare"] = f"under {_MIN_SYMBOL_COUNT} times: {_format_symbols(rare)}"

    for title, text in entries.items():
        lines.append(
            textwrap.fill(text, 100, initial_indent=f"  {title:10}", subsequent_indent=" " * 12)
        )
    return lines


def _format_speakers(corpus: Corpus, lengths: Sequence[float]) -> str:
    """List the speakers and their amounts of audio, starting with the largest."""
    totals: defaultdict[str | None, float] = defaultdict(float)
    for utterance, seconds in zip(corpus.utterances, lengths, strict=True):
        totals[utterance.speaker] += seconds
    if not any(totals):
        return "none named"
    descriptions = [
        f"{(name or 'unnamed')[:20]} ({_format_duration(seconds)})"
        for name, seconds in sorted(totals.items(), key=lambda item: -item[1])
    ]
    return f"{len(totals)}: {format_list(descriptions)}"


def _format_problems(corpus: Corpus) -> list[str]:
    if not corpus.problems:
        return ["No problems."]
    lines = []
    for left_out, heading in ((False, "Usable, despite problems"), (True, "Left out")):
        group = [problem for problem in corpus.problems if problem.left_out == left_out]
        if group:
            lines.append(f"\n{heading} ({len(group)}):")
            lines += [f"  {problem}" for problem in checks.sort_problems(group)]
    return lines


def _format_duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds / 60:.1f} min"


def _format_symbols(symbols: Sequence[str]) -> str:
    names = [
        symbol if symbol.isprintable() else f"U+{ord(symbol):04X}"
        for symbol in symbols[:_MAX_SYMBOLS_SHOWN]
    ]
    if len(symbols) > _MAX_SYMBOLS_SHOWN:
        names.append("...")
    return " ".join(names)
