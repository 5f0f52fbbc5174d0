"""Tests that compare the transducer loss with a brute-force sum over all alignments."""

from itertools import combinations

import pytest
import torch

from lt_tts import UserError
from lt_tts.losses import transducer_loss


def brute_force_loss(logits, labels, blank=0):
    """Compute the loss of one example by enumerating its alignments. Each ends with a blank."""
    log_probs = logits.log_softmax(-1)
    num_moves = len(logits) + len(labels)
    path_log_probs = []
    for label_moves in combinations(range(num_moves - 1), len(labels)):
        frame = 0
        num_emitted = 0
        total = 0
        for move in range(num_moves):
            if move in label_moves:
                total = total + log_probs[frame, num_emitted, labels[num_emitted]]
                num_emitted += 1
            else:
                total = total + log_probs[frame, num_emitted, blank]
                frame += 1
        path_log_probs.append(total)
    return -torch.stack(path_log_probs).logsumexp(0)


def make_inputs(frames, lengths, symbols=4, dtype=torch.float64):
    """Return random arguments for `transducer_loss` with the given lengths."""
    shape = (len(frames), max(frames), max(lengths) + 1, symbols)
    logits = (3 * torch.randn(shape, dtype=dtype)).requires_grad_()
    labels = torch.randint(1, symbols - 1, (len(frames), max(lengths)))
    return logits, labels, torch.tensor(frames), torch.tensor(lengths)


@pytest.mark.parametrize("blank", [0, 3])
def test_loss_and_gradient_match_brute_force(blank):
    logits, labels, frames, lengths = make_inputs([4, 1, 1, 3, 2, 5], [3, 0, 2, 0, 4, 1])
    actual = transducer_loss(logits, labels, frames, lengths, blank)
    expected = torch.stack(
        [
            brute_force_loss(logits[index, :frame], labels[index, :length], blank)
            for index, (frame, length) in enumerate(zip(frames, lengths, strict=True))
        ]
    )
    torch.testing.assert_close(actual, expected, rtol=1e-12, atol=1e-12)
    weights = torch.rand(6, dtype=torch.float64)
    gradient = torch.autograd.grad(actual, logits, weights)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, logits, weights))


def test_gradcheck():
    logits, *rest = make_inputs([3, 2, 1], [2, 0, 1])
    assert torch.autograd.gradcheck(lambda values: transducer_loss(values, *rest), [logits])


def test_loss_of_empty_transcripts_is_sum_of_blanks():
    logits, labels, frames, lengths = make_inputs([3, 3], [0, 0])
    blanks = logits.log_softmax(-1)[:, :, 0, 0].sum(dim=1)
    torch.testing.assert_close(transducer_loss(logits, labels, frames, lengths), -blanks)


def test_padding_values_are_ignored():
    logits, labels, frames, lengths = make_inputs([5, 2], [1, 3])
    expected = transducer_loss(logits, labels, frames, lengths)
    corrupted = logits.detach().clone()
    labels = labels.clone()
    corrupted[0, :, 2:] = 1e30
    corrupted[1, 2:] = -1e30
    labels[0, 1:] = -100
    loss = transducer_loss(corrupted.requires_grad_(), labels, frames, lengths)
    assert torch.equal(loss, expected)
    loss.sum().backward()
    assert corrupted.grad.isfinite().all()
    assert not corrupted.grad[0, :, 2:].any()
    assert not corrupted.grad[1, 2:].any()


def test_logit_of_minus_infinity_gives_finite_gradient():
    logits, labels, frames, lengths = make_inputs([4], [2])
    forbidden = logits.detach().clone()
    forbidden[0, 1, 0, 0] = -torch.inf
    loss = transducer_loss(forbidden.requires_grad_(), labels, frames, lengths)
    torch.testing.assert_close(loss[0], brute_force_loss(forbidden[0], labels[0]))
    assert torch.autograd.grad(loss.sum(), forbidden)[0].isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_long_utterance_keeps_precision(dtype):
    logits, *rest = make_inputs([1500], [60], symbols=8)
    rounded = (4 * logits.detach()).to(dtype).requires_grad_()
    exact = rounded.detach().double().requires_grad_()
    losses = [transducer_loss(tensor, *rest) for tensor in (rounded, exact)]
    sum(losses).sum().backward()
    assert losses[0].dtype == torch.float32
    assert losses[0].item() == pytest.approx(losses[1].item(), rel=1e-6)
    tolerance = 1e-4 if dtype == torch.float32 else 1e-2
    torch.testing.assert_close(rounded.grad.double(), exact.grad, rtol=0, atol=tolerance)


def test_result_is_on_input_device():
    on_meta = (tensor.to("meta") for tensor in make_inputs([3, 2], [2, 1]))
    assert transducer_loss(*on_meta).is_meta


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (1, torch.ones(2, 3, dtype=torch.long), "labels \\+ 1"),
        (2, torch.tensor([3, 0]), "frames must hold 2 lengths, each from 1 to 3"),
        (3, torch.tensor([3, 0]), "label_lengths must hold 2 lengths, each from 0 to 2"),
    ],
)
def test_invalid_shapes_and_lengths_raise(index, value, message):
    arguments = list(make_inputs([3, 2], [2, 1]))
    arguments[index] = value
    with pytest.raises(UserError, match=message):
        transducer_loss(*arguments)
