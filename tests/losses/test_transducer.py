from itertools import combinations

import pytest
import torch

from lt_tts import UserError
from lt_tts.losses import transducer_loss


def by_enumeration(logits, labels, blank=0):
    """Every order of the labels and all blanks but the last, one path at a time."""
    chances, frames = logits.log_softmax(-1), len(logits)
    moves, paths = frames - 1 + len(labels), []
    for emitting in combinations(range(moves), len(labels)):
        frame = written = total = 0
        for move in range(moves + 1):
            if move in emitting:
                total, written = total + chances[frame, written, labels[written]], written + 1
            else:
                total, frame = total + chances[frame, written, blank], frame + 1
        paths.append(total)
    return -torch.stack(paths).logsumexp(0)


def padded_case(frames, lengths, symbols=4, dtype=torch.float64):
    shape = len(frames), max(frames), max(lengths) + 1, symbols
    logits = (3 * torch.randn(shape, dtype=dtype)).requires_grad_()
    labels = torch.randint(1, symbols - 1, (len(frames), max(lengths)))
    return logits, labels, torch.tensor(frames), torch.tensor(lengths)


@pytest.mark.parametrize("blank", [0, 3])
def test_it_adds_up_every_path_and_so_does_its_gradient(blank):
    logits, labels, frames, lengths = padded_case([4, 1, 1, 3, 2, 5], [3, 0, 2, 0, 4, 1])
    ours = transducer_loss(logits, labels, frames, lengths, blank)
    theirs = torch.stack(
        [
            by_enumeration(logits[at, :frame], labels[at, :length], blank)
            for at, (frame, length) in enumerate(zip(frames, lengths, strict=True))
        ]
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=1e-12)
    weights = torch.rand(6, dtype=torch.float64)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits, weights) for x in (ours, theirs)))


def test_gradcheck():
    logits, *rest = padded_case([3, 2, 1], [2, 0, 1])
    assert torch.autograd.gradcheck(lambda values: transducer_loss(values, *rest), [logits])


def test_a_batch_of_empty_transcripts_costs_its_blanks():
    logits, labels, frames, lengths = padded_case([3, 3], [0, 0])
    blanks = logits.log_softmax(-1)[:, :, 0, 0].sum(dim=1)
    torch.testing.assert_close(transducer_loss(logits, labels, frames, lengths), -blanks)


def test_padding_may_hold_anything():
    logits, labels, frames, lengths = padded_case([5, 2], [1, 3])
    expected = transducer_loss(logits, labels, frames, lengths)
    littered, labels = logits.detach().clone(), labels.clone()
    littered[0, :, 2:], littered[1, 2:], labels[0, 1:] = 1e30, -1e30, -100
    loss = transducer_loss(littered.requires_grad_(), labels, frames, lengths)
    assert torch.equal(loss, expected)
    loss.sum().backward()
    assert littered.grad.isfinite().all()
    assert not littered.grad[0, :, 2:].any() and not littered.grad[1, 2:].any()


def test_a_forbidden_move_is_avoided():
    logits, labels, frames, lengths = padded_case([4], [2])
    forbidden = logits.detach().clone()
    forbidden[0, 1, 0, 0] = -torch.inf
    loss = transducer_loss(forbidden.requires_grad_(), labels, frames, lengths)
    torch.testing.assert_close(loss[0], by_enumeration(forbidden[0], labels[0]))
    assert torch.autograd.grad(loss.sum(), forbidden)[0].isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_long_confident_utterances_keep_their_precision(dtype):
    logits, *rest = padded_case([1500], [60], symbols=8)
    rounded = (4 * logits.detach()).to(dtype).requires_grad_()
    exact = rounded.detach().double().requires_grad_()
    losses = [transducer_loss(each, *rest) for each in (rounded, exact)]
    sum(losses).sum().backward()
    assert losses[0].dtype == torch.float32
    assert losses[0].item() == pytest.approx(losses[1].item(), rel=1e-6)
    tolerance = 1e-4 if dtype == torch.float32 else 1e-2
    torch.testing.assert_close(rounded.grad.double(), exact.grad, rtol=0, atol=tolerance)


def test_it_stays_on_its_inputs_device():
    on_meta = (each.to("meta") for each in padded_case([3, 2], [2, 1]))
    assert transducer_loss(*on_meta).is_meta


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (1, torch.ones(2, 3, dtype=torch.long), "labels \\+ 1"),
        (2, torch.tensor([3, 0]), "frames must hold 2 lengths, each from 1 to 3"),
        (3, torch.tensor([3, 0]), "label_lengths must hold 2 lengths, each from 0 to 2"),
    ],
)
def test_shapes_and_lengths_that_disagree_are_refused(place, value, words):
    arguments = list(padded_case([3, 2], [2, 1]))
    arguments[place] = value
    with pytest.raises(UserError, match=words):
        transducer_loss(*arguments)
