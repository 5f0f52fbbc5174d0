"""Pair each recording with the voice's rendering of the same text, and match their frames."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.audio.warping import warp_path
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.models.vits.network import Vits, VitsOutput
from lt_tts.models.vits.timbre import EnvelopeAnalyzer
from lt_tts.networks.voice import normal_like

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


def measure_frame_power(audio: Tensor, frame_length: int) -> Tensor:
    """Return the power of each whole frame of `audio`, which has the shape (samples,)."""
    n_frames = len(audio) // frame_length
    frames = audio[: n_frames * frame_length].reshape(-1, frame_length)
    return frames.square().mean(dim=1)


def measure_speech_power(audio: Tensor, frame_length: int) -> Tensor:
    """Return the power of each frame of `audio`, of shape (samples,), leaving out the pauses."""
    power = measure_frame_power(audio, frame_length)
    return power[power >= _PAUSE_POWER_RATIO * power.quantile(0.9)]


def warp_envelopes(synthesized: Tensor, recorded: Tensor) -> tuple[Tensor, Tensor, float]:
    """Align two sequences of envelopes, each of shape (frames, cepstra), by dynamic time warping.

    Returns:
        The synthesized and the recorded frame at each step of the path, both of shape (steps,), and
        the path's cost for each frame of the longer sequence.
    """
    distances = torch.cdist(_normalize_cepstra(synthesized), _normalize_cepstra(recorded))
    rows, columns = map(torch.from_numpy, warp_path(distances.numpy()))
    return rows, columns, float(distances[rows, columns].sum()) / max(distances.shape)


def match_frames(synthesized: Tensor, recorded: Tensor) -> Tensor:
    """Return the index of the recorded frame that matches each synthesized frame.

    Both arguments are envelopes of shape (frames, cepstra). Several matches are averaged.
    """
    rows, columns, _ = warp_envelopes(synthesized, recorded)
    mean_columns = torch.bincount(rows, columns.double()) / torch.bincount(rows)
    return (mean_columns + 0.5).long()


def _normalize_cepstra(envelopes: Tensor) -> Tensor:
    """Subtract each coefficient's mean, and divide by the square root of its standard deviation."""
    cepstra = envelopes[:, :N_MATCHED_CEPSTRA]
    scale = cepstra.std(dim=0).nan_to_num().clamp(min=0.5).sqrt()
    return (cepstra - cepstra.mean(dim=0)) / scale
