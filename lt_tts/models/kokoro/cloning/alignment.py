"""Find how long each phoneme lasts in a recording, by Kokoro's own convention.

Kokoro's symbols do not start where their sounds do, and stress marks and spaces take time too, so
another aligner's durations would not suit it. Instead, Kokoro reads each text, and dynamic time
warping carries its durations over to the recording. The waveform is not needed for that: a linear
map predicts cepstra from the decoder's features, for a tenth of the arithmetic.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.mel import cosine_basis
from lt_tts.models.kokoro.cloning.analysis import AnalyzedRecording
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.models.kokoro.network import FRAMES_PER_UNIT, Kokoro, expand
from lt_tts.runtime import numba_jit

_N_MELS = 40
_N_CEPSTRA = 14
# Levels are clamped this far below the loud frames', in nats, so that silence is alike everywhere.
_DYNAMIC_RANGE = 5.5
_RIDGE_PENALTY = 0.01
# Kokoro's reading is silent where its energy is below this.
_SILENT_ENERGY = -3.0
# The cost of staying on a frame of the reading or of skipping one, against distances of about 1.
_WARP_PENALTY = 0.6
_MAX_ADVANCE = 3
_MAX_STRETCH = 2.0
# The part of a symbol beyond this many units is mostly a pause.
_MAX_SOUND_UNITS = 4


@dataclass(frozen=True)
class Reading:
    """Kokoro's reading of a text, up to its decoder.

    Args:
        durations: The units of each symbol, of shape (symbols,).
        features: The decoder's output, of shape (frames, width).
        pitch: In hertz, of shape (frames,).
        energy: Shape (frames,).
        word_breaks: The first frame of each space, of shape (spaces,). A speaker may pause there,
            even where Kokoro does not.
    """

    durations: Tensor
    features: Tensor
    pitch: Tensor
    energy: Tensor
    word_breaks: Tensor


@torch.no_grad()
def read_text(network: Kokoro, symbols: Tensor, is_space: Tensor, speech_frames: int) -> Reading:
    """Read a text at about the pace of its recording.

    Args:
        network: The base voice.
        symbols: The ids, of shape (symbols,).
        is_space: Which of them are spaces, of shape (symbols,).
        speech_frames: The length of the recording without its pauses.
    """
    symbols = symbols[None].to(network.styles.device)
    timbre_style, prosody_style = network.select_style(symbols).chunk(2, dim=1)
    encoded = network.prosody.encode(network.bert(symbols), prosody_style)
    durations = network.prosody.predict_durations(encoded)[0]
    own_frames = FRAMES_PER_UNIT * durations[1:-1].clamp(max=_MAX_SOUND_UNITS).sum()
    durations = durations * (speech_frames / own_frames).clamp(1 / _MAX_STRETCH, _MAX_STRETCH)
    durations = durations.round().clamp(min=1).long()
    pitch, energy = network.prosody.predict_contours(expand(encoded, durations), prosody_style)
    units = expand(network.text_encoder(symbols), durations)
    features = network.decoder(units, pitch, energy, timbre_style)
    durations = durations.cpu()
    word_breaks = find_word_breaks(durations, is_space)
    return Reading(durations, features[0].cpu(), pitch[0].cpu(), energy[0].cpu(), word_breaks)


def find_word_breaks(durations: Tensor, is_space: Tensor) -> Tensor:
    """Return the first frame of each space. Both arguments have the shape (symbols,)."""
    starts = FRAMES_PER_UNIT * (durations.cumsum(dim=0) - durations)
    return starts[is_space]


class Aligner:
    """Matches the frames of recordings with those of Kokoro's readings. Call `fit` first.

    Args:
        band: The frequency, in hertz, up to which the recordings have content.
    """

    def __init__(self, band: int) -> None:
        config = MelConfig(
            sample_rate=SAMPLE_RATE,
            hop_length=FRAME_LENGTH,
            win_length=2 * FRAME_LENGTH,
            n_mels=_N_MELS,
            f_min=80,
            f_max=min(band, 7600),
            centered=True,
        )
        self._mel = MelTransform(config)
        self._basis = cosine_basis(_N_MELS, _N_CEPSTRA)
        self._weight = torch.zeros(0)

    def compute_cepstra(self, audio: Tensor) -> Tensor:
        """Return cepstra of shape (frames, cepstra), which ignore the level and any equalizer."""
        mel = self._mel(audio)[:, :-1].T
        mel = mel.maximum(mel.quantile(0.9, dim=0) - _DYNAMIC_RANGE)
        cepstra = mel @ self._basis
        levels = cepstra[:, 0]
        cepstra = cepstra - cepstra[levels >= levels.quantile(0.35)].mean(dim=0)
        # The low orders vary the most, and would otherwise decide the distance alone.
        return cepstra * (1 + torch.arange(_N_CEPSTRA)).sqrt() / _N_MELS

    def fit(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Fit the map from features (frames, width) to their cepstra (frames, cepstra)."""
        gram: Tensor | float = 0.0
        moments: Tensor | float = 0.0
        for features, cepstra in pairs:
            inputs = _as_inputs(features)
            gram = gram + (inputs.T @ inputs).double()
            moments = moments + (inputs.T @ cepstra).double()
        assert isinstance(gram, Tensor) and isinstance(moments, Tensor)
        gram += _RIDGE_PENALTY * gram.diagonal().mean() * torch.eye(len(gram))
        self._weight = torch.linalg.solve(gram, moments).float()

    def match(self, reading: Reading, recording: AnalyzedRecording) -> tuple[Tensor, float]:
        """Match each frame of a recording with a frame of Kokoro's reading of its text.

        Returns:
            The indices, of shape (frames,), and the mean distance between the matched frames of
            speech. The distance is infinite if the text is too long for the recording.
        """
        predicted = _as_inputs(reading.features) @ self._weight
        distances = torch.cdist(self.compute_cepstra(recording.audio), predicted)
        is_silent = reading.energy < _SILENT_ENERGY
        can_pause = is_silent.clone()
        can_pause[reading.word_breaks] = True
        is_free = recording.is_pause[:, None] & can_pause
        # A pause at a space costs a little, so that one that Kokoro makes too is preferred.
        distances = torch.where(is_free, torch.where(is_silent, 0.0, _WARP_PENALTY), distances)

        path, is_found = _search_path(distances.numpy(), is_silent.numpy(), is_free.numpy())
        indices = torch.from_numpy(path)
        if not is_found:
            return indices, float("inf")
        matched = distances.gather(1, indices[:, None])[~recording.is_pause]
        return indices, float(matched.mean())


