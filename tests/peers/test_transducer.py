"""A test that compares the transducer loss with warprnnt_numba."""

import pytest
import torch

from lt_tts.losses import transducer_loss
from tests.losses.test_transducer import make_inputs
from tests.peers.packages import marks, peer

pytestmark = marks


@pytest.mark.parametrize("blank", [0, 6])
def test_loss_and_gradient_match_warprnnt(blank):
    logits, *rest = make_inputs([30, 17, 1, 9, 4], [12, 5, 3, 0, 12], 7, torch.float32)
    reference = peer("warprnnt_numba").RNNTLossNumba(blank, reduction="none")
    actual = transducer_loss(logits, *rest, blank)
    expected = reference(logits, *(x.int() for x in rest))
    torch.testing.assert_close(actual, expected.flatten(), rtol=1e-5, atol=1e-5)
    gradient = torch.autograd.grad(actual.sum(), logits)
    expected_gradient = torch.autograd.grad(expected.sum(), logits)
    torch.testing.assert_close(gradient, expected_gradient, rtol=0, atol=2e-4)
