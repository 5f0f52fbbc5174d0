import pytest
import torch

from lt_tts.losses import transducer_loss
from tests.losses.test_transducer import padded_case
from tests.peers.packages import marks, peer

pytestmark = marks


@pytest.mark.parametrize("blank", [0, 6])
def test_the_loss_and_its_gradient_are_warprnnts(blank):
    logits, *rest = padded_case([30, 17, 1, 9, 4], [12, 5, 3, 0, 12], 7, torch.float32)
    oracle = peer("warprnnt_numba").RNNTLossNumba(blank, reduction="none")
    ours, theirs = transducer_loss(logits, *rest, blank), oracle(logits, *(x.int() for x in rest))
    torch.testing.assert_close(ours, theirs.flatten(), rtol=1e-5, atol=1e-5)
    gradients = (torch.autograd.grad(each.sum(), logits) for each in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=0, atol=2e-4)
