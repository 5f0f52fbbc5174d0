"""The location-sensitive attention of Tacotron 2, and a metric of how well it is aligned."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.errors import require_odd
from lt_tts.nn.aligner import durations_to_indices, search_durations
from lt_tts.nn.cpu.stepwise import MatmulStep
from lt_tts.nn.frames import length_mask
from lt_tts.text.symbols import SOUND

#: The lowest acceptable mean of `alignment_score`. Attention that follows real speech averages 0.9.
#: Attention that only advances at a constant rate, and so babbles, reaches up to 0.7.
MIN_MEAN_SCORE = 0.8
#: The lowest acceptable score of a single utterance, since those scatter around the mean.
MIN_UTTERANCE_SCORE = 0.65


@dataclass
class AttentionState:
    """The precomputed inputs of attention over a batch of texts, and its state between steps.

    Args:
        memory: The encoder's outputs, of shape (batch, symbols, memory_width).
        keys: The projected memory, of shape (batch, symbols, width).
        padding_bias: 0 at symbols and minus infinity in the padding, of shape (batch, symbols).
        location_weight: The location filters and their projection as one (width, 2 * kernel) map.
        weights: The attention weights of the last step, of shape (batch, symbols).
        cumulative_weights: The sum of the weights of all steps so far, of the same shape.
        context: The context vector of the last step, of shape (batch, memory_width).
    """

    memory: Tensor
    keys: Tensor
    padding_bias: Tensor
    location_weight: Tensor
    weights: Tensor
    cumulative_weights: Tensor
    context: Tensor


class LocationSensitiveAttention(nn.Module):
    """Additive attention that also sees its previous and cumulative weights.

    Args:
        query_width: The size of a query.
        memory_width: The size of an encoder output.
        width: The size of the space in which queries, keys and location features are added.
        filters: The number of location filters.
        kernel: The length of a location filter, in symbols. It must be odd.
    """

    def __init__(
        self, query_width: int, memory_width: int, width: int, filters: int, kernel: int
    ) -> None:
        super().__init__()
        require_odd("location_kernel", kernel)
        self.query = nn.Linear(query_width, width, bias=False)
        self.keys = nn.Linear(memory_width, width)
        self.filters = nn.Linear(2 * kernel, filters, bias=False)
        self.location = nn.Linear(filters, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)
        nn.init.xavier_uniform_(self.energy.weight, gain=2)
        self.kernel = kernel

    def initial_state(self, memory: Tensor, mask: Tensor) -> AttentionState:
        """Return a state that attends to the first symbol.

        Args:
            memory: The encoder's outputs, of shape (batch, symbols, memory_width).
            mask: The symbols that are not padding, of shape (batch, symbols).
        """
        weights = torch.zeros_like(mask, dtype=self.energy.weight.dtype)
        padding_bias = weights.masked_fill(~mask, -torch.inf)
        weights[:, 0] = 1
        location_weight = self.location.weight @ self.filters.weight
        return AttentionState(
            memory=memory,
            keys=self.keys(memory),
            padding_bias=padding_bias,
            location_weight=location_weight,
            weights=weights,
            cumulative_weights=weights,
            context=memory[:, 0],
        )

    def forward(self, query: Tensor, state: AttentionState, times_memory: MatmulStep) -> None:
        """Attend for one decoder step, and store the weights and the context in `state`.

        Args:
            query: The decoder's query, of shape (batch, query_width).
            state: The state after the previous step.
            times_memory: Multiplies weights of shape (batch, 1, symbols) by `state.memory`.
        """
        history = torch.stack([state.weights, state.cumulative_weights], dim=-1)
        padded = functional.pad(history, (0, 0, self.kernel // 2, self.kernel // 2))
        windows = padded.unfold(1, self.kernel, 1).flatten(2)
        location = functional.linear(windows, state.location_weight)
        energies = self.energy(torch.tanh(location + state.keys + self.query(query)[:, None]))
        state.weights = (energies.squeeze(2) + state.padding_bias).softmax(dim=1)
        state.cumulative_weights = state.cumulative_weights + state.weights
        state.context = times_memory(state.weights[:, None]).squeeze(1)


def attention_to_durations(attention: Tensor, symbol_types: Tensor, frames: Tensor) -> Tensor:
    """Return the durations along the most likely monotonic path through `attention`.

    Args:
        attention: Weights of shape (batch, frames, symbols).
        symbol_types: The type of each symbol, of shape (batch, symbols).
        frames: The length of each utterance, of shape (batch,).
    """
    return search_durations((attention.float() + 1e-4).log(), symbol_types, frames)


def alignment_score(attention: Tensor, durations: Tensor, symbol_types: Tensor) -> Tensor:
    """Measure how closely attention follows a reference alignment, from 0 to 1.

    A frame's score is the attention weight within one sound of the symbol that is being spoken. It
    is averaged over each sound's frames, and then over the sounds. Measuring sharpness would not be
    enough, because attention can trace a clean diagonal at a fixed rate whatever is being said.

    Args:
        attention: Weights of shape (batch, frames, symbols).
        durations: The reference durations, of shape (batch, symbols).
        symbol_types: The type of each symbol, of shape (batch, symbols).

    Returns:
        Scores of shape (batch,).
    """
    n_frames = attention.shape[1]
    is_sound = symbol_types == SOUND
    path = durations_to_indices(durations, n_frames)
    sound_numbers = is_sound.cumsum(dim=1)
    is_near_path = (sound_numbers[:, None] - sound_numbers.gather(1, path)[..., None]).abs() <= 1

    frame_mask = length_mask(durations.sum(dim=1), n_frames)
    frame_scores = (attention.float() * is_near_path).sum(dim=2) * frame_mask
    symbol_totals = frame_scores.new_zeros(symbol_types.shape).scatter_add(1, path, frame_scores)
    symbol_scores = symbol_totals / durations.clamp(min=1)
    return (symbol_scores * is_sound).sum(dim=1) / is_sound.sum(dim=1)
