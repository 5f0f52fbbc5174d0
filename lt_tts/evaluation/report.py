"""Running a scorer over the selected utterances, and combining its results into a report."""

import heapq
import logging
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from lt_tts.audio.files import Sound, UnusableAudio
from lt_tts.data.checks import format_problems
from lt_tts.data.shards import read_utterance
from lt_tts.data.utterance import Problem, Utterance
from lt_tts.errors import UserError
from lt_tts.evaluation.selection import Selection
from lt_tts.metrics.confusion import Confusion

log = logging.getLogger(__name__)

#: The name under which the recordings appear next to the models.
RECORDINGS = "(the recordings)"

_BOOTSTRAP_SAMPLES = 1000
_PROGRESS_INTERVAL_SECONDS = 30
_PERCENTAGE_METRICS = ("wer", "cer", "accuracy", "f1", "codebook_use")
_TWO_DECIMAL_METRICS = ("identity", "intonation", "pace", "quality", "likeness", "bitrate")


class UnscorableUtterance(Exception):
    """Raised by a scorer to exclude an utterance for all models.

    The message follows the utterance's id in a sentence, as in "has no transcript".
    """


@dataclass(frozen=True)
class UtteranceResult:
    """The result of one model on one utterance.

    Args:
        sums_and_counts: The sum and the count of each metric, such as word errors and words.
        error: The value by which utterances are sorted. The highest comes first.
        sound: The audio to put on the page.
        reference: The correct transcript or class, normalized in the same way as `hypothesis`.
        hypothesis: The recognized transcript or the predicted class.
    """

    sums_and_counts: dict[str, tuple[float, float]] = field(default_factory=dict)
    error: float = 0.0
    sound: Sound | None = None
    reference: str | None = None
    hypothesis: str | None = None

    @property
    def metrics(self) -> dict[str, float]:
        """The value of each metric whose count is not zero."""
        return {
            name: total / count for name, (total, count) in self.sums_and_counts.items() if count
        }


