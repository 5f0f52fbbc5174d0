"""Measure how long and at what pitch the speaker says each symbol of a text.

The voice knows which symbol each of its own frames belongs to, and dynamic time warping carries
that over to the recording. Pitches are natural logarithms of hertz.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.audio import MelConfig
from lt_tts.audio.pitch import track_pitch
from lt_tts.models.vits.adaptation.pairs import ReferencePair, measure_frame_power, warp_envelopes
from lt_tts.models.vits.timbre import EnvelopeAnalyzer

# A frame is silent if it has less than this fraction of a loud frame's power.
_SILENCE_RATIO = 2e-3
# In a noisy recording, the threshold rises to a multiple of the quietest power, up to a limit.
_NOISE_MARGIN = 4.0
_MAX_SILENCE_RATIO = 3e-2
# A median filter of this many frames removes clicks.
_MEDIAN_FRAMES = 5
# Sound that is farther than this before the first voiced frame or after the last is not speech.
_MAX_UNVOICED_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 1.0


@dataclass(frozen=True)
class SymbolAlignment:
    """The speaker's reading of a text, by the voice's symbols. Each tensor is (symbols,).

    Args:
        recorded_frames: How many of the recording's frames the symbol takes. The silence before and
            after the speech is the voice's own, because the recording's depends on how it was cut.
        recorded_pitch: The speaker's mean pitch, or NaN if the symbol is unvoiced.
        synthesized_pitch: The voice's mean pitch, or NaN if the symbol is unvoiced.
    """

    recorded_frames: Tensor
    recorded_pitch: Tensor
    synthesized_pitch: Tensor


def align_symbols(
    pair: ReferencePair, analyzer: EnvelopeAnalyzer, mel: MelConfig
) -> SymbolAlignment:
    """Align a pair's symbols with its recording, whose frames have the analyzer's `output_hop`."""
    audio = pair.synthesized.audio[0]
    durations = pair.synthesized.durations[0]
    synthesized_pitch = track_log_pitch(audio, mel)
    recorded_pitch = track_log_pitch(pair.recording, mel)
    # The pitch is tracked at the voice's hop, so the nearest estimate stands for each frame.
    recorded_power = _smooth_power(pair.recording, analyzer.output_hop)
    recorded_pitch = functional.interpolate(recorded_pitch[None, None], len(recorded_power))[0, 0]

    # Both readings get the same threshold, so that they are cut at the same sounds.
    threshold = float(_NOISE_MARGIN * recorded_power.min())
    threshold = min(max(threshold, _SILENCE_RATIO), _MAX_SILENCE_RATIO)
    frame_rate = mel.sample_rate / analyzer.output_hop
    synthesized_power = _smooth_power(audio, analyzer.hop)
    synthesized_speech = _select_speech(
        synthesized_power >= threshold, synthesized_pitch, frame_rate
    )
    recorded_speech = _select_speech(recorded_power >= threshold, recorded_pitch, frame_rate)

    synthesized, recorded = pair.compute_envelopes(analyzer)
    rows, columns, _ = warp_envelopes(synthesized[synthesized_speech], recorded[recorded_speech])

    n_symbols = len(durations)
    frame_symbols = torch.repeat_interleave(durations)
    path_symbols = frame_symbols[synthesized_speech[rows]]
    # A recorded frame that matches several of the voice's frames is shared equally among them.
    shares = 1 / torch.bincount(columns)[columns]
    aligned_frames = torch.bincount(frame_symbols[synthesized_speech], minlength=n_symbols)
    recorded_frames = torch.bincount(path_symbols, shares, n_symbols) + durations - aligned_frames
    path_pitch = recorded_pitch[recorded_speech[columns]]
    return SymbolAlignment(
        recorded_frames,
        _average_by_symbol(path_pitch, path_symbols, n_symbols),
        _average_by_symbol(synthesized_pitch, frame_symbols, n_symbols),
    )


def track_log_pitch(audio: Tensor, mel: MelConfig) -> Tensor:
    """Return the pitch of each frame of `audio`, of shape (samples,), with NaN where unvoiced."""
    hertz = torch.from_numpy(track_pitch(audio.numpy(), mel, len(audio) // mel.hop_length))
    return hertz.log().masked_fill(hertz == 0, math.nan)


def _smooth_power(audio: Tensor, hop: int) -> Tensor:
    """Return the median-filtered power of each frame, as a fraction of a loud frame's."""
    power = measure_frame_power(audio, hop)
    margin = _MEDIAN_FRAMES // 2
    padded = functional.pad(power[None], (margin, margin), mode="replicate")[0]
    smoothed = padded.unfold(0, _MEDIAN_FRAMES, 1).median(dim=1).values
    return smoothed / power.quantile(0.9).clamp(min=1e-12)


def _select_speech(is_loud: Tensor, pitch: Tensor, frame_rate: float) -> Tensor:
    """Return the indices of the frames from the first sound of speech to the last.

    Long pauses are shortened. If nothing is loud enough, every frame is returned.
    """
    indices = torch.arange(len(is_loud))
    voiced = indices[is_loud & ~pitch.isnan()]
    if len(voiced):
        margin = _MAX_UNVOICED_SECONDS * frame_rate
        is_loud = is_loud & (indices >= voiced[0] - margin) & (indices <= voiced[-1] + margin)
    loud = indices[is_loud]
    if not len(loud):
        return indices
    span = indices[loud[0] : loud[-1] + 1]
    previous_loud = loud[torch.searchsorted(loud, span, right=True) - 1]
    return span[span - previous_loud <= _MAX_PAUSE_SECONDS * frame_rate]


def _average_by_symbol(values: Tensor, symbols: Tensor, n_symbols: int) -> Tensor:
    """Return the mean of each symbol's values that are not NaN, or NaN if it has none."""
    is_known = ~values.isnan()
    sums = torch.zeros(n_symbols).index_add(0, symbols[is_known], values[is_known])
    return sums / torch.bincount(symbols[is_known], minlength=n_symbols)
