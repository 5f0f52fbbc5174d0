"""Compare a fine-tuned Whisper with its base, with the same decoding and text normalization.

    python -m benchmarks.whisper_gain RUN CORPUS IDS

Each utterance is printed as it is transcribed, so that the errors can be read.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
import torch
from torchmetrics.functional.text import word_error_rate

import lt_tts
from lt_tts.artifacts.models import find_model
from lt_tts.data.readers import read_corpus
from lt_tts.inference.recognizer import WindowRecognizer
from lt_tts.models.whisper import WhisperNetwork

RESAMPLES = 10_000


def print_intervals(name, errors, totals):
    """Print the rates before and after and their difference, with paired bootstrap intervals."""
    errors = np.column_stack([errors, errors[:, 1] - errors[:, 0]])
    draws = np.random.default_rng(0).integers(len(totals), size=(RESAMPLES, len(totals)))
    for label, column in zip(("base", "fine-tuned", "difference"), errors.T, strict=True):
        low, high = np.percentile(column[draws].sum(1) / totals[draws].sum(1), [2.5, 97.5])
        print(f"{name}, {label}: {column.sum() / totals.sum():.1%} ({low:.1%} to {high:.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run of model=whisper with LoRA")
    parser.add_argument("corpus", type=Path, help="a corpus with one file for each utterance")
    parser.add_argument("ids", type=Path, help="a file whose rows start with the ids to score")
    parser.add_argument("--limit", type=int, help="score only the first this many")
    parser.add_argument("--language", default="en")
    options = parser.parse_args()

    description = find_model(options.run).info.networks["network"]
    network = WhisperNetwork(description["base"], description["revision"]).eval()
    base = WindowRecognizer(network, options.language, torch.device("cpu"), Path())
    tuned = lt_tts.load(options.run)
    utterances = {utterance.id: utterance for utterance in read_corpus(options.corpus).utterances}
    ids = [row.partition("|")[0] for row in options.ids.read_text("utf-8").splitlines()]

    errors = []
    words = []
    for name in ids[: options.limit]:
        utterance = utterances[name]
        audio, rate = soundfile.read(utterance.audio)
        heard = [
            model.transcribe(audio, rate, language=options.language) for model in (base, tuned)
        ]
        print(name, utterance.text, *heard, sep="\t", flush=True)
        reference = network.normalize(utterance.text, options.language)
        words.append(len(reference.split()))
        normalized = [network.normalize(text, options.language) for text in heard]
        errors.append([round(words[-1] * float(word_error_rate(t, reference))) for t in normalized])

    print_intervals("WER", np.array(errors), np.array(words))
    print_intervals("Utterances with an error", np.sign(errors), np.ones(len(words)))


if __name__ == "__main__":
    main()
