import copy

import pytest
import torch

from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.weights import fold, unfolded
from lt_tts.audio import MelConfig
from lt_tts.models.gan_tts.discriminator import RandomWindowDiscriminator

_FEW = {"n_mels": 8, "channels": 32}
# Narrow, but as deep as published, since depth is what decides the context.
GENERATORS = [
    {"name": "melgan", **_FEW},
    {"name": "melgan", **_FEW, "upsample_factors": [2, 3]},
    {"name": "multiband_melgan", **_FEW},
    {"name": "hifigan", **_FEW},
    {"name": "hifigan", **_FEW, "upsample_factors": [3, 5], "upsample_kernels": [15, 5]},
    {"name": "bigvgan", **_FEW},
    {"name": "parallel_wavegan", "n_mels": 8, "channels": 2, "gate_channels": 4},
    {"name": "gan_tts", "n_mels": 8, "channels": [6] * 7},
    {"name": "vocos", **_FEW, "hidden": 8},
    {"name": "refined_vocos", "mel": vars(MelConfig(n_mels=8)), "channels": 8, "hidden": 8},
]


def built(description):
    return build_network("", description, trust=False).eval()


@pytest.mark.parametrize("description", GENERATORS, ids=lambda d: d["name"])
def test_no_sample_depends_on_a_frame_beyond_the_stated_context(description):
    generator = built(description)
    context = generator.context_frames
    mel = torch.randn(1, 8, 2 * context + 21)
    mel[..., context + 10] = torch.nan  # which reaches all that depends on it, however faintly
    with torch.no_grad():
        reached = generator(mel).reshape(mel.shape[-1], -1).isnan().any(dim=1).nonzero()
    farthest = int((reached - (context + 10)).abs().max())
    assert context - 6 <= farthest <= context


@pytest.mark.parametrize("description", GENERATORS, ids=lambda d: d["name"])
def test_folded_weights_unfold_into_the_same_network(description):
    folded, fresh, mel = fold(built(description)), built(description), torch.randn(1, 8, 3)
    fresh.load_state_dict(unfolded(folded.state_dict(), fresh))
    outputs = []
    for network in (folded, fresh):
        torch.manual_seed(1)
        outputs.append(network(mel))
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)


def test_a_dead_channel_unfolds_without_nan():
    weights, fresh = fold(built(GENERATORS[0])).state_dict(), built(GENERATORS[0])
    weights["input.weight"][3] = 0
    fresh.load_state_dict(unfolded(weights, fresh))
    torch.testing.assert_close(fresh.input.weight, weights["input.weight"])


def test_gan_tts_hears_its_noise():
    generator, mel = built(GENERATORS[7]), torch.randn(1, 8, 4)
    one, other = torch.randn(2, 1, 128)
    assert generator(mel, one).equal(generator(mel, one))
    assert not generator(mel, one).allclose(generator(mel, other))


def test_the_ten_windows_are_the_papers_and_fold_consecutive_samples():
    judge = RandomWindowDiscriminator(n_mels=1, hop_length=120, channels=2, max_channels=2)
    seen = []
    for each in judge.judges:
        each.blocks[0].register_forward_pre_hook(lambda _, given: seen.append(copy.copy(given)))
    audio, mel = torch.arange(12_000.0).expand(16, -1), torch.arange(100.0).expand(16, 1, -1)
    assert [output[-1].shape for output in judge(audio, mel)] == [(16, 1, 1)] * 10
    assert [window.shape[1:] for window, _ in seen] == [(k, 240) for k in (1, 2, 4, 8, 15)] * 2
    for place, (window, frames) in enumerate(seen):
        starts = window[:, 0, 0]
        assert (window.mT.flatten(1).diff() == 1).all()
        assert len(starts.unique()) > 8
        assert starts.equal(120 * frames[:, 0, 0]) == (place < 5)
    changed = []
    for mels in (mel, -mel):
        torch.manual_seed(0)
        changed.append([output[-1] for output in judge.eval()(audio / 12_000, mels)])
    assert [a.equal(b) for a, b in zip(*changed, strict=True)][5:] == [True] * 5
    assert not all(a.equal(b) for a, b in zip(*changed, strict=True))
