"""VITS in ONNX Runtime, against the same network in PyTorch."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lt_tts import UserError, load
from lt_tts.artifacts.export_folder import ExportFolder
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import build_network, with_defaults
from lt_tts.artifacts.weights import fold_parametrizations
from lt_tts.audio import MelConfig
from lt_tts.files.ownership import Owner
from lt_tts.inference.noise import TorchNoise
from lt_tts.inference.windows import compute_in_parallel, map_windows
from lt_tts.models.vits.runtime import audio
from lt_tts.models.vits.runtime.synthesizer import VitsSynthesizer
from lt_tts.models.vits.tokenizer import PiperTable

TABLE = PiperTable.empty().with_symbols("abcde .", ignore_case=True)
TINY = {
    "name": "vits",
    "n_symbols": len(TABLE.symbols),
    "width": 16,
    "hidden": 32,
    "encoder_layers": 2,
    "couplings": 2,
    "coupling_layers": 2,
    "posterior_layers": 0,
    "channels": 16,
    "upsample_factors": [8, 8],
    "kernels": [3],
    "dilations": [[1, 2]],
}
TIMBRE = {"sample_rate": 8000, "band": 3500, "width": 8}
VARIANTS = {
    "speakers, as trained": {"n_speakers": 3, "speaker_width": 8, "posterior_layers": 1},
    "wide, with odd sizes": {
        "channels": 128,
        "upsample_factors": [3, 2, 4],
        "upsample_kernels": [6, 7, 4],
        "kernels": [3, 7, 11],
        "dilations": [[1, 3], [2, 5], [1]],
    },
    "a higher clone": {
        "upsample_factors": [16, 16],
        "two_layer_blocks": False,
        "adapts_prosody": True,
        "timbre": TIMBRE | {"output_hop": 232},
    },
    "a lower clone": {
        "upsample_factors": [16, 16],
        "timbre": TIMBRE | {"output_hop": 288, "limit": 1, "kernel": 3},
    },
}


def build_vits(seed=0, **changes):
    """Return a network in which no layer is zero, as some are before training, and its settings."""
    settings = with_defaults(TINY | changes)
    torch.manual_seed(seed)
    network = fold_parametrizations(build_network("", settings, trust=False)).requires_grad_(False)
    for value in network.state_dict().values():
        if value.unique().numel() == 1:
            value += 0.1 * torch.randn_like(value)
    # The default initialization would let the biases drown out the latent frames.
    for name, value in network.decoder.state_dict().items():
        if name.endswith("weight"):
            value.normal_(std=value[0].numel() ** -0.5)
    return network, settings


def start_runtime(network, settings):
    arrays = {name: value.numpy() for name, value in network.state_dict().items()}
    return VitsSynthesizer(settings, arrays)


def synthesize(runtime, ids, speaker=0, in_pieces=True, **controls):
    sentence = SimpleNamespace(encoded=SimpleNamespace(ids=ids))
    return list(runtime.synthesize(sentence, speaker, runtime.controls | controls, 5, in_pieces))


def export_voice(folder, phonemes=False):
    network, settings = build_vits()
    text = {
        "language": "en",
        "phonemes": phonemes,
        "scripts": [],
        "longest": 99,
        **TABLE.to_header(),
    }
    info = ModelInfo(
        kind="voice",
        networks={"generator": settings},
        mel=MelConfig(hop_length=64),
        text=text,
        speakers=["default"],
    )
    ExportFolder(Path(folder), Owner("export")).write(info, 0, network)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_pieces_join_to_the_audio_of_the_pytorch_network(variant, monkeypatch):
    monkeypatch.setattr(audio, "count_threads", lambda: 2)
    network, settings = build_vits(**VARIANTS[variant])
    runtime = start_runtime(network, settings)
    speaker = settings["n_speakers"] - 1
    cases = [(3, {"speed": 4}), (40, {"noise": 0, "duration_noise": 2}), (130, {"speed": 0.25})]
    for length, controls in cases:
        symbols = torch.randint(len(TABLE.symbols), (1, length))
        batch = {"symbols": symbols, "timing": symbols * 0 + 1, "speaker": torch.tensor([speaker])}
        generator = torch.Generator().manual_seed(5)
        expected = network.synthesize(batch, generator, **network.controls | controls).audio

        ids = symbols[0].tolist()
        pieces = synthesize(runtime, ids, speaker, **controls)
        np.testing.assert_allclose(np.concatenate(pieces), expected, atol=2e-5)
        [whole] = synthesize(runtime, ids, speaker, in_pieces=False, **controls)
        np.testing.assert_array_equal(whole, np.concatenate(pieces))
        assert whole.dtype == np.float32
    assert len(pieces) > 2
    assert 0.02 < expected.std() < 0.8


@pytest.mark.parametrize("seed", [0, 7, 2**40 + 3])
def test_the_noise_is_that_of_torch(seed):
    noise, generator = TorchNoise(seed), torch.Generator().manual_seed(seed)
    for shape in [(3, 2), (5, 1), (8, 2), (7, 1), (9, 2), (50, 192)]:
        expected = torch.randn(shape, generator=generator)
        np.testing.assert_allclose(noise.normal(*shape), expected, atol=1e-5)


@pytest.mark.parametrize(("length", "context", "max_rows"), [(1, 2, 5), (50, 2, 7), (23, 9, 2)])
def test_windows_equal_one_pass_and_read_only_what_they_need(length, context, max_rows):
    def compute(rows):
        return np.convolve(np.pad(rows, context), np.ones(2 * context + 1), "valid").repeat(2)

    rows = np.random.default_rng(0).normal(size=length)
    blocks = iter(rows[:, None])
    first = next(map_windows(compute, blocks, length, context, max_rows))
    assert len(list(blocks)) == max(0, length - len(first) // 2 - context)
    pieces = list(map_windows(compute, iter(rows[:, None]), length, context, max_rows))
    assert max(map(len, pieces)) <= 2 * max_rows
    np.testing.assert_allclose(np.concatenate(pieces), compute(rows))
    np.testing.assert_allclose(compute_in_parallel(compute, rows, context, 3), compute(rows))


def test_the_graphs_keep_their_own_copy_of_the_weights():
    network, settings = build_vits(**VARIANTS["wide, with odd sizes"])
    runtime = start_runtime(network, settings)
    [expected] = synthesize(runtime, [1, 4, 2])
    for value in network.state_dict().values():
        value.zero_()
    np.testing.assert_array_equal(synthesize(runtime, [1, 4, 2])[0], expected)


def test_voices_share_only_the_graphs_that_are_equal():
    network, settings = build_vits()
    first = start_runtime(network, settings)
    network.decoder.output.weight *= 2
    second = start_runtime(network, settings)
    [expected] = synthesize(second, [1, 4, 2])
    second.share_weights(first)
    assert second._flow is first._flow
    assert [a is b for a, b in zip(first._stages, second._stages, strict=True)] == [True, False]
    np.testing.assert_array_equal(synthesize(second, [1, 4, 2])[0], expected)


@pytest.mark.parametrize(
    "edit", [{"upsample_factors": [4, 16]}, {"dilations": [[1]]}, {"timbre": TIMBRE}]
)
def test_settings_that_do_not_fit_the_weights_are_refused(edit):
    export_voice("voice")
    config = json.loads(Path("voice/config.json").read_text())
    config["networks"]["generator"] |= edit
    Path("voice/config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="do not fit the generator"):
        load("voice")


def test_the_cpu_kernels_switch_speaks_the_same_in_pytorch(monkeypatch):
    export_voice("voice")
    voice = load("voice")
    monkeypatch.setenv("LT_TTS_CPU_KERNELS", "0")
    in_pytorch = load("voice")
    assert isinstance(voice._synthesizer, VitsSynthesizer)
    assert isinstance(in_pytorch._synthesizer.network, torch.nn.Module)
    expected = in_pytorch.speak("A bad cab.", seed=2**63 + 1)
    np.testing.assert_allclose(voice.speak("A bad cab.", seed=2**63 + 1), expected, atol=2e-5)


def test_a_sentence_is_split_by_its_symbols_as_well_as_its_characters():
    export_voice("voice", phonemes=True)
    voice = load("voice")
    voice.add_lexicon({"a": "/" + "abc" * 40 + "/"})
    lengths = [len(sentence.encoded.ids) for sentence in voice.read("a " * 12)]
    assert len(lengths) > 2
    assert max(lengths) <= 1003


def test_the_speak_command_imports_neither_torch_nor_onnx():
    export_voice("voice")
    program = (
        "import sys; from lt_tts.cli.main import main;"
        "assert main(['speak', 'voice', 'A bad cab.', '-o', 'cab.wav', '--noise', '0.5']) == 0;"
        "slow = {'torch', 'onnx', 'numba', 'scipy', 'av'} & set(sys.modules); assert not slow, slow"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert Path("cab.wav").stat().st_size > 1000
