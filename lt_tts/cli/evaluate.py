"""The `lt-tts evaluate` command, which scores one or more models on held-out recordings."""

import argparse
import json
import logging
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.cli.main import add_overwrite_option, build_parser, user_path
from lt_tts.errors import UserError, require_number, require_whole
from lt_tts.evaluation.bases import Base, load_bases
from lt_tts.evaluation.codec_scorer import CodecScorer
from lt_tts.evaluation.formatting import to_json, to_table
from lt_tts.evaluation.page import write_page
from lt_tts.evaluation.report import Scorer, evaluate
from lt_tts.evaluation.scorers import ClassifierScorer, RecognizerScorer, VocoderScorer
from lt_tts.evaluation.selection import DataOptions, Selection, select_utterances
from lt_tts.evaluation.voice_scorer import Listener, VoiceScorer
from lt_tts.files.ownership import Owner
from lt_tts.inference import Vocoder
from lt_tts.inference.adoption import adopt_recognizer
from lt_tts.inference.loading import build_model, find_usable_model, load_vocoder, resolve_device
from lt_tts.metrics import wav2vec, whisper
from lt_tts.metrics.vocoder_scores import check_vocoder_metrics
from lt_tts.metrics.voice_models import DEFAULT_QUALITY_MODEL, DEFAULT_SPEAKER_MODEL
from lt_tts.metrics.voice_scores import VoiceMetrics, check_voice_metrics, load_metric_model
from lt_tts.terminal import print_text

log = logging.getLogger(__name__)

_RESYNTHESIS_OPTIONS = ("max_seconds", "wav2vec", "samples", "subset_size", "subsets")
# The options that apply to only some kinds of model.
_OPTIONS_BY_KIND = {
    "vocoder": _RESYNTHESIS_OPTIONS,
    "codec": (*_RESYNTHESIS_OPTIONS, "bitrates"),
    "voice": (
        "base",
        "no_base",
        "vocoder",
        "whisper",
        "language",
        "speaker",
        "quality_model",
        "speaker_model",
    ),
    "recognizer": ("beam",),
}
_DEFAULT_MAX_SECONDS = 20


def run(arguments: Sequence[str]) -> int:
    """Evaluate the models, print their scores, and write the HTML page. Return the exit status."""
    options = _parse_arguments(arguments)
    output = options.output
    if output.is_dir() or output.suffix.lower() not in (".html", ".htm"):
        raise UserError("-o must name an .html file, such as evaluation.html.")
    owner = Owner("evaluate", options.overwrite)
    owner.claim([output])

    with redirect_stdout(sys.stderr):  # Only the result goes to stdout.
        model_files, kind = _find_models(options)
        data_options = DataOptions(
            options.data, options.ids, options.limit, options.columns, options.speaker_folders
        )
        selection = select_utterances(model_files, data_options)
        scorer: Scorer
        bases: list[Base] = []
        if kind == "voice":
            scorer, bases = _build_voice_scorer(model_files, selection, options)
        else:
            scorer = _build_scorer(kind, model_files, options)
        report = evaluate(kind, scorer, selection, options.players)

    # The scores are printed first, so that they are not lost if writing the page fails.
    if options.json:
        settings = scorer.settings if isinstance(scorer, CodecScorer) else {}
        print_text(json.dumps(to_json(report, model_files, bases, settings)))
    else:
        print_text(to_table(report))

    with redirect_stdout(sys.stderr):
        for warning in report.warnings:
            log.warning("%s", warning)
        write_page(output, report, owner)
        log.info("To listen, open %s", output)
    return 0


