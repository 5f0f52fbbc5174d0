"""An exponential moving average (EMA) of a network's weights."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import nn

from lt_tts.artifacts.weights import refresh_spectral_norm
from lt_tts.engine.module_state import find_batch_norms, preserve_modes
from lt_tts.errors import UserError


class WeightAverage:
    """Keeps an exponential moving average of a network's parameters in `self.ema`.

    Buffers are not averaged. `refresh` recomputes them for the averaged parameters.

    Args:
        network: The network that is being trained.
        decay: The fraction of the average that is kept in each update.
        num_batches: The number of recent batches on which batch norm statistics are recomputed.
    """

    def __init__(self, network: nn.Module, decay: float, num_batches: int) -> None:
        self.network = network
        self.ema = copy.deepcopy(network).requires_grad_(False)
        self.decay = decay
        #: Whether `update` has been called, in this run or before a resume.
        self.started = False
        self._buffers_are_stale = False
        self._recent_batches: deque[Any] = deque(
            maxlen=num_batches if find_batch_norms(network) else 0
        )

    def check_same_parameters(self, network: nn.Module) -> None:
        """Check that `network` still has the parameters from which the average was copied."""
        current_ids = [id(parameter) for parameter in network.parameters()]
        tracked_ids = [id(parameter) for parameter in self.network.parameters()]
        if current_ids != tracked_ids or len(current_ids) != len(list(self.ema.parameters())):
            raise UserError(
                "The network was replaced or given new layers after its average was made. With "
                "average_decay, finish building it before calling super().__init__()."
            )

    def resume(self, started: bool) -> None:
        """Record that `ema`, including its buffers, has been loaded from a checkpoint."""
        self.started = started
        self._buffers_are_stale = False
        self._recent_batches.clear()

    @torch.no_grad()
    def update(self, batches: Iterable[Any], max_decay: float = 1.0) -> None:
        """Move the average toward the network's parameters. The first call copies them.

        Args:
            batches: The batches of the step, which are kept for `refresh`.
            max_decay: An upper limit on the decay in this update.
        """
        if self.started:
            averaged = list(self.ema.parameters())
            current = list(self.network.parameters())
            weight = 1 - min(self.decay, max_decay)
            torch._foreach_lerp_(averaged, current, weight)  # type: ignore[arg-type]
        else:
            self.ema.load_state_dict(self.network.state_dict())
        self._recent_batches.extend(batches)
        self.started = True
        self._buffers_are_stale = True

    @torch.no_grad()
    def refresh(self, forward: Callable[[Any], object]) -> None:
        """Copy the network's buffers, then recompute the average's spectral and batch norms.

        Args:
            forward: A function that runs the network on a batch.
        """
        if not self.started:
            self.ema.load_state_dict(self.network.state_dict())
        if not self._buffers_are_stale:
            return
        self._buffers_are_stale = False
        for averaged, current in zip(self.ema.buffers(), self.network.buffers(), strict=True):
            averaged.copy_(current)
        refresh_spectral_norm(self.ema)
        self._recompute_batch_norms(forward)

    @contextmanager
    def swap_weights(self) -> Iterator[None]:
        """Give the network the averaged weights inside this context.

        The tensors are swapped, and not the modules, so this also works for a task that holds
        references to parts of the network.
        """
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        ema_tensors = chain(self.ema.parameters(), self.ema.buffers())
        network_tensors = chain(self.network.parameters(), self.network.buffers())
        with torch.inference_mode(False):
            for averaged, current in zip(ema_tensors, network_tensors, strict=True):
                averaged.data, current.data = current.data, averaged.data

    def _recompute_batch_norms(self, forward: Callable[[Any], object]) -> None:
        """Compute the statistics of the trainable batch norms on the recent batches."""
        norms = []
        for norm in find_batch_norms(self.network):
            if all(parameter.requires_grad for parameter in norm.parameters()):
                norms.append(norm)
        if not norms:
            return

        momenta = [norm.momentum for norm in norms]
        with self.swap_weights(), preserve_modes(self.network):
            self.network.eval()
            for norm in norms:
                norm.reset_running_stats()
                norm.train()
            for num_batches, batch in enumerate(self._recent_batches, start=1):
                for norm in norms:
                    norm.momentum = 1 / num_batches  # This gives every batch the same weight.
                forward(batch)
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
