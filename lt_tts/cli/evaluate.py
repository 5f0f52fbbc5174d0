"""`lt-tts evaluate`."""

import argparse
import json
import logging
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.cli.main import add_overwrite_option, parser_for, user_path
from lt_tts.errors import UserError, require_number, require_whole
from lt_tts.evaluation import page
from lt_tts.evaluation.report import RECORDINGS, Report, Score, Scorer, evaluate
from lt_tts.evaluation.scorers import ClassifierScorer, RecognizerScorer, VocoderScorer, VoiceScorer
from lt_tts.evaluation.selection import Source, select
from lt_tts.files.ownership import Owner
from lt_tts.inference.loading import find_usable, from_checkpoint, load_vocoder, usable_device
from lt_tts.metrics import likeness, quality, wav2vec, whisper
from lt_tts.metrics.vocoder_scores import require_scores
from lt_tts.metrics.voice_scores import SoundScores, require_names
from lt_tts.terminal import aligned

_OPTIONS_OF = {
    "vocoder": ("max_seconds", "wav2vec", "samples", "subset_size", "subsets"),
    "voice": ("vocoder", "whisper", "language", "speaker", "quality_model", "speaker_model"),
    "recognizer": ("beam",),
}
_DEFAULT_MAX_SECONDS = 20

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    output, owner = options.output, Owner("evaluate", options.overwrite)
    if output.is_dir() or output.suffix.lower() not in (".html", ".htm"):
        raise UserError("-o must name an .html file, such as evaluation.html.")
    owner.claim([output])
    with redirect_stdout(sys.stderr):  # stdout is for the result
        models, kind = _find_models(options)
        paths = options.data
        source = Source(paths, options.ids, options.limit, options.columns, options.speaker_folders)
        selection = select(models, source)
        report = evaluate(kind, _scorer(kind, models, options), selection, options.players)
    # Before the page, so that a full disk does not cost the figures.
    print(json.dumps(_as_json(report, models)) if options.json else _as_text(report), flush=True)
    with redirect_stdout(sys.stderr):
        for caution in report.cautions:
            log.warning("%s", caution)
        page.write_page(output, report, owner)
        log.info("To listen, open %s", output)
    return 0


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = parser_for("evaluate", models="+")
    add = parser.add_argument
    add(
        "--data",
        metavar="PATH",
        type=user_path,
        action="append",
        default=[],
        help="default: the run's",
    )
    add(
        "--ids",
        metavar="FILE",
        type=user_path,
        help="its first column names the utterances to score",
    )
    add("--limit", metavar="N", type=int, help="score no more utterances than this")
    add("--columns", metavar="NAMES", help="as for `lt-tts check`")
    add("--speaker-folders", action=argparse.BooleanOptionalAction, help="as for `lt-tts check`")
    add("--json", action="store_true", help="print one JSON object in place of the table")
    add("-o", "--output", metavar="PAGE", type=user_path, default=Path("evaluation.html"))
    add_overwrite_option(parser)
    add("--players", metavar="N", type=int, default=30, help="how many of the worst get audio (30)")
    add("--seed", type=int, default=0)
    add(
        "--scores", metavar="NAMES", help="such as mel_l1,stoi or wer,quality; default: all at hand"
    )
    add = parser.add_argument_group("vocoders").add_argument
    add("--max-seconds", type=float, help=f"of each recording ({_DEFAULT_MAX_SECONDS})")
    add("--wav2vec", metavar="NAME", help=f"a Hub id or a folder ({wav2vec.DEFAULT_MODEL})")
    add("--samples", metavar="N", type=int, help="the most clips for the two distances (10000)")
    add("--subset-size", metavar="N", type=int, help="clips in each estimate of kernel_w2v (1000)")
    add("--subsets", metavar="N", type=int, help="how many such estimates (100)")
    add = parser.add_argument_group("voices").add_argument
    add("--vocoder", metavar="MODEL", help="in place of Griffin-Lim")
    add("--whisper", metavar="NAME", help=f"a Hub id or a folder ({whisper.DEFAULT_MODEL})")
    add("--quality-model", metavar="NAME", help=f"likewise ({quality.DEFAULT_MODEL})")
    add("--speaker-model", metavar="NAME", help=f"likewise ({likeness.DEFAULT_MODEL})")
    add("--language", help="such as de; default: the voice's, or else what Whisper hears")
    add("--speaker", help="who reads everything; default: each utterance's own")
    add = parser.add_argument_group("recognisers").add_argument
    add("--beam", type=int, help="the search's width (1, which is greedy)")
    options = parser.parse_intermixed_args(arguments)
    for name, least in (("limit", 1), ("players", 0), ("seed", 0), ("beam", 1)):
        if getattr(options, name) is not None:
            require_whole(f"--{name}", getattr(options, name), least)
    if options.max_seconds is not None:
        require_number("--max-seconds", options.max_seconds, least=0.1, most=86_400)
    if options.scores is not None:
        options.scores = [name.strip() for name in options.scores.strip("[]").split(",")]
    return options


