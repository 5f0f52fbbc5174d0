"""Minimal filtering against torch's own convolutions."""

from unittest.mock import patch

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn import functional

from lt_tts.nn.cpu.winograd import convolution, sliding
from lt_tts.nn.cpu.winograd.convolution import Convolution
from lt_tts.nn.cpu.winograd.transforms import TILES


def plain(layer, x, weight, bias):
    x = x.mT if layer.slope is None else functional.leaky_relu(x.mT, layer.slope)
    sizes = layer.stride, layer.padding
    if layer.output_padding is None:
        return torch.conv1d(x, weight, bias, *sizes, layer.dilation, layer.groups).mT
    rest = layer.output_padding, layer.groups, layer.dilation
    return torch.conv_transpose1d(x, weight, bias, *sizes, *rest).mT


def with_gradients(function, tensors):
    result = function(*tensors)
    wanted = [each for each in tensors if each.requires_grad]
    return [result, *torch.autograd.grad(result.sin().sum(), wanted)]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_any_sizes_in_any_blocks(data):
    def draw(least, most):
        return data.draw(st.integers(least, most))

    step, groups, inputs, outputs = draw(1, 5), draw(1, 3), draw(1, 3), draw(1, 3)
    stride, dilation = (step, 1) if draw(0, 1) else (1, step)
    kernel, is_transposed, length = draw(stride + 1, 21), draw(0, 1), draw(1, 90)
    tile, padding = TILES[draw(0, len(TILES) - 1)], draw(0, dilation * kernel)
    overhang = dilation * (kernel - 1) - 2 * padding
    assume((length - 1) * stride + overhang >= 0 if is_transposed else length > overhang)
    assume(-(-kernel // stride) < tile)
    extra = draw(0, stride - 1) if is_transposed else None
    layer = Convolution(stride, padding, dilation, groups, extra, 0.2 if draw(0, 1) else None)
    shape = (groups * inputs, outputs) if is_transposed else (groups * outputs, inputs)
    x = torch.randn(draw(1, 5), groups * inputs, length).double().mT
    tensors = [x.contiguous() if draw(0, 1) else x, torch.randn(*shape, kernel).double()]
    tensors.append(torch.randn(groups * outputs).double())
    frozen = draw(0, 3)
    for place, each in enumerate(tensors):
        each.requires_grad_(place != frozen)
    with (
        patch.multiple(convolution, TILES=[tile], _DIRECT_WEIGHT=1e12),
        patch.object(convolution, "_plan", convolution._plan.__wrapped__),
        patch.object(sliding, "_BLOCK_FLOATS", 4 ** draw(1, 8)),
    ):
        assert layer.pays(*tensors[:2])
        found = with_gradients(layer, tensors)
    expected = with_gradients(lambda *each: plain(layer, *each), tensors)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (5, 1), (5, 3), (7, 1), (11, 1), (41, 2)])
def test_fp32_loses_less_than_a_digit(kernel, stride):
    layer = Convolution(stride, kernel // 2)
    tensors = [torch.randn(2, 700, 128), torch.randn(128, 128, kernel) / 40, torch.randn(128)]
    tensors = [each.requires_grad_() for each in tensors]
    with patch.multiple(convolution, _plan=convolution._plan.__wrapped__, _DIRECT_WEIGHT=1e12):
        found = with_gradients(layer, tensors)
    exact = with_gradients(lambda *each: plain(layer, *each), [t.double() for t in tensors])
    for ours, true in zip(found, exact, strict=True):
        assert (ours - true).norm() < 5e-6 * true.norm()


def test_a_gradient_penalty_has_its_gradient():
    layer, found = Convolution(padding=5, slope=0.1), []
    x, weight = torch.randn(2, 500, 128).double(), torch.randn(128, 128, 11).double() / 40
    assert layer.pays(x.requires_grad_(), weight.requires_grad_())
    for function in (layer, lambda *each: plain(layer, *each)):
        [slope] = torch.autograd.grad(function(x, weight, None).sin().sum(), x, create_graph=True)
        found.append(torch.autograd.grad(slope.square().sum(), [x, weight]))
    torch.testing.assert_close(*found)
