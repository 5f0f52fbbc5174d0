"""Alignment of symbols to frames: a learned aligner, monotonic search, and length regulation.

An alignment is stored as durations: the number of frames of each symbol, with shape
(batch, symbols).
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.mel import cosine_basis
from lt_tts.nn.frames import full_precision, length_mask
from lt_tts.runtime import disable_compile, numba_jit
from lt_tts.text.symbols import PAUSE, SOUND

_N_CEPSTRA = 12
# Adam moves a weight by about the learning rate per step. A rate that suits the rest of a network
# is too slow for the Gaussians, so their parameters are multiplied by this.
_LR_SCALE = 20.0
_CONTEXT_WEIGHT = 0.5
# Digital silence has no variance, so the standard deviation needs a floor.
_MIN_LOG_STD = -1.5
_DIAGONAL_PRIOR_WEIGHT = 0.4


class Aligner(nn.Module):
    """Learns durations from recordings by Viterbi training.

    Each symbol, in the context of its two neighbors, is one diagonal Gaussian over cepstra and
    their deltas. Every training step searches for the most likely alignment, and returns a loss
    that fits the Gaussians to it. The model is weak on purpose: unlike a voice's own encoder, it
    cannot learn to explain a sound with the wrong symbol, so its boundaries stay accurate.

    Args:
        n_symbols: The size of the symbol table.
        n_mels: The number of mel bins.
    """

    basis: Tensor

    def __init__(self, n_symbols: int, n_mels: int) -> None:
        super().__init__()
        n_cepstra = min(_N_CEPSTRA, n_mels)
        self.register_buffer("basis", cosine_basis(n_mels, n_cepstra), persistent=False)
        # A row has three parts: for the symbol itself, as a left neighbor and as a right neighbor.
        # Each part has the means and the log standard deviations of the cepstra and their deltas.
        self.symbols = nn.Embedding(n_symbols, 3 * 4 * n_cepstra)
        nn.init.zeros_(self.symbols.weight)
        # All pauses share row 0. It starts with low energy, or it would learn to model a vowel.
        self.symbols.weight.data[0, 0] = -2 / _LR_SCALE

    def forward(
        self,
        symbols: Tensor,
        symbol_types: Tensor,
        mel: Tensor,
        frames: Tensor,
        durations: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Align a batch, and compute the aligner's loss.

        Args:
            symbols: Symbol ids of shape (batch, symbols).
            symbol_types: The type of each symbol, of shape (batch, symbols).
            mel: Log-mels of shape (batch, frames, bins).
            frames: The length of each utterance, of shape (batch,).
            durations: Known durations, which replace the search. The aligner still learns from
                them, so that a later fine-tuning run does not need any.

        Returns:
            The durations, of shape (batch, symbols), and the negative log-likelihood of each frame
            under its symbol, of shape (batch, frames), averaged over the features.
        """
        n_frames = mel.shape[1]
        with full_precision(mel):
            features = self._compute_features(mel.to(self.basis.dtype), frames)
            mean, log_std = self._compute_gaussians(symbols, symbol_types)
            precision = (-2 * log_std).exp()
            constant = (0.5 * mean.square() * precision + log_std).sum(dim=-1)
            scores = features @ (mean * precision).mT - 0.5 * features.square() @ precision.mT
            scores = scores - constant[:, None]  # (batch, frames, symbols)
            if durations is None:
                prior = _compute_diagonal_prior(symbol_types, frames, n_frames)
                durations = search_durations(scores.detach() + prior, symbol_types, frames)
            path = durations_to_indices(durations, n_frames)
            log_likelihood = scores.gather(2, path[..., None]).squeeze(2)
        return durations, -log_likelihood / features.shape[-1]

    def _compute_gaussians(self, symbols: Tensor, symbol_types: Tensor) -> tuple[Tensor, Tensor]:
        """Return the means and log standard deviations, of shape (batch, symbols, features)."""
        row_ids = functional.pad(symbols * (symbol_types != PAUSE), (1, 1))
        rows = self.symbols(row_ids) * _LR_SCALE
        center, as_left, as_right = rows.chunk(3, dim=-1)
        context = (as_left[:, :-2] + as_right[:, 2:]) * (symbol_types == SOUND)[..., None]
        mean, log_std = (center[:, 1:-1] + _CONTEXT_WEIGHT * context).chunk(2, dim=-1)
        return mean, log_std.clamp(min=_MIN_LOG_STD)

    def _compute_features(self, mel: Tensor, frames: Tensor) -> Tensor:
        """Return cepstra and their deltas, of shape (batch, frames, features).

        They are standardized per utterance, which removes most effects of the speaker and the room.
        """
        cepstra = mel @ self.basis
        positions = torch.arange(mel.shape[1], device=mel.device)

        def shift(offset: int) -> Tensor:
            index = torch.minimum((positions + offset).clamp(min=0), frames[:, None] - 1)
            return cepstra.gather(1, index[..., None].expand_as(cepstra))

        deltas = shift(1) - shift(-1) + 2 * (shift(2) - shift(-2))
        features = torch.cat([cepstra, deltas], dim=-1)

        mask = length_mask(frames, mel.shape[1])[..., None]
        count = frames[:, None, None]
        mean = (features * mask).sum(dim=1, keepdim=True) / count
        centered = (features - mean) * mask
        variance = centered.square().sum(dim=1, keepdim=True) / count
        return centered * (variance + 1e-3).rsqrt()


