"""The `lt-tts check` command, which summarizes a corpus and lists its problems."""

import argparse
import json
import logging
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

import numpy as np

from lt_tts.audio.mel_config import default_rate
from lt_tts.audio.scanning import Scan, scan
from lt_tts.cli.main import COMMANDS, user_path
from lt_tts.data import checks
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.data.readers import read_corpus
from lt_tts.data.shards import find_audio, is_sharded, open_index
from lt_tts.data.shards.checking import scan_samples
from lt_tts.data.shards.index import IndexedUtterances
from lt_tts.data.sound_report import HOW_TO_ACCEPT, SoundReport, choose_sample, inspect_sound
from lt_tts.data.utterance import Corpus, Problem
from lt_tts.errors import UserError, format_list, require_number
from lt_tts.quality import ACCEPTED_FILE, HARMFUL_KINDS
from lt_tts.terminal import print_text, progress

# A voice does not learn a symbol that occurs fewer times than this.
_MIN_SYMBOL_COUNT = 5
_MAX_SYMBOLS_SHOWN = 300
_DEFAULT_QUALITY_HOURS = 2
_SCAN_DTYPE = list(zip(Scan._fields, (float, int, float, int), strict=True))

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    """Check a corpus. Return the exit status, which is 1 if any utterance is left out."""
    options = _parse_arguments(arguments)
    require_number("--max-seconds", options.max_seconds, 0.1)
    require_number("--quality-hours", options.quality_hours)
    corpus, results = _open_corpus(options)
    has_text = any(utterance.text is not None for utterance in corpus.utterances)
    scans = _collect_scans(corpus, results)

    rate = default_rate(_count_rates(scans)) if len(scans) else 0
    max_seconds = options.max_seconds if has_text and not options.audio_only else None
    measured = (Scan(*row.item()) for row in scans)
    keep = checks.check_utterances(corpus, measured, rate, max_seconds, report_all_upsampling=True)
    scans = scans[np.array(keep, bool)]

    lengths = scans["seconds"]
    sample = choose_sample(corpus.utterances, lengths, 3600 * options.quality_hours)
    # A vocoder gains from having many voices.
    sound = inspect_sound(
        sample, options.paths, default_cache_folder(), compare_speakers=not options.audio_only
    )
    gaps = sound.describe_gaps()
    if len(sample) < len(scans):
        gaps.insert(
            0,
            f"the sound of {len(scans) - len(sample)} utterances. To measure all, add "
            f"--quality-hours {math.ceil(lengths.sum() / 3600)}.",
        )
    corpus.problems = sound.drop_superseded(corpus.problems)

    advice = ""
    if len(scans) and not has_text and not options.audio_only:
        advice = (
            "There is no text, so only a vocoder can use this. `lt-tts prepare` makes a corpus "
            "for a voice, with words from subtitles, a transcript or Whisper."
        )
    elif not all(keep):
        advice = f"A vocoder needs no text, and can use {len(keep)}; see --audio-only."

    if options.json:
        _print_json(corpus, scans, sound, gaps)
    elif len(scans) or corpus.problems:
        lines = _format_summary(corpus, scans, sound) + _format_problems(corpus, sound, gaps)
        if advice:
            lines.append(advice)
        print_text("\n".join(lines))

    if corpus.problems and not len(scans):
        first_problem = checks.sort_problems(corpus.problems)[0]
        message = f"Nothing in {corpus.name} is usable. The first problem: {first_problem} {advice}"
        raise UserError(message.strip())
    checks.require_enough_utterances(corpus, max_left_out=1)
    return 1 if any(problem.left_out for problem in corpus.problems) else 0


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("lt-tts check", description=COMMANDS["check"])
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="+",
        type=user_path,
        help="a corpus folder, a list file, or shards",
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
    parser.add_argument(
        "--quality-hours",
        type=float,
        default=_DEFAULT_QUALITY_HOURS,
        metavar="HOURS",
        help="how much of a large corpus to check for noise, echo, music and other speakers "
        "(default: %(default)s)",
    )
    return parser.parse_intermixed_args(arguments)


def _open_corpus(options: argparse.Namespace) -> tuple[Corpus, Iterator[Scan | str]]:
    """Return the corpus, and an iterator that measures each utterance or says why it cannot."""
    [path, *others] = options.paths
    if is_sharded(path) and not others and not options.speaker_folders:
        # There may be millions of samples, so they stay in the index.
        index = open_index(path, default_cache_folder())
        for note in index.notes:
            log.warning("%s", note)
        utterances: Any = IndexedUtterances(index, np.arange(len(index)))
        return Corpus(index.name, index.layout, utterances, index.problems), scan_samples(index)

    corpus = read_corpus(
        *options.paths, columns=options.columns, speaker_folders=options.speaker_folders
    )
    checks.drop_repeated_ids(corpus)
    results = checks.map_audio_files(
        lambda item: scan(find_audio(item), item.span), corpus.utterances
    )
    return corpus, results


