"""Tests of the codecs' networks, their quantizer, and the names that their folder imports."""

import ast
import re
from importlib import import_module

import numpy as np
import pytest
import torch

from lt_tts import UserError
from lt_tts.losses import MultiScaleMelLoss
from lt_tts.metrics import CodebookUse
from lt_tts.models.codec import DAC, SpectralCodec
from lt_tts.models.codec.quantizer import ResidualQuantizer
from tests.cli.commands import ROOT
from tests.speech import speech

SIZES = {"codebooks": 3, "codebook_size": 16}
NETWORKS = {
    "dac": lambda: DAC(2, 16, **SIZES),
    "shallow_dac": lambda: DAC(2, 4, strides=[3, 2], **SIZES),
    "spectral": lambda: SpectralCodec(channels=8, decoder_layers=1, rounds=3, **SIZES),
}


@pytest.fixture(params=NETWORKS)
def network(request):
    return NETWORKS[request.param]().double()


def list_imports(path):
    """Return the module and the name of everything that a file imports from lt_tts."""
    imports = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            imports += [(alias.name, None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [(node.module, alias.name) for alias in node.names]
    return [(module, name) for module, name in imports if module.startswith("lt_tts")]


def test_folder_uses_only_public_documented_names():
    promise = (ROOT / "docs/formats.md").read_text("utf-8").partition("Everything else is")[0]
    public_modules = set(re.findall(r"`(lt_tts[\w.]*)`", promise))
    manual = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/*.md"))
    for path in (ROOT / "lt_tts/models/codec").glob("*.py"):
        for module, name in list_imports(path):
            if module.startswith("lt_tts.models.codec"):
                continue
            is_exported = module in public_modules and name in import_module(module).__all__
            assert is_exported or f"{module}.{name}" in manual, f"{path}: {module}.{name}"
            assert re.search(rf"\b{name}\b", manual), f"{path}: the docs do not mention {name}"

        tree = ast.parse(path.read_text("utf-8"))
        used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        assigned = re.findall(r"(?:def |self\.)(_\w+)(?:\(self| = )", path.read_text("utf-8"))
        private = {name for name in used if re.fullmatch(r"_[a-z]\w*", name)}
        assert private <= set(assigned), f"{path} uses another class's private members"


def test_default_sizes():
    with torch.device("meta"):
        network = DAC()
    assert network.hop_length == 320
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == 74


def test_quantizer_matches_a_search_frame_by_frame():
    quantizer = ResidualQuantizer(6, codebooks=3, codebook_size=8, codebook_dim=2).double()
    latents = torch.randn(2, 5, 6, dtype=torch.float64)
    counts = [1, 3]
    actual = quantizer(latents, torch.tensor(counts))
    for example, count in enumerate(counts):
        loss = 0
        for frame, latent in enumerate(latents[example]):
            total = torch.zeros_like(latent)
            for index, stage in enumerate(quantizer.stages[:count]):
                projected = stage.input(latent - total)
                entries = stage.codebook.weight
                code = torch.cosine_similarity(entries, projected[None]).argmax()
                assert actual.codes[example, index, frame] == code
                total = total + stage.output(entries[code])
                loss = loss + (entries[code] - projected).square().mean() / 5
            torch.testing.assert_close(actual.latents[example, frame], total)
        torch.testing.assert_close(actual.losses["codebook"][example], loss)
        looked_up = quantizer.look_up(actual.codes[:, :count])
        torch.testing.assert_close(looked_up[example], actual.latents[example])


def test_each_loss_trains_its_own_part_and_dropped_codebooks_learn_nothing():
    quantizer = ResidualQuantizer(6, codebooks=2, codebook_size=8, codebook_dim=2)
    latents = torch.randn(2, 5, 6, requires_grad=True)
    quantized = quantizer(latents, torch.tensor([1, 1]))
    parts = [latents, *(stage.codebook.weight for stage in quantizer.stages)]

    def find_trained(loss):
        gradients = torch.autograd.grad(
            loss.sum(), parts, retain_graph=True, materialize_grads=True
        )
        return [bool(gradient.any()) for gradient in gradients]

    assert find_trained(quantized.latents) == [True, False, False]
    assert find_trained(quantized.losses["commitment"]) == [True, False, False]
    assert find_trained(quantized.losses["codebook"]) == [False, True, False]


def test_quantizer_ignores_autocast():
    quantizer = ResidualQuantizer(16, codebooks=3, codebook_size=256, codebook_dim=8)
    latents = torch.randn(2, 100, 16).bfloat16()
    expected = quantizer(latents.float())
    with torch.autocast("cpu", torch.bfloat16):
        actual = quantizer(latents)
        looked_up = quantizer.look_up(actual.codes)
    torch.testing.assert_close(vars(actual), vars(expected), rtol=0, atol=0)
    torch.testing.assert_close(looked_up, quantizer.look_up(actual.codes), rtol=0, atol=0)


@torch.no_grad()
def test_context_frames_bounds_both_halves(network):
    middle = network.context_frames + 2
    frames = 2 * middle + 1
    audio = torch.randn(1, frames, network.hop_length, dtype=torch.float64)
    latents = network.to_latents(audio.flatten(1))
    for function, inputs in (
        (lambda audio: network.to_latents(audio.flatten(1)), audio),
        (lambda latents: network.to_audio(latents).reshape(1, frames, -1), latents),
    ):
        changed = inputs.clone()
        changed[:, middle] += torch.randn_like(changed[:, middle])
        [affected] = (function(changed) != function(inputs))[0].any(dim=1).nonzero().T
        assert 0 < (affected - middle).abs().max() <= network.context_frames


def test_silence_gives_finite_audio_and_gradients(network):
    silence = torch.zeros(2, 4 * network.hop_length, dtype=torch.float64)
    audio, losses = network(silence, torch.tensor([1, 3]))
    assert audio.shape == silence.shape
    assert {name: loss.shape for name, loss in losses.items()} == dict.fromkeys(
        network.loss_names, (2,)
    )
    (audio.sum() + sum(losses.values()).sum()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@torch.no_grad()
def test_griffin_lim_recovers_audio_from_true_magnitudes(monkeypatch):
    network = SpectralCodec(channels=8, **SIZES)
    audio = torch.tensor(speech()[None, : 40 * 320])

    def compute_magnitude(audio):
        padded = torch.nn.functional.pad(audio, (240, 240))
        window = torch.hann_window(640)
        return torch.stft(padded, 640, 160, window=window, center=False, return_complex=True).abs()

    target = compute_magnitude(audio)
    monkeypatch.setattr(network, "_decode_magnitude", lambda _: target.mT.log())
    error = compute_magnitude(network.decode(network.encode(audio))) - target
    assert error.norm() < 0.1 * target.norm()
    torch.testing.assert_close(network(audio)[0], audio, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("network_class", "settings", "message"),
    [
        (DAC, {"strides": []}, "strides must be a list"),
        (DAC, {"strides": [1, 4]}, "stride must be a whole number, at least 2"),
        (DAC, {"decoder_channels": 8}, "at least 16"),
        (DAC, {"codebooks": 0}, "codebooks must be"),
        (SpectralCodec, {"codebook_size": 1}, "codebook_size must be"),
        (SpectralCodec, {"hop_length": 322}, "multiple of 4"),
    ],
)
def test_bad_sizes_are_refused(network_class, settings, message):
    with pytest.raises(UserError, match=message):
        network_class(**settings)


def test_codebook_use_matches_hand_calculation():
    metric = CodebookUse(codebooks=2, codebook_size=8)
    metric.update(torch.tensor([[0, 1], [5, 5]]))
    metric.update(torch.tensor([[[2], [5]], [[3], [7]]]))
    skewed = np.exp(-0.75 * np.log(0.75) - 0.25 * np.log(0.25))
    expected = {"codebook_use": (4 + 2) / 16, "perplexity": (4 + skewed) / 2}
    assert {name: float(value) for name, value in metric.compute().items()} == pytest.approx(
        expected
    )


@pytest.mark.slow
def test_multi_scale_mel_loss_matches_librosa():
    import librosa

    fake, real = speech(0)[:6080], speech(1)[:6080]
    expected = 0
    for scale in range(7):
        n_fft = 32 * 2**scale
        sizes = {"n_fft": n_fft, "hop_length": n_fft // 4, "n_mels": 5 * 2**scale}
        mels = librosa.feature.melspectrogram(
            y=np.stack([fake, real]), sr=16_000, power=1, pad_mode="reflect", **sizes
        )
        expected += np.abs(np.diff(np.log10(mels.clip(min=1e-5)), axis=0)).mean()
    losses = MultiScaleMelLoss(16_000)(torch.tensor(fake[None]), torch.tensor(real[None]))
    assert float(losses["multi_scale_mel"]) == pytest.approx(expected, rel=1e-4)
