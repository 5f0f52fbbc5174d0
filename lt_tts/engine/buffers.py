"""Undoing what a forward pass did to running statistics."""

import torch
from torch import nn


class BufferSnapshot:
    """A pass that is redone, skipped or only counted must leave no trace, least of all a NaN."""

    def __init__(self, root: nn.Module) -> None:
        self._saved = [
            (module, name, buffer.clone())
            for module in root.modules()
            for name, buffer in module._buffers.items()
            if buffer is not None and name not in module._non_persistent_buffers_set
        ]

    def has_changed(self) -> bool:
        return not all(torch.equal(getattr(m, name), saved) for m, name, saved in self._saved)

    def restore(self) -> None:
        for module, name, saved in self._saved:
            buffer = getattr(module, name)
            if buffer.shape == saved.shape:
                buffer.data.copy_(saved)  # through .data, since a live graph may hold the buffer
