"""The timbre filter of an adapted voice. NumPy computes its spectra, and a graph its gains."""

import math

import numpy as np

from lt_tts.audio.mel_config import MelConfig
from lt_tts.audio.mel_filters import build_filterbank
from lt_tts.inference.graph_builder import CompiledGraph, GraphBuilder
from lt_tts.models.vits.constants import DEFAULT_GAIN_LIMIT, HOPS_PER_WINDOW, LOG_MEL_FLOOR
from lt_tts.models.vits.runtime.layers import Weights, convolve, gelu, list_shifts


class TimbreStep:
    """Maps rows that hold a frame's samples and then its prior's mean to the filtered samples.

    Args:
        weights: The weights of the `TimbreFilter`. The other arguments are those of that class.
    """

    def __init__(
        self,
        weights: Weights,
        sample_rate: int,
        output_hop: int,
        band: int,
        limit: float = DEFAULT_GAIN_LIMIT,
        **_: float,
    ) -> None:
        self.output_hop = output_hop
        self._n_fft = HOPS_PER_WINDOW * output_hop
        self._window = _hann_window(self._n_fft)
        config = MelConfig(
            sample_rate=sample_rate,
            n_fft=self._n_fft,
            win_length=self._n_fft,
            hop_length=output_hop,
            f_max=band,
        )
        self._graph = _build_gain_graph(weights, build_filterbank(config), limit)
        layers = (weights / "hidden").children()
        self._prior_width = layers[0]["weight"].shape[1] - len(weights["mean"])
        smoothed_reach = 1 + sum(layer["weight"].shape[2] // 2 for layer in layers)
        #: The number of frames on either side that a frame's output depends on.
        self.context = HOPS_PER_WINDOW + smoothed_reach

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        samples, prior_mean = np.hsplit(rows, [-self._prior_width])
        hop = samples.shape[1]
        padded = np.pad(samples.ravel(), (HOPS_PER_WINDOW - 1) * hop // 2)
        segments = np.lib.stride_tricks.sliding_window_view(padded, HOPS_PER_WINDOW * hop)[::hop]
        spectrum = np.fft.rfft(segments * _hann_window(HOPS_PER_WINDOW * hop))
        # Frequencies are added or removed at the top, which resamples the audio.
        n_frequencies = self._n_fft // 2 + 1
        spectrum = np.pad(spectrum, [(0, 0), (0, n_frequencies)])[:, :n_frequencies]
        spectrum *= self.output_hop / hop

        magnitudes = np.sqrt(np.abs(spectrum) ** 2 + 1e-14).astype(np.float32)
        [gains] = self._graph(magnitudes=magnitudes, prior_mean=prior_mean)
        segments = np.fft.irfft(spectrum * gains, self._n_fft) * self._window
        envelope = self._overlap_add(np.broadcast_to(self._window**2, segments.shape))
        return self._overlap_add(segments) / np.maximum(envelope, 1e-2)

    def _overlap_add(self, segments: np.ndarray) -> np.ndarray:
        """Sum the overlapping segments, and trim the STFT padding."""
        total = np.zeros((len(segments) + HOPS_PER_WINDOW - 1, self.output_hop), np.float32)
        for index, part in enumerate(np.hsplit(segments, HOPS_PER_WINDOW)):
            total[index : index + len(segments)] += part
        margin = (HOPS_PER_WINDOW - 1) * self.output_hop // 2
        return total.ravel()[margin:][: len(segments) * self.output_hop]


def _hann_window(length: int) -> np.ndarray:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def _build_gain_graph(weights: Weights, filters: np.ndarray, limit: float) -> CompiledGraph:
    """Build the graph from each frame's magnitudes and prior to the gain of each frequency."""
    n_mels, n_frequencies = filters.shape
    cepstra = len(weights["mean"])
    basis = np.cos(math.pi / n_mels * (np.arange(n_mels)[:, None] + 0.5) * np.arange(cepstra))
    basis /= np.linalg.norm(basis, axis=0)
    interpolation = filters / filters.max(axis=1, keepdims=True)
    interpolation[0, : filters[0].argmax()] = 1
    interpolation[-1, filters[-1].argmax() :] = 1
    interpolation /= interpolation.sum(axis=0)

    graph = GraphBuilder()
    magnitudes = graph.add_input("magnitudes", ["frames", n_frequencies])
    prior_mean = graph.add_input("prior_mean", ["frames", "width"])
    envelopes = (magnitudes @ filters.T + math.exp(LOG_MEL_FLOOR)).apply("Log") @ basis
    x = ((envelopes - weights["mean"]) / 4.0).apply("Concat", prior_mean, axis=1)
    for layer in (weights / "hidden").children():
        x = gelu(convolve(x, layer))
    before, change, after = list_shifts(convolve(x, weights / "output"), 3)
    change = (before + change * 2.0 + after) * 0.75
    log_gains = (change @ (basis.T / limit)).apply("Tanh") * float(limit)
    log_gains = log_gains + basis @ weights["offset"]
    return graph.compile((log_gains @ interpolation).apply("Exp"))