def _collect_scans(corpus: Corpus, results: Iterable[Scan | str]) -> np.ndarray:
    """Return the usable utterances' measurements, and drop the others from the corpus."""
    scans = np.zeros(len(corpus.utterances), _SCAN_DTYPE)
    errors = {}
    with progress("Checking") as report_progress:
        for index, result in enumerate(results):
            if isinstance(result, str):
                errors[index] = result
            else:
                scans[index] = result
            report_progress((index + 1) / len(scans))
    checks.drop_unusable_audio(corpus, errors)
    return np.delete(scans, list(errors))


def _count_rates(scans: np.ndarray) -> Counter[int]:
    return Counter(map(int, scans["rate"]))


def _print_json(corpus: Corpus, scans: np.ndarray, sound: SoundReport, gaps: list[str]) -> None:
    """Print one JSON object, with a line for each utterance, so that it is never all in memory."""
    print_text('{"utterances": [')
    for index, item in enumerate(corpus.utterances):
        measured = sound.measurements.get(item)
        entry = {
            "id": item.id,
            "speaker": item.speaker,
            "text": item.text,
            "seconds": float(scans["seconds"][index]),
            "measurements": measured.to_dict() if measured else None,
            "faults": [asdict(fault) for fault in sound.faults.get(item, [])],
            "is_accepted": item in sound.accepted,
        }
        print_text(json.dumps(entry) + ("," if index + 1 < len(scans) else ""))
    harmful, warnings = _list_sound_problems(sound)
    problems = list(map(asdict, checks.sort_problems([*corpus.problems, *harmful, *warnings])))
    print_text(f'], "problems": {json.dumps(problems)}, "not_checked": {json.dumps(gaps)}}}')


def _list_sound_problems(sound: SoundReport) -> tuple[list[Problem], list[Problem]]:
    """Return the problems of the clips that a clone leaves out, and those of the other clips."""
    harmful = sound.find_harmful(HARMFUL_KINDS)
    others = [item for item in sound.faults if item not in harmful]
    return sound.list_problems(harmful), sound.list_problems(others) + sound.find_mixed_speakers()


def _format_summary(corpus: Corpus, scans: np.ndarray, sound: SoundReport) -> list[str]:
    lines = [f"{corpus.name} ({corpus.layout})"]
    if not len(scans):
        return lines
    lengths = scans["seconds"]
    total = lengths.sum()
    rates = _count_rates(scans).most_common()
    entries = {
        "Usable": f"{len(scans)} utterances, {total / 3600:.2f} hours ({_format_duration(total)})",
        "Lengths": (
            f"{lengths.min():.1f} to {lengths.max():.1f} seconds, median {np.median(lengths):.1f}"
        ),
        "Rates": ", ".join(f"{rate} Hz ({count})" for rate, count in rates),
        "Speakers": _format_speakers(corpus, lengths),
    }

    entries |= _format_measurements(sound)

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


def _format_speakers(corpus: Corpus, lengths: np.ndarray) -> str:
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


def _format_measurements(sound: SoundReport) -> dict[str, str]:
    """Return the range and the median of the main measurements, by title."""
    entries = {}
    for title, name, number_format, unit in (
        ("Noise", "snr_db", ".0f", "dB below the speech"),
        ("Echo", "echo_seconds", ".2f", "seconds"),
        ("Level", "loudness", ".0f", "LUFS"),
    ):
        values = [getattr(clip, name) for clip in sound.measurements.values()]
        values = [value for value in values if value is not None]
        if values:
            low, high, usual = (format(pick(values), number_format) for pick in (min, max, median))
            entries[title] = f"{low} to {high} {unit}, median {usual}"
    if sound.accepted:
        entries["Accepted"] = f"{len(sound.accepted)} utterances, in {ACCEPTED_FILE}"
    return entries


def _format_problems(corpus: Corpus, sound: SoundReport, gaps: Sequence[str]) -> list[str]:
    harmful, warnings = _list_sound_problems(sound)
    groups = {
        "Usable, despite problems": [item for item in corpus.problems if not item.left_out],
        "Left out of a clone": harmful,
        "Left out": [item for item in corpus.problems if item.left_out],
    }
    groups["Usable, despite problems"] += warnings
    lines = []
    for heading, group in groups.items():
        if group:
            lines.append(f"\n{heading} ({len(group)}):")
            lines += [f"  {problem}" for problem in checks.sort_problems(group)]
        if group is harmful and harmful:
            lines.append(f"Other recipes use these. For a clone to use one, {HOW_TO_ACCEPT}.")
    if not lines:
        lines.append("No problems in what was checked." if gaps else "No problems.")
    return [f"Not checked: {gap}" for gap in gaps] + lines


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
