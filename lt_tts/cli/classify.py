"""`lt-tts classify`."""

from collections.abc import Iterator, Sequence

import numpy as np

from lt_tts.cli.recognition import parser_with_inputs, print_each
from lt_tts.inference import Classifier


def run(arguments: Sequence[str]) -> int:
    return print_each(
        parser_with_inputs("classify").parse_intermixed_args(arguments), "classifier", _hear
    )


def _hear(classifier: Classifier, blocks: Iterator[np.ndarray], rate: int) -> str:
    name, chance = next(iter(classifier.probabilities(np.concatenate(list(blocks)), rate).items()))
    return f"{name}\t{chance:.3f}"
