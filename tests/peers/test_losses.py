"""Tests that compare losses and discriminators with those of other projects, on equal weights."""

import pytest
import torch
from torch import nn

from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.weights import fold_parametrizations
from lt_tts.audio import MelConfig
from lt_tts.audio.pqmf import PQMF
from lt_tts.engine.adversarial import AdversarialLoss, feature_matching
from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss, SubBandLoss
from lt_tts.tasks.vocoder.ensemble import DiscriminatorEnsemble
from tests.peers.packages import marks, peer, stirred
from tests.speech import speech

pytestmark = marks

REAL = torch.tensor(speech(0)[None, 9000:13_096])
FAKE = torch.tensor(speech(1)[None, 9000:13_096])


def assert_agree(actual, expected):
    assert [float(x) for x in actual] == pytest.approx([float(x) for x in expected], rel=2e-4)


def test_stft_and_sub_band_losses():
    stft = peer("parallel_wavegan.losses").MultiResolutionSTFTLoss
    assert_agree(MultiResolutionSTFTLoss()(FAKE, REAL).values(), stft()(FAKE, REAL))
    pqmf = peer("parallel_wavegan.layers").PQMF()
    fake = pqmf.analysis(FAKE[None])
    real = pqmf.analysis(REAL[None])
    expected = stft([384, 683, 171], [30, 60, 10], [150, 300, 60])(fake, real)
    assert_agree(SubBandLoss(PQMF(cutoff=0.142))(fake, REAL).values(), expected)


def test_mel_losses():
    vocos = peer("vocos.loss").MelSpecReconstructionLoss()(FAKE, REAL)
    assert_agree(MelLoss(MelConfig.preset("vocos"))(FAKE, REAL).values(), [vocos])
    mel = peer("bigvgan").mel_spectrogram
    fake, real = (mel(audio, 1024, 80, 22_050, 256, 1024, 0, None) for audio in (FAKE, REAL))
    assert_agree(
        MelLoss(MelConfig(), full_band=True)(FAKE, REAL).values(), [(fake - real).abs().mean()]
    )


def find_convolutions(network):
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d)]


@torch.no_grad()
def discriminate(reference, weight=1.0, **description):
    """Build a discriminator with the weights of `reference`, and run it on REAL and FAKE.

    Call `reference` first, so that its normalized weights are up to date.
    """
    network = fold_parametrizations(build_network("", description, trust=False))
    for layer, reference_layer in zip(
        find_convolutions(network), find_convolutions(reference), strict=True
    ):
        layer.weight.copy_(reference_layer.weight)
        layer.bias.copy_(reference_layer.bias)
    ensemble = DiscriminatorEnsemble({"only": network}, {"only": weight})
    return ensemble(REAL, None), ensemble(FAKE, None)


def compute_losses(kind, real, fake):
    loss = AdversarialLoss(kind, relativistic=False)
    discriminator_loss = sum(loss.for_discriminator(real, fake))
    return discriminator_loss, loss.for_generator(real, fake), feature_matching(real, fake)


@pytest.mark.parametrize("name", ["multi_period", "multi_resolution", "hifigan_multiscale"])
@torch.no_grad()
def test_losses_match_hifigan_and_bigvgan(name):
    losses = peer("bigvgan.loss")
    discriminators = peer("bigvgan.discriminators")
    config = peer("bigvgan.env").AttrDict(
        mpd_reshapes=[2, 3, 5, 7, 11],
        resolutions=[[1024, 120, 600], [2048, 240, 1200], [512, 50, 240]],
        use_spectral_norm=False,
        discriminator_channel_mult=1,
    )
    if name == "hifigan_multiscale":
        reference = (
            peer("TTS.vocoder.models.hifigan_discriminator").MultiScaleDiscriminator().eval()
        )
        (on_real, real_maps) = reference(REAL[None])
        (on_fake, fake_maps) = reference(FAKE[None])
    else:
        kind = "Period" if name == "multi_period" else "Resolution"
        reference = stirred(getattr(discriminators, f"Multi{kind}Discriminator")(config))
        on_real, on_fake, real_maps, fake_maps = reference(REAL[None], FAKE[None])
    expected = (
        losses.discriminator_loss(on_real, on_fake)[0],
        losses.generator_loss(on_fake)[0],
        losses.feature_loss(real_maps, fake_maps) / 2,  # BigVGAN's includes its weight.
    )
    assert_agree(compute_losses("least_squares", *discriminate(reference, name=name)), expected)


@pytest.mark.parametrize(
    ("kind", "description"),
    [
        ("Period", {"name": "multi_period", "match_first_layer": False}),
        ("Resolution", {"name": "multi_band"}),
    ],
)
@torch.no_grad()
def test_losses_match_vocos(kind, description):
    losses = peer("vocos.loss")
    reference = stirred(getattr(peer("vocos.discriminators"), f"Multi{kind}Discriminator")())
    on_real, on_fake, real_maps, fake_maps = reference(REAL, FAKE)
    expected = (
        losses.DiscriminatorLoss()(on_real, on_fake)[0],
        losses.GeneratorLoss()(on_fake)[0],
        losses.FeatureMatchingLoss()(real_maps, fake_maps),
    )
    actual = compute_losses(
        "clipped_hinge", *discriminate(reference, 1 / len(on_real), **description)
    )
    assert_agree(actual, [loss / len(on_real) for loss in expected])


@pytest.mark.parametrize(("adversarial", "kind"), [("least_squares", "mse"), ("hinge", "hinge")])
@pytest.mark.parametrize("name", ["dilated", "melgan_multiscale"])
@torch.no_grad()
def test_losses_match_parallel_wavegan(name, adversarial, kind):
    losses = peer("parallel_wavegan.losses")
    models = peer("parallel_wavegan.models")
    is_single = name == "dilated"
    if is_single:
        reference = stirred(models.ParallelWaveGANDiscriminator())
    else:
        reference = stirred(models.MelGANMultiScaleDiscriminator())
    real = reference(REAL[None])
    fake = reference(FAKE[None])
    expected = [
        sum(losses.DiscriminatorAdversarialLoss(False, kind)(fake, real)),
        losses.GeneratorAdversarialLoss(False, kind)(fake),
    ]
    if not is_single:
        expected.append(losses.FeatureMatchLoss(False, False)(fake, real))
    assert_agree(
        compute_losses(adversarial, *discriminate(reference, name=name))[: len(expected)], expected
    )
