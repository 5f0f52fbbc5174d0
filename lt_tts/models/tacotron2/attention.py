"""Tacotron 2's location-sensitive attention, and how to tell whether it follows the text."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.errors import require_odd
from lt_tts.nn.aligner import owners_of, search_durations
from lt_tts.nn.cpu.stepwise import Product
from lt_tts.nn.frames import length_mask
from lt_tts.text.symbol_types import SOUND

# Of `alignment_score`. Attention that follows real speech averages 0.9, and attention that only
# keeps an even pace, and babbles, up to 0.7. Single utterances scatter round the average.
POOR_ALIGNMENT, POOR_UTTERANCE = 0.8, 0.65


@dataclass
class Focus:
    """One text, made ready once, and where attention has been in it."""

    memory: Tensor  # (batch, symbols, width)
    keys: Tensor
    padding: Tensor  # 0 at a symbol, and minus infinity after the text
    location_weight: Tensor
    weights: Tensor  # (batch, symbols), of the latest step
    cumulative: Tensor
    context: Tensor


class LocationAttention(nn.Module):
    def __init__(self, query: int, memory: int, width: int, filters: int, kernel: int) -> None:
        super().__init__()
        require_odd("location_kernel", kernel)
        self.query = nn.Linear(query, width, bias=False)
        self.keys = nn.Linear(memory, width)
        self.filters = nn.Linear(2 * kernel, filters, bias=False)
        self.location = nn.Linear(filters, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)
        nn.init.xavier_uniform_(self.energy.weight, gain=2)
        self.kernel = kernel

    def begin(self, memory: Tensor, mask: Tensor) -> Focus:
        weights = torch.zeros_like(mask, dtype=self.energy.weight.dtype)
        padding = weights.masked_fill(~mask, -torch.inf)
        weights[:, 0] = 1
        location = self.location.weight @ self.filters.weight  # two linear maps, applied as one
        return Focus(memory, self.keys(memory), padding, location, weights, weights, memory[:, 0])

    def forward(self, query: Tensor, focus: Focus, times_memory: Product) -> None:
        history = torch.stack([focus.weights, focus.cumulative], dim=-1)
        windows = functional.pad(history, (0, 0, self.kernel // 2, self.kernel // 2))
        windows = windows.unfold(1, self.kernel, 1).flatten(2)
        location = functional.linear(windows, focus.location_weight)
        energies = self.energy(torch.tanh(location + focus.keys + self.query(query)[:, None]))
        focus.weights = (energies.squeeze(2) + focus.padding).softmax(dim=1)
        focus.cumulative = focus.cumulative + focus.weights
        focus.context = times_memory(focus.weights[:, None]).squeeze(1)


def attention_durations(attention: Tensor, symbol_types: Tensor, frames: Tensor) -> Tensor:
    """Along the best monotonic path through (batch, frames, symbols)."""
    return search_durations((attention.float() + 1e-4).log(), symbol_types, frames)


def alignment_score(attention: Tensor, durations: Tensor, symbol_types: Tensor) -> Tensor:
    """The attention within one sound of what `durations` says is being spoken, from 0 to 1.

    It is averaged over each sound's frames, and then over the sounds. Sharpness alone would not
    do: attention can draw a clean diagonal at a fixed pace, whatever is being said.
    """
    sounds, owners = symbol_types == SOUND, owners_of(durations, attention.shape[1])
    ordinals = sounds.cumsum(dim=1)
    nearby = (ordinals[:, None] - ordinals.gather(1, owners)[..., None]).abs() <= 1
    real = length_mask(durations.sum(dim=1), owners.shape[1])
    on_path = (attention.float() * nearby).sum(dim=2) * real
    by_symbol = on_path.new_zeros(symbol_types.shape).scatter_add(1, owners, on_path)
    return (by_symbol / durations.clamp(min=1) * sounds).sum(dim=1) / sounds.sum(dim=1)
