"""The data module of adaptation: the voice's spectral envelopes, aligned with the speaker's."""

import logging
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.data.config import DataConfig
from lt_tts.data.voice_corpus import Line, VoiceCorpus, take_first_seconds
from lt_tts.models.vits.adaptation.pairs import match_frames, synthesize_pair
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.timbre import EnvelopeAnalyzer
from lt_tts.tasks.acoustic.data import SynthesisData, encode_line
from lt_tts.terminal import progress

_MAX_MINUTES_PER_SPLIT = 30

Example = dict[str, Any]

log = logging.getLogger(__name__)


class AdaptationData(SynthesisData):
    """Synthesizes the corpus's texts once, and keeps the timbre filter's examples in memory.

    In a collated batch, `source` holds the voice's envelopes and `target` the matching ones of the
    speaker, both of shape (batch, frames, cepstra). `prior` is the mean of each frame's prior, of
    shape (batch, frames, width), and `frames` is (batch,). `id`, `symbols`, `timing` and `speaker`
    are as for any voice.

    Args:
        network: The calibrated voice.
        analyzer: Computes the envelopes.
        corpus: A corpus of one speaker.
        config: The run's data settings.
        seed: The seed for shuffling.
    """

    def __init__(
        self,
        network: Vits,
        analyzer: EnvelopeAnalyzer,
        corpus: VoiceCorpus,
        config: DataConfig,
        seed: int,
    ) -> None:
        sample_rate = corpus.recordings.mel.sample_rate
        named_lines = []
        splits: dict[str, list[Example]] = {"train": [], "validation": [], "test": []}
        for name in splits:
            lines = _limit_split(name, getattr(corpus, name), sample_rate)
            named_lines += [(name, line) for line in lines]
        with progress("Reading the transcripts") as report_progress:
            for index, (name, line) in enumerate(named_lines):
                splits[name].append(_build_example(network, analyzer, corpus, line))
                report_progress((index + 1) / len(named_lines))

        # An affine map removes much of the difference between the two speakers, so the frames are
        # matched a second time, and more accurately, after applying it.
        weight, bias = _fit_affine_map(splits["train"])
        for examples in splits.values():
            for example in examples:
                recorded = example.pop("recorded")
                indices = match_frames(example["source"] @ weight + bias, recorded)
                example["target"] = recorded[indices]

        #: The mean envelopes of the voice and of the speaker in training, each of shape (cepstra,).
        self.source_mean = _concatenate(splits["train"], "source").mean(dim=0)
        self.target_mean = _concatenate(splits["train"], "target").mean(dim=0)
        super().__init__(SimpleNamespace(**splits), config, seed)

    def examples(self, lines: Sequence[Example]) -> Any:
        return lines

    def count_frames(self, line: Example) -> int:
        return line["frames"]


def _limit_split(name: str, lines: Sequence[Line], sample_rate: int) -> list[Line]:
    selected = take_first_seconds(lines, 60 * _MAX_MINUTES_PER_SPLIT, sample_rate)
    if len(selected) < len(lines):
        log.info(
            "Adaptation uses the first %d minutes of the %s split.", _MAX_MINUTES_PER_SPLIT, name
        )
    return selected


def _build_example(
    network: Vits, analyzer: EnvelopeAnalyzer, corpus: VoiceCorpus, line: Line
) -> Example:
    """Return an example with a first match as `target`, and all the speaker's frames as well."""
    pair = synthesize_pair(network, corpus, line)
    source, recorded = pair.compute_envelopes(analyzer)
    indices = match_frames(source, recorded)
    return {
        **encode_line(line, corpus.frontend.table),
        "corpus": line.clip.utterance.corpus,
        "frames": len(source),
        "prior": pair.synthesized.prior_mean[0].clone(),
        "source": source,
        "target": recorded[indices],
        "recorded": recorded,
    }


def _fit_affine_map(examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
    """Fit a ridge regression from `source` to `target`, and return its weight and its bias."""
    inputs = functional.pad(_concatenate(examples, "source"), (0, 1), value=1).double()
    targets = _concatenate(examples, "target").double()
    gram = inputs.T @ inputs + torch.eye(inputs.shape[1])
    solution = torch.linalg.solve(gram, inputs.T @ targets)
    return solution[:-1].float(), solution[-1].float()


def _concatenate(examples: Sequence[Example], key: str) -> Tensor:
    return torch.cat([example[key] for example in examples])
