import math
from itertools import product

import pytest
import torch

from lt_tts.losses import transducer_loss
from lt_tts.models.rnnt.decoding import MOST_SYMBOLS_A_STEP, BeamSearch, new_search
from lt_tts.models.rnnt.network import Transducer
from lt_tts.models.x_vector.network import XVector

SMALL = {"width": 12, "predictor_width": 8, "joint_width": 8, "upper_layers": 2, "tail_frames": 3}


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def transducer(symbols=4, blank_bias=0.0, **options):
    network = Transducer(5, symbols, **SMALL | options).double().eval()
    network.joint.symbols.weight.mul_(6)
    network.joint.symbols.bias[0] += blank_bias
    network.silence.fill_(-2)
    return network


def encoded(network, frames):
    return network.encode(torch.randn(1, frames, 5).double(), torch.tensor([frames]))[0][0]


def logits_for(network, steps, labels):
    history = torch.tensor([[0, *labels]])
    predicted, _ = network.predictor(history, network.predictor.start(1))
    return network.joint(steps[:, None], predicted)


@pytest.mark.parametrize(("stacked", "reduction"), [(2, 2), (1, 1), (3, 2)])
def test_an_utterance_is_encoded_alike_alone_in_a_batch_and_in_chunks(stacked, reduction):
    network = transducer(stacked_frames=stacked, reduction=reduction)
    mel, frames = torch.randn(3, 30, 5).double(), torch.tensor([30, 13, 1])
    together, steps = network.encode(mel, frames)
    for row, length in enumerate(frames.tolist()):
        closing = torch.full((1, network.closing_frames(length), 5), -2.0)
        whole = torch.cat([mel[row : row + 1, :length], closing], dim=1)
        state, pieces = network.encoder.start(1), []
        for chunk in whole.split(stacked * reduction, dim=1):
            piece, state = network.encode_chunk(chunk, state)
            pieces.append(piece[0])
        assert len(pieces) == steps[row] == math.ceil((length + 3) / (stacked * reduction))
        torch.testing.assert_close(torch.cat(pieces), together[row, : steps[row]])


@pytest.mark.parametrize("blank_bias", [-50, 0, 0.5, 50])
def test_greedy_search_is_the_plain_loop(blank_bias):
    network = transducer(blank_bias=blank_bias)
    steps, written = encoded(network, 160 if blank_bias >= 0 else 8), []
    for step in steps:
        for _ in range(MOST_SYMBOLS_A_STEP):
            if not (symbol := int(logits_for(network, step[None], written)[0, -1].argmax())):
                break
            written.append(symbol)
    search = new_search(network, 1)
    search.advance(steps)
    assert search.best == written
    assert bool(written) == (blank_bias < 50)


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_gives_each_transcript_its_whole_probability(seed):
    torch.manual_seed(seed)
    network = transducer(symbols=3, blank_bias=1)
    steps = encoded(network, 5)
    search = BeamSearch(network, width=10_000, most_symbols=4)
    search.advance(steps)
    exact = {}
    for length in range(5):
        for labels in product((1, 2), repeat=length):
            sizes = torch.tensor([len(steps)]), torch.tensor([length])
            logits = logits_for(network, steps, labels)[None]
            exact[labels] = -float(transducer_loss(logits, torch.tensor([labels]), *sizes))
    found = {labels: search.scores["".join(map(chr, labels))] for labels in exact}
    assert found == pytest.approx(exact, abs=1e-5)
    narrow = new_search(network, 8)
    narrow.advance(steps)
    assert tuple(narrow.best) == tuple(search.best) == max(exact, key=exact.get)


@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.parametrize("size", [1, 7])
def test_searching_in_chunks_is_searching_whole(beam, size):
    network = transducer()
    steps = 5 * torch.randn(30, SMALL["joint_width"]).double()
    whole, chunked = new_search(network, beam), new_search(network, beam)
    whole.advance(steps)
    for chunk in steps.split(size):
        chunked.advance(chunk)
    assert chunked.best == whole.best != []


def test_padding_and_company_do_not_change_a_classifiers_logits():
    network = XVector(5, 3, width=8, pooled_width=6).double().eval()
    mel, frames = torch.randn(3, 20, 5).double(), torch.tensor([20, 7, 1])
    alone = [network(mel[at : at + 1, :n], frames[at : at + 1]) for at, n in enumerate(frames)]
    torch.testing.assert_close(network(mel, frames), torch.cat(alone))
