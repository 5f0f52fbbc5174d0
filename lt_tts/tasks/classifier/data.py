"""A corpus made ready to train a classifier, whose classes are its speakers or its transcripts."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lt_tts.audio.mel_config import MelConfig, for_recognition
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.errors import UserError, abridged

_REMEDIES = {
    "speaker": "Add a speaker column to its list, or keep each speaker in a folder and set "
    "data.speaker_folders=true.",
    "text": "Add a metadata.csv with rows of id|class.",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassTargets:
    label: str  # the field of an utterance
    numbers: dict[str, int]

    def __call__(self, utterance: Utterance) -> dict[str, int]:
        return {"labels": self.numbers[getattr(utterance, self.label)]}


class ClassifierCorpus:
    """The classes come from the training split. It is also an `UtteranceFilter`."""

    needs_text = False

    def __init__(self, config: DataConfig, inherited_mel: MelConfig | None) -> None:
        self._label = config.label
        self.recordings = Recordings.prepare(config, inherited_mel, self, for_recognition)
        split = self.recordings.split
        counts = Counter(self.label_of(clip.utterance) for clip in split.train)
        self.classes = sorted(counts)
        self._require_several(self.classes, "The training split")
        sizes = (f"{name} ({counts[name]})" for name in self.classes)
        log.info("%d classes: %s.", len(counts), abridged(sizes, 12))
        self.targets = ClassTargets(self._label, {n: at for at, n in enumerate(self.classes)})
        self.split = replace(
            split,
            validation=self._known(split.validation, "validation"),
            test=self._known(split.test, "test"),
        )

    def label_of(self, utterance: Utterance) -> str:
        return getattr(utterance, self._label) or ""

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        names = set(filter(None, map(self.label_of, corpus.utterances)))
        self._require_several(sorted(names), corpus.name)
        if len(names) > len(corpus.utterances) / 2:
            log.warning(
                "There are %d classes among %d recordings, so few have enough examples. Check "
                "data.label, which is %s.",
                *(len(names), len(corpus.utterances), self._label),
            )

    def faults(self, corpus: Corpus, clips: Sequence[Clip], audio: CachedAudio) -> dict[Clip, str]:
        return {
            clip: f"{clip.utterance.id} has no {self._label}. Fill it in, or remove it."
            for clip in clips
            if not self.label_of(clip.utterance)
        }

    def _require_several(self, names: Sequence[str], where: str) -> None:
        if len(names) < 2:
            found = f"only the {self._label} {names[0]!r}" if names else f"no {self._label}"
            raise UserError(
                f"{where} has {found}, and a classifier needs two or more. {_REMEDIES[self._label]}"
            )

    def _known(self, clips: Sequence[Clip], part: str) -> list[Clip]:
        known = self.targets.numbers
        if strangers := [c.utterance.id for c in clips if self.label_of(c.utterance) not in known]:
            log.warning(
                "These %s utterances are of a class that training lacks, and are not scored: %s.",
                *(part, abridged(strangers)),
            )
        return [clip for clip in clips if self.label_of(clip.utterance) in known]
