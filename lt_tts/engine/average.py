"""An exponential moving average of a network's weights."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import nn

from lt_tts.artifacts.weights import refresh_spectral_norm
from lt_tts.engine.module_state import batch_norms, modes_kept
from lt_tts.errors import UserError


class WeightAverage:
    def __init__(self, network: nn.Module, decay: float, batches_kept: int) -> None:
        self.network = network
        self.ema = copy.deepcopy(network).requires_grad_(False)
        self.decay = decay
        self.started = False
        self._stale = False
        self._recent: deque[Any] = deque(maxlen=batches_kept if batch_norms(network) else 0)

    def require_same_parameters(self, network: nn.Module) -> None:
        """The average was copied from the network that the module's constructor was given."""
        own, live = list(self.ema.parameters()), list(network.parameters())
        if len(own) != len(live) or list(map(id, live)) != list(map(id, self.network.parameters())):
            raise UserError(
                "The network was replaced or given new layers after its average was made. With "
                "average_decay, finish building it before calling super().__init__()."
            )

    def resume(self, started: bool) -> None:
        """The ema has just been loaded from a checkpoint, its statistics included."""
        self.started, self._stale = started, False
        self._recent.clear()

    @torch.no_grad()
    def update(self, batches: Iterable[Any], most_decay: float = 1.0) -> None:
        if self.started:
            averaged, live = list(self.ema.parameters()), list(self.network.parameters())
            share = 1 - min(self.decay, most_decay)
            torch._foreach_lerp_(averaged, live, share)  # type: ignore[arg-type]
        else:
            self.ema.load_state_dict(self.network.state_dict())
        self._recent.extend(batches)
        self.started = self._stale = True

    @torch.no_grad()
    def refresh(self, forward: Callable[[Any], object]) -> None:
        """Make the ema usable: copy the buffers, then measure its own spectral and batch norms."""
        if not self.started:
            self.ema.load_state_dict(self.network.state_dict())
        if not self._stale:
            return
        self._stale = False
        for own, live in zip(self.ema.buffers(), self.network.buffers(), strict=True):
            own.copy_(live)
        refresh_spectral_norm(self.ema)
        norms = [
            norm
            for norm in batch_norms(self.network)
            if all(parameter.requires_grad for parameter in norm.parameters())
        ]
        if not norms:
            return
        momenta = [norm.momentum for norm in norms]
        with self.applied(), modes_kept(self.network):
            self.network.eval()
            for norm in norms:
                norm.reset_running_stats()
                norm.train()
            for seen, batch in enumerate(self._recent, start=1):
                for norm in norms:
                    norm.momentum = 1 / seen
                forward(batch)
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Lend the average to the network itself, whichever of its parts a task refers to."""
        self._exchange()
        try:
            yield
        finally:
            self._exchange()

    def _exchange(self) -> None:
        own = chain(self.ema.parameters(), self.ema.buffers())
        live = chain(self.network.parameters(), self.network.buffers())
        with torch.inference_mode(False):
            for one, other in zip(own, live, strict=True):
                one.data, other.data = other.data, one.data
