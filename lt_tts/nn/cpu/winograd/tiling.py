"""Winograd convolution of a (batch, time, channels) signal, in blocks that fit the CPU's cache.

Strides, dilations, padding and the batch are all handled by how the signal is copied into a buffer
of rows. Within that buffer, the convolution always has a stride and a dilation of 1.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lt_tts.nn.cpu.winograd.transforms import Transforms

# The size of a block's largest buffer. Smaller blocks spend more time on dispatching operations.
_BLOCK_FLOATS = 2**21


@dataclass(frozen=True)
class RowLayout:
    """How a signal is cut into rows of `stride * dilation` samples. One of the two must be 1.

    With a stride, the samples of a row become channels. With a dilation, they go to separate
    sequences. Either way, the kernel then moves one row at a time.

    Args:
        length: The number of samples in the signal.
        offset: How many samples before the signal's start row 0 begins.
        stride: The convolution's stride.
        dilation: The convolution's dilation.
    """

    length: int
    offset: int
    stride: int
    dilation: int

    @property
    def row_size(self) -> int:
        """The number of samples in a row."""
        return self.stride * self.dilation

    @property
    def rows(self) -> int:
        """The number of rows up to the end of the signal."""
        return math.ceil((self.offset + self.length) / self.row_size)

    def start_at(self, row: int) -> "RowLayout":
        """Return the layout whose row 0 is `row` of this one."""
        return replace(self, offset=self.offset - row * self.row_size)


def transpose_layouts(
    source: RowLayout, target: RowLayout, taps: int
) -> tuple[RowLayout, RowLayout]:
    """Return the source and target layouts of the transposed convolution, with reversed taps."""
    padding_rows = source.offset // source.row_size
    return target.start_at(padding_rows + 1 - taps), source.start_at(padding_rows)


@dataclass(frozen=True)
class TiledConvolution:
    """A convolution whose kernel has been transformed.

    Args:
        weight: The transformed weight, of shape (points, groups, outputs, inputs), where the
            outputs and inputs are those of the convolution before any transposition.
        is_transposed: Whether to compute the transposed convolution.
        transforms: The matrices for the chosen tile size.
        source: The layout of the input.
        target: The layout of the output.
    """

    weight: Tensor
    is_transposed: bool
    transforms: Transforms
    source: RowLayout
    target: RowLayout

    @property
    def kernel(self) -> Tensor:
        """The weight as it is applied, of shape (points, groups, inputs, outputs)."""
        return self.weight if self.is_transposed else self.weight.mT

    def forward(self, x: Tensor, bias: Tensor | None, slope: float | None) -> Tensor:
        """Convolve `x` (batch, time, channels), after a leaky ReLU if `slope` is given."""
        output = self._new_output(x)
        for block, examples in self._split_into_blocks(x):
            block.multiply(block.transform_inputs(x[examples], slope))
            for result, destination in block.outputs.align(block.rows, output[examples]):
                if bias is None:
                    destination.copy_(result)
                else:
                    torch.add(result, bias.view(destination.shape[3:]), out=destination)
        return output

    def backward(
        self,
        grad_output: Tensor,
        x: Tensor,
        slope: float | None,
        needs_input_grad: bool,
        needs_weight_grad: bool,
    ) -> tuple[Tensor | None, Tensor | None]:
        """Return the gradients of `x` and of the transformed weight.

        This object must be the transpose of the convolution that was applied to `x`.
        """
        grad_input = self._new_output(grad_output) if needs_input_grad else None
        grad_weight = None
        for block, examples in self._split_into_blocks(grad_output):
            gradient_tiles = block.transform_inputs(grad_output[examples], None)
            if needs_weight_grad:
                input_tiles = block.transform_outputs(x[examples], slope)
                if self.is_transposed:
                    left, right = gradient_tiles.mT, input_tiles
                else:
                    left, right = input_tiles.mT, gradient_tiles
                if grad_weight is None:
                    grad_weight = torch.bmm(left, right)
                else:
                    grad_weight.baddbmm_(left, right)
            if grad_input is not None:
                block.multiply(gradient_tiles)
                views = block.outputs.align(block.rows, grad_input[examples], x[examples])
                for result, destination, inputs in views:
                    if slope is None:
                        destination.copy_(result)
                    else:
                        torch.ops.aten.leaky_relu_backward.grad_input(
                            result, inputs, slope, self_is_result=False, grad_input=destination
                        )
        if grad_weight is not None:
            grad_weight = grad_weight.view(self.weight.shape)
        return grad_input, grad_weight

    def _new_output(self, x: Tensor) -> Tensor:
        _, groups, _, outputs = self.kernel.shape
        return x.new_empty(len(x), self.target.length, groups * outputs // self.target.stride)

    def _split_into_blocks(self, x: Tensor) -> Iterator[tuple["_Block", slice]]:
        """Yield blocks and their examples: several short examples, or a part of a long one."""
        points, groups, inputs, outputs = self.kernel.shape
        floats_per_tile = points * groups * max(inputs, outputs)
        floats_per_row = floats_per_tile * self.source.dilation / self.transforms.hop
        # A large kernel needs a large block to be worth reading from memory.
        block_floats = max(_BLOCK_FLOATS, 2 * self.kernel.numel())
        max_rows = int(block_floats / floats_per_row) + 1
        rows_per_block = _split_evenly(self.target.rows, max_rows)
        examples_per_block = _split_evenly(len(x), max(1, max_rows // rows_per_block))
        for first_row in range(0, self.target.rows, rows_per_block):
            rows = min(rows_per_block, self.target.rows - first_row)
            block = _Block(self, first_row, rows, examples_per_block)
            for first_example in range(0, len(x), examples_per_block):
                remaining = len(x) - first_example
                if remaining < examples_per_block:
                    block = _Block(self, first_row, rows, remaining)
                yield block, slice(first_example, first_example + examples_per_block)


class _RowBuffer:
    """A (rows, groups, channels) buffer that holds sequences of `rows` rows, end to end."""

    def __init__(self, data: Tensor, layout: RowLayout, examples: int, rows: int) -> None:
        self.data = data
        self._layout = layout
        groups = data.shape[1]
        used = data[: examples * layout.dilation * rows]
        used = used.view(examples, layout.dilation, rows, groups, layout.stride, -1)
        # The shape is (examples, rows, row_size, groups, channels), in the signal's own order.
        self._samples = used.permute(0, 2, 1, 4, 3, 5).squeeze(2 if layout.dilation == 1 else 3)

    def align(self, rows: int, *signals: Tensor) -> Iterator[list[Tensor]]:
        """Yield views of the same samples in this buffer and in each of `signals`.

        The signals have shape (examples, time, channels). The views cover each sequence's first
        `rows` rows. A row that the signal fills only partly gets a view of its own.
        """
        offset = self._layout.offset
        row_size = self._layout.row_size
        position = max(offset, 0)
        end = min(rows * row_size, offset + self._layout.length)
        while position < end:
            row, phase = divmod(position, row_size)
            width = min(row_size - phase, end - position)
            count = (end - position) // row_size if width == row_size else 1
            samples = self._samples[:, row : row + count, phase : phase + width]
            views = [samples]
            for signal in signals:
                views.append(signal.narrow(1, position - offset, count * width).view(samples.shape))
            yield views
            position += count * width

    def fill(self, rows: int, x: Tensor, slope: float | None) -> None:
        """Copy `x` into each sequence's first `rows` rows, through a leaky ReLU if given."""
        for destination, samples in self.align(rows, x):
            if slope is None:
                destination.copy_(samples)
            else:
                torch.ops.aten.leaky_relu.out(samples, slope, out=destination)


