"""Our losses and discriminators against the peers', on the same input and the same weights."""

import pytest
import torch
from torch import nn

from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.weights import fold
from lt_tts.audio import MelConfig
from lt_tts.audio.pqmf import PQMF
from lt_tts.engine.adversarial import AdversarialLoss, feature_matching
from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss, SubBandLoss
from lt_tts.tasks.vocoder.ensemble import DiscriminatorEnsemble
from tests.peers.packages import marks, peer, stirred
from tests.speech import speech

pytestmark = marks

REAL, FAKE = (torch.tensor(speech(index)[None, 9000:13_096]) for index in (0, 1))


def assert_agree(ours, theirs):
    assert [float(x) for x in ours] == pytest.approx([float(x) for x in theirs], rel=2e-4)


def test_stft_and_sub_band_losses():
    stft = peer("parallel_wavegan.losses").MultiResolutionSTFTLoss
    assert_agree(MultiResolutionSTFTLoss()(FAKE, REAL).values(), stft()(FAKE, REAL))
    pqmf = peer("parallel_wavegan.layers").PQMF()
    fake, real = pqmf.analysis(FAKE[None]), pqmf.analysis(REAL[None])
    theirs = stft([384, 683, 171], [30, 60, 10], [150, 300, 60])(fake, real)
    assert_agree(SubBandLoss(PQMF(cutoff=0.142))(fake, REAL).values(), theirs)


def test_mel_losses():
    vocos = peer("vocos.loss").MelSpecReconstructionLoss()(FAKE, REAL)
    assert_agree(MelLoss(MelConfig.preset("vocos"))(FAKE, REAL).values(), [vocos])
    mel = peer("bigvgan").mel_spectrogram
    fake, real = (mel(audio, 1024, 80, 22_050, 256, 1024, 0, None) for audio in (FAKE, REAL))
    assert_agree(
        MelLoss(MelConfig(), full_band=True)(FAKE, REAL).values(), [(fake - real).abs().mean()]
    )


@torch.no_grad()
def verdicts(theirs, weight=1.0, **description):
    """Of our network on the real and the fake, with the weights that theirs has just used."""
    ours = fold(build_network("", description, trust=False))
    layers = (
        [layer for layer in network.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d)]
        for network in (ours, theirs)
    )
    for own, other in zip(*layers, strict=True):
        own.weight.copy_(other.weight)
        own.bias.copy_(other.bias)
    ensemble = DiscriminatorEnsemble({"only": ours}, {"only": weight})
    return ensemble(REAL, None), ensemble(FAKE, None)


def our_losses(kind, real, fake):
    loss = AdversarialLoss(kind, relativistic=False)
    on_both = sum(loss.for_discriminator(real, fake))
    return on_both, loss.for_generator(real, fake), feature_matching(real, fake)


@pytest.mark.parametrize("name", ["multi_period", "multi_resolution", "hifigan_multiscale"])
@torch.no_grad()
def test_hifigans_and_bigvgans(name):
    losses, judges = peer("bigvgan.loss"), peer("bigvgan.discriminators")
    config = peer("bigvgan.env").AttrDict(
        mpd_reshapes=[2, 3, 5, 7, 11],
        resolutions=[[1024, 120, 600], [2048, 240, 1200], [512, 50, 240]],
        use_spectral_norm=False,
        discriminator_channel_mult=1,
    )
    if name == "hifigan_multiscale":
        theirs = peer("TTS.vocoder.models.hifigan_discriminator").MultiScaleDiscriminator().eval()
        (on_real, real_maps), (on_fake, fake_maps) = theirs(REAL[None]), theirs(FAKE[None])
    else:
        kind = "Period" if name == "multi_period" else "Resolution"
        theirs = stirred(getattr(judges, f"Multi{kind}Discriminator")(config))
        on_real, on_fake, real_maps, fake_maps = theirs(REAL[None], FAKE[None])
    expected = (
        losses.discriminator_loss(on_real, on_fake)[0],
        losses.generator_loss(on_fake)[0],
        losses.feature_loss(real_maps, fake_maps) / 2,  # theirs includes its weight
    )
    assert_agree(our_losses("least_squares", *verdicts(theirs, name=name)), expected)


@pytest.mark.parametrize(
    ("kind", "description"),
    [
        ("Period", {"name": "multi_period", "match_first_layer": False}),
        ("Resolution", {"name": "multi_band"}),
    ],
)
@torch.no_grad()
def test_vocoss(kind, description):
    losses = peer("vocos.loss")
    theirs = stirred(getattr(peer("vocos.discriminators"), f"Multi{kind}Discriminator")())
    on_real, on_fake, real_maps, fake_maps = theirs(REAL, FAKE)
    expected = (
        losses.DiscriminatorLoss()(on_real, on_fake)[0],
        losses.GeneratorLoss()(on_fake)[0],
        losses.FeatureMatchingLoss()(real_maps, fake_maps),
    )
    ours = our_losses("clipped_hinge", *verdicts(theirs, 1 / len(on_real), **description))
    assert_agree(ours, [loss / len(on_real) for loss in expected])


@pytest.mark.parametrize(("ours", "kind"), [("least_squares", "mse"), ("hinge", "hinge")])
@pytest.mark.parametrize("name", ["dilated", "melgan_multiscale"])
@torch.no_grad()
def test_parallel_wavegans(name, ours, kind):
    losses, models = peer("parallel_wavegan.losses"), peer("parallel_wavegan.models")
    is_single = name == "dilated"
    theirs = (
        models.ParallelWaveGANDiscriminator if is_single else models.MelGANMultiScaleDiscriminator
    )
    theirs = stirred(theirs())
    real, fake = theirs(REAL[None]), theirs(FAKE[None])
    expected = [
        sum(losses.DiscriminatorAdversarialLoss(False, kind)(fake, real)),
        losses.GeneratorAdversarialLoss(False, kind)(fake),
        *([] if is_single else [losses.FeatureMatchLoss(False, False)(fake, real)]),
    ]
    assert_agree(our_losses(ours, *verdicts(theirs, name=name))[: len(expected)], expected)
