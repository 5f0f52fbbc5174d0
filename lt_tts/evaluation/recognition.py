"""Recognisers and classifiers, against the corpus's own transcripts and speakers."""

from collections import Counter
from collections.abc import Mapping

from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, abridged
from lt_tts.evaluation.results import (
    RECORDINGS,
    Scorer,
    Sound,
    Unscorable,
    UtteranceResult,
    text_result,
)
from lt_tts.inference import Classifier, Recognizer
from lt_tts.metrics.confusion import Confusion


class RecognizerScorer(Scorer):
    def __init__(self, recognizers: Mapping[str, Recognizer], beam: int) -> None:
        self._recognizers, self._beam = recognizers, beam
        search = "greedily" if beam == 1 else f"with a beam of {beam}"
        self.method = (
            f"Each recogniser decodes each recording {search}. Case and punctuation do not count. "
            "The worst by wer come first."
        )

    def results(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        if not utterance.text:
            raise Unscorable("has no transcript")
        results = {RECORDINGS: UtteranceResult(sound=recording)}
        for name, recognizer in self._recognizers.items():
            heard = recognizer.transcribe(recording.samples, recording.rate, beam=self._beam)
            results[name] = text_result(recognizer._alphabet.transcript(utterance.text), heard)
        return results


class ClassifierScorer(Scorer):
    def __init__(self, classifiers: Mapping[str, Classifier], labels: set[str]) -> None:
        if len(labels) > 1:
            raise UserError("These classifiers tell speakers and texts apart. Compare one kind.")
        self._classifiers, [self._label] = classifiers, labels
        self._pairs = {name: Counter[tuple[str, str]]() for name in classifiers}
        self.method = (
            f"Each classifier names each recording's {self._label}; f1 is the mean over classes. "
            "Those with the least probability on the true class come first."
        )

    def results(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        if not (true := getattr(utterance, self._label)):
            raise Unscorable(f"has no {self._label}")
        results = {RECORDINGS: UtteranceResult(sound=recording)}
        for name, classifier in self._classifiers.items():
            chances = classifier.probabilities(recording.samples, recording.rate)
            chosen = next(iter(chances))
            self._pairs[name][true, chosen] += 1
            tallies = {"accuracy": (float(chosen == true), 1.0)}
            results[name] = UtteranceResult(
                tallies, 1 - chances.get(true, 0), expected=true, heard=chosen
            )
        return results

    def scores_of_sets(self) -> dict[str, dict[str, float]]:
        return {name: {"f1": each.rows()[-1][3]} for name, each in self.confusions().items()}

    def confusions(self) -> dict[str, Confusion]:
        confusions = {}
        for name, pairs in self._pairs.items():
            classes = sorted({each for pair in pairs for each in pair})
            places = {each: at for at, each in enumerate(classes)}
            numbered = Counter({(places[a], places[b]): n for (a, b), n in pairs.items()})
            confusions[name] = Confusion(classes, [numbered])
        return confusions

    def cautions(self) -> list[str]:
        unknown = {
            name: sorted({true for true, _ in self._pairs[name]} - set(classifier.classes))
            for name, classifier in self._classifiers.items()
        }
        return [
            f"{name} never learned {abridged(classes)}, so those count as errors."
            for name, classes in unknown.items()
            if classes
        ]