class _Block:
    """The buffers for `rows` output rows of some examples. Unwritten inputs act as zero padding."""

    def __init__(
        self, convolution: TiledConvolution, first_row: int, rows: int, examples: int
    ) -> None:
        self.rows = rows
        self._examples = examples
        self._kernel = convolution.kernel
        self._transforms = convolution.transforms
        self._target = convolution.target.start_at(first_row)
        source = convolution.source.start_at(first_row)
        _, groups, inputs, outputs = self._kernel.shape
        hop = self._transforms.hop
        overlap = self._transforms.tile_size - hop
        # The zeros after one sequence can also serve as the zeros before the next.
        leading_zeros = source.offset // source.row_size
        trailing_zeros = rows + overlap - source.rows
        shared_zeros = max(0, min(overlap, leading_zeros, trailing_zeros))
        self._sequence_rows = rows + overlap - shared_zeros
        self._tiles = math.ceil(examples * source.dilation * self._sequence_rows / hop)

        padded = self._kernel.new_zeros(self._tiles * hop + overlap, groups, inputs)
        self._inputs = _RowBuffer(padded, source, examples, self._sequence_rows)
        self._results = self._kernel.new_empty(groups, self._tiles * hop, outputs)
        self.outputs = self._wrap_as_outputs(self._results.transpose(0, 1))
        self._saved_inputs: _RowBuffer | None = None

    def transform_inputs(self, x: Tensor, slope: float | None) -> Tensor:
        """Apply the input transform to each tile, giving (points * groups, tiles, inputs)."""
        self._inputs.fill(self._sequence_rows, x, slope)
        return self._transform(self._transforms.inputs, self._inputs.data)

    def transform_outputs(self, x: Tensor, slope: float | None) -> Tensor:
        """Apply the output transform to a signal shaped like the output, for a weight gradient."""
        if self._saved_inputs is None:
            self._saved_inputs = self._wrap_as_outputs(x.new_zeros(self.outputs.data.shape))
        self._saved_inputs.fill(self.rows, x, slope)
        return self._transform(self._transforms.outputs, self._saved_inputs.data)

    def multiply(self, tiles: Tensor) -> None:
        """Multiply transformed tiles by the kernel, and interpolate the result into `outputs`."""
        points, _, _, outputs = self._kernel.shape
        products = torch.bmm(tiles, self._kernel.flatten(0, 1)).view(points, -1, outputs)
        results = self._results.view(-1, self._transforms.hop, outputs)
        matrix = self._transforms.outputs.T.expand(len(results), -1, -1)
        torch.bmm(matrix, products.transpose(0, 1), out=results)

    def _wrap_as_outputs(self, data: Tensor) -> _RowBuffer:
        return _RowBuffer(data, self._target, self._examples, self._sequence_rows)

    def _transform(self, matrix: Tensor, data: Tensor) -> Tensor:
        tiles = data.flatten(1).unfold(0, matrix.shape[1], self._transforms.hop).mT
        values = torch.bmm(matrix.expand(self._tiles, -1, -1), tiles)
        return values.view(self._tiles, -1, data.shape[2]).transpose(0, 1)


def _split_evenly(total: int, maximum: int) -> int:
    """Return the size of the fewest equal parts of at most `maximum` that cover `total`."""
    parts = math.ceil(total / maximum)
    return math.ceil(total / parts)
