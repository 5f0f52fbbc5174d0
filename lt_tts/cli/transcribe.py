"""`lt-tts transcribe`."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from lt_tts.cli.recognition import parser_with_inputs, print_each
from lt_tts.errors import require_whole
from lt_tts.inference import Recognizer


def run(arguments: Sequence[str]) -> int:
    parser = parser_with_inputs("transcribe")
    parser.add_argument("--beam", type=int, default=1, help="the search's width; 1 is greedy")
    options = parser.parse_intermixed_args(arguments)
    require_whole("--beam", options.beam)

    def hear(recognizer: Recognizer, blocks: Iterator[np.ndarray], rate: int) -> str:
        return deque(recognizer.transcribe_stream(blocks, rate, beam=options.beam), maxlen=1)[0]

    return print_each(options, "recognizer", hear)
