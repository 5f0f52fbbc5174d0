"""Tests of monotonic alignment search, the learned aligner and the attention's alignment score."""

import itertools
import random

import pytest
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lt_tts.models.tacotron2.attention import (
    MIN_MEAN_SCORE,
    alignment_score,
    attention_to_durations,
)
from lt_tts.nn.aligner import Aligner, hard_alignment, search_durations
from lt_tts.text.symbols import MUTE, PAUSE, SOUND, classify_symbols


def search_by_brute_force(scores, symbol_types):
    n_frames = len(scores)
    allowed = {MUTE: [0], SOUND: range(1, n_frames + 1), PAUSE: range(n_frames + 1)}

    def total_score(durations):
        path = []
        for symbol, duration in enumerate(durations):
            path += [symbol] * duration
        return sum(scores[frame][symbol] for frame, symbol in enumerate(path))

    combinations = itertools.product(*(allowed[symbol_type] for symbol_type in symbol_types))
    candidates = [durations for durations in combinations if sum(durations) == n_frames]
    return list(max(candidates, key=total_score))


def pad_to_five(values, padding):
    return values + [padding] * (5 - len(values))


def test_search_matches_brute_force_on_padded_batches():
    rng = random.Random(0)
    for _ in range(40):
        texts = [rng.sample("ab,  \u02c8", rng.randint(0, 4)) for _ in range(4)]
        for text in texts:
            text.insert(rng.randint(0, len(text)), "c")
        all_types = [classify_symbols(text) for text in texts]
        frames = [rng.randint(symbol_types.count(SOUND), 7) for symbol_types in all_types]
        scores = torch.randn(4, 7, 5)
        padded_types = torch.tensor([pad_to_five(symbol_types, MUTE) for symbol_types in all_types])

        durations = search_durations(scores, padded_types, torch.tensor(frames)).tolist()
        for row, symbol_types in enumerate(all_types):
            expected = search_by_brute_force(scores[row, : frames[row]].tolist(), symbol_types)
            assert durations[row] == pad_to_five(expected, 0)


def test_search_assigns_every_frame_when_scores_are_nan():
    scores = torch.full((1, 6, 4), torch.nan)
    symbol_types = torch.tensor([[PAUSE, SOUND, SOUND, PAUSE]])
    assert search_durations(scores, symbol_types, torch.tensor([6])).sum() == 6


def test_aligner_recovers_the_durations_of_synthetic_speech():
    spectra = torch.randn(8, 4).repeat_interleave(5, dim=1)
    spectra[0] = -4  # Symbol 0 is silence.
    symbols = torch.stack([torch.randperm(7) + 1 for _ in range(32)])
    symbols = functional.pad(symbols, (1, 1))
    true_durations = torch.randint(3, 12, symbols.shape)
    utterances = []
    for text, durations in zip(symbols, true_durations, strict=True):
        utterances.append(spectra[text.repeat_interleave(durations)])
    mel = pad_sequence(utterances, batch_first=True)
    mel += 0.2 * torch.randn_like(mel)
    symbol_types = torch.where(symbols > 0, SOUND, PAUSE)
    frames = true_durations.sum(dim=1)
    mask = torch.arange(mel.shape[1]) < frames[:, None]

    aligner = Aligner(8, 20)
    optimizer = torch.optim.Adam(aligner.parameters(), 2e-3)
    boundary_errors = []
    for _ in range(100):
        durations, loss = aligner(symbols, symbol_types, mel, frames, None)
        differences = durations.cumsum(1) - true_durations.cumsum(1)
        boundary_errors.append(float(differences.abs().float().mean()))
        optimizer.zero_grad()
        loss[mask].mean().backward()
        optimizer.step()
    assert boundary_errors[0] > 1.5
    assert boundary_errors[-1] < 0.7


@pytest.mark.parametrize("kind", ["aligned", "uniform", "stuck", "reversed", "constant rate"])
def test_only_aligned_attention_scores_well(kind):
    durations = torch.cat([torch.randint(2, 5, (20,)), torch.randint(5, 9, (20,))])
    aligned = hard_alignment(durations)
    n_frames = len(aligned)
    attention = {
        "aligned": aligned,
        "uniform": torch.ones_like(aligned) / 40,
        "stuck": aligned[:1].expand_as(aligned),
        "reversed": aligned.flip(0),
        "constant rate": torch.eye(40)[torch.arange(n_frames) * 40 // n_frames],
    }[kind]
    symbol_types = torch.full((1, 40), SOUND)

    score = alignment_score(attention[None], durations[None], symbol_types)
    if kind == "aligned":
        extracted = attention_to_durations(attention[None], symbol_types, torch.tensor([n_frames]))
        assert extracted[0].tolist() == durations.tolist()
        assert score == pytest.approx(1)
    else:
        assert score < MIN_MEAN_SCORE
