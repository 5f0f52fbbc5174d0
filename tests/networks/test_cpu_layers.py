"""Tests that the CPU kernels compute what plain torch does, and that the switch turns them off."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from benchmarks.speed.runners.kernel_workloads import build_voice_batch
from lt_tts import UserError
from lt_tts.artifacts.registry import build_network
from lt_tts.models.bigvgan.generator import BigVGANGenerator
from lt_tts.models.hifigan.generator import HiFiGANGenerator
from lt_tts.models.melgan import MelGANGenerator
from lt_tts.models.tacotron2.network import Tacotron2
from lt_tts.nn.activation import _LeakyReLUFromOutput
from lt_tts.nn.cpu import (
    KERNELS,
    chunks,
    cpu_kernels,
    discriminator_layers,
    layers,
    melgan_block,
    switch,
)
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv1d, DiscriminatorConv2d
from lt_tts.nn.cpu.stepwise import build_lstm_step, build_matmul_step
from lt_tts.nn.cpu.winograd import convolution
from lt_tts.nn.shift_convolution import convolve_by_shifts


@pytest.fixture(autouse=True)
def _default_switch(monkeypatch):
    monkeypatch.delenv("LT_TTS_CPU_KERNELS", raising=False)


@pytest.fixture(params=[1, 2])
def threads(request):
    previous = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(previous)


@pytest.fixture(params=["default", "slow matmul", "winograd"])
def code_path(request, monkeypatch):
    """Simulate each kind of CPU. "winograd" makes small layers take the path of large ones."""
    for module in (layers, discriminator_layers, melgan_block, convolution):
        monkeypatch.setattr(module, "has_slow_matmul", lambda: request.param == "slow matmul")
    if request.param == "winograd":
        monkeypatch.setattr(convolution, "_COST_PER_DIRECT_WEIGHT", 1e12)
        monkeypatch.setattr(melgan_block, "_MIN_CHANNELS", 1)
        monkeypatch.setattr(melgan_block, "_MIN_ELEMENTS", 1)
    convolution._make_plan.cache_clear()
    yield
    convolution._make_plan.cache_clear()


def run_layer(layer, x):
    """Return the float64 outputs and gradients, and the float32 output, which has its own code."""
    inputs = x.double().requires_grad_()
    output = layer.double()(inputs)
    gradients = torch.autograd.grad(output.sin().sum(), [inputs, *layer.parameters()])
    with torch.no_grad():
        return [output, *gradients, layer(inputs)], layer.float()(x)


def assert_matches(layer, reference, x):
    layer.load_state_dict(reference.state_dict())
    actual, actual_float32 = run_layer(layer, x)
    expected, expected_float32 = run_layer(reference, x)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(actual_float32, expected_float32, atol=1e-5, rtol=1e-5)


# Single layers


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate"])
@pytest.mark.parametrize("sizes", [(1, 1, 0, 1, 1), (3, 1, 9, 9, 1), (7, 2, 3, 1, 2)])
def test_conv1d(sizes, mode, threads, code_path):
    layer = layers.Conv1d(6, 4, *sizes, padding_mode=mode)
    reference = nn.Conv1d(6, 4, *sizes, padding_mode=mode)
    assert_matches(layer, reference, layers.to_channels_last(torch.randn(2, 6, 23)))


@pytest.mark.parametrize(("padding", "length"), [(1, 2), (3, 4), (9, 23)])
def test_conv1d_with_reflection_and_a_leaky_relu(padding, length, code_path):
    class Fused(layers.Conv1d):
        def forward(self, x):
            return super().forward(x, slope=0.2)

    class Reference(nn.Conv1d):
        def forward(self, x):
            return super().forward(functional.leaky_relu(x, 0.2))

    options = {"padding": padding, "dilation": padding, "padding_mode": "reflect"}
    x = layers.to_channels_last(torch.randn(2, 6, length))
    assert_matches(Fused(6, 4, 3, **options), Reference(6, 4, 3, **options), x)


@pytest.mark.parametrize("sizes", [(16, 8, 4, 0), (4, 2, 1, 0), (10, 5, 3, 1), (3, 3, 0, 0)])
def test_conv_transpose1d(sizes, code_path):
    x = layers.to_channels_last(torch.randn(2, 6, 11))
    assert_matches(layers.ConvTranspose1d(6, 4, *sizes), nn.ConvTranspose1d(6, 4, *sizes), x)


@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 34])
@pytest.mark.parametrize(
    "sizes",
    [
        (16, 64, 41, 4, 20, 1, 4),
        (64, 64, 41, 4, 20, 1, 16),
        (12, 12, 31, 3, 15, 1, 3),
        (12, 12, 9, 3, 4, 1, 3),
        (12, 12, 4, 2, 2, 1, 3),
        (32, 32, 41, 2, 20, 1, 16),
        (32, 32, 41, 1, 20, 1, 16),
        (8, 1, 3, 1, 1),
        (1, 8, 15, 1, 7),
        (1, 32, 15, 3, 7),
    ],
)
def test_discriminator_conv1d(sizes, length, code_path):
    x = torch.randn(8, sizes[0], length)
    assert_matches(DiscriminatorConv1d(*sizes), nn.Conv1d(*sizes), x)


@pytest.mark.parametrize("stride", [1, 3])
def test_discriminator_conv2d(stride, code_path):
    sizes = (3, 8, (5, 1), (stride, 1), (2, 0))
    assert_matches(DiscriminatorConv2d(*sizes), nn.Conv2d(*sizes), torch.randn(2, 3, 17, 5))


@pytest.mark.parametrize(("dilation", "length"), [(1, 2), (3, 4), (3, 7), (9, 64), (27, 4096)])
def test_fused_melgan_block_has_exact_first_and_second_gradients(dilation, length, monkeypatch):
    monkeypatch.setattr(melgan_block, "_MIN_ELEMENTS", 1)
    monkeypatch.setattr(melgan_block, "has_slow_matmul", lambda: False)
    block = MelGANGenerator(4, 32, [2], [dilation]).stages[0].blocks[0].double()
    x = torch.randn(2, 16, length).double().requires_grad_()
    inputs = [x, *block.parameters()]
    assert melgan_block.can_fuse_block(x, dilation)

    def run():
        output = block(x)
        loss = output.sin().sum()
        first = torch.autograd.grad(loss, inputs, retain_graph=True)
        [gradient] = torch.autograd.grad(loss, x, create_graph=True)
        return output, first, torch.autograd.grad(gradient.square().sum(), x)

    with cpu_kernels(False):
        expected = run()
    torch.testing.assert_close(run(), expected)


@pytest.mark.parametrize("shape", [(6,), (20, 6), (3, 20, 6)])
def test_linear(shape, threads, code_path):
    assert_matches(layers.Linear(6, 5), nn.Linear(6, 5), torch.randn(shape))


@pytest.mark.parametrize(("kernel_size", "length"), [(1, 5), (3, 1), (9, 3), (9, 20)])
def test_convolve_frames(kernel_size, length, code_path):
    class OverFrames(nn.Conv1d):
        def forward(self, x):
            return layers.convolve_frames(x.mT, self.weight, self.bias).mT

    reference = nn.Conv1d(6, 4, kernel_size, padding="same")
    assert_matches(OverFrames(6, 4, kernel_size), reference, torch.randn(3, 6, length))


@pytest.mark.parametrize("groups", [1, 6])
@pytest.mark.parametrize(("kernel_size", "dilation", "length"), [(1, 1, 5), (3, 4, 2), (9, 1, 20)])
def test_convolve_by_shifts(kernel_size, dilation, length, groups):
    class ByShifts(nn.Conv1d):
        def forward(self, x):
            return convolve_by_shifts(x.mT, self.weight, self.bias, dilation).mT

    sizes = (6, 6, kernel_size, 1, "same", dilation, groups)
    assert_matches(ByShifts(*sizes), nn.Conv1d(*sizes), torch.randn(3, 6, length))


@pytest.mark.parametrize("probability", [0.1, 0.5])
def test_dropout_is_independent_and_preserves_the_mean(probability):
    layer = layers.Dropout(probability)
    x = torch.ones(3, 333_335, requires_grad=True)
    output = layer(x)
    [gradient] = torch.autograd.grad(output.sum(), x)
    assert torch.equal(gradient, output)
    assert output.mean().item() == pytest.approx(1, abs=0.005)
    # Each row holds the elements that one of the four parts of a random number decides.
    is_dropped = (output.flatten()[:1_000_000] == 0).view(-1, 4).T.float()
    assert is_dropped.mean(dim=1).tolist() == pytest.approx([probability] * 4, abs=0.005)
    torch.testing.assert_close(is_dropped.corrcoef(), torch.eye(4), atol=0.01, rtol=0)
    assert not torch.equal(layer(x), output)
    assert layer.eval()(x) is x


def test_leaky_relu_from_output():
    class Activation(nn.Module):
        def forward(self, x):
            return _LeakyReLUFromOutput.apply(x, 0.2)

    assert_matches(Activation(), nn.LeakyReLU(0.2), torch.tensor([-2.0, -1e-3, 0.0, 1e-3, 3.0]))


def test_tacotron_encoder_matches_a_packed_lstm():
    network = Tacotron2.__new__(Tacotron2)
    nn.Module.__init__(network)
    network.encoder_lstm = nn.LSTM(4, 2, batch_first=True, bidirectional=True)
    x = torch.randn(3, 7, 4)
    lengths = torch.tensor([4, 7, 1])
    packed, _ = network.encoder_lstm(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
    expected, _ = pad_packed_sequence(packed, True)
    mask = torch.arange(7) < lengths[:, None]
    torch.testing.assert_close(network._run_encoder_lstm(x, mask), expected)


def test_lstm_step_matches_the_cell():
    cell = nn.LSTMCell(3, 4).double()
    x = torch.randn(5, 2, 3).double().requires_grad_()

    def run(step):
        state = None
        loss = 0
        for frame in x:
            state = step(frame if state is None else frame * state[0][:, :3], state)
            loss = loss + state[0].sin().sum()
        inputs = [x, *cell.parameters()]
        # The second backward pass must not see the steps that the first one saved.
        return [loss, *(torch.autograd.grad(loss, inputs, retain_graph=True) for _ in range(2))]

    torch.testing.assert_close(run(build_lstm_step(cell)), run(cell))


@pytest.mark.parametrize(("rows", "shape"), [((3,), (192, 192)), ((3, 1), (3, 5, 5))])
def test_matmul_step_matches_matmul(rows, shape):
    matrix = (torch.randn(shape).double() / 8).requires_grad_()
    x = torch.randn(*rows, shape[-1]).double().requires_grad_()

    def run(multiply):
        output = multiply(multiply(multiply(x).sin()).cos())
        return [output, torch.autograd.grad(output.square().sum(), [x, matrix])]

    torch.testing.assert_close(run(build_matmul_step(matrix)), run(lambda x: x @ matrix))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_FLOATS", 1)
    monkeypatch.setattr(chunks, "_MIN_CHUNK_TO_CONTEXT_RATIO", 3)


@pytest.mark.parametrize("generator_class", [HiFiGANGenerator, BigVGANGenerator])
@pytest.mark.parametrize("frames", [131, 400])
def test_chunks_of_one_length_give_the_same_audio(generator_class, frames, small_chunks):
    generator = generator_class(n_mels=3, channels=8, upsample_factors=[4, 2]).double()
    for parameter in generator.parameters():  # large enough for the farthest sample to matter
        nn.init.uniform_(parameter, -1, 1)
    mel = torch.randn(2, 3, frames).double() / 100
    expected = generator(mel)
    lengths = []
    generator.stages[1].upsample.register_forward_pre_hook(
        lambda _, inputs: lengths.append(inputs[0].shape[2])
    )
    with torch.no_grad():
        torch.testing.assert_close(generator(mel), expected, atol=1e-12, rtol=0)
    assert len(lengths) > 1
    assert len(set(lengths)) == 1


# Whole networks, with the switch on and off

VOICE = {"n_symbols": 40, "n_speakers": 1, "width": 8}
MEL_VOICE = VOICE | {"n_mels": 80}
NETWORKS = {
    "melgan": {"n_mels": 4, "channels": 8, "upsample_factors": [4, 2]},
    "multiband_melgan": {"n_mels": 4, "channels": 8, "upsample_factors": [2]},
    "hifigan": {"n_mels": 4, "channels": 8, "upsample_factors": [4, 2], "kernels": [3, 5, 3]},
    "bigvgan": {"n_mels": 4, "channels": 4, "upsample_factors": [2], "kernels": [3, 5, 3]},
    "parallel_wavegan": {"n_mels": 4, "upsample_factors": [2], "layers": 3, "channels": 4},
    "gan_tts": {"n_mels": 4, "channels": [4, 4], "upsample_factors": [2]},
    "vocos": {"n_mels": 4, "n_fft": 16, "hop_length": 4, "channels": 8, "hidden": 8, "layers": 1},
    "melgan_multiscale": {"scales": 2, "max_channels": 64, "downsample_factors": [4, 4]},
    "hifigan_multiscale": {"scales": 2, "channels": 4},
    "multi_period": {"periods": [2, 3], "channels": [32, 32, 4]},
    "vits_scale": {"channels": [8, 16]},
    "dilated": {"layers": 3, "channels": 4},
    "fastspeech": MEL_VOICE | {"hidden": 8, "encoder_layers": 1, "decoder_layers": 1},
    "conv_voice": MEL_VOICE | {"hidden": 8, "encoder_layers": 1, "decoder_layers": 1},
    "tacotron2": MEL_VOICE | {"decoder_width": 8, "prenet_width": 8, "postnet_width": 8},
}


@pytest.fixture
def float64():
    """Make float64 the default, so that the comparisons can be tight."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def build_case(name):
    """Return a small network, and an input for it."""
    settings = NETWORKS[name]
    network = build_network(name, {"name": name, **settings}, trust=False)
    if "n_symbols" in settings:
        return network, build_voice_batch(batch_size=2, frames=20, symbols=5)
    shape = (2, 4, 40) if "n_mels" in settings else (8, 130)
    return network, torch.randn(shape)


