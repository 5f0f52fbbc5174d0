"""Several corpora as one."""

from collections.abc import Sequence
from dataclasses import replace

from lt_tts.data.readers.ids import distinguished
from lt_tts.data.utterance import Corpus, Utterance, sample_of


def combined(name: str, parts: Sequence[tuple[str, Corpus]]) -> Corpus:
    """Each part's label goes before its places, and before its ids if two parts share one."""
    layouts = dict.fromkeys(corpus.layout for _, corpus in parts if corpus.utterances)
    whole = Corpus(name, " and ".join(layouts))
    clash = _ids_clash(parts)
    for label, corpus in parts:
        prefix = f"{label}/" if label else ""
        whole.utterances += [
            replace(u, id=prefix * clash + u.id, where=prefix + u.where) for u in corpus.utterances
        ]
        whole.problems += [replace(p, where=prefix + p.where) for p in corpus.problems]
        whole.notes += corpus.notes
        texts = [u.text for u in corpus.utterances if u.text]
        whole.parts += corpus.parts or [(corpus.name, sample_of(texts))]
    whole.utterances = distinguished(whole.utterances)
    return whole


def _ids_clash(parts: Sequence[tuple[str, Corpus]]) -> bool:
    """One recording that two lists name is a repeat, and keeps its id to be reported as one."""
    first: dict[str, Utterance] = {}
    for _, corpus in parts:
        for utterance in corpus.utterances:
            earlier = first.get(utterance.id)
            if earlier and earlier.audio.resolve() != utterance.audio.resolve():
                return True
        first |= {utterance.id: utterance for utterance in corpus.utterances}
    return False
