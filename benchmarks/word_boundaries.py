"""Measure how far a voice's learned word boundaries lie from those in a folder of TextGrids.

    python benchmarks/word_boundaries.py MODEL CORPUS TEXTGRIDS

Only utterances with as many words as their TextGrid are compared.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import torch

from lt_tts.artifacts.models import find_model
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.files import read_audio, resample
from lt_tts.data.durations.textgrids import read_textgrid
from lt_tts.data.readers import read_corpus
from lt_tts.inference.loading import load_network
from lt_tts.networks.parallel import ParallelNetwork
from lt_tts.text.symbols import SOUND


def compute_word_times(symbols: list[str], durations: np.ndarray, mel: MelConfig) -> np.ndarray:
    """Return the start and end of each word in seconds, with shape (words, 2)."""
    edges = np.concatenate([[0], durations.cumsum()]) - mel.frames_before(0)
    words = re.finditer(r"\w[\w'\u0300-\u036f]*", "".join([" ", *symbols[1:-1]]))
    return np.array([edges[list(word.span())] for word in words]) * mel.hop_length / mel.sample_rate


@torch.inference_mode()
def main() -> None:
    """Print the boundary errors of the learned durations, and of equal durations."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "corpus", "textgrids"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    model_file = find_model(options.model)
    network = load_network(model_file, trust=False)
    assert isinstance(network, ParallelNetwork), "Tacotron 2 learns no durations."
    frontend = network.frontend_class.from_header(model_file.info.text)
    mel = model_file.info.mel_config
    errors: dict[str, list[np.ndarray]] = {"learned": [], "even pace": []}
    for utterance in read_corpus(options.corpus).utterances:
        tier = read_textgrid(options.textgrids / f"{utterance.id}.TextGrid")["words"]
        reference = np.array([interval[:2] for interval in tier if interval.label])
        tokens = frontend.tokenizer.tokenize(frontend.tokenizer.normalize(utterance.text or ""))
        text = frontend.table.encode(tokens)
        samples = torch.from_numpy(resample(*read_audio(utterance.audio), mel.sample_rate))
        frames = MelTransform(mel)(samples).T
        symbols = torch.tensor([text.ids])
        symbol_types = torch.tensor([text.symbol_types])
        learned, _ = network.aligner(
            symbols, symbol_types, frames[None], torch.tensor([len(frames)]), None
        )
        even = np.equal(text.symbol_types, SOUND) * len(frames) / text.sounds
        for name, durations in (("learned", learned[0].numpy()), ("even pace", even)):
            times = compute_word_times(text.symbols, durations, mel)
            if len(times) == len(reference):
                errors[name].append(1000 * np.abs(times - reference).ravel())
    for name, by_utterance in errors.items():
        all_errors = np.concatenate(by_utterance)
        print(
            f"{name}: {len(by_utterance)} utterances, {len(all_errors)} boundaries, median "
            f"{np.median(all_errors):.0f} ms, {np.mean(all_errors <= 50):.0%} within 50 ms"
        )


if __name__ == "__main__":
    main()