def _as_inputs(features: Tensor) -> Tensor:
    """Apply the generator's first activation, and append a constant for the bias."""
    return functional.pad(functional.leaky_relu(features, 0.1), (0, 1), value=1)


@numba_jit
def _search_path(
    distances: np.ndarray, is_silent: np.ndarray, is_free: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Choose a column for each row, in order, and return whether that was possible.

    Steps other than one column are penalized, except that silent columns are skipped for nothing.
    """
    n_rows, n_columns = distances.shape
    # The number of columns before each one that are not silent.
    sounds_before = np.zeros(n_columns + 1, np.int64)
    sounds_before[1:] = np.cumsum(~is_silent)
    previous = np.zeros((n_rows, n_columns), np.int32)
    costs = np.where(sounds_before[:-1] == 0, distances[0], np.inf)
    for row in range(1, n_rows):
        new_costs = np.empty(n_columns)
        for column in range(n_columns):
            best = costs[column] + (0.0 if is_free[row, column] else _WARP_PENALTY)
            previous[row, column] = column
            for source in range(column - 1, -1, -1):
                skipped = sounds_before[column] - sounds_before[source + 1]
                if skipped >= _MAX_ADVANCE:
                    break
                cost = costs[source] + _WARP_PENALTY * skipped**2
                if cost < best:
                    best = cost
                    previous[row, column] = source
            new_costs[column] = best + distances[row, column]
        costs = new_costs

    costs = np.where(sounds_before[1:] == sounds_before[-1], costs, np.inf)
    path = np.zeros(n_rows, np.int64)
    path[-1] = np.argmin(costs)
    for row in range(n_rows - 1, 0, -1):
        path[row - 1] = previous[row, path[row]]
    return path, bool(np.isfinite(costs.min()))


def transfer_durations(durations: Tensor, indices: Tensor) -> Tensor:
    """Return the symbols' durations in a recording, given those in the reading.

    Args:
        durations: The units of each symbol in the reading, of shape (symbols,).
        indices: The reading's frame for each frame of the recording, of shape (frames,). The
            recording must have at least one unit for each symbol.

    Returns:
        Durations of at least one unit that add up to the recording's length.
    """
    n_units = len(indices) // FRAMES_PER_UNIT
    ends = torch.searchsorted(indices, FRAMES_PER_UNIT * durations.cumsum(dim=0))
    ends = ends / FRAMES_PER_UNIT
    # The ends are strictly increasing if these offsets never decrease. The nearest such offsets lie
    # halfway between pushing later ends forward and pulling earlier ones back.
    counts = torch.arange(1, len(ends) + 1)
    offsets = ends - counts
    pushed = offsets.cummax(dim=0).values
    pulled = offsets.flip(0).cummin(dim=0).values.flip(0)
    offsets = ((pushed + pulled) / 2).round().long().clamp(0, n_units - len(ends))
    offsets[-1] = n_units - len(ends)
    return (offsets + counts).diff(prepend=offsets.new_zeros(1))
