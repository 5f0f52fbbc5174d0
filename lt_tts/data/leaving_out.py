"""Choosing the clips that training leaves out because of `data.leave_out_faults`."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence

from lt_tts.data.cache.audio import Clip
from lt_tts.data.checks import format_problems, sort_problems
from lt_tts.data.config import DataConfig
from lt_tts.data.sound_report import HOW_TO_ACCEPT, SoundReport, inspect_sound
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import UserError, format_list

#: The key under which a checkpoint stores the clips that were left out.
LEFT_OUT_KEY = "left_out"

# If a larger share is left out, the fault is probably in every clip, and only measured in most.
_MAX_SHARE = 0.5
_MAX_PROBLEMS_SHOWN = 20

log = logging.getLogger(__name__)


def choose_clips_to_leave_out(
    config: DataConfig, corpus: Corpus, clips: Sequence[Clip], held_out: set[str]
) -> dict[str, int]:
    """Return the checksum, by id, of each clip whose faults would harm the model, and list them.

    Test clips, and validation clips that the user names, are kept. Nothing is learned from them,
    and scores can be compared only on the same clips. Unless it may be retrained, a resumed run
    leaves out what it left out at its start, whatever has been installed or accepted since.

    Args:
        config: The `data` section of the config.
        corpus: The corpus, which gets a warning for each faulty clip that is kept.
        clips: The clip of each of its utterances.
        held_out: The ids of the test split, and those in `data.validation_ids`.
    """
    if config._keeps_left_out_clips and config._resumed_split is not None:
        left_out = config._resumed_split.get("train", {}).get(LEFT_OUT_KEY, {})
        if left_out:
            log.info(
                "The run still leaves out the clips that it left out at its start: %s. To choose "
                "again, add retrain=true.",
                format_list(left_out),
            )
        return dict(left_out)
    if not config.leave_out_faults:
        return {}

    report = inspect_sound(list(corpus.utterances), config.corpus_paths, config.cache_path)
    for gap in report.describe_gaps():
        log.info("Not checked: %s", gap)
    harmful = {
        item for item in report.find_harmful(config.leave_out_faults) if item.id not in held_out
    }
    available = sum(utterance.id not in held_out for utterance in corpus.utterances)
    _require_enough(config, report, harmful, available, corpus.name)

    # The other warnings about a clip that is left out would say that it is used.
    places = {utterance.where for utterance in harmful}
    corpus.problems = [
        problem
        for problem in report.drop_superseded(corpus.problems)
        if problem.left_out or problem.where not in places
    ]
    corpus.problems += report.list_problems(report.faults.keys() - harmful)
    corpus.problems += report.find_mixed_speakers()
    _log_left_out(sort_problems(report.list_problems(harmful)))
    ids = {utterance.id for utterance in harmful}
    return {clip.utterance.id: clip.checksum for clip in clips if clip.utterance.id in ids}


def _require_enough(
    config: DataConfig, report: SoundReport, harmful: Collection[Utterance], total: int, name: str
) -> None:
    """Raise an error, which says how to go on, if most of the clips are harmful."""
    limit = max(_MAX_SHARE, config.max_left_out) * total
    if not harmful or (len(harmful) <= limit and len(harmful) < total):
        return
    counts: Counter[str] = Counter()
    for utterance in harmful:
        counts.update(fault.kind for fault in report.faults[utterance] if fault.is_harmful)

    # The advice tolerates the most common faults, until few enough clips are left out.
    kinds: list[str] = sorted(
        set(config.leave_out_faults or ()), key=lambda kind: (counts[kind], kind)
    )
    while len(report.find_harmful(kinds).intersection(harmful)) > _MAX_SHARE * total:
        kinds.pop()
    advice = f"train on them anyway with 'data.leave_out_faults=[{','.join(sorted(kinds))}]'"
    if len(harmful) < total:
        advice += f", or on the other {total - len(harmful)} with data.max_left_out=1"
    summary = ", ".join(f"{kind}: {count}" for kind, count in counts.most_common())
    details = format_problems(report.list_problems(harmful), "`lt-tts check`", most=5)
    raise UserError(
        f"{len(harmful)} of the {total} clips in {name} have faults that would harm a voice "
        f"({summary}):\n{details}\nRecord them again, or {advice}."
    )


def _log_left_out(problems: Sequence[Problem]) -> None:
    if not problems:
        return
    log.warning(
        "Left out for their sound (%d):\n%s\nTo use one of them, %s. To use all, set "
        "'data.leave_out_faults=[]'.",
        len(problems),
        format_problems(problems, "train.log", _MAX_PROBLEMS_SHOWN),
        HOW_TO_ACCEPT,
    )
    if len(problems) > _MAX_PROBLEMS_SHOWN:
        others = "\n  ".join(map(str, problems[_MAX_PROBLEMS_SHOWN:]))
        log.info("The rest:\n  %s", others, extra={"file_only": True})
