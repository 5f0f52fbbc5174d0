"""A corpus prepared for a classifier, whose classes are its speakers or its transcripts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lt_tts.audio.mel_config import MelConfig, recognition_mel_config
from lt_tts.data.cache.audio import Clip
from lt_tts.data.clips import Clips, CorpusAudio
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.errors import UserError, format_list

_MISSING_LABEL_ADVICE = {
    "speaker": "Add a speaker column to its list, or keep each speaker in a folder and set "
    "data.speaker_folders=true.",
    "text": "Add a metadata.csv with rows of id|class.",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassTargets:
    """Maps an utterance to its class index, as the `labels` of an example.

    Args:
        label: The attribute of an utterance that holds its class name.
        indices: The index of each class name.
    """

    label: str
    indices: dict[str, int]

    def __call__(self, utterance: Utterance) -> dict[str, int]:
        return {"labels": self.indices[getattr(utterance, self.label)]}


class ClassifierCorpus:
    """A prepared corpus with the classes of its training split.

    It is also the `UtteranceFilter` that drops the utterances without a label.

    Args:
        config: The `data` section.
        inherited_mel: The mel settings of the model that the run starts from.
    """

    needs_text = False

    def __init__(self, config: DataConfig, inherited_mel: MelConfig | None) -> None:
        self._label = config.label
        self.recordings = Recordings.prepare(config, inherited_mel, self, recognition_mel_config)
        split = self.recordings.split

        self.classes, class_indices = split.train.utterances.group_by(self._label)
        counts = dict(zip(self.classes, np.bincount(class_indices).tolist(), strict=True))
        self._require_two_classes(self.classes, "The training split")
        class_sizes = [f"{name} ({counts[name]})" for name in self.classes]
        log.info("%d classes: %s.", len(counts), format_list(class_sizes, 12))

        indices = {name: index for index, name in enumerate(self.classes)}
        self.targets = ClassTargets(self._label, indices)
        self.split = replace(
            split,
            validation=self._drop_unseen_classes(split.validation, "validation"),
            test=self._drop_unseen_classes(split.test, "test"),
        )

    def get_label(self, utterance: Utterance) -> str:
        """Return an utterance's class name, which is empty if it has none."""
        return getattr(utterance, self._label) or ""

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Check the labels before any audio is read."""
        names = {self.get_label(utterance) for utterance in corpus.utterances} - {""}
        self._require_two_classes(sorted(names), corpus.name)
        if len(names) > len(corpus.utterances) / 2:
            log.warning(
                "There are %d classes among %d recordings, so few have enough examples. Check "
                "data.label, which is %s.",
                len(names),
                len(corpus.utterances),
                self._label,
            )

    def find_errors(self, corpus: Corpus, clips: Clips, audio: CorpusAudio) -> dict[Clip, str]:
        """Return a message for each clip that has no label."""
        return {
            clip: f"{clip.utterance.id} has no {self._label}. Fill it in, or remove it."
            for clip in clips.take(clips.utterances.has_value(self._label, (None, "")))
        }

    def _require_two_classes(self, names: Sequence[str], where: str) -> None:
        if len(names) >= 2:
            return
        contents = f"only the {self._label} {names[0]!r}" if names else f"no {self._label}"
        advice = _MISSING_LABEL_ADVICE[self._label]
        raise UserError(f"{where} has {contents}, and a classifier needs two or more. {advice}")

    def _drop_unseen_classes(self, clips: Clips, split_name: str) -> Clips:
        """Return the clips whose class is in the training split, and warn about the others."""
        is_seen = clips.utterances.has_value(self._label, self.classes)
        dropped_ids = [clip.utterance.id for clip in clips.take(~is_seen)]
        if dropped_ids:
            log.warning(
                "These %s utterances are of a class that training lacks, and are not scored: %s.",
                split_name,
                format_list(dropped_ids),
            )
        return clips.take(is_seen)
