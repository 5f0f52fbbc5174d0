"""Tests of the RNN-Transducer, its searches, and the x-vector classifier."""

import math
from itertools import product

import pytest
import torch

from lt_tts.losses import transducer_loss
from lt_tts.models.rnnt.decoding import MAX_SYMBOLS_PER_STEP, BeamSearch
from lt_tts.models.rnnt.network import Transducer
from lt_tts.models.x_vector.network import XVector
from lt_tts.networks.recognition import BLANK

SMALL = {"width": 12, "predictor_width": 8, "joint_width": 8, "upper_layers": 2, "tail_frames": 3}


@pytest.fixture(autouse=True)
def _disable_gradients():
    with torch.no_grad():
        yield


def build_transducer(n_symbols=4, blank_bias=0.0, **options):
    network = Transducer(5, n_symbols, **SMALL, **options).double().eval()
    network.joint.symbols.weight.mul_(6)
    network.joint.symbols.bias[BLANK] += blank_bias
    network.silence.fill_(-2)
    return network


def encode_noise(network, frames):
    encoded, _ = network.encode(torch.randn(1, frames, 5).double(), torch.tensor([frames]))
    return encoded[0]


def compute_logits(network, encoded, labels):
    history = torch.tensor([[BLANK, *labels]])
    predicted, _ = network.predictor(history, network.predictor.initial_state(1))
    return network.joint(encoded[:, None], predicted)


@pytest.mark.parametrize(("stacked_frames", "reduction"), [(2, 2), (1, 1), (3, 2)])
def test_chunked_encoding_matches_batched_encoding(stacked_frames, reduction):
    network = build_transducer(stacked_frames=stacked_frames, reduction=reduction)
    stride = stacked_frames * reduction
    mel = torch.randn(3, 30, 5).double()
    frames = torch.tensor([30, 13, 1])
    batched, steps = network.encode(mel, frames)
    for row, length in enumerate(frames.tolist()):
        silence = torch.full((1, network.closing_frames(length), 5), -2.0)
        utterance = torch.cat([mel[row : row + 1, :length], silence], dim=1)
        state = network.initial_state(1)
        outputs = []
        for chunk in utterance.split(stride, dim=1):
            output, state = network.encode_chunk(chunk, state)
            outputs.append(output[0])
        assert len(outputs) == steps[row] == math.ceil((length + 3) / stride)
        torch.testing.assert_close(torch.cat(outputs), batched[row, : steps[row]])


@pytest.mark.parametrize("blank_bias", [-50, 0, 0.5, 50])
def test_greedy_search_matches_a_plain_loop(blank_bias):
    network = build_transducer(blank_bias=blank_bias)
    encoded = encode_noise(network, 160 if blank_bias >= 0 else 8)
    expected = []
    for step in encoded:
        for _ in range(MAX_SYMBOLS_PER_STEP):
            symbol = int(compute_logits(network, step[None], expected)[0, -1].argmax())
            if symbol == BLANK:
                break
            expected.append(symbol)

    search = network.create_search(1)
    search.advance(encoded)
    assert search.best == expected
    assert bool(expected) == (blank_bias < 50)


@pytest.mark.parametrize("seed", range(3))
def test_wide_beam_computes_exact_transcript_probabilities(seed):
    torch.manual_seed(seed)
    network = build_transducer(n_symbols=3, blank_bias=1)
    encoded = encode_noise(network, 5)
    steps = torch.tensor([len(encoded)])
    expected = {}
    for length in range(5):
        for labels in product((1, 2), repeat=length):
            logits = compute_logits(network, encoded, labels)[None]
            loss = transducer_loss(logits, torch.tensor([labels]), steps, torch.tensor([length]))
            expected[labels] = -float(loss)

    wide = BeamSearch(network, width=10_000, max_symbols=4)
    wide.advance(encoded)
    scores = {labels: wide.scores["".join(map(chr, labels))] for labels in expected}
    assert scores == pytest.approx(expected, abs=1e-5)

    narrow = network.create_search(8)
    narrow.advance(encoded)
    assert tuple(narrow.best) == tuple(wide.best) == max(expected, key=expected.get)


@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.parametrize("chunk_size", [1, 7])
def test_chunked_search_matches_whole_search(beam, chunk_size):
    network = build_transducer()
    encoded = 5 * torch.randn(30, SMALL["joint_width"]).double()
    whole = network.create_search(beam)
    whole.advance(encoded)
    chunked = network.create_search(beam)
    for chunk in encoded.split(chunk_size):
        chunked.advance(chunk)
    assert whole.best
    assert chunked.best == whole.best


def test_x_vector_logits_do_not_depend_on_padding_or_the_batch():
    network = XVector(5, 3, width=8, pooled_width=6).double().eval()
    mel = torch.randn(3, 20, 5).double()
    frames = torch.tensor([20, 7, 1])
    expected = []
    for row, length in enumerate(frames):
        expected.append(network(mel[row : row + 1, :length], frames[row : row + 1]))
    torch.testing.assert_close(network(mel, frames), torch.cat(expected))
