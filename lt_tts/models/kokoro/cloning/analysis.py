"""Prepare a recording as a target for Kokoro: trim it, set its level, and measure its prosody."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pitch import continuous_log_pitch, track_pitch
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.models.kokoro.network import FRAMES_PER_UNIT

#: The frames of silence before and after the speech of a prepared recording.
LEADING_FRAMES = 10
TRAILING_FRAMES = 14
#: The FFT size of a noise spectrum.
NOISE_N_FFT = 2048

_FRAMES = MelConfig(sample_rate=SAMPLE_RATE, hop_length=FRAME_LENGTH, centered=True)
# Kokoro's energy comes from a mel spectrogram whose filters were built as if for 16 kHz.
_ENERGY_FILTERS = MelConfig(
    sample_rate=16_000,
    n_fft=NOISE_N_FFT,
    hop_length=FRAME_LENGTH,
    win_length=1200,
    scale="htk",
    equal_area=False,
)
_ENERGY_FLOOR = 1e-4

# The RMS of the speech frames, which is about that of the published voices.
_SPEECH_LEVEL = 0.085
# A frame is speech if its power is within these ratios of the loud frames' and of the noise's.
_SPEECH_TO_LOUD = 10 ** (-35 / 10)
_SPEECH_TO_NOISE = 6
# However noisy a recording is, frames this close to its loud ones are speech.
_CERTAIN_SPEECH_TO_LOUD = 10 ** (-15 / 10)
# Rumble below this frequency is not speech.
_MIN_SPEECH_HZ = 120
# The noise is measured on this share of a recording's frames. A recording may have no silence,
# so the corpus's noise is this low quantile over its recordings.
_NOISE_SHARE = 0.05
_NOISE_QUANTILE = 0.25
# The closure of a stop is shorter than this, and a click or a smack is shorter than a word.
_MIN_PAUSE_FRAMES = 12
_MIN_WORD_FRAMES = 5
# A pitch this far from the median, as a log ratio, is an octave error or a creak.
_MAX_PITCH_DEVIATION = 0.6
_FALLBACK_PITCH_HZ = 150.0


@dataclass(frozen=True)
class AnalyzedRecording:
    """A recording that lasts a whole number of Kokoro's duration units.

    Args:
        audio: Shape (FRAME_LENGTH * frames,).
        pitch: In hertz, of shape (frames,). As in Kokoro's own predictions, it continues through
            unvoiced sounds, and is 0 in pauses.
        is_voiced: Where the pitch was measured and not interpolated, of shape (frames,).
        is_pause: Shape (frames,). It includes the silence at both ends.
        energy: Shape (frames,), without the background noise.
    """

    audio: Tensor
    pitch: Tensor
    is_voiced: Tensor
    is_pause: Tensor
    energy: Tensor


class RecordingAnalyzer:
    """Call it with the samples of a recording at 24 kHz to get an `AnalyzedRecording`.

    Args:
        noise: The power spectral density of the background noise once the speech has its standard
            level, of shape (NOISE_N_FFT // 2 + 1,). The default is silence.
    """

    def __init__(self, noise: Tensor | None = None) -> None:
        self.noise = torch.zeros(NOISE_N_FFT // 2 + 1) if noise is None else noise
        self._filters = MelTransform(_ENERGY_FILTERS).filters

    @classmethod
    def for_recordings(cls, recordings: Iterable[np.ndarray]) -> Self:
        """Return an analyzer with the background noise of these recordings."""
        spectra = []
        for samples in recordings:
            audio, _ = _set_level(samples)
            spectrum = _compute_density(audio, _ENERGY_FILTERS.win_length)
            spectra.append(spectrum[:, _find_quietest(spectrum.sum(dim=0))].mean(dim=1))
        return cls(torch.stack(spectra).quantile(_NOISE_QUANTILE, dim=0))

    def __call__(self, samples: np.ndarray) -> AnalyzedRecording:
        audio, is_speech = _set_level(samples)
        speech_frames = is_speech.nonzero()[:, 0]
        start = int(speech_frames[0]) - LEADING_FRAMES
        end = int(speech_frames[-1]) + 1 + TRAILING_FRAMES
        end += (end - start) % FRAMES_PER_UNIT
        audio = _cut(audio, start * FRAME_LENGTH, end * FRAME_LENGTH)
        is_pause = ~_cut(is_speech, start, end)

        hertz = _track_pitch(audio).masked_fill(is_pause, 0)
        pitch = torch.from_numpy(continuous_log_pitch(hertz.numpy(), _FALLBACK_PITCH_HZ)).exp()
        return AnalyzedRecording(
            audio=audio,
            pitch=pitch.masked_fill(is_pause, 0),
            is_voiced=hertz > 0,
            is_pause=is_pause,
            energy=self._measure_energy(audio),
        )

    def _measure_energy(self, audio: Tensor) -> Tensor:
        window_length = _ENERGY_FILTERS.win_length
        level = (self._filters @ _compute_density(audio, window_length)).norm(dim=0)
        noise_level = (self._filters @ self.noise).norm()
        # Levels near the noise's fall steeply, as if the room had been silent.
        ratio = (level / (_SPEECH_TO_NOISE * noise_level).clamp(min=1e-12)).clamp(max=1)
        window_power = torch.hann_window(window_length).square().sum()
        return (window_power * level * ratio**3 + _ENERGY_FLOOR).log()


def _set_level(samples: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return the audio with its speech at the standard level, and which frames are speech."""
    audio = torch.tensor(samples, dtype=torch.float32)
    audio = functional.pad(audio - audio.mean(), (0, -len(audio) % FRAME_LENGTH))
    # The short window keeps the edges of words sharp.
    lowest_bin = _MIN_SPEECH_HZ * NOISE_N_FFT // SAMPLE_RATE
    power = _compute_density(audio, 2 * FRAME_LENGTH)[lowest_bin:].sum(dim=0)
    is_speech = _detect_speech(power, power[_find_quietest(power)].mean())
    level = audio.view(-1, FRAME_LENGTH)[is_speech].square().mean().sqrt()
    return audio * _SPEECH_LEVEL / level.clamp(min=1e-6), is_speech


def _compute_density(audio: Tensor, window_length: int) -> Tensor:
    """Return the power spectral density of each frame, of shape (frequencies, frames)."""
    window = torch.hann_window(window_length)
    spectrum = torch.stft(
        audio,
        NOISE_N_FFT,
        FRAME_LENGTH,
        window_length,
        window / window.norm(),
        pad_mode="constant",
        return_complex=True,
    )
    return torch.view_as_real(spectrum[:, :-1]).square().sum(dim=2)


def _find_quietest(power: Tensor) -> Tensor:
    return power.argsort(stable=True)[: 1 + int(_NOISE_SHARE * len(power))]


def _detect_speech(power: Tensor, noise_power: Tensor) -> Tensor:
    """Return which frames are speech, given their `power` (frames,). At least one is."""
    loud = power.quantile(0.9)
    threshold = torch.maximum(loud * _SPEECH_TO_LOUD, noise_power * _SPEECH_TO_NOISE)
    threshold = torch.minimum(threshold, loud * _CERTAIN_SPEECH_TO_LOUD)
    frames = (power >= threshold).nonzero()[:, 0].numpy()
    is_speech = torch.zeros(len(power), dtype=torch.bool)
    for phrase in np.split(frames, 1 + np.flatnonzero(np.diff(frames) > _MIN_PAUSE_FRAMES)):
        is_loud = power[phrase].max() >= loud * _CERTAIN_SPEECH_TO_LOUD
        if is_loud and len(phrase) >= min(_MIN_WORD_FRAMES, len(frames)):
            is_speech[phrase[0] : phrase[-1] + 1] = True
    if not is_speech.any():
        is_speech[frames[0] : frames[-1] + 1] = True
    return is_speech


def _track_pitch(audio: Tensor) -> Tensor:
    """Return the pitch of each frame in hertz, with 0 where it is unvoiced or implausible."""
    hertz = torch.from_numpy(track_pitch(audio.numpy(), _FRAMES, len(audio) // FRAME_LENGTH))
    if hertz.any():
        deviation = (hertz / hertz[hertz > 0].median()).log().abs()
        hertz[deviation > _MAX_PITCH_DEVIATION] = 0
    return hertz


def _cut(values: Tensor, start: int, end: int) -> Tensor:
    """Return `values[start:end]`, with zeros for the positions that are outside it."""
    return functional.pad(values, (-start, end - len(values)))