def run_network(network, inputs):
    """Return the outputs and gradients in training mode, and the outputs in evaluation mode."""

    def forward():
        torch.manual_seed(0)
        output = network(inputs)
        if isinstance(inputs, dict):
            return [error for error, _ in output.errors.values()]
        return tree_leaves(output)

    outputs = forward()
    loss = sum(output.sin().sum() for output in outputs)
    gradients = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    network.eval()
    with torch.no_grad():
        return outputs, gradients, forward()


@pytest.mark.usefixtures("code_path", "small_chunks", "float64")
@pytest.mark.parametrize("name", NETWORKS)
def test_network_gives_the_same_results_with_kernels_on_and_off(name):
    network, inputs = build_case(name)
    with cpu_kernels(False):
        expected = run_network(copy.deepcopy(network), inputs)
    torch.testing.assert_close(run_network(network, inputs), expected)


class KernelDetector(TorchFunctionMode):
    """Notices the signs of a kernel: custom autograd functions, and signals treated as images."""

    def __init__(self):
        super().__init__()
        self.signs = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name in ("conv2d", "conv_transpose2d") and args[1].shape[2:] not in ((5, 1), (3, 1)):
            self.signs.add(name)
        if name in ("random_", "baddbmm_", "new_empty"):
            self.signs.add(name)
        for value in tree_leaves(args):
            node = value.grad_fn if isinstance(value, torch.Tensor) else None
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                self.signs.add(type(node).__name__)
        return function(*args, **(kwargs or {}))


