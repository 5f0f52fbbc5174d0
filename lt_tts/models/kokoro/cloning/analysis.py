"""Prepare a recording as a target for Kokoro: trim it, set its level, and measure its prosody."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pitch import continuous_log_pitch, track_pitch
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.models.kokoro.network import FRAMES_PER_UNIT

#: The frames of silence before and after the speech of a prepared recording.
LEADING_FRAMES = 12
TRAILING_FRAMES = 16

_FRAMES = MelConfig(sample_rate=SAMPLE_RATE, hop_length=FRAME_LENGTH, centered=True)
# Kokoro's energy comes from a mel spectrogram whose filters were built as if for 16 kHz.
_ENERGY_FILTERS = MelConfig(
    sample_rate=16_000,
    n_fft=2048,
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
_NOISE_SHARE = 0.05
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
        noise: The power spectral density of the background noise, of shape (1025,).
    """

    audio: Tensor
    pitch: Tensor
    is_voiced: Tensor
    is_pause: Tensor
    energy: Tensor
    noise: Tensor


class RecordingAnalyzer:
    """Call it with the samples of a recording at 24 kHz to get an `AnalyzedRecording`."""

    def __init__(self) -> None:
        self._filters = MelTransform(_ENERGY_FILTERS).filters
        self._window = torch.hann_window(_ENERGY_FILTERS.win_length)

    def __call__(self, samples: np.ndarray) -> AnalyzedRecording:
        audio = torch.tensor(samples, dtype=torch.float32)
        audio = audio - audio.mean()
        spectrum = self._compute_power(audio, self._window)
        # The short window keeps the edges of words sharp.
        lowest_bin = _MIN_SPEECH_HZ * _ENERGY_FILTERS.n_fft // SAMPLE_RATE
        power = self._compute_power(audio, torch.hann_window(2 * FRAME_LENGTH))[lowest_bin:].sum(0)
        quietest = spectrum.sum(dim=0).argsort()[: 1 + int(_NOISE_SHARE * len(power))]
        is_speech = _detect_speech(power, power[quietest].mean())
        speech_frames = is_speech.nonzero()[:, 0]

        speech = audio[: len(power) * FRAME_LENGTH].view(-1, FRAME_LENGTH)[is_speech]
        gain = _SPEECH_LEVEL / speech.square().mean().sqrt().clamp(min=1e-6)
        noise = spectrum[:, quietest].mean(dim=1) * gain**2
        start = int(speech_frames[0]) - LEADING_FRAMES
        end = int(speech_frames[-1]) + 1 + TRAILING_FRAMES
        end += (end - start) % FRAMES_PER_UNIT
        audio = gain * _cut(audio, start * FRAME_LENGTH, end * FRAME_LENGTH)
        is_pause = ~_cut(is_speech, start, end)

        hertz = _track_pitch(audio).masked_fill(is_pause, 0)
        pitch = torch.from_numpy(continuous_log_pitch(hertz.numpy(), _FALLBACK_PITCH_HZ)).exp()
        return AnalyzedRecording(
            audio=audio,
            pitch=pitch.masked_fill(is_pause, 0),
            is_voiced=hertz > 0,
            is_pause=is_pause,
            energy=self._measure_energy(audio, noise),
            noise=noise / self._window.square().sum(),
        )

    def _compute_power(self, audio: Tensor, window: Tensor) -> Tensor:
        """Return the power spectrum of each whole frame, of shape (frequencies, frames)."""
        spectrum = torch.stft(
            audio,
            _ENERGY_FILTERS.n_fft,
            FRAME_LENGTH,
            len(window),
            window,
            pad_mode="constant",
            return_complex=True,
        )
        return spectrum[:, :-1].abs().square()

    def _measure_energy(self, audio: Tensor, noise: Tensor) -> Tensor:
        level = (self._filters @ self._compute_power(audio, self._window)).norm(dim=0)
        noise_level = (self._filters @ noise).norm()
        # Levels near the noise's fall steeply, as if the room had been silent.
        ratio = (level / (_SPEECH_TO_NOISE * noise_level).clamp(min=1e-12)).clamp(max=1)
        return (level * ratio**3 + _ENERGY_FLOOR).log()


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
