"""Compare `DAC` with the independent implementation in transformers, on the same weights."""

import pytest
import torch

from lt_tts.artifacts.weights import fold_parametrizations
from lt_tts.models.codec import DAC
from tests.peers.packages import marks, peer, stirred
from tests.speech import speech

pytestmark = marks


def build_pair(encoder_channels, decoder_channels, strides, codebooks):
    """Return our network with random weights, and transformers' with a copy of them."""
    transformers = peer("transformers")
    ours = DAC(encoder_channels, decoder_channels, strides, codebooks)
    stirred(ours)
    fold_parametrizations(ours)
    config = transformers.DacConfig(
        encoder_hidden_size=encoder_channels,
        decoder_hidden_size=decoder_channels,
        downsampling_ratios=strides,
        n_codebooks=codebooks,
    )
    theirs = transformers.DacModel(config).eval()

    pairs = []
    for half in ("encoder", "decoder"):
        pairs += zip(
            list_layers(getattr(ours, half)), list_layers(getattr(theirs, half)), strict=True
        )
    for stage, other in zip(ours.quantizer.stages, theirs.quantizer.quantizers, strict=True):
        pairs += [
            (stage.input, other.in_proj),
            (stage.codebook, other.codebook),
            (stage.output, other.out_proj),
        ]
    copied = set()
    for source, target in pairs:
        for name, parameter in target.named_parameters():
            parameter.copy_(getattr(source, name).reshape(parameter.shape))
            copied.add(parameter)
    assert copied == set(theirs.parameters())
    return ours.double(), theirs.double()


def list_layers(network):
    """Return the layers that have weights, which both projects create in the order of their use."""
    return [layer for layer in network.modules() if list(layer.parameters(recurse=False))]


@torch.no_grad()
@pytest.mark.parametrize(("strides", "missing"), [([2, 4, 8, 8], 0), ([2, 4, 5, 8], 8)])
def test_codes_audio_and_losses_match_transformers(strides, missing):
    ours, theirs = build_pair(4, 32, strides, codebooks=4)
    audio = torch.tensor(speech()[None, : 30 * ours.hop_length]).double()
    audio *= 100  # Otherwise the random biases would decide the codes.
    codes = ours.encode(audio)
    assert min(len(row.unique()) for row in codes[0]) > 1

    for count in (1, 4):
        expected = theirs(audio[:, None], n_quantizers=count)
        assert torch.equal(codes[:, :count], expected.audio_codes)
        trained_audio, losses = ours(audio, torch.tensor([count]))
        torch.testing.assert_close(0.25 * losses["commitment"] + losses["codebook"], expected.loss)

        # With an odd stride their audio is short, so its last frames see padding where ours
        # see the signal.
        assert expected.audio_values.shape[1] == audio.shape[1] - missing
        end = audio.shape[1] - (2 * ours.hop_length if missing else 0)
        for actual in (trained_audio, ours.decode(codes[:, :count])):
            torch.testing.assert_close(actual[:, :end], expected.audio_values[:, :end])
