"""Strides, dilations, padding and the batch, as ways to arrange a signal in rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """A signal in rows of `stride * dilation` samples, of which one factor is 1.

    A stride's samples become channels, and a dilation's become sequences of their own, so that the
    kernel slides a row at a time. Row 0 begins `lead` samples before the signal.
    """

    length: int
    lead: int
    stride: int
    dilation: int

    @property
    def step(self) -> int:
        return self.stride * self.dilation

    @property
    def rows(self) -> int:
        return -(-(self.lead + self.length) // self.step)

    def from_row(self, row: int) -> "Layout":
        return replace(self, lead=self.lead - row * self.step)


def transposed(source: Layout, target: Layout, taps: int) -> tuple[Layout, Layout]:
    """The source and the target of the transposed convolution, whose taps are reversed."""
    unused = source.lead // source.step
    return target.from_row(unused + 1 - taps), source.from_row(unused)


class Rows:
    """A buffer of (rows, groups, channels), in which sequences of `rows` rows lie end to end."""

    def __init__(self, buffer: Tensor, layout: Layout, examples: int, rows: int) -> None:
        self.buffer, self._layout = buffer, layout
        shape = examples, layout.dilation, rows, buffer.shape[1], layout.stride, -1
        used = buffer[: examples * layout.dilation * rows].view(shape)
        self._samples = used.permute(0, 2, 1, 4, 3, 5).squeeze(2 if layout.dilation == 1 else 3)

    def beside(self, rows: int, *signals: Tensor) -> Iterator[list[Tensor]]:
        """Views of the samples in each sequence's first `rows`, here and in each of `signals`.

        Those are (examples, time, channels). A row that the signal only partly fills comes apart.
        """
        lead, step = self._layout.lead, self._layout.step
        at, end = max(lead, 0), min(rows * step, lead + self._layout.length)
        while at < end:
            row, phase = divmod(at, step)
            width = min(step - phase, end - at)
            count = (end - at) // step if width == step else 1
            own = self._samples[:, row : row + count, phase : phase + width]
            yield [own, *(s.narrow(1, at - lead, count * width).view(own.shape) for s in signals)]
            at += count * width