def detect_kernels(function):
    with KernelDetector() as detector:
        function()
    return detector.signs


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("code_path", ["winograd"], indirect=True)
@pytest.mark.parametrize("name", NETWORKS)
def test_environment_variable_turns_every_kernel_off(name, code_path, monkeypatch):
    network, inputs = build_case(name)
    assert detect_kernels(partial(run_network, copy.deepcopy(network), inputs))
    monkeypatch.setenv("LT_TTS_CPU_KERNELS", "0")
    assert not detect_kernels(partial(run_network, network, inputs))


@pytest.mark.parametrize(
    ("layer_class", "reference_class", "arguments", "shape"),
    [
        (layers.Dropout, nn.Dropout, (0.3,), (300, 300)),
        (layers.Linear, nn.Linear, (64, 64), (20, 64)),
        (layers.Conv1d, nn.Conv1d, (64, 64, 7), (2, 64, 90)),
        (layers.ConvTranspose1d, nn.ConvTranspose1d, (64, 32, 8, 4), (2, 64, 90)),
        (DiscriminatorConv1d, nn.Conv1d, (16, 64, 41, 4, 20, 1, 4), (8, 16, 90)),
        (DiscriminatorConv2d, nn.Conv2d, (32, 32, (5, 1), (3, 1), (2, 0)), (2, 32, 30, 3)),
    ],
)
def test_switched_off_layer_is_bitwise_equal_to_torch(
    layer_class, reference_class, arguments, shape, code_path
):
    def run(module_class):
        torch.manual_seed(0)
        with torch.no_grad(), cpu_kernels(False):
            return module_class(*arguments)(torch.randn(shape))

    assert torch.equal(run(layer_class), run(reference_class))


def list_enabled():
    return [kernel for kernel in KERNELS if switch.is_enabled(kernel)]


def test_context_manager_nests_and_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("LT_TTS_CPU_KERNELS", "0")
    with cpu_kernels(True):
        with cpu_kernels(["dropout"]):
            assert list_enabled() == ["dropout"]
        assert list_enabled() == list(KERNELS)
    assert list_enabled() == []


def test_invalid_switch_values_are_errors(monkeypatch):
    with pytest.raises(UserError, match="Did you mean winograd"), cpu_kernels(["winogard"]):
        pass
    monkeypatch.setenv("LT_TTS_CPU_KERNELS", "off")
    with pytest.raises(UserError, match="LT_TTS_CPU_KERNELS is 'off'"):
        layers.Conv1d(2, 2, 3)(torch.zeros(1, 2, 5))