def _build_parser() -> argparse.ArgumentParser:
    parser = build_parser("evaluate", models="+")
    parser.add_argument(
        "--data",
        metavar="PATH",
        type=user_path,
        action="append",
        default=[],
        help="the corpus (default: the one that the model was trained on)",
    )
    parser.add_argument(
        "--ids",
        metavar="FILE",
        type=user_path,
        help="a file whose first column has the ids of the utterances to score",
    )
    parser.add_argument("--limit", metavar="N", type=int, help="score at most N utterances")
    parser.add_argument("--columns", metavar="NAMES", help="as for `lt-tts check`")
    parser.add_argument(
        "--speaker-folders", action=argparse.BooleanOptionalAction, help="as for `lt-tts check`"
    )
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object instead of the table"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="PAGE",
        type=user_path,
        default=Path("evaluation.html"),
        help="the HTML page to write (default: evaluation.html)",
    )
    add_overwrite_option(parser)
    parser.add_argument(
        "--players",
        metavar="N",
        type=int,
        default=30,
        help="include audio for the N worst utterances (default: 30)",
    )
    parser.add_argument("--seed", type=int, default=0, help="the seed for synthesis (default: 0)")
    parser.add_argument(
        "--scores",
        metavar="NAMES",
        help="the metrics, such as mel_l1,stoi, or identity,intonation,pace, which download "
        "nothing (default: all that are available, except likeness)",
    )

    vocoders = parser.add_argument_group("vocoders and codecs")
    vocoders.add_argument(
        "--max-seconds",
        type=float,
        help=f"the maximum duration to use of each recording (default: {_DEFAULT_MAX_SECONDS})",
    )
    _add_model_option(vocoders, "--wav2vec", "frechet_w2v and kernel_w2v", wav2vec.DEFAULT_MODEL)
    vocoders.add_argument(
        "--samples",
        metavar="N",
        type=int,
        help="the maximum number of clips for those two distances (default: 10000)",
    )
    vocoders.add_argument(
        "--subset-size",
        metavar="N",
        type=int,
        help="the number of clips in each estimate of kernel_w2v (default: 1000)",
    )
    vocoders.add_argument(
        "--subsets", metavar="N", type=int, help="the number of those estimates (default: 100)"
    )

    parser.add_argument_group("codecs").add_argument(
        "--bitrates",
        metavar="LIST",
        type=_parse_bitrates,
        help="in kbit/s, such as 1.5,3, or all (default: 1, 2, 4, 8, ... codebooks, and the most)",
    )

    voices = parser.add_argument_group("voices")
    base_options = voices.add_mutually_exclusive_group()
    base_options.add_argument(
        "--base",
        metavar="MODEL",
        help="the voice to compare with (default: the one that each model's training started from)",
    )
    base_options.add_argument(
        "--no-base", action="store_true", default=None, help="do not add a base voice"
    )
    voices.add_argument("--vocoder", metavar="MODEL", help="the vocoder (default: Griffin-Lim)")
    _add_model_option(voices, "--whisper", "wer and cer", whisper.DEFAULT_MODEL)
    _add_model_option(voices, "--quality-model", "predicted quality", DEFAULT_QUALITY_MODEL)
    _add_model_option(voices, "--speaker-model", "likeness", DEFAULT_SPEAKER_MODEL)
    voices.add_argument(
        "--language",
        help="a language code, such as de (default: the voice's, or else detected by Whisper)",
    )
    voices.add_argument(
        "--speaker", help="the speaker for all utterances (default: each utterance's own)"
    )

    recognizers = parser.add_argument_group("recognizers")
    recognizers.add_argument(
        "--beam", type=int, help="the beam width (default: 1, which is greedy decoding)"
    )
    return parser


def _add_model_option(group: Any, flag: str, metrics: str, default: str) -> None:
    """Add an option that names the pretrained model with which `metrics` are computed."""
    description = f"the Hub id or folder of the model for {metrics} (default: {default})"
    group.add_argument(flag, metavar="NAME", help=description)


