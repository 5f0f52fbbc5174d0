"""The features of a homograph's context that the classifier has weights for."""

import re
from collections.abc import Sequence

from lt_tts.text.homographs.classes import classify
from lt_tts.text.homographs.readings import Homograph

#: A word or a punctuation mark. A lexicon's placeholder is a token too, and counts as a noun.
TOKEN = re.compile(r"\w+(?:'\w+)*|\S")
#: The number of tokens on each side of a homograph that can affect its reading.
WINDOW = 12

_SKIPPED = ("ADVERB", "NOT", "QUOTE")
_PLURAL_SUBJECTS = ("WE", "YOU", "PLURAL")
_SINGULAR_SUBJECTS = ("HE", "IT", "NOUN")


def extract_features(
    before: Sequence[str], word: str, after: Sequence[str], homograph: Homograph
) -> set[str]:
    """Return the names of the features that are present.

    Features of grammar are shared by all the words whose second reading is a verb, so that a word
    with few examples learns from the others. Each word also has features of its own.

    Args:
        before: The tokens before the word, nearest first, padded with periods to `WINDOW`.
        word: The homograph as it is written.
        after: The tokens after the word, padded in the same way.
        homograph: The word's entry in the table.
    """
    left = [classify(token) for token in before]
    right = [classify(token) for token in after]
    # In "will not often use", the word that matters is "will".
    head = next((index for index, name in enumerate(left[:-2]) if name not in _SKIPPED), 0)
    is_capitalized = word.istitle() and left[0] not in ("EDGE", "QUOTE")

    neighbors = {
        "bias",
        f"capital={is_capitalized}",
        f"left={left[0]}",
        f"head={left[head]}",
        f"right={right[0]}",
        f"before={before[0].lower()}",
        f"after={after[0].lower()}",
        f"capital-before={before[0].istitle()}",
        f"capital-after={after[0].istitle()}",
    }
    features = {f"{homograph.stem}:{name}" for name in neighbors}
    if homograph.kind == "other":
        for token, name in zip([*before, *after], left + right, strict=True):
            if name in ("NOUN", "PLURAL", "ADJECTIVE", "PAST", "GERUND"):
                features.add(f"{homograph.stem}:near={token.lower().removesuffix('s')}")
        return features

    subjects = _SINGULAR_SUBJECTS if homograph.kind == "plural" else _PLURAL_SUBJECTS
    grammar = {
        f"agrees={left[head] in subjects},{right[0]}",
        f"left={left[head + 1]},{left[head]}",
        f"left={left[head + 2]},{left[head + 1]},{left[head]}",
        f"before={before[head + 1].lower()},{left[head]}",
        f"around={left[head]},{right[0]}",
        f"right={right[0]},{right[1]}",
    }
    features |= {f"all:{name}" for name in neighbors | grammar}
    features |= {f"{homograph.kind}:{name}" for name in neighbors | grammar}
    return features
