"""Tests of the vocoders' generators, and of GAN-TTS's discriminator."""

import pytest
import torch

from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.weights import fold_parametrizations, unfold_weights
from lt_tts.audio import MelConfig
from lt_tts.models.gan_tts.discriminator import RandomWindowDiscriminator

NARROW = {"n_mels": 8, "channels": 32}
MELGAN = {"name": "melgan", **NARROW}
GAN_TTS = {"name": "gan_tts", "n_mels": 8, "channels": [6] * 7}
VOCOS = {"name": "vocos", **NARROW, "hidden": 8}
# These are narrow, but as deep as published, because the depth determines the context.
GENERATORS = [
    MELGAN,
    {"name": "melgan", **NARROW, "upsample_factors": [2, 3]},
    {"name": "multiband_melgan", **NARROW},
    {"name": "hifigan", **NARROW},
    {"name": "hifigan", **NARROW, "upsample_factors": [3, 5], "upsample_kernels": [15, 5]},
    {"name": "bigvgan", **NARROW},
    {"name": "parallel_wavegan", "n_mels": 8, "channels": 2, "gate_channels": 4},
    GAN_TTS,
    VOCOS,
    {"name": "refined_vocos", "mel": vars(MelConfig(n_mels=8)), "channels": 8, "hidden": 8},
]
for_every_generator = pytest.mark.parametrize(
    "description", GENERATORS, ids=[description["name"] for description in GENERATORS]
)


def build_generator(description):
    return build_network("", description, trust=False).eval()


@for_every_generator
def test_output_depends_only_on_frames_within_context_frames(description):
    generator = build_generator(description)
    context = generator.context_frames
    middle = context + 10
    mel = torch.randn(1, 8, 2 * middle + 1)
    mel[..., middle] = torch.nan  # a NaN reaches every sample that depends on it, however weakly
    with torch.no_grad():
        affected = generator(mel).reshape(mel.shape[-1], -1).isnan().any(dim=1).nonzero()
    farthest = int((affected - middle).abs().max())
    assert context - 6 <= farthest <= context


@for_every_generator
def test_folded_weights_unfold_into_the_same_network(description):
    folded = fold_parametrizations(build_generator(description))
    unfolded = build_generator(description)
    mel = torch.randn(1, 8, 3)
    unfolded.load_state_dict(unfold_weights(folded.state_dict(), unfolded))
    outputs = []
    for network in (folded, unfolded):
        torch.manual_seed(1)
        outputs.append(network(mel))
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)


def test_an_all_zero_channel_unfolds_without_nan():
    weights = fold_parametrizations(build_generator(MELGAN)).state_dict()
    weights["input.weight"][3] = 0
    generator = build_generator(MELGAN)
    generator.load_state_dict(unfold_weights(weights, generator))
    torch.testing.assert_close(generator.input.weight, weights["input.weight"])


@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize("n_fft", [32, 64])
def test_vocos_gives_one_hop_of_audio_per_frame(n_fft, centered):
    generator = build_generator(VOCOS | {"n_fft": n_fft, "hop_length": 16, "centered": centered})
    audio = generator(torch.randn(2, 8, 5))
    assert audio.shape == (2, 5 * 16)
    assert audio.isfinite().all()


def test_gan_tts_output_depends_on_its_noise():
    generator = build_generator(GAN_TTS)
    mel = torch.randn(1, 8, 4)
    noise, other_noise = torch.randn(2, 1, 128)
    assert generator(mel, noise).equal(generator(mel, noise))
    assert not generator(mel, noise).allclose(generator(mel, other_noise))


def test_random_windows_match_the_paper_and_fold_consecutive_samples():
    discriminator = RandomWindowDiscriminator(n_mels=1, hop_length=120, channels=2, max_channels=2)
    block_inputs = []
    for network in discriminator.judges:
        network.blocks[0].register_forward_pre_hook(lambda _, inputs: block_inputs.append(inputs))
    audio = torch.arange(12_000.0).expand(16, -1)
    mel = torch.arange(100.0).expand(16, 1, -1)
    assert [output[-1].shape for output in discriminator(audio, mel)] == [(16, 1, 1)] * 10
    window_shapes = [window.shape[1:] for window, _ in block_inputs]
    assert window_shapes == [(fold, 240) for fold in (1, 2, 4, 8, 15)] * 2
    for index, (window, frames) in enumerate(block_inputs):
        starts = window[:, 0, 0]
        assert (window.mT.flatten(1).diff() == 1).all()
        assert len(starts.unique()) > 8
        is_conditional = index < 5
        assert starts.equal(120 * frames[:, 0, 0]) == is_conditional

    def score(mel):
        torch.manual_seed(0)
        return [output[-1] for output in discriminator.eval()(audio / 12_000, mel)]

    ignores_mel = list(map(torch.equal, score(mel), score(-mel)))
    assert ignores_mel[5:] == [True] * 5
    assert not all(ignores_mel)
