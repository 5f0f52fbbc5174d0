"""Pair each recording with the voice's rendering of the same text, and match their frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.models.vits.network import Vits, VitsOutput
from lt_tts.models.vits.timbre import EnvelopeAnalyzer
from lt_tts.networks.voice import normal_like
from lt_tts.runtime import numba_jit

#: The number of cepstral coefficients by which frames are matched.
N_MATCHED_CEPSTRA = 14
# A frame with less than this fraction of a loud frame's power counts as a pause.
_PAUSE_POWER_RATIO = 1e-3


@dataclass(frozen=True)
class ReferencePair:
    """One text, as the voice synthesizes it and as the speaker recorded it.

    Args:
        synthesized: The network's output, without a timbre filter.
        recording: The speaker's audio, of shape (samples,).
    """

    synthesized: VitsOutput
    recording: Tensor

    def compute_envelopes(self, analyzer: EnvelopeAnalyzer) -> tuple[Tensor, Tensor]:
        """Return the synthesized and the recorded envelopes, each of shape (frames, cepstra).

        The recording is first scaled to the loudness of the synthesized audio.
        """
        hop = analyzer.output_hop
        synthesized_power = measure_speech_power(self.synthesized.audio[0], hop).mean()
        recorded_power = measure_speech_power(self.recording, hop).mean()
        gain = math.sqrt(synthesized_power / recorded_power.clamp(min=1e-12))
        recording = functional.pad(self.recording * gain, (2 * hop, 2 * hop))

        synthesized = analyzer(analyzer.to_spectrum(self.synthesized.audio))
        recorded = analyzer(analyzer.output_stft(recording[None]))
        return synthesized[0], recorded[0]


@torch.no_grad()
def synthesize_pair(network: Vits, corpus: VoiceCorpus, line: Line) -> ReferencePair:
    """Synthesize a line's text, and pair the result with its recording.

    The noise is seeded by the recording, so that a resumed run gets the same examples.
    """
    _, ids, symbol_types = corpus.frontend.table.sequence(line.tokens)
    batch = {
        "symbols": torch.tensor([ids]),
        "timing": torch.tensor([symbol_types]),
        "speaker": torch.tensor([0]),
    }
    generator = torch.Generator().manual_seed(line.clip.checksum % 2**63)
    output = network.infer(batch, network.controls, lambda like: normal_like(like, generator))
    return ReferencePair(output, torch.tensor(corpus.recordings.audio[line.clip]))


def take_first_seconds(lines: Sequence[Line], seconds: float, sample_rate: int) -> list[Line]:
    """Return the first lines, up to and including the one that brings their total to `seconds`.

    A split is sorted by a hash of the ids, so its first lines are a random sample.
    """
    selected = []
    total_samples = 0
    for line in lines:
        if total_samples >= seconds * sample_rate:
            break
        selected.append(line)
        total_samples += line.clip.length
    return selected


def measure_speech_power(audio: Tensor, frame_length: int) -> Tensor:
    """Return the power of each frame of `audio`, of shape (samples,), leaving out the pauses."""
    n_frames = len(audio) // frame_length
    frames = audio[: n_frames * frame_length].reshape(-1, frame_length)
    power = frames.square().mean(dim=1)
    return power[power >= _PAUSE_POWER_RATIO * power.quantile(0.9)]


def match_frames(synthesized: Tensor, recorded: Tensor) -> tuple[Tensor, float]:
    """Align two sequences of envelopes, each of shape (frames, cepstra), by dynamic time warping.

    Returns:
        For each synthesized frame, the index of the matching recorded frame, and the mean distance
        between matched frames.
    """
    distances = torch.cdist(_normalize_cepstra(synthesized), _normalize_cepstra(recorded))
    indices, mean_distance = _run_dtw(distances.numpy())
    return torch.from_numpy(indices), mean_distance


def _normalize_cepstra(envelopes: Tensor) -> Tensor:
    """Subtract each coefficient's mean, and divide by the square root of its standard deviation."""
    cepstra = envelopes[:, :N_MATCHED_CEPSTRA]
    scale = cepstra.std(dim=0).nan_to_num().clamp(min=0.5).sqrt()
    return (cepstra - cepstra.mean(dim=0)) / scale


@numba_jit
def _run_dtw(distances: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the mean column of the cheapest path in each row, and the path's normalized cost."""
    n_rows, n_columns = distances.shape
    # The cost of the cheapest path to (row, column) is stored at [row + 1, column + 1].
    costs = np.full((n_rows + 1, n_columns + 1), np.inf, np.float32)
    costs[0, 0] = 0
    for row in range(n_rows):
        for column in range(n_columns):
            best = min(costs[row, column], costs[row, column + 1], costs[row + 1, column])
            costs[row + 1, column + 1] = best + distances[row, column]

    column_sums = np.zeros(n_rows)
    counts = np.zeros(n_rows)
    row = n_rows - 1
    column = n_columns - 1
    while row >= 0 and column >= 0:
        column_sums[row] += column
        counts[row] += 1
        diagonal = costs[row, column]
        up = costs[row, column + 1]
        left = costs[row + 1, column]
        if diagonal <= up and diagonal <= left:
            row -= 1
            column -= 1
        elif up <= left:
            row -= 1
        else:
            column -= 1
    mean_columns = (column_sums / np.maximum(counts, 1) + 0.5).astype(np.int64)
    return mean_columns, float(costs[n_rows, n_columns]) / max(n_rows, n_columns)
