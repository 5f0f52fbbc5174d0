"""What a model makes of one utterance, and what a kind of model must supply to be scored."""

import heapq
import logging
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from torchmetrics.functional.text import char_error_rate, word_error_rate

from lt_tts.audio.files import Sound, UnusableAudio
from lt_tts.audio.scanning import read_span
from lt_tts.data.checking.problems import list_problems
from lt_tts.data.utterance import Problem, Utterance
from lt_tts.errors import UserError
from lt_tts.evaluation.selection import Selection
from lt_tts.metrics.confusion import Confusion

RECORDINGS = "(the recordings)"

Tallies = dict[str, tuple[float, float]]  # each score's sum and count


class Unscorable(Exception):
    """Completes "The utterance ...". It is then left out for every model."""


@dataclass(frozen=True)
class UtteranceResult:
    tallies: Tallies = field(default_factory=dict)
    badness: float = 0.0  # orders the page
    sound: Sound | None = None
    expected: str | None = None  # as `heard` would be without fault
    heard: str | None = None


class Scorer:
    #: How the scores come about, and what orders the page.
    method: str

    def results(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        """By model, and under RECORDINGS, which has the recording's sound."""
        raise NotImplementedError

    def scores_of_sets(self) -> dict[str, dict[str, float]]:
        """By model: the scores that are no mean over utterances."""
        return {}

    def confusions(self) -> dict[str, Confusion]:
        return {}

    def cautions(self) -> list[str]:
        return []


def text_result(expected: str, heard: str, sound: Sound | None = None) -> UtteranceResult:
    words, letters = len(expected.split()), len(expected)
    if not words:
        raise Unscorable("has no words in its transcript")
    wer, cer = float(word_error_rate(heard, expected)), float(char_error_rate(heard, expected))
    tallies = {"wer": (round(wer * words), words), "cer": (round(cer * letters), letters)}
    # Letters break ties between as many wrong words.
    return UtteranceResult(dict(tallies), wer + cer / 1000, sound, expected, heard)


# Going through the utterances, and adding up the scores.

_RESAMPLINGS = 1000
_SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Score:
    name: str
    value: float
    interval: tuple[float, float] | None = None  # 95%, over draws of as many utterances

    def shown(self, value: float | None = None) -> str:
        value = self.value if value is None else value
        if math.isnan(value):
            return "n/a"
        if self.name in ("wer", "cer", "accuracy", "f1"):
            return f"{value:.1%}"
        return f"{value:.{1 if abs(value) >= 10 else 3}f}" if abs(value) > 0.1 else f"{value:.3g}"

    def shown_interval(self) -> str:
        return " to ".join(map(self.shown, self.interval or ()))


@dataclass(frozen=True)
class Scored:
    utterance: Utterance
    results: dict[str, UtteranceResult]

    @property
    def badness(self) -> float:
        values = [result.badness for name, result in self.results.items() if name != RECORDINGS]
        return math.inf if any(map(math.isnan, values)) else max(values)


@dataclass(frozen=True)
class Report:
    kind: str
    summary: str  # of the utterances
    method: str
    cautions: list[str]
    scores: dict[str, dict[str, Score]]  # by model, then by name
    confusions: dict[str, Confusion]
    scored: list[Scored]  # the worst first, and only those still have their sounds

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for scores in self.scores.values() for name in scores))


def evaluate(kind: str, scorer: Scorer, selection: Selection, shown: int) -> Report:
    scored: list[Scored] = []
    problems, worst = [], list[tuple[float, int]]()
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
    for done, utterance in enumerate(selection.utterances):
        if time.monotonic() > next_line:
            log.info("Scored %d of %d.", done, len(selection.utterances))
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
        try:
            scored.append(
                Scored(
                    utterance, scorer.results(utterance, read_span(utterance.audio, utterance.span))
                )
            )
        except (UnusableAudio, Unscorable) as error:
            fault = error.fault if isinstance(error, UnusableAudio) else f"{error}."
            problems.append(Problem(utterance.where, f"{utterance.id} {fault}"))
            continue
        heapq.heappush(worst, (scored[-1].badness, -len(scored)))
        if len(worst) > shown:
            results = scored[-heapq.heappop(worst)[1] - 1].results
            results.update({name: replace(result, sound=None) for name, result in results.items()})
    corpus = selection.corpus
    if not scored:
        listed = list_problems(problems, "`lt-tts check`")
        raise UserError(f"Nothing in {corpus.name} can be scored:\n{listed}")
    cautions = [*selection.cautions, *scorer.cautions()]
    if problems := [*(p for p in corpus.problems if p.left_out), *problems]:
        listed = list_problems(problems, "`lt-tts check`", most=5)
        cautions.append(f"{len(problems)} utterances could not be scored:\n{listed}")
    scores = _summed(scored)
    for model, values in scorer.scores_of_sets().items():
        scores[model] |= {name: Score(name, value) for name, value in values.items()}
    summary = f"{len(scored)} utterances of {corpus.name}: {selection.description}."
    ordered = sorted(scored, key=lambda each: -each.badness)
    return Report(kind, summary, scorer.method, cautions, scores, scorer.confusions(), ordered)


def _summed(scored: list[Scored]) -> dict[str, dict[str, Score]]:
    tallies: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for each in scored:
        for model, result in each.results.items():
            for name, tally in result.tallies.items():
                tallies[model, name].append(tally)
    scores: dict[str, dict[str, Score]] = defaultdict(dict)
    for (model, name), rows in tallies.items():
        scores[model][name] = _score(name, np.array(rows, float))
    return dict(scores)


def _score(name: str, tallies: np.ndarray) -> Score:
    tallies = tallies[tallies[:, 1] > 0]
    if not len(tallies):
        return Score(name, math.nan)
    chance = np.random.default_rng(0)
    draws = (chance.integers(len(tallies), size=len(tallies)) for _ in range(_RESAMPLINGS))
    ratios = [np.divide(*tallies[draw].sum(axis=0)) for draw in draws]
    low, high = np.percentile(ratios, [2.5, 97.5]).tolist()
    # With no error among them, resampling would claim that there can be none.
    return Score(name, float(np.divide(*tallies.sum(axis=0))), (low, high) if low < high else None)
