"""Batches for the timbre filter: the network's envelopes, each beside the speaker's."""

import logging
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from lt_tts.data.batching.utterances import UtteranceData
from lt_tts.data.config import DataConfig
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.networks.vits.model import Vits
from lt_tts.networks.vits.timbre import Envelopes
from lt_tts.tasks.acoustic.data import texts_by_name
from lt_tts.tasks.adaptation.matching import match_frames
from lt_tts.tasks.adaptation.readings import first_seconds, read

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
