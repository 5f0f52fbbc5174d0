"""What a model makes of one utterance, and what a kind of model must supply to be scored."""

from dataclasses import dataclass, field

from torchmetrics.functional.text import char_error_rate, word_error_rate

from lt_tts.audio.files import Sound
from lt_tts.data.utterance import Utterance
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
