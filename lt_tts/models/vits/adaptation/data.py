"""The corpus's lines, each as it was recorded and as the network says it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lt_tts.data.batching.utterances import UtteranceData
from lt_tts.data.config import DataConfig
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.models.vits.network import Vits, VitsOutput
from lt_tts.models.vits.timbre import Envelopes
from lt_tts.networks.voice import normal_like
from lt_tts.runtime import compiled
from lt_tts.tasks.acoustic.data import texts_by_name


@dataclass(frozen=True)
class ReferencePair:
    said: VitsOutput
    recording: Tensor

    def envelopes(self, analysis: Envelopes) -> tuple[Tensor, Tensor]:
        """The network's and the recording's, (frames, cepstra), with the two at one loudness."""
        made, hop = self.said.audio, analysis.output_hop
        ours, theirs = (speech_power(each, hop).mean() for each in (made[0], self.recording))
        level = math.sqrt(ours / theirs.clamp(min=1e-12))
        padded = torch.nn.functional.pad(self.recording * level, (2 * hop, 2 * hop))
        return analysis(analysis.resampled(made))[0], analysis(analysis.output_stft(padded[None]))[
            0
        ]


@torch.no_grad()
def read(network: Vits, corpus: VoiceCorpus, line: Line) -> ReferencePair:
    """A line's noise is always the same, so that a resumed run is given the same examples."""
    _, ids, symbol_types = corpus.frontend.table.sequence(line.tokens)
    batch = {"symbols": [ids], "timing": [symbol_types], "speaker": [0]}
    generator = torch.Generator().manual_seed(line.clip.checksum % 2**63)
    said = network.say(
        {name: torch.tensor(values) for name, values in batch.items()},
        network.controls,
        lambda like: normal_like(like, generator),
    )
    return ReferencePair(said, torch.tensor(corpus.recordings.audio[line.clip]))


def first_seconds(lines: Sequence[Line], seconds: float, rate: int) -> list[Line]:
    """The split is in the order of the ids' hashes, so its beginning is a fair sample."""
    starts = accumulate((line.clip.length for line in lines), initial=0)
    return [line for line, start in zip(lines, starts, strict=False) if start < seconds * rate]


# Pairing the frames of two readings of one text.

_CEPSTRA = 14
_ACTIVE_RANGE = 1e-3  # of a loud frame's power


def match_frames(made: Tensor, real: Tensor) -> tuple[Tensor, float]:
    """For each frame of `made`, the place of its match in `real`; and their mean distance.

    Both are envelopes (frames, cepstra). The path is found by dynamic time warping.
    """
    distances = torch.cdist(_normalized(made), _normalized(real))
    places, cost = _warp(distances.numpy())
    return torch.from_numpy(places), cost


def speech_power(audio: Tensor, frame: int) -> Tensor:
    """The power of each frame that is not a pause."""
    power = audio[: len(audio) // frame * frame].reshape(-1, frame).square().mean(dim=1)
    return power[power >= _ACTIVE_RANGE * power.quantile(0.9)]


def _normalized(envelopes: Tensor) -> Tensor:
    values = envelopes[:, :_CEPSTRA]
    return (values - values.mean(dim=0)) / values.std(dim=0).nan_to_num().clamp(min=0.5).sqrt()


@compiled
def _warp(distances: np.ndarray) -> tuple[np.ndarray, float]:
    rows, columns = distances.shape
    totals = np.full((rows + 1, columns + 1), np.inf, np.float32)
    totals[0, 0] = 0
    for row in range(rows):
        for column in range(columns):
            best = min(totals[row, column], totals[row, column + 1], totals[row + 1, column])
            totals[row + 1, column + 1] = best + distances[row, column]
    sums, counts, row, column = np.zeros(rows), np.zeros(rows), rows - 1, columns - 1
    while row >= 0 and column >= 0:
        sums[row] += column
        counts[row] += 1
        both, up, left = totals[row, column], totals[row, column + 1], totals[row + 1, column]
        if both <= up and both <= left:
            row, column = row - 1, column - 1
        elif up <= left:
            row -= 1
        else:
            column -= 1
    places = (sums / np.maximum(counts, 1) + 0.5).astype(np.int64)
    return places, float(totals[rows, columns]) / max(rows, columns)


# Batches for the timbre filter: the network's envelopes, each beside the speaker's.

MOST_MINUTES = 30  # of each split

log = logging.getLogger(__name__)


class AdaptationData(UtteranceData):
    """Collated, `made` and `real` are (batch, frames, cepstra), `prior` is (batch, frames, width)
    and `frames` is (batch,). `id`, `symbols`, `timing` and `speaker` are as for any voice."""

    def __init__(
        self, network: Vits, analysis: Envelopes, corpus: VoiceCorpus, config: DataConfig, seed: int
    ) -> None:
        rate, split = corpus.recordings.mel.sample_rate, {}
        for part in ("train", "validation", "test"):
            lines = first_seconds(getattr(corpus, part), 60 * MOST_MINUTES, rate)
            if len(lines) < len(getattr(corpus, part)):
                log.info(
                    "Adaptation uses the first %d minutes of the %s split.", MOST_MINUTES, part
                )
            split[part] = [_example(network, analysis, corpus, line) for line in lines]
        # A linear map takes out much of the difference of speakers, for a better second match.
        made, real = _joined(split["train"])
        made = torch.nn.functional.pad(made, (0, 1), value=1).double()
        mapping = torch.linalg.solve(
            made.T @ made + torch.eye(made.shape[1]), made.T @ real.double()
        )
        for example in (example for examples in split.values() for example in examples):
            mapped = example["made"] @ mapping[:-1].float() + mapping[-1].float()
            recorded = example.pop("recorded")
            example["real"] = recorded[match_frames(mapped, recorded)[0]]
        self.means = [frames.mean(dim=0) for frames in _joined(split["train"])]
        super().__init__(SimpleNamespace(**split), config, seed)

    def examples(self, lines: Sequence[Any]) -> Any:
        return lines

    def _to_sample(self, examples: list[Any]) -> Any:
        return texts_by_name(examples)

    def frames_of(self, line: Any) -> int:
        return line["frames"]


def _example(network: Vits, analysis: Envelopes, corpus: VoiceCorpus, line: Line) -> dict[str, Any]:
    reading = read(network, corpus, line)
    made, recorded = reading.envelopes(analysis)
    _, ids, symbol_types = corpus.frontend.table.sequence(line.tokens)
    return {
        "id": line.clip.utterance.id,
        "symbols": torch.tensor(ids),
        "timing": torch.tensor(symbol_types),
        "speaker": 0,
        "frames": len(made),
        "prior": reading.said.mean[0].clone(),
        "made": made,
        "real": recorded[match_frames(made, recorded)[0]],
        "recorded": recorded,
    }


def _joined(examples: Sequence[dict[str, Any]]) -> list[Tensor]:
    return [torch.cat([example[key] for example in examples]) for key in ("made", "real")]
