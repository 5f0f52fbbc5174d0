"""Sliding a kernel along (batch, time, channels), a block that fits the cache at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lt_tts.nn.cpu.winograd.rows import Layout, Rows
from lt_tts.nn.cpu.winograd.transforms import Transforms

_BLOCK_FLOATS = 2**19


@dataclass(frozen=True)
class Sliding:
    """`weight` is a plain convolution's, evaluated: (points, groups, its outputs, its inputs)."""

    weight: Tensor
    is_transposed: bool
    matrices: Transforms
    source: Layout
    target: Layout

    @property
    def kernel(self) -> Tensor:
        """(points, groups, inputs, outputs)."""
        return self.weight if self.is_transposed else self.weight.mT

    def forward(self, x: Tensor, bias: Tensor | None, slope: float | None) -> Tensor:
        """`slope` is that of a leaky ReLU on `x`."""
        result = self._new_result(x)
        for block, chosen in self._blocks(x):
            block.multiply(block.evaluated(x[chosen], slope))
            for made, place in block.outputs.beside(block.count, result[chosen]):
                if bias is None:
                    place.copy_(made)
                else:
                    torch.add(made, bias.view(place.shape[3:]), out=place)
        return result

    def backward(
        self, gradient: Tensor, x: Tensor, slope: float | None, wants_x: bool, wants_weight: bool
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradients of `x` and of `weight`, where this is the transpose of what took `x`."""
        of_x, of_weight = self._new_result(gradient) if wants_x else None, None
        for block, chosen in self._blocks(gradient):
            values = block.evaluated(gradient[chosen], None)
            if wants_weight:
                one, other = values, block.evaluated_as_outputs(x[chosen], slope)
                pair = (one.mT, other) if self.is_transposed else (other.mT, one)
                of_weight = torch.bmm(*pair) if of_weight is None else of_weight.baddbmm_(*pair)
            if of_x is not None:
                block.multiply(values)
                for made, place, given in block.outputs.beside(
                    block.count, of_x[chosen], x[chosen]
                ):
                    if slope is None:
                        place.copy_(made)
                    else:
                        through = torch.ops.aten.leaky_relu_backward.grad_input
                        through(made, given, slope, False, grad_input=place)
        return of_x, None if of_weight is None else of_weight.view(self.weight.shape)

    def _new_result(self, x: Tensor) -> Tensor:
        _, groups, _, outputs = self.kernel.shape
        return x.new_empty(len(x), self.target.length, groups * outputs // self.target.stride)

    def _blocks(self, x: Tensor) -> Iterator[tuple["_Block", slice]]:
        """Several short examples, or a stretch of a long one. A large kernel needs a large block,
        to be worth reading from memory."""
        points, groups, *widths = self.kernel.shape
        per_row = points * groups * max(widths) * self.source.dilation / self.matrices.hop
        most = int(max(_BLOCK_FLOATS, 2 * self.kernel.numel()) / per_row) + 1
        span = _even_share(self.target.rows, most)
        size = _even_share(len(x), max(1, most // span))
        for row in range(0, self.target.rows, span):
            count = min(span, self.target.rows - row)
            block = _Block(self, row, count, size)
            for first in range(0, len(x), size):
                if len(x) - first < size:
                    block = _Block(self, row, count, len(x) - first)
                yield block, slice(first, first + size)


class _Block:
    """The buffers for `count` rows of some examples. What stays unwritten in them is padding."""

    def __init__(self, sliding: Sliding, row: int, count: int, examples: int) -> None:
        self._kernel, self._matrices, self.count = sliding.kernel, sliding.matrices, count
        source, target = sliding.source.from_row(row), sliding.target.from_row(row)
        _, groups, inputs, outputs = self._kernel.shape
        hop, halo = self._matrices.hop, self._matrices.tile - self._matrices.hop
        # The zeros after one sequence can serve as those before the next.
        shared = max(0, min(halo, source.lead // source.step, count + halo - source.rows))
        self._rows = count + halo - shared
        self._tiles = -(-examples * source.dilation * self._rows // hop)
        padded = self._kernel.new_zeros(self._tiles * hop + halo, groups, inputs)
        self._made = self._kernel.new_empty(groups, self._tiles * hop, outputs)
        self._inputs = Rows(padded, source, examples, self._rows)
        self.outputs = Rows(self._made.transpose(0, 1), target, examples, self._rows)
        self._placing = target, examples, self._rows
        self._partners: Rows | None = None

    def evaluated(self, x: Tensor, slope: float | None) -> Tensor:
        """Each tile at each point: (points * groups, tiles, inputs)."""
        _fill(self._inputs, self._rows, x, slope)
        return self._evaluate(self._matrices.inputs, self._inputs.buffer)

    def evaluated_as_outputs(self, x: Tensor, slope: float | None) -> Tensor:
        if self._partners is None:
            self._partners = Rows(x.new_zeros(self.outputs.buffer.shape), *self._placing)
        _fill(self._partners, self.count, x, slope)
        return self._evaluate(self._matrices.outputs, self._partners.buffer)

    def multiply(self, values: Tensor) -> None:
        """Leaves the result in `outputs`."""
        points, _, _, outputs = self._kernel.shape
        products = torch.bmm(values, self._kernel.flatten(0, 1)).view(points, -1, outputs)
        made = self._made.view(-1, self._matrices.hop, outputs)
        matrix = self._matrices.outputs.T.expand(len(made), -1, -1)
        torch.bmm(matrix, products.transpose(0, 1), out=made)

    def _evaluate(self, matrix: Tensor, buffer: Tensor) -> Tensor:
        tiles = buffer.flatten(1).unfold(0, matrix.shape[1], self._matrices.hop).mT
        values = torch.bmm(matrix.expand(self._tiles, -1, -1), tiles)
        return values.view(self._tiles, -1, buffer.shape[2]).transpose(0, 1)


def _fill(rows: Rows, count: int, x: Tensor, slope: float | None) -> None:
    for place, given in rows.beside(count, x):
        if slope is None:
            place.copy_(given)
        else:
            torch.ops.aten.leaky_relu.out(given, slope, out=place)


def _even_share(total: int, most: int) -> int:
    return -(-total // -(-total // most))
