"""The changes to an utterance's labels that follow from its corpus's place in `data.path`."""

from dataclasses import dataclass, replace

from lt_tts.data.utterance import Utterance


@dataclass(frozen=True)
class Labeling:
    """What is changed in each utterance of one corpus.

    Args:
        corpus: The position of the corpus in `data.path`.
        prefix: The corpus's label and a slash, which `where` gets if there are several corpora.
        id_prefix: What the ids get in front, if two corpora use the same id.
        speaker: The speaker of the utterances that name none.
    """

    corpus: int = 0
    prefix: str = ""
    id_prefix: str = ""
    speaker: str | None = None

    def apply(self, utterance: Utterance) -> Utterance:
        """Return the utterance with these changes."""
        if self == _UNCHANGED:
            return utterance
        return replace(
            utterance,
            id=self.id_prefix + utterance.id,
            where=self.prefix + utterance.where,
            speaker=utterance.speaker or self.speaker,
            corpus=self.corpus,
        )


_UNCHANGED = Labeling()
