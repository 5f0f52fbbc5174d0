import itertools
import random

import pytest
import torch

from lt_tts.models.tacotron2.attention import POOR_ALIGNMENT, alignment_score, attention_durations
from lt_tts.networks.parallel import hard_alignment
from lt_tts.nn.aligner import Aligner, search_durations
from lt_tts.text.symbol_types import MUTE, PAUSE, SOUND, symbol_types_of


def best_by_brute_force(scores, symbol_types):
    frames = len(scores)
    choices = {MUTE: [0], SOUND: range(1, frames + 1), PAUSE: range(frames + 1)}

    def total(durations):
        owners = [place for place, count in enumerate(durations) for _ in range(count)]
        return sum(scores[frame][owner] for frame, owner in enumerate(owners))

    every = itertools.product(*(choices[kind] for kind in symbol_types))
    return list(max((durations for durations in every if sum(durations) == frames), key=total))


def test_the_search_finds_what_brute_force_finds_in_padded_batches():
    chance = random.Random(0)
    for _ in range(40):
        texts = [chance.sample("ab,  \u02c8", chance.randint(0, 4)) for _ in range(4)]
        for text in texts:
            text.insert(chance.randint(0, len(text)), "c")
        timings = [symbol_types_of(text) for text in texts]
        frames = [chance.randint(symbol_types.count(SOUND), 7) for symbol_types in timings]
        scores = torch.randn(4, 7, 5)
        padded = torch.tensor(
            [symbol_types + [MUTE] * (5 - len(symbol_types)) for symbol_types in timings]
        )
        found = search_durations(scores, padded, torch.tensor(frames)).tolist()
        for row, symbol_types, count, values in zip(found, timings, frames, scores, strict=True):
            expected = best_by_brute_force(values[:count].tolist(), symbol_types)
            assert row == expected + [0] * (5 - len(symbol_types))


def test_scores_that_are_not_finite_still_share_out_every_frame():
    symbol_types = torch.tensor([[PAUSE, SOUND, SOUND, PAUSE]])
    assert (
        search_durations(torch.full((1, 6, 4), torch.nan), symbol_types, torch.tensor([6])).sum()
        == 6
    )


def test_the_aligner_recovers_the_durations_of_made_up_speech():
    spectra = torch.randn(8, 4).repeat_interleave(5, dim=1)
    spectra[0] = -4  # silence
    symbols = torch.stack([torch.randperm(7) + 1 for _ in range(32)])
    symbols = torch.nn.functional.pad(symbols, (1, 1))
    truth = torch.randint(3, 12, symbols.shape)
    rows = [spectra[s.repeat_interleave(d)] for s, d in zip(symbols, truth, strict=True)]
    mel = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    mel += 0.2 * torch.randn_like(mel)
    symbol_types, frames = torch.where(symbols > 0, SOUND, PAUSE), truth.sum(dim=1)
    real = torch.arange(mel.shape[1]) < frames[:, None]
    aligner = Aligner(8, 20)
    optimizer = torch.optim.Adam(aligner.parameters(), 2e-3)
    errors = []
    for _ in range(100):
        durations, cost = aligner(symbols, symbol_types, mel, frames, None)
        errors.append(float((durations.cumsum(1) - truth.cumsum(1)).abs().float().mean()))
        optimizer.zero_grad()
        cost[real].mean().backward()
        optimizer.step()
    assert errors[0] > 1.5
    assert errors[-1] < 0.7


@pytest.mark.parametrize("kind", ["clear", "spread", "stuck", "backwards", "even pace"])
def test_only_attention_that_follows_the_text_scores_well(kind):
    truth = torch.cat([torch.randint(2, 5, (20,)), torch.randint(5, 9, (20,))])
    clear = hard_alignment(truth)
    attention = {
        "clear": clear,
        "spread": torch.ones_like(clear) / 40,
        "stuck": clear[:1].expand_as(clear),
        "backwards": clear.flip(0),
        "even pace": torch.eye(40)[torch.arange(len(clear)) * 40 // len(clear)],
    }[kind]
    symbol_types, frames = torch.full((1, 40), SOUND), torch.tensor([len(attention)])
    score = alignment_score(attention[None], truth[None], symbol_types)
    if kind == "clear":
        assert (
            attention_durations(attention[None], symbol_types, frames)[0].tolist() == truth.tolist()
        )
        assert score == pytest.approx(1)
    else:
        assert score < POOR_ALIGNMENT