def _find_models(options: argparse.Namespace) -> tuple[dict[str, ModelFile], str]:
    models = {name: find_usable(name) for name in options.models}
    kinds = {str(found.info.kind): name for name, found in reversed(models.items())}
    if len(kinds) > 1:
        listed = " and ".join(f"{name} is a {kind}" for kind, name in reversed(kinds.items()))
        pairing = " To hear a voice through a vocoder, use --vocoder." if "voice" in kinds else ""
        raise UserError(f"{listed}. Compare models of one kind.{pairing}")
    if (kind := next(iter(kinds))) == "network":
        raise UserError(f"{kinds[kind]} is a plain network, whose scores are in its metrics.csv.")
    for other, names in _OPTIONS_OF.items():
        given = [name for name in names if getattr(options, name) is not None]
        if given and other != kind:
            flag = f"--{given[0].replace('_', '-')}"
            raise UserError(
                f"{flag} is for a {other}, and {kinds[kind]} is a {kind}. Leave it out."
            )
    if options.scores is not None:
        if kind not in ("vocoder", "voice"):
            raise UserError(f"--scores is for a vocoder or a voice, not a {kind}. Leave it out.")
        (require_names if kind == "voice" else require_scores)("--scores", options.scores)
    for found in models.values():
        log.info("Using %s", found.path)
    return models, kind


def _scorer(kind: str, found: Mapping[str, ModelFile], options: argparse.Namespace) -> Scorer:
    device, trust, seed = usable_device(options.device), options.trust, options.seed
    vocoder = None if options.vocoder is None else load_vocoder(options.vocoder, device, trust)
    models = {name: from_checkpoint(each, device, trust, vocoder) for name, each in found.items()}
    if kind == "recognizer":
        return RecognizerScorer(models, options.beam or 1)
    if kind == "classifier":
        return ClassifierScorer(models, {str(each.info.label) for each in found.values()})
    if kind == "voice":
        recognizer = options.whisper or whisper.DEFAULT_MODEL
        sound = SoundScores(options.scores, device, options.quality_model, options.speaker_model)
        scorer = VoiceScorer(
            models, recognizer, options.language, options.speaker, seed, device, sound
        )
        if any(voice._render for voice in models.values()):
            log.info("The audio is made by %s", vocoder.path if vocoder else "Griffin-Lim")
            scorer.method += f" The audio is made by {options.vocoder or 'Griffin-Lim'}."
        return scorer
    settings = {key: getattr(options, key) for key in ("samples", "subset_size", "subsets")}
    given = {k: v for k, v in (settings | {"model": options.wav2vec}).items() if v is not None}
    seconds = options.max_seconds or _DEFAULT_MAX_SECONDS
    return VocoderScorer(models, options.scores, given, seconds, seed, device)


def _as_text(report: Report) -> str:
    def cell(score: Score | None) -> str:
        return f"{score.shown()} ({score.shown_interval()})".removesuffix(" ()") if score else ""

    rows = [[name, *(cell(s.get(name)) for s in report.scores.values())] for name in report.names]
    return f"{report.summary}\n{aligned(['', *report.scores], rows)}"


def _as_json(report: Report, models: Mapping[str, ModelFile]) -> dict[str, Any]:
    def number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    def figures(name: str) -> dict[str, Any]:
        scores = report.scores[name].values()
        utterances = []
        for each in report.scored:
            result = each.results[name]
            own = {
                key: number(total / count)
                for key, (total, count) in result.tallies.items()
                if count
            }
            texts = (
                {} if result.heard is None else {"expected": result.expected, "heard": result.heard}
            )
            utterances.append({"id": each.utterance.id, "scores": own, **texts})
        return {
            "scores": {score.name: number(score.value) for score in scores},
            "intervals": {score.name: score.interval for score in scores if score.interval},
            "utterances": utterances,
        }

    return {
        "kind": report.kind,
        "summary": report.summary,
        "cautions": report.cautions,
        "models": [{"name": n, "path": str(m.path), **figures(n)} for n, m in models.items()],
        "recordings": figures(RECORDINGS) if RECORDINGS in report.scores else None,
    }
