"""Kokoro's layers, against plain formulas. tests/peers compares the whole with its publishers'."""

import pytest
import torch
from torch.nn import functional

from lt_tts.models.kokoro import Kokoro
from lt_tts.models.kokoro.equalizer import Equalizer
from lt_tts.models.kokoro.generator import HarmonicSource
from lt_tts.models.kokoro.network import expand
from lt_tts.nn.cpu import cpu_kernels
from lt_tts.nn.cpu.snake import normalized_snake
from tests.kokoro_files import TINY_SIZES


@pytest.mark.parametrize("uses_kernel", [True, False])
@pytest.mark.parametrize(("length", "mean"), [(2, 0), (700, 0), (129, 50)])
def test_snake_and_its_gradients_match_the_formula(uses_kernel, length, mean):
    x = (mean + torch.randn(2, 11, length)).mT.requires_grad_()
    scale = (3 * torch.randn(2, 1, 11)).requires_grad_()
    shift = torch.randn(2, 1, 11, requires_grad=True)
    # The published values range from just below zero to above 2.
    alpha = torch.linspace(-0.03, 2.4, 11)
    alpha[1] = 1e-4
    grad_output = torch.randn(2, length, 11)

    y = functional.instance_norm(x.double().mT).mT * scale + shift
    expected = y + torch.sin(alpha * y).square() / alpha
    with cpu_kernels(uses_kernel):
        actual = normalized_snake(x, scale, shift, alpha, 1e-5)
    assert ("Snake" in actual.grad_fn.name()) == uses_kernel

    inputs = (x, scale, shift)
    torch.testing.assert_close(actual, expected.float(), rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, grad_output),
        torch.autograd.grad(expected, inputs, grad_output),
        rtol=1e-3,
        atol=5e-3,
    )


def test_snake_trains_alpha_and_propagates_nan():
    x = torch.randn(1, 9, 4)
    ones = torch.ones(1, 1, 4)
    alpha = torch.ones(4, requires_grad=True)
    normalized_snake(x, ones, ones, alpha, 1e-5).sum().backward()
    assert alpha.grad.all()

    x[0, 3, 2] = torch.nan
    output = normalized_snake(x, ones, ones, alpha.detach(), 1e-5)
    assert output.isnan().all(dim=1).tolist() == [[False, False, True, False]]


def test_expand_repeats_each_symbol():
    encoded = torch.randn(1, 4, 3)
    durations = torch.tensor([2, 1, 5, 1])
    assert torch.equal(expand(encoded, durations), encoded.repeat_interleave(durations, dim=1))


def test_source_keeps_its_pitch_over_a_minute():
    source = HarmonicSource()
    with torch.no_grad():
        source.mix.weight.copy_(torch.eye(9)[:1])
        source.mix.bias.zero_()
        waveform = source._synthesize(torch.full((1, 4800), 333.0), torch.zeros(1, 60 * 24_000))
    times = (torch.arange(60 * 24_000, dtype=torch.float64) + 150.5) / 24_000
    expected = torch.tanh(0.1 * torch.sin(2 * torch.pi * 333 * times)).float()
    torch.testing.assert_close(waveform[0, 150:-150], expected[150:-150], rtol=0, atol=1e-5)


@torch.no_grad()
def test_equalizer_starts_flat_and_applies_its_gains():
    equalizer = Equalizer(8, 4)
    # Both tones are at the centers of bins, so neither leaks into the other's bands.
    times = torch.arange(6000, dtype=torch.float64) / 24_000
    low = torch.sin(2 * torch.pi * 800 * times).float()[None]
    high = torch.sin(2 * torch.pi * 6400 * times).float()[None]
    features = torch.randn(1, 20, 8)
    torch.testing.assert_close(equalizer(low + high, features), low + high)

    equalizer.output.bias[20:] = 1000  # Above 3 kHz, this asks for the largest gain.
    inner = (slice(None), slice(900, -900))
    expected = low + torch.e**2 * high
    torch.testing.assert_close(
        equalizer(low + high, features)[inner], expected[inner], rtol=0, atol=1e-3
    )


def test_fixing_the_source_style_changes_neither_the_audio_nor_the_gradient():
    generator = Kokoro(**TINY_SIZES).generator.double()
    features = torch.randn(1, 3, 32).double()
    pitch = torch.full((1, 3), 120.0).double()
    noise = torch.randn(1, 900).double()
    style = torch.randn(1, 128).double().requires_grad_()
    before = generator(features, pitch, style, noise)

    generator.fix_source_style(style)
    after = generator(features, pitch, style, noise)
    shortened = generator(features, pitch, style, noise, source_uses_style=False)
    torch.testing.assert_close(after, before)
    torch.testing.assert_close(
        torch.autograd.grad(shortened.square().sum(), style),
        torch.autograd.grad(after.square().sum(), style),
    )