def _compute_diagonal_prior(symbol_types: Tensor, frames: Tensor, n_frames: int) -> Tensor:
    """Return a log prior of shape (batch, frames, symbols) that favors a constant speaking rate.

    At the first step the Gaussians are untrained, and the search has nothing else to follow.
    """
    is_sound = (symbol_types == SOUND).float()
    n_sounds = is_sound.sum(dim=1, keepdim=True)
    text_progress = (is_sound.cumsum(dim=1) - is_sound / 2) / n_sounds
    audio_progress = (torch.arange(n_frames, device=symbol_types.device) + 0.5) / frames[:, None]
    distance = audio_progress[:, :, None] - text_progress[:, None]
    return -_DIAGONAL_PRIOR_WEIGHT * n_sounds[..., None] * distance.square()


@disable_compile
def search_durations(scores: Tensor, symbol_types: Tensor, frames: Tensor) -> Tensor:
    """Find the alignment with the highest total score, by monotonic alignment search.

    A sound gets at least one frame, a pause may get none, and a mute symbol never gets any. Each
    utterance must therefore have at least as many frames as sounds.

    Args:
        scores: The score of each frame under each symbol, of shape (batch, frames, symbols).
        symbol_types: The type of each symbol, of shape (batch, symbols), padded with `MUTE`.
        frames: The length of each utterance, of shape (batch,).

    Returns:
        Durations of shape (batch, symbols).
    """
    # The types and the lengths are appended to the scores as two more frames, so that the host
    # waits for the device only once. Integers of this size are exact in float32.
    types_row = symbol_types[:, None]
    lengths_row = frames[:, None, None].expand_as(scores[:, :1])
    packed = torch.cat([scores.detach().float(), types_row.float(), lengths_row.float()], dim=1)
    on_host = packed.cpu().numpy()
    host_types = on_host[:, -2].astype(np.int64)
    host_lengths = on_host[:, -1, 0].astype(np.int64)
    durations = _run_viterbi(on_host, host_types, host_lengths)
    return torch.from_numpy(durations).to(scores.device)


@numba_jit
def _run_viterbi(scores: np.ndarray, symbol_types: np.ndarray, frames: np.ndarray) -> np.ndarray:
    durations = np.zeros(symbol_types.shape, np.int64)
    for example in range(len(scores)):
        types = symbol_types[example]
        # State 0 comes before the text, and state n is the n-th symbol that is not mute.
        symbol_indices = np.flatnonzero((types == SOUND) | (types == PAUSE))
        last_state = len(symbol_indices)
        can_skip = np.zeros(last_state + 1, np.bool_)
        can_skip[1:] = types[symbol_indices] == PAUSE

        totals = np.full(last_state + 1, -np.inf)
        totals[0] = 0.0
        # The number of states by which the best path into each state advanced, at each frame.
        moves = np.zeros((frames[example], last_state + 1), np.int8)
        for frame in range(frames[example]):
            # The states are visited in reverse, so that `totals` can be updated in place.
            for state in range(last_state, 0, -1):
                best = totals[state]
                move = 0
                if totals[state - 1] > best:
                    best = totals[state - 1]
                    move = 1
                if can_skip[state - 1] and totals[state - 2] > best:
                    best = totals[state - 2]
                    move = 2
                totals[state] = best + scores[example, frame, symbol_indices[state - 1]]
                moves[frame, state] = move
            totals[0] = -np.inf

        state = last_state
        if can_skip[last_state] and totals[last_state - 1] > totals[last_state]:
            state = last_state - 1
        for frame in range(frames[example] - 1, -1, -1):
            # The path can reach state 0 too early only if some scores are not finite.
            state = max(state, 1)
            durations[example, symbol_indices[state - 1]] += 1
            state -= moves[frame, state]
    return durations


def durations_to_indices(durations: Tensor, n_frames: int) -> Tensor:
    """Return the position in the text of each frame's symbol, with shape (batch, n_frames).

    Frames after the end of an utterance get the last position.
    """
    positions = torch.arange(n_frames, device=durations.device).repeat(len(durations), 1)
    ends = durations.cumsum(dim=1)
    if torch.compiler.is_exporting():  # ONNX has no binary search.
        indices = (ends[:, None] <= positions[..., None]).sum(dim=2)
    else:
        indices = torch.searchsorted(ends, positions, right=True)
    return indices.clamp(max=durations.shape[1] - 1)


def repeat_by_duration(x: Tensor, durations: Tensor, n_frames: int) -> Tensor:
    """Expand `x` from (batch, symbols, width) to (batch, n_frames, width): a length regulator."""
    indices = durations_to_indices(durations, n_frames)
    return x.gather(1, indices[..., None].expand(-1, -1, x.shape[2]))


def hard_alignment(durations: Tensor) -> Tensor:
    """Convert one utterance's durations, of shape (symbols,), to one-hot (frames, symbols)."""
    return functional.one_hot(torch.repeat_interleave(durations), len(durations)).float()
