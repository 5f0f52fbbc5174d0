"""The corpus's lines, each as it was recorded and as the network says it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.networks.vits.model import Said, Vits
from lt_tts.networks.vits.timbre import Envelopes
from lt_tts.networks.voice import normal_like
from lt_tts.tasks.adaptation.matching import speech_power


@dataclass(frozen=True)
class Reading:
    said: Said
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
def read(network: Vits, corpus: VoiceCorpus, line: Line) -> Reading:
    """A line's noise is always the same, so that a resumed run is given the same examples."""
    _, ids, symbol_types = corpus.frontend.table.sequence(line.tokens)
    batch = {"symbols": [ids], "timing": [symbol_types], "speaker": [0]}
    generator = torch.Generator().manual_seed(line.clip.checksum % 2**63)
    said = network.say(
        {name: torch.tensor(values) for name, values in batch.items()},
        network.controls,
        lambda like: normal_like(like, generator),
    )
    return Reading(said, torch.tensor(corpus.recordings.audio[line.clip]))


def first_seconds(lines: Sequence[Line], seconds: float, rate: int) -> list[Line]:
    """The split is in the order of the ids' hashes, so its beginning is a fair sample."""
    starts = accumulate((line.clip.length for line in lines), initial=0)
    return [line for line, start in zip(lines, starts, strict=False) if start < seconds * rate]