def _parse_bitrates(text: str) -> list[float] | str:
    if text == "all":
        return text
    try:
        return [float(value) for value in text.strip("[]").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("give numbers, such as 1.5,3, or all") from None


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    options = _build_parser().parse_intermixed_args(arguments)
    for name, minimum in (("limit", 1), ("players", 0), ("seed", 0), ("beam", 1)):
        if getattr(options, name) is not None:
            require_whole(f"--{name}", getattr(options, name), minimum)
    if options.max_seconds is not None:
        require_number("--max-seconds", options.max_seconds, 0.1, 86_400)
    if options.scores is not None:
        options.scores = [name.strip() for name in options.scores.strip("[]").split(",")]
    return options


def _find_models(options: argparse.Namespace) -> tuple[dict[str, ModelFile], str]:
    """Return the file of each model, and the kind that all of them must share."""
    model_files = {
        name: adopt_recognizer(find_usable_model(name), options.trust) for name in options.models
    }
    first_model_by_kind: dict[str, str] = {}
    for name, model_file in model_files.items():
        first_model_by_kind.setdefault(str(model_file.info.kind), name)

    if len(first_model_by_kind) > 1:
        listing = " and ".join(f"{name} is a {kind}" for kind, name in first_model_by_kind.items())
        message = f"{listing}. Compare models of one kind."
        if "voice" in first_model_by_kind:
            message += " To hear a voice through a vocoder, use --vocoder."
        raise UserError(message)
    kind, name = first_model_by_kind.popitem()
    if kind == "network":
        raise UserError(
            f"{name} is a plain network, whose scores are in its metrics.csv. If it is a "
            "fine-tuned Whisper, give its run with --trust."
        )
    _check_options_apply(options, kind, name)

    for model_file in model_files.values():
        log.info("Using %s", model_file.path)
    return model_files, kind


def _check_options_apply(options: argparse.Namespace, kind: str, model_name: str) -> None:
    """Reject the options and metrics that are meant for another kind of model."""
    for other_kind, names in _OPTIONS_BY_KIND.items():
        for name in names:
            if name not in _OPTIONS_BY_KIND.get(kind, ()) and getattr(options, name) is not None:
                flag = "--" + name.replace("_", "-")
                raise UserError(
                    f"{flag} is for a {other_kind}, and {model_name} is a {kind}. Leave it out."
                )
    if options.scores is None:
        return
    if kind in ("vocoder", "codec"):
        check_vocoder_metrics("--scores", options.scores)
    elif kind == "voice":
        check_voice_metrics("--scores", options.scores)
    else:
        raise UserError(f"--scores is for a vocoder, codec or voice, not a {kind}. Leave it out.")


def _build_voice_scorer(
    model_files: Mapping[str, ModelFile], selection: Selection, options: argparse.Namespace
) -> tuple[VoiceScorer, list[Base]]:
    """Load the voices, their bases and the pretrained models. Return the scorer and the bases."""
    device = resolve_device(options.device)
    vocoder: Vocoder | None = None
    if options.vocoder is not None:
        vocoder = load_vocoder(options.vocoder, device, options.trust)
    voices = {
        name: build_model(model_file, device, options.trust, vocoder)
        for name, model_file in model_files.items()
    }
    if options.speaker is not None:
        for voice in voices.values():
            voice.check_options(options.speaker, options.seed)

    bases: list[Base] = []
    notes: list[str] = []
    if not options.no_base:
        bases, notes = load_bases(model_files, options.base, device, options.trust, vocoder)

    # For a voice with several languages, Whisper detects each recording's.
    languages = next(iter(voices.values())).languages
    language = options.language or (languages[0] if len(languages) == 1 else None)
    listener = load_metric_model(
        "wer",
        options.scores,
        options.whisper or options.language,
        lambda: Listener(options.whisper or whisper.DEFAULT_MODEL, language, device),
    )
    metrics = VoiceMetrics(options.scores, device, options.quality_model, options.speaker_model)
    if options.scores is None:
        if not listener:
            notes.append("wer and cer are left out, because Whisper could not be used.")
        if "quality" not in metrics.names:
            notes.append("quality is left out, because its model could not be loaded.")

    scorer = VoiceScorer(
        voices,
        bases=bases,
        references=selection.references,
        metrics=metrics,
        listener=listener,
        speaker=options.speaker,
        seed=options.seed,
        notes=notes,
    )
    if not all(voice.gives_audio for voice in voices.values()):
        log.info("The audio is made by %s", vocoder.path if vocoder else "Griffin-Lim")
        scorer.description += f" The audio is made by {options.vocoder or 'Griffin-Lim'}."
    return scorer, bases


def _build_scorer(
    kind: str, model_files: Mapping[str, ModelFile], options: argparse.Namespace
) -> Scorer:
    """Load vocoders, codecs, recognizers or classifiers, and return their scorer."""
    device = resolve_device(options.device)
    models = {
        name: build_model(model_file, device, options.trust)
        for name, model_file in model_files.items()
    }

    if kind == "recognizer":
        return RecognizerScorer(models, options.beam or 1)
    if kind == "classifier":
        labels = {str(model_file.info.label) for model_file in model_files.values()}
        return ClassifierScorer(models, labels)

    wav2vec_options = {
        "samples": options.samples,
        "subset_size": options.subset_size,
        "subsets": options.subsets,
        "model": options.wav2vec,
    }
    build = partial(CodecScorer, bitrates=options.bitrates) if kind == "codec" else VocoderScorer
    return build(
        models,
        metric_names=options.scores,
        wav2vec_options={key: value for key, value in wav2vec_options.items() if value is not None},
        max_seconds=options.max_seconds or _DEFAULT_MAX_SECONDS,
        seed=options.seed,
        device=device,
    )
