import pytest
import torch

from lt_tts.models.vits.durations import PARAMETERS, DurationPredictor, inverse_spline, spline
from lt_tts.models.vits.layers import Flow
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.timbre import TimbreFilter
from tests.speech import strongest_hz, tone

SMALL = {"width": 8, "hidden": 16, "encoder_layers": 2, "posterior_layers": 2, "channels": 16}


@torch.no_grad()
def stirred(network):
    for parameter in network.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    return network.eval()


def test_the_splines_slope_is_autograds_and_its_inverse_undoes_it():
    x = torch.linspace(-7, 7, 201, dtype=torch.float64)[:, None].requires_grad_()
    parameters = 2 * torch.randn(201, PARAMETERS, dtype=torch.float64)
    y, log_slope = spline(x, parameters)
    torch.testing.assert_close(log_slope.exp(), torch.autograd.grad(y.sum(), x)[0])
    torch.testing.assert_close(inverse_spline(y, parameters), x)


def test_the_flows_invert_and_count_their_volume():
    flow, z, mask = stirred(Flow(8, 3, 2, 4)), torch.randn(2, 9, 8), torch.ones(2, 9, 1)
    speaker = torch.randn(2, 1, 4)
    torch.testing.assert_close(flow.inverse(flow(z, mask, speaker), mask, speaker), z)
    flow = stirred(DurationPredictor(8, 0, can_train=True)).flow.double()
    z, mask, text = (
        torch.randn(1, 3, 2).double(),
        mask[:1, :3].double(),
        torch.randn(1, 3, 8).double(),
    )
    flowed, log_determinant = flow(z, mask, text)
    jacobian = torch.autograd.functional.jacobian(lambda x: flow(x, mask, text)[0], z)
    torch.testing.assert_close(jacobian.reshape(6, 6).slogdet()[1], log_determinant.sum())
    torch.testing.assert_close(flow.first_input(flowed, mask, text), z[..., :1])


def test_padding_changes_nothing(monkeypatch):
    monkeypatch.setattr(torch, "randn", lambda *shape, **options: torch.zeros(shape, **options))
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    network, spectrum = stirred(Vits(9, n_fft=30, **SMALL)).double(), torch.rand(1, 30, 16).double()
    symbols, segment = torch.randint(9, (1, 11)), torch.arange(4)[None]

    def run(length, frames):
        timing = (torch.arange(length) < 7).long()[None]
        batch = {"symbols": symbols[:, :length], "timing": timing, "frames": torch.tensor([20])}
        made = network(batch, spectrum[:, :frames], segment)
        return made.audio, made.kl.sum(), made.duration_cost.sum(), made.durations[:, :7]

    torch.testing.assert_close(run(11, 30), run(7, 20))


def test_stretching_scales_every_length():
    predictor = stirred(DurationPredictor(8, 0, can_train=False))
    inputs = torch.randn(1, 5, 8), torch.ones(1, 5, 1), None, torch.randn(1, 5, 2)
    before = predictor.sample(*inputs)
    predictor.stretch(1.3)
    torch.testing.assert_close(predictor.sample(*inputs), 1.3 * before)


@pytest.mark.parametrize("hop", [230, 256, 280])
def test_an_untrained_timbre_filter_only_resamples(hop):
    audio = torch.tensor(tone(1000, 1, 25_600))[None]
    made = TimbreFilter(4, 256, 25_600, hop, 8000).eval()(audio, torch.zeros(1, 100, 4))[0].detach()
    assert len(made) == 116 * hop
    assert strongest_hz(made.numpy(), 25_600) == pytest.approx(1000 * 256 / hop, abs=2)
    assert made[20 * hop : -20 * hop].std() == pytest.approx(float(audio.std()), rel=0.01)
