"""The layers that are laid out for a CPU compute what torch's own do, gradients included."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lt_tts.models.bigvgan.generator import BigVGANGenerator
from lt_tts.models.hifigan.generator import HiFiGANGenerator
from lt_tts.nn.activation import LeakyReLU
from lt_tts.nn.cpu import discriminator_layers as judging_layers
from lt_tts.nn.cpu import layers as cpu_layers
from lt_tts.nn.cpu import pieces
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv1d, DiscriminatorConv2d
from lt_tts.nn.cpu.stepwise import for_one_sequence, times
from lt_tts.nn.cpu.winograd import convolution


def assert_same(ours, plain, x):
    ours.load_state_dict(plain.state_dict())
    found = []
    for layer in (ours.double(), plain.double()):
        given = x.double().requires_grad_()
        result = layer(given)
        gradients = torch.autograd.grad(result.sin().sum(), [given, *layer.parameters()])
        with torch.no_grad():  # fp32 has kernels of its own
            found.append([result, *gradients, layer(given), layer.float()(x)])
    torch.testing.assert_close(*(each[:-1] for each in found))
    torch.testing.assert_close(*(each[-1] for each in found), atol=1e-5, rtol=1e-5)


@pytest.fixture(params=[1, 2])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=["usual", "slow products", "minimal filtering"])
def laid_out(request, monkeypatch):
    """The last takes the path of large layers for these small ones."""
    for module in (cpu_layers, judging_layers, convolution):
        monkeypatch.setattr(module, "has_slow_products", lambda: request.param == "slow products")
    if request.param == "minimal filtering":
        monkeypatch.setattr(convolution, "_DIRECT_WEIGHT", 1e12)
    convolution._plan.cache_clear()
    yield cpu_layers.laid_out_for_training
    convolution._plan.cache_clear()


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate"])
@pytest.mark.parametrize("sizes", [(1, 1, 0, 1, 1), (3, 1, 9, 9, 1), (7, 2, 3, 1, 2)])
def test_convolution(sizes, mode, threads, laid_out):
    layers = (kind(6, 4, *sizes, padding_mode=mode) for kind in (cpu_layers.Conv1d, nn.Conv1d))
    assert_same(*layers, laid_out(torch.randn(2, 6, 23)))


@pytest.mark.parametrize("sizes", [(16, 8, 4, 0), (4, 2, 1, 0), (10, 5, 3, 1), (3, 3, 0, 0)])
def test_transposed_convolution(sizes, laid_out):
    layers = (kind(6, 4, *sizes) for kind in (cpu_layers.ConvTranspose1d, nn.ConvTranspose1d))
    assert_same(*layers, laid_out(torch.randn(2, 6, 11)))


@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 34])
@pytest.mark.parametrize(
    "sizes",
    [
        (16, 64, 41, 4, 20, 1, 4),
        (64, 64, 41, 4, 20, 1, 16),
        (12, 12, 31, 3, 15, 1, 3),
        (32, 32, 41, 2, 20, 1, 16),
        (32, 32, 41, 1, 20, 1, 16),
        (8, 1, 3, 1, 1),
        (1, 8, 15, 1, 7),
        (1, 32, 15, 3, 7),
    ],
)
def test_a_discriminators_convolution(sizes, length, laid_out):
    layers = (kind(*sizes) for kind in (DiscriminatorConv1d, nn.Conv1d))
    assert_same(*layers, torch.randn(8, sizes[0], length))


@pytest.mark.parametrize("stride", [1, 3])
def test_a_convolution_over_periods(stride, laid_out):
    sizes = (3, 8, (5, 1), (stride, 1), (2, 0))
    layers = (kind(*sizes) for kind in (DiscriminatorConv2d, nn.Conv2d))
    assert_same(*layers, torch.randn(2, 3, 17, 5))


@pytest.mark.parametrize("shape", [(6,), (20, 6), (3, 20, 6)])
def test_linear(shape, threads, laid_out):
    assert_same(cpu_layers.Linear(6, 5), nn.Linear(6, 5), torch.randn(shape))


@pytest.mark.parametrize(("kernel", "length"), [(1, 5), (3, 1), (9, 3), (9, 20)])
def test_convolution_over_frames(kernel, length, laid_out):
    class OverFrames(nn.Conv1d):
        def forward(self, x):
            return cpu_layers.convolve_frames(x.mT, self.weight, self.bias).mT

    layers = (kind(6, 4, kernel, padding="same") for kind in (OverFrames, nn.Conv1d))
    assert_same(*layers, torch.randn(3, 6, length))


@pytest.mark.parametrize(("margin", "length"), [(1, 2), (3, 4), (9, 23)])
def test_reflection_with_a_leaky_relu(margin, length, laid_out):
    class Fused(nn.Module):
        def forward(self, x):
            return cpu_layers.leaky_reflected(x, margin, 0.2)

    plain = nn.Sequential(nn.LeakyReLU(0.2), nn.ReflectionPad1d(margin))
    assert_same(Fused(), plain, laid_out(torch.randn(2, 6, length)))


def test_a_sum_of_pointwise_convolutions(laid_out):
    class Plain(nn.ModuleList):
        def forward(self, x):
            return self[0](x) + self[1](x.cos())

    class Fused(nn.ModuleList):
        def forward(self, x):
            return cpu_layers.pointwise_sum(self[0], x, self[1], x.cos())

    ours = Fused(cpu_layers.Conv1d(6, 4, 1) for _ in range(2))
    assert_same(ours, Plain(nn.Conv1d(6, 4, 1) for _ in range(2)), laid_out(torch.randn(2, 6, 9)))


@pytest.mark.parametrize("groups", [1, 6])
@pytest.mark.parametrize(("kernel", "dilation", "length"), [(1, 1, 5), (3, 4, 2), (9, 1, 20)])
def test_convolution_by_shifts(kernel, dilation, length, groups):
    class ByShifts(nn.Conv1d):
        def forward(self, x):
            return cpu_layers.convolve_by_shifts(x.mT, self.weight, self.bias, dilation).mT

    layers = (kind(6, 6, kernel, 1, "same", dilation, groups) for kind in (ByShifts, nn.Conv1d))
    assert_same(*layers, torch.randn(3, 6, length))


@pytest.mark.parametrize("chance", [0.1, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(chance):
    layer, x = cpu_layers.Dropout(chance), torch.ones(3, 333_335, requires_grad=True)
    result = layer(x)
    assert torch.equal(*torch.autograd.grad(result.sum(), x), result)
    assert result.mean().item() == pytest.approx(1, abs=0.005)
    by_draw = (result.flatten()[:1_000_000] == 0).view(-1, 4).T.float()
    assert by_draw.mean(dim=1).tolist() == pytest.approx([chance] * 4, abs=0.005)
    torch.testing.assert_close(by_draw.corrcoef(), torch.eye(4), atol=0.01, rtol=0)
    assert not torch.equal(layer(x), result)
    assert layer.eval()(x) is x


def test_leaky_relu():
    assert_same(LeakyReLU(0.2), nn.LeakyReLU(0.2), torch.tensor([-2.0, -1e-3, 0.0, 1e-3, 3.0]))


def test_tacotron_reads_its_text_as_a_packed_lstm_does():
    from lt_tts.models.tacotron2.network import Tacotron2

    network = Tacotron2.__new__(Tacotron2)
    nn.Module.__init__(network)
    network.encoder_lstm = nn.LSTM(4, 2, batch_first=True, bidirectional=True)
    x, lengths = torch.randn(3, 7, 4), torch.tensor([4, 7, 1])
    packed, _ = network.encoder_lstm(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
    expected, _ = pad_packed_sequence(packed, True)
    torch.testing.assert_close(network._in_context(x, torch.arange(7) < lengths[:, None]), expected)


def test_a_cell_whose_weight_gradient_waits_for_all_steps():
    plain, x = nn.LSTMCell(3, 4).double(), torch.randn(5, 2, 3).double().requires_grad_()
    found = []
    for cell in (for_one_sequence(plain), plain):
        state, loss = None, 0
        for step in x:
            state = cell(step if state is None else step * state[0][:, :3], state)
            loss = loss + state[0].sin().sum()
        wanted = [x, *plain.parameters()]
        found.append([loss, *(torch.autograd.grad(loss, wanted, retain_graph=True) for _ in "12")])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize(("rows", "size"), [((3,), (192, 192)), ((3, 1), (3, 5, 5))])
def test_a_product_whose_matrix_gradient_waits_for_all_steps(rows, size):
    matrix = (torch.randn(size).double() / 8).requires_grad_()
    first, found = torch.randn(*rows, size[-1]).double().requires_grad_(), []
    for product in (times(matrix), lambda x: x @ matrix):
        last = product(product(product(first).sin()).cos())
        found.append([last, torch.autograd.grad(last.square().sum(), [first, matrix])])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("kind", [HiFiGANGenerator, BigVGANGenerator])
@pytest.mark.parametrize("frames", [131, 400])
def test_a_generator_makes_the_same_audio_in_pieces_as_whole(kind, frames, monkeypatch):
    monkeypatch.setattr(pieces, "_PIECE_FLOATS", 1)
    monkeypatch.setattr(pieces, "_LEAST_LENGTH_PER_REACH", 3)
    generator = kind(n_mels=3, channels=8, upsample_factors=[4, 2]).double()
    for parameter in generator.parameters():  # large enough for the farthest sample to count
        nn.init.uniform_(parameter, -1, 1)
    mel, lengths = torch.randn(2, 3, frames).double() / 100, []
    whole = generator(mel)
    generator.stages[1].upsample.register_forward_pre_hook(
        lambda _, inputs: lengths.append(inputs[0].shape[2])
    )
    with torch.no_grad():
        torch.testing.assert_close(generator(mel), whole, atol=1e-12, rtol=0)
    assert len(lengths) > 1
    assert len(set(lengths)) == 1
