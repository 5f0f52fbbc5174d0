"""The `lt-tts check` command, which summarizes a corpus and lists its problems."""

import argparse
import json
import math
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
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.data.readers import read_corpus
from lt_tts.data.shards import find_audio
from lt_tts.data.sound_report import HOW_TO_ACCEPT, SoundReport, choose_sample, inspect_sound
from lt_tts.data.utterance import Corpus, Problem
from lt_tts.errors import UserError, format_list, require_number
from lt_tts.quality import ACCEPTED_FILE, HARMFUL_KINDS
from lt_tts.terminal import print_text, progress

# A voice does not learn a symbol that occurs fewer times than this.
_MIN_SYMBOL_COUNT = 5
_MAX_SYMBOLS_SHOWN = 300
_DEFAULT_QUALITY_HOURS = 2


def run(arguments: Sequence[str]) -> int:
    """Check a corpus. Return the exit status, which is 1 if any utterance is left out."""
    options = _parse_arguments(arguments)
    require_number("--max-seconds", options.max_seconds, 0.1)
    require_number("--quality-hours", options.quality_hours)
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

    lengths = [result.seconds for result in scans]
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
            f"--quality-hours {math.ceil(sum(lengths) / 3600)}.",
        )
    corpus.problems = sound.drop_superseded(corpus.problems)

    advice = ""
    if scans and not has_text and not options.audio_only:
        advice = (
            "There is no text, so only a vocoder can use this. `lt-tts prepare` makes a corpus "
            "for a voice, with words from subtitles, a transcript or Whisper."
        )
    elif not all(keep):
        advice = f"A vocoder needs no text, and can use {len(keep)}; see --audio-only."

    if options.json:
        print_text(json.dumps(_build_json_report(corpus, scans, sound, gaps)))
    elif scans or corpus.problems:
        lines = _format_summary(corpus, scans, sound) + _format_problems(corpus, sound, gaps)
        if advice:
            lines.append(advice)
        print_text("\n".join(lines))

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
    parser.add_argument(
        "--quality-hours",
        type=float,
        default=_DEFAULT_QUALITY_HOURS,
        metavar="HOURS",
        help="how much of a large corpus to check for noise, echo, music and other speakers "
        "(default: %(default)s)",
    )
    return parser.parse_intermixed_args(arguments)


def _scan_audio(corpus: Corpus) -> list[Scan]:
    """Measure every utterance's audio, and drop the utterances whose audio is unusable."""
    scans = []
    errors = {}
    with progress("Checking") as report_progress:
        results = checks.map_audio_files(
            lambda item: scan(find_audio(item), item.span), corpus.utterances
        )
        for index, result in enumerate(results):
            if isinstance(result, str):
                errors[index] = result
            else:
                scans.append(result)
            report_progress((index + 1) / len(corpus.utterances))
    checks.drop_unusable_audio(corpus, errors)
    return scans


def _build_json_report(
    corpus: Corpus, scans: Sequence[Scan], sound: SoundReport, gaps: list[str]
) -> dict[str, list]:
    utterances = []
    for item, result in zip(corpus.utterances, scans, strict=True):
        measured = sound.measurements.get(item)
        utterances.append(
            {
                "id": item.id,
                "speaker": item.speaker,
                "text": item.text,
                "seconds": result.seconds,
                "measurements": measured.to_dict() if measured else None,
                "faults": [asdict(fault) for fault in sound.faults.get(item, [])],
                "is_accepted": item in sound.accepted,
            }
        )
    harmful, warnings = _list_sound_problems(sound)
    problems = checks.sort_problems([*corpus.problems, *harmful, *warnings])
    return {"utterances": utterances, "problems": list(map(asdict, problems)), "not_checked": gaps}


def _list_sound_problems(sound: SoundReport) -> tuple[list[Problem], list[Problem]]:
    """Return the problems of the clips that a clone leaves out, and those of the other clips."""
    harmful = sound.find_harmful(HARMFUL_KINDS)
    others = [item for item in sound.faults if item not in harmful]
    return sound.list_problems(harmful), sound.list_problems(others) + sound.find_mixed_speakers()


def _format_summary(corpus: Corpus, scans: Sequence[Scan], sound: SoundReport) -> list[str]:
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
