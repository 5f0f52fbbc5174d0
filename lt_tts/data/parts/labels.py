"""The changes to an utterance's labels that follow from its corpus's place in `data.path`."""

from dataclasses import dataclass, replace

from lt_tts.data.utterance import Utterance


@dataclass(frozen=True)
class Labeling:
    """What is changed in each utterance of one corpus.

    Args:
        corpus: The position of the corpus in `data.path`.
        prefix: The corpus's label and a slash, which `where` gets if there are several corpora.
        prefixes_ids: Whether the ids get the prefix too, because two corpora use the same id.
        speaker: The speaker of the utterances that name none.
        language: The language of the utterances that state none.
    """

    corpus: int = 0
    prefix: str = ""
    prefixes_ids: bool = False
    speaker: str | None = None
    language: str | None = None

    def apply(self, utterance: Utterance) -> Utterance:
        """Return the utterance with these changes."""
        if self == _UNCHANGED:
            return utterance
        return replace(
            utterance,
            id=self.prefix + utterance.id if self.prefixes_ids else utterance.id,
            where=self.prefix + utterance.where,
            speaker=utterance.speaker or self.speaker,
            language=utterance.language or self.language,
            corpus=self.corpus,
        )


_UNCHANGED = Labeling()
