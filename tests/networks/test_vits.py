"""Tests of the parts of the VITS network: its splines, flows, masking and timbre filter."""

import pytest
import torch

from lt_tts.models.vits.durations import StochasticDurationPredictor
from lt_tts.models.vits.layers import CouplingFlow
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.spline import N_PARAMETERS, apply_spline, invert_spline
from lt_tts.models.vits.timbre import TimbreFilter
from tests.speech import strongest_hz, tone

SMALL = {"width": 8, "hidden": 16, "encoder_layers": 2, "posterior_layers": 2, "channels": 16}


@torch.no_grad()
def perturb(network):
    """Add noise to all parameters, since the layers that start at zero would do nothing."""
    for parameter in network.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    return network.eval()


def test_spline_derivative_matches_autograd_and_spline_inverts():
    x = torch.linspace(-7, 7, 201, dtype=torch.float64)[:, None].requires_grad_()
    parameters = 2 * torch.randn(201, N_PARAMETERS, dtype=torch.float64)
    y, log_derivative = apply_spline(x, parameters)
    torch.testing.assert_close(log_derivative.exp(), torch.autograd.grad(y.sum(), x)[0])
    torch.testing.assert_close(invert_spline(y, parameters), x)


def test_coupling_flow_inverts():
    flow = perturb(CouplingFlow(width=8, couplings=3, layers=2, speaker_width=4))
    z = torch.randn(2, 9, 8)
    mask = torch.ones(2, 9, 1)
    speaker = torch.randn(2, 1, 4)
    torch.testing.assert_close(flow.inverse(flow(z, mask, speaker), mask, speaker), z)


def test_duration_flow_inverts_and_its_log_determinant_matches_autograd():
    flow = perturb(StochasticDurationPredictor(8, 0, trainable=True)).flow.double()
    z = torch.randn(1, 3, 2).double()
    mask = torch.ones(1, 3, 1).double()
    condition = torch.randn(1, 3, 8).double()
    transformed, log_determinant = flow(z, mask, condition)
    jacobian = torch.autograd.functional.jacobian(lambda x: flow(x, mask, condition)[0], z)
    torch.testing.assert_close(jacobian.reshape(6, 6).slogdet()[1], log_determinant.sum())
    torch.testing.assert_close(flow.invert_first_channel(transformed, mask, condition), z[..., :1])


def test_padding_does_not_change_the_training_pass(monkeypatch):
    network = perturb(Vits(9, n_fft=30, **SMALL)).double()
    spectrogram = torch.rand(1, 30, 16).double()
    symbols = torch.randint(9, (1, 11))
    segment = torch.arange(4)[None]
    # The noise is made constant, because its values would depend on the padded shapes.
    monkeypatch.setattr(torch, "randn", lambda *shape, **options: torch.zeros(shape, **options))
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)

    def run(n_symbols, n_frames):
        batch = {
            "symbols": symbols[:, :n_symbols],
            "timing": (torch.arange(n_symbols) < 7).long()[None],
            "frames": torch.tensor([20]),
        }
        output = network(batch, spectrogram[:, :n_frames], segment)
        return output.audio, output.kl.sum(), output.duration_loss.sum(), output.durations[:, :7]

    torch.testing.assert_close(run(11, 30), run(7, 20))


def test_stretch_scales_every_duration():
    predictor = perturb(StochasticDurationPredictor(8, 0, trainable=False))
    encoded = torch.randn(1, 5, 8)
    mask = torch.ones(1, 5, 1)
    noise = torch.randn(1, 5, 2)
    before = predictor.sample(encoded, mask, None, noise)
    predictor.stretch(1.3)
    torch.testing.assert_close(predictor.sample(encoded, mask, None, noise), 1.3 * before)


@pytest.mark.parametrize("output_hop", [230, 256, 280])
def test_untrained_timbre_filter_only_resamples(output_hop):
    audio = torch.tensor(tone(1000, 1, 25_600))[None]
    timbre = TimbreFilter(4, hop=256, sample_rate=25_600, output_hop=output_hop, band=8000).eval()
    filtered = timbre(audio, torch.zeros(1, 100, 4))[0].detach()
    assert len(filtered) == 116 * output_hop
    assert strongest_hz(filtered.numpy(), 25_600) == pytest.approx(1000 * 256 / output_hop, abs=2)
    middle = filtered[20 * output_hop : -20 * output_hop]
    assert middle.std() == pytest.approx(float(audio.std()), rel=0.01)