class Scorer:
    """The interface through which one kind of model is evaluated."""

    #: A description for the page of how the metrics are computed and the utterances are sorted.
    description: str

    def score(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        """Return each model's result by name, and a result with the recording as `RECORDINGS`."""
        raise NotImplementedError

    def complete(self, scored: "list[ScoredUtterance]") -> None:
        """Add to the results the metrics that are known only once all utterances are scored."""

    def compute_set_metrics(self) -> dict[str, dict[str, float]]:
        """Return, for each model, the metrics that are not means over utterances."""
        return {}

    def compute_confusions(self) -> dict[str, Confusion]:
        """Return the confusion matrix of each model that has one."""
        return {}

    def get_warnings(self) -> list[str]:
        """Return what the user should know in order to interpret the metrics."""
        return []

    def get_scales(self) -> dict[str, str]:
        """Return what each metric means and what its scale is, in plain words."""
        return {}

    def summarize(self, scored: "list[ScoredUtterance]") -> list[str]:
        """Return the conclusions that can be drawn from all results, as sentences."""
        return []


@dataclass(frozen=True)
class Score:
    """The value of one metric for one model.

    Args:
        name: The name of the metric.
        value: Its value over all utterances.
        interval: Its 95% confidence interval, from a bootstrap over the utterances.
    """

    name: str
    value: float
    interval: tuple[float, float] | None = None

    def format_value(self) -> str:
        """Format the value for display."""
        return format_metric(self.name, self.value)

    def format_interval(self) -> str:
        """Format the interval as "low to high", or return an empty string if there is none."""
        return " to ".join(format_metric(self.name, bound) for bound in self.interval or ())


def format_metric(name: str, value: float) -> str:
    """Format a value of the metric `name` as a percentage, or with two or three digits."""
    if math.isnan(value):
        return "n/a"
    if name in _PERCENTAGE_METRICS:
        return f"{value:.1%}"
    if name in _TWO_DECIMAL_METRICS:
        return f"{value:z.2f}"
    if abs(value) >= 10:
        return f"{value:.1f}"
    if abs(value) > 0.1:
        return f"{value:.3f}"
    return f"{value:.3g}"


@dataclass(frozen=True)
class ScoredUtterance:
    """An utterance with the results of all models.

    Args:
        utterance: The utterance.
        results: What `Scorer.score` returned for it.
    """

    utterance: Utterance
    results: dict[str, UtteranceResult]

    @property
    def error(self) -> float:
        """The highest error of any model. NaN counts as infinite."""
        errors = [result.error for name, result in self.results.items() if name != RECORDINGS]
        return math.inf if any(math.isnan(error) for error in errors) else max(errors)

    def discard_audio(self) -> None:
        """Remove the audio from all results, to save memory."""
        for name, result in self.results.items():
            self.results[name] = replace(result, sound=None)


@dataclass(frozen=True)
class Report:
    """The complete result of an evaluation.

    Args:
        kind: The kind of the models, such as "vocoder".
        summary: A sentence that says which utterances were used.
        description: The scorer's description of its method.
        warnings: What the user should know in order to interpret the metrics.
        scores: The scores, by model and then by metric. The recordings come last.
        scales: What each metric means, in plain words, if the scorer says.
        findings: The scorer's conclusions, as sentences.
        confusions: The confusion matrix of each classifier.
        utterances: The results for each utterance, worst first. Only the first ones have audio.
    """

    kind: str
    summary: str
    description: str
    warnings: list[str]
    scores: dict[str, dict[str, Score]]
    scales: dict[str, str]
    findings: list[str]
    confusions: dict[str, Confusion]
    utterances: list[ScoredUtterance]

    @property
    def metric_names(self) -> list[str]:
        """The names of all metrics that any model has."""
        names: dict[str, Score] = {}
        for scores in self.scores.values():
            names.update(scores)
        return list(names)


def evaluate(kind: str, scorer: Scorer, selection: Selection, num_with_audio: int) -> Report:
    """Score the selected utterances, and return the report.

    Args:
        kind: The kind of the models, such as "vocoder".
        scorer: The scorer that holds the models.
        selection: The utterances.
        num_with_audio: The number of worst utterances whose audio is kept for the page.
    """
    corpus = selection.corpus
    scored, problems = _score_utterances(scorer, selection.utterances, num_with_audio)
    if not scored:
        listing = format_problems(problems, "`lt-tts check`")
        raise UserError(f"Nothing in {corpus.name} can be scored:\n{listing}")

    scorer.complete(scored)
    warnings = selection.warnings + scorer.get_warnings()
    problems = [problem for problem in corpus.problems if problem.left_out] + problems
    if problems:
        listing = format_problems(problems, "`lt-tts check`", 5)
        warnings.append(f"{len(problems)} utterances could not be scored:\n{listing}")

    scores = _aggregate(scored)
    for model, metrics in scorer.compute_set_metrics().items():
        for name, value in metrics.items():
            scores[model][name] = Score(name, value)
    if RECORDINGS in scores:
        scores[RECORDINGS] = scores.pop(RECORDINGS)
    return Report(
        kind=kind,
        summary=f"{len(scored)} utterances of {corpus.name}: {selection.description}.",
        description=scorer.description,
        warnings=warnings,
        scores=scores,
        scales=scorer.get_scales(),
        findings=scorer.summarize(scored),
        confusions=scorer.compute_confusions(),
        utterances=sorted(scored, key=lambda item: -item.error),
    )


def _score_utterances(
    scorer: Scorer, utterances: list[Utterance], num_with_audio: int
) -> tuple[list[ScoredUtterance], list[Problem]]:
    """Return the results, and a problem for each utterance that could not be scored."""
    scored: list[ScoredUtterance] = []
    problems = []
    # A min-heap of (error, -index) for the utterances that still have their audio. Among equal
    # errors, the later utterance is dropped first.
    worst: list[tuple[float, int]] = []
    next_log_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
    for num_done, utterance in enumerate(utterances):
        if time.monotonic() > next_log_time:
            log.info("Scored %d of %d.", num_done, len(utterances))
            next_log_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
        try:
            results = scorer.score(utterance, read_utterance(utterance))
        except UnusableAudio as error:
            problems.append(Problem(utterance.where, f"{utterance.id} {error.reason}"))
            continue
        except UnscorableUtterance as error:
            problems.append(Problem(utterance.where, f"{utterance.id} {error}."))
            continue

        item = ScoredUtterance(utterance, results)
        heapq.heappush(worst, (item.error, -len(scored)))
        scored.append(item)
        if len(worst) > num_with_audio:
            _, negated_index = heapq.heappop(worst)
            scored[-negated_index].discard_audio()
    return scored, problems


def _aggregate(scored: list[ScoredUtterance]) -> dict[str, dict[str, Score]]:
    """Combine the results of all utterances into scores, by model and then by metric."""
    rows: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for item in scored:
        for model, result in item.results.items():
            for name, sum_and_count in result.sums_and_counts.items():
                rows[model, name].append(sum_and_count)
    scores: dict[str, dict[str, Score]] = defaultdict(dict)
    for (model, name), sums_and_counts in rows.items():
        scores[model][name] = _compute_score(name, np.array(sums_and_counts, float))
    return dict(scores)


def _compute_score(name: str, sums_and_counts: np.ndarray) -> Score:
    """Compute a metric and its confidence interval from an array of shape (utterances, 2)."""
    rows = sums_and_counts[sums_and_counts[:, 1] > 0]
    if not len(rows):
        return Score(name, math.nan)

    rng = np.random.default_rng(0)
    resampled_means = []
    for _ in range(_BOOTSTRAP_SAMPLES):
        indices = rng.integers(len(rows), size=len(rows))
        resampled_means.append(_compute_mean(rows[indices]))
    low, high = np.percentile(resampled_means, [2.5, 97.5]).tolist()
    # If all utterances have the same value, such as no errors at all, the interval has no width.
    # It is omitted, because it would claim that the value is certain.
    interval = (low, high) if low < high else None
    return Score(name, _compute_mean(rows), interval)


def _compute_mean(sums_and_counts: np.ndarray) -> float:
    total, count = sums_and_counts.sum(axis=0)
    return float(total / count)
