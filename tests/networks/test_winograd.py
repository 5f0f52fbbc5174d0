"""Tests of the Winograd convolution against torch's own convolutions."""

from functools import partial
from unittest.mock import patch

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn import functional

from lt_tts.nn.cpu import cpu_kernels
from lt_tts.nn.cpu.winograd import convolution, tiling
from lt_tts.nn.cpu.winograd.convolution import Convolution
from lt_tts.nn.cpu.winograd.transforms import TILE_SIZES


@pytest.fixture(autouse=True, scope="module")
def _kernels_on():
    with cpu_kernels(True):
        yield


def convolve_with_torch(layer, x, weight, bias):
    x = x.mT if layer.slope is None else functional.leaky_relu(x.mT, layer.slope)
    options = {
        "stride": layer.stride,
        "padding": layer.padding,
        "dilation": layer.dilation,
        "groups": layer.groups,
    }
    if layer.output_padding is None:
        return functional.conv1d(x, weight, bias, **options).mT
    options["output_padding"] = layer.output_padding
    return functional.conv_transpose1d(x, weight, bias, **options).mT


def compute_output_and_gradients(function, tensors):
    output = function(*tensors)
    inputs = [tensor for tensor in tensors if tensor.requires_grad]
    return [output, *torch.autograd.grad(output.sin().sum(), inputs)]


def force_winograd(**patches):
    """Make the direct method look expensive, and bypass the cache of plans."""
    uncached = convolution._make_plan.__wrapped__
    return patch.multiple(convolution, _make_plan=uncached, _COST_PER_DIRECT_WEIGHT=1e12, **patches)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_matches_torch_for_any_shape_and_block_size(data):
    def draw(minimum, maximum):
        return data.draw(st.integers(minimum, maximum))

    step = draw(1, 5)
    groups = draw(1, 3)
    inputs = draw(1, 3)
    outputs = draw(1, 3)
    stride, dilation = (step, 1) if draw(0, 1) else (1, step)
    kernel_size = draw(stride + 1, 21)
    is_transposed = draw(0, 1)
    length = draw(1, 90)
    tile_size = TILE_SIZES[draw(0, len(TILE_SIZES) - 1)]
    padding = draw(0, dilation * kernel_size)
    overhang = dilation * (kernel_size - 1) - 2 * padding
    assume((length - 1) * stride + overhang >= 0 if is_transposed else length > overhang)
    assume(-(-kernel_size // stride) < tile_size)
    output_padding = draw(0, stride - 1) if is_transposed else None
    slope = 0.2 if draw(0, 1) else None
    layer = Convolution(stride, padding, dilation, groups, output_padding, slope)

    x = torch.randn(draw(1, 5), groups * inputs, length).double().mT
    if draw(0, 1):
        x = x.contiguous()
    channels = (groups * inputs, outputs) if is_transposed else (groups * outputs, inputs)
    weight = torch.randn(*channels, kernel_size).double()
    bias = torch.randn(groups * outputs).double()
    tensors = [x, weight, bias]
    frozen_index = draw(0, 3)
    for index, tensor in enumerate(tensors):
        tensor.requires_grad_(index != frozen_index)

    with (
        force_winograd(TILE_SIZES=[tile_size]),
        patch.object(tiling, "_BLOCK_FLOATS", 4 ** draw(1, 8)),
    ):
        assert layer.prefers_winograd(x, weight)
        actual = compute_output_and_gradients(layer, tensors)
    expected = compute_output_and_gradients(partial(convolve_with_torch, layer), tensors)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("kernel_size", "stride"), [(3, 1), (5, 1), (5, 3), (7, 1), (11, 1), (41, 2)]
)
def test_float32_loses_less_than_one_digit(kernel_size, stride):
    layer = Convolution(stride, kernel_size // 2)
    tensors = [torch.randn(2, 700, 128), torch.randn(128, 128, kernel_size) / 40, torch.randn(128)]
    for tensor in tensors:
        tensor.requires_grad_()
    with force_winograd():
        results = compute_output_and_gradients(layer, tensors)
    doubles = [tensor.double() for tensor in tensors]
    references = compute_output_and_gradients(partial(convolve_with_torch, layer), doubles)
    for actual, expected in zip(results, references, strict=True):
        assert (actual - expected).norm() < 5e-6 * expected.norm()


def test_gradient_penalty_has_the_correct_gradient():
    layer = Convolution(padding=5, slope=0.1)
    x = torch.randn(2, 500, 128).double().requires_grad_()
    weight = (torch.randn(128, 128, 11).double() / 40).requires_grad_()
    assert layer.prefers_winograd(x, weight)

    def differentiate_penalty(function):
        loss = function(x, weight, None).sin().sum()
        [gradient] = torch.autograd.grad(loss, x, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), [x, weight])

    expected = differentiate_penalty(partial(convolve_with_torch, layer))
    torch.testing.assert_close(differentiate_penalty(layer), expected)
