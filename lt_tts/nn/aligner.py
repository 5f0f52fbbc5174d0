"""Durations learned from the recordings, by alternating a search with a gradient step.

Each symbol, given its two neighbours, is one Gaussian over cepstra. A model this weak cannot
explain a sound by the wrong symbol, as the voice's own encoder could, so its boundaries stay true.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.mel import cosine_basis
from lt_tts.nn.frames import length_mask
from lt_tts.runtime import compiled, left_out_of_graphs
from lt_tts.text.symbol_types import PAUSE, SOUND

_CEPSTRA = 12
# Adam moves a weight by about the learning rate, which suits the network and is too slow here.
_LR_SCALE = 20.0
_NEIGHBOURS_SHARE = 0.5
_LEAST_LOG_STD = -1.5  # digital silence has no variance
_DIAGONAL_PULL = 0.4


class Aligner(nn.Module):
    basis: Tensor

    def __init__(self, n_symbols: int, n_mels: int) -> None:
        super().__init__()
        cepstra = min(_CEPSTRA, n_mels)
        self.register_buffer("basis", cosine_basis(n_mels, cepstra), persistent=False)
        # For a symbol, and as the one before and after: means and log deviations, with deltas.
        self.symbols = nn.Embedding(n_symbols, 3 * 4 * cepstra)
        nn.init.zeros_(self.symbols.weight)
        # All pauses share row 0. Unless it starts quiet, it learns to be a vowel.
        self.symbols.weight.data[0, 0] = -2 / _LR_SCALE

    def forward(
        self,
        symbols: Tensor,
        symbol_types: Tensor,
        mel: Tensor,
        frames: Tensor,
        durations: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Durations (batch, symbols), and each frame's cost under its symbol (batch, frames).

        It learns from given durations too, so that a later fine-tuning can do without them.
        """
        with torch.autocast(mel.device.type, enabled=False):
            features = self._features(mel.to(self.basis.dtype), frames)
            mean, log_std = self._gaussians(symbols, symbol_types)
            precision = (-2 * log_std).exp()
            constant = (0.5 * mean.square() * precision + log_std).sum(dim=-1)
            scores = features @ (mean * precision).mT - 0.5 * features.square() @ precision.mT
            scores = scores - constant[:, None]  # (batch, frames, symbols)
            if durations is None:
                prior = _diagonal_prior(symbol_types, frames, mel.shape[1])
                durations = search_durations(scores.detach() + prior, symbol_types, frames)
            chosen = scores.gather(2, owners_of(durations, mel.shape[1])[..., None]).squeeze(2)
        return durations, -chosen / features.shape[-1]

    def _gaussians(self, symbols: Tensor, symbol_types: Tensor) -> tuple[Tensor, ...]:
        rows = self.symbols(functional.pad(symbols * (symbol_types != PAUSE), (1, 1))) * _LR_SCALE
        own, before, after = rows.chunk(3, dim=-1)
        context = (before[:, :-2] + after[:, 2:]) * (symbol_types == SOUND)[..., None]
        mean, log_std = (own[:, 1:-1] + _NEIGHBOURS_SHARE * context).chunk(2, dim=-1)
        return mean, log_std.clamp(min=_LEAST_LOG_STD)

    def _features(self, mel: Tensor, frames: Tensor) -> Tensor:
        """Standardized within each utterance, which removes most of the speaker and the room."""
        cepstra, times = mel @ self.basis, torch.arange(mel.shape[1], device=mel.device)

        def shifted(by: int) -> Tensor:
            index = torch.minimum((times + by).clamp(min=0), frames[:, None] - 1)
            return cepstra.gather(1, index[..., None].expand_as(cepstra))

        deltas = shifted(1) - shifted(-1) + 2 * (shifted(2) - shifted(-2))
        features = torch.cat([cepstra, deltas], dim=-1)
        mask, count = length_mask(frames, mel.shape[1])[..., None], frames[:, None, None]
        features = (features - (features * mask).sum(dim=1, keepdim=True) / count) * mask
        return features * (features.square().sum(dim=1, keepdim=True) / count + 1e-3).rsqrt()


def owners_of(durations: Tensor, frames: int) -> Tensor:
    """(batch, frames): the place in the text of each frame's symbol."""
    times = torch.arange(frames, device=durations.device).repeat(len(durations), 1)
    ends = durations.cumsum(dim=1)
    if torch.compiler.is_exporting():  # ONNX has no binary search
        owners = (ends[:, None] <= times[..., None]).sum(dim=2)
    else:
        owners = torch.searchsorted(ends, times, right=True)
    return owners.clamp(max=durations.shape[1] - 1)


def _diagonal_prior(symbol_types: Tensor, frames: Tensor, size: int) -> Tensor:
    """Favours an even pace, which is all there is to go by at the first step."""
    sounds = (symbol_types == SOUND).float()
    count = sounds.sum(dim=1, keepdim=True)
    through_text = (sounds.cumsum(dim=1) - sounds / 2) / count
    through_audio = (torch.arange(size, device=symbol_types.device) + 0.5) / frames[:, None]
    distance = through_audio[:, :, None] - through_text[:, None]
    return -_DIAGONAL_PULL * count[..., None] * distance.square()


# Monotonic alignment search: the best way to share frames among symbols, in order.


@left_out_of_graphs
def search_durations(scores: Tensor, symbol_types: Tensor, frames: Tensor) -> Tensor:
    """The durations (batch, symbols) with the highest total of `scores` (batch, frames, symbols).

    `symbol_types` is padded with MUTE. Each example needs a frame for each sound.
    """
    # In one tensor, so that the host waits once. These whole numbers are exact in fp32.
    parts = scores.detach(), symbol_types[:, None], frames[:, None, None].expand_as(scores[:, :1])
    joined = torch.cat([part.float() for part in parts], dim=1).cpu().numpy()
    types, lengths = joined[:, -2].astype(np.int64), joined[:, -1, 0].astype(np.int64)
    return torch.from_numpy(_search(joined, types, lengths)).to(scores.device)


@compiled
def _search(scores: np.ndarray, symbol_types: np.ndarray, frames: np.ndarray) -> np.ndarray:
    durations = np.zeros(symbol_types.shape, np.int64)
    for example in range(len(scores)):
        kinds = symbol_types[example]
        timed = np.flatnonzero((kinds == SOUND) | (kinds == PAUSE))
        count = len(timed)
        # Place 0 is "before the text", and place n is the n-th symbol that can take time.
        optional = np.zeros(count + 1, np.bool_)
        optional[1:] = kinds[timed] == PAUSE
        totals = np.full(count + 1, -np.inf)
        totals[0] = 0.0
        moves = np.zeros((frames[example], count + 1), np.int8)
        for frame in range(frames[example]):
            for place in range(count, 0, -1):  # downwards, so that `totals` can be reused
                best, move = totals[place], 0
                if totals[place - 1] > best:
                    best, move = totals[place - 1], 1
                if optional[place - 1] and totals[place - 2] > best:
                    best, move = totals[place - 2], 2
                totals[place] = best + scores[example, frame, timed[place - 1]]
                moves[frame, place] = move
            totals[0] = -np.inf
        place = count - 1 if optional[count] and totals[count - 1] > totals[count] else count
        for frame in range(frames[example] - 1, -1, -1):
            place = max(place, 1)  # only scores that are not finite lead off the text
            durations[example, timed[place - 1]] += 1
            place -= moves[frame, place]
    return durations
