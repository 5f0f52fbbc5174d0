"""Comparisons with Kokoro's published files, its own package, misaki and kokoro-onnx."""

import json
import re
import sys
from importlib.resources import files
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from torchmetrics.functional.text import char_error_rate

from lt_tts import load
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.models import find_model
from lt_tts.audio.files import Sound
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.errors import UserError
from lt_tts.inference.loading import load_network
from lt_tts.metrics.whisper import Whisper
from lt_tts.models.kokoro import hub, weights
from lt_tts.models.kokoro.exporter import KokoroGraph
from lt_tts.models.kokoro.frontend import KokoroFrontend, KokoroTable
from lt_tts.models.kokoro.importer import KOKORO_MEL
from lt_tts.models.kokoro.voices import PUBLISHED_VOICES
from tests.cli.commands import command
from tests.kokoro_files import list_packaged_voices, use_packaged_voices, write_tiny_kokoro
from tests.peers.packages import marks, peer

pytestmark = [*marks, pytest.mark.usefixtures("online")]

TEXT = "We walked home."
# The published config.json, which the package needs to build its network.
CONFIG = {
    "vocab": {},
    "n_token": 178,
    "hidden_dim": 512,
    "style_dim": 128,
    "n_layer": 3,
    "max_dur": 50,
    "dropout": 0.2,
    "n_mels": 80,
    "text_encoder_kernel_size": 5,
    "plbert": {
        "hidden_size": 768,
        "num_attention_heads": 12,
        "intermediate_size": 2048,
        "max_position_embeddings": 512,
        "num_hidden_layers": 12,
    },
    "istftnet": {
        "upsample_kernel_sizes": [20, 12],
        "upsample_rates": [10, 6],
        "gen_istft_hop_size": 5,
        "gen_istft_n_fft": 20,
        "resblock_dilation_sizes": [[1, 3, 5]] * 3,
        "resblock_kernel_sizes": [3, 7, 11],
        "upsample_initial_channel": 512,
    },
}


@pytest.fixture(autouse=True)
def _packaged_voices(monkeypatch):
    use_packaged_voices(monkeypatch)


def tokenize(text, language="en-us"):
    tokenizer = KokoroFrontend.for_language(language).tokenizer
    return tokenizer.tokenize(tokenizer.normalize(text))


def encode(text, language="en-us"):
    return torch.tensor([KokoroTable().encode(tokenize(text, language)).ids])


def spectral_distance(first, second):
    return KokoroGraph(None, ModelInfo(mel=KOKORO_MEL)).spectral_distance(first, second)


def open_published_graph():
    """Return a function that runs the published file, and also returns values from inside it."""
    onnx = peer("onnx")
    model = onnx.load(hub.download_weights())
    nodes = {node.name: node for node in model.graph.node}
    durations = nodes["/encoder/Round"].output[0]
    excitation = nodes["/decoder/decoder/generator/noise_convs.1/Conv"].input[0]
    model.graph.output.extend(
        map(onnx.helper.make_empty_tensor_value_info, (durations, excitation))
    )
    options = peer("onnxruntime").SessionOptions()
    options.intra_op_num_threads = 1
    session = peer("onnxruntime").InferenceSession(model.SerializeToString(), options)

    def run(symbols, style, speed):
        inputs = {"input_ids": symbols, "style": style, "speed": torch.tensor([speed])}
        outputs = session.run(None, {name: value.numpy() for name, value in inputs.items()})
        audio, durations, excitation = map(torch.tensor, outputs)
        return audio, durations[0].clamp(min=1).long(), excitation.mT

    return run


def test_the_vocabulary_and_the_voices_are_the_published_ones():
    path = peer("huggingface_hub").hf_hub_download(hub.REPOSITORY, "tokenizer.json")
    published = json.loads(Path(path).read_text("utf-8"))["model"]["vocab"]
    del published["$"]
    symbols = KokoroTable().symbols
    assert {symbol: index for index, symbol in enumerate(symbols) if len(symbol) == 1} == published
    assert sorted(PUBLISHED_VOICES) == list_packaged_voices()


@torch.no_grad()
def test_durations_and_audio_are_onnx_runtimes(monkeypatch):
    run_published = open_published_graph()
    network = load_network(find_model("kokoro:af_heart"), trust=False)
    for name, text, language, speed in [
        ("af_heart", TEXT, "en-us", 1.0),
        ("bm_george", "Is it far, then?", "en-gb", 1.3),
        ("ef_dora", "Hasta luego.", "es", 0.8),
    ]:
        styles = torch.tensor(np.fromfile(hub.download_voice(name), "<f4")).reshape(510, 256)
        network.styles.copy_(styles)
        symbols = encode(text, language)
        style = styles[None, symbols.shape[1] - 3]
        assert torch.equal(network.select_style(symbols), style)
        audio, durations, excitation = run_published(symbols, style, speed)

        # Bins of the excitation that hold no energy have an arbitrary phase, and the published
        # graph has no noise to fill them. So the two halves of the network are compared apart.
        with monkeypatch.context() as patch:
            patch.setattr(network.generator.source, "forward", lambda *_, given=excitation: given)
            output = network.infer(symbols, style, torch.zeros_like, speed)
        assert torch.equal(output.durations, durations)
        torch.testing.assert_close(output.audio, audio, atol=1e-3, rtol=0)
        own_excitation = network.generator.source(output.pitch, torch.zeros_like(audio))
        magnitudes = own_excitation[..., :11]
        assert (magnitudes - excitation[..., :11]).abs().sum() < 0.01 * magnitudes.sum()


def build_packages_network(monkeypatch):
    """Return the `kokoro` package's network with the published weights, under weight norm."""
    monkeypatch.setitem(sys.modules, "kokoro.pipeline", ModuleType("pipeline"))
    sys.modules["kokoro.pipeline"].KPipeline = None  # It would import spaCy.
    torch.save({}, "empty.pth")
    network = peer("kokoro").KModel("unused", CONFIG, "empty.pth").eval()
    state = network.state_dict()
    for name, value in weights._recover_published_weights(hub.download_weights()):
        if name in state:
            state[name].copy_(value)
        else:
            # The direction gets another length, so that it must be normalized.
            state[f"{name}_v"].copy_(3 * value)
            state[f"{name}_g"].copy_(value.norm(dim=(1, 2), keepdim=True))
    return network


@torch.no_grad()
def test_a_pth_file_speaks_as_the_kokoro_package_does(monkeypatch, caplog):
    theirs = build_packages_network(monkeypatch)
    parts = {name: part.state_dict(prefix="module.") for name, part in theirs.named_children()}
    torch.save(parts, "kokoro.pth")
    ours = load_network(find_model("kokoro:af_heart@kokoro.pth"), trust=False)
    assert not [record for record in caplog.records if record.name.startswith("lt_tts")]

    symbols = encode(TEXT)
    style = ours.select_style(symbols)
    output = ours.infer(symbols, style, torch.randn_like)
    runs = [theirs.forward_with_tokens(symbols, style) for _ in range(2)]
    assert torch.equal(output.durations, runs[0][1])
    # The published ONNX file, whose level lt_tts keeps, is 1.5 times as loud as the package.
    first, second = (1.5 * audio[None] for audio, _ in runs)
    assert spectral_distance(output.audio, first) < 1.5 * spectral_distance(second, first)

    parts["decoder"]["module.F0_conv.bias"].fill_(torch.nan)
    torch.save(parts, "nan.pth")
    with pytest.raises(UserError, match=r"nan\.pth holds NaN in decoder\.pitch\.bias"):
        find_model("kokoro:af_heart@nan.pth")
    with pytest.raises(UserError, match=r"no voice.*kokoro:af_heart@kokoro\.pth"):
        find_model("kokoro.pth")


def test_a_damaged_copy_of_the_published_file_is_refused():
    content = bytearray(hub.download_weights().read_bytes())
    Path("cut.onnx").write_bytes(content[:50_000_000])
    with pytest.raises(UserError, match=r"cut\.onnx is cut short"):
        find_model("kokoro:af_heart@cut.onnx")
    content[200_000_000:200_004_096] = bytes(4096)
    Path("hole.onnx").write_bytes(content)
    with pytest.raises(UserError, match=r"hole\.onnx is damaged"):
        find_model("kokoro:af_heart@hole.onnx")


@pytest.mark.parametrize("accent", ["us", "gb"])
def test_english_words_are_near_misakis_dictionary(accent):
    gold = json.loads((files("misaki") / f"data/{accent}_gold.json").read_text("utf-8"))
    texts = [item.text.lower() for item in read_corpus(DEMO_CORPUS).utterances]
    words = sorted(set(re.findall("[a-z']{4,}", " ".join(texts))))
    words = [word for word in words if isinstance(gold.get(word), str)]
    # misaki writes the flap and the glottal stop in this way before Kokoro sees them.
    expected = [gold[word].translate(str.maketrans("ɾ\u0294", "Tt")) for word in words]
    actual = [tokenize(word, f"en-{accent}") for word in words]
    assert len(words) > 80
    assert char_error_rate(actual, expected) < 0.04


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("es", "Mañana hay 25 chicos en la playa, y el aire es causa de alegría."),
        ("fr-fr", "Les enfants ont un bon pain, et je le vois aujourd'hui."),
        ("it", "Oggi mangiamo la pizza grassa, poi mezzo gelato al cioccolato."),
        ("pt-br", "Hoje de manhã, a tia não bebeu leite nem outro chá."),
        ("hi", "भारत एक बड़ा देश है, और चाय अच्छी है."),
    ],
)
def test_other_languages_have_misakis_phonemes(language, text):
    expected, _ = peer("misaki.espeak").EspeakG2P(language)(text)
    assert tokenize(text, language) == expected


def test_mandarin_characters_are_near_misakis():
    pypinyin = peer("pypinyin")
    pinyin_to_ipa = peer("misaki.transcription").pinyin_to_ipa
    replacements = {"˧˩˧": "↓", "˧˥": "↗", "˥˩": "↘", "˥": "→", "ɻ̩": "ɨ", "ɹ̩": "ɨ", "\u032f": ""}
    # These are the 3,755 common characters of GB 2312.
    codes = [bytes([row, cell]) for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF)]
    characters = "".join(code.decode("gb2312", "ignore") for code in codes)
    equal_count = 0
    for character in characters:
        [pinyin] = pypinyin.lazy_pinyin(
            character, pypinyin.Style.TONE3, neutral_tone_with_five=True
        )
        expected = "".join(pinyin_to_ipa(pinyin)[0])
        for old, new in replacements.items():
            expected = expected.replace(old, new)
        actual = tokenize(character, "cmn")
        assert set(actual) <= KokoroTable().known
        equal_count += actual == expected
    assert equal_count > 0.95 * len(characters)


def test_kokoro_onnx_speaks_an_exported_voice_intelligibly(shared_traces):
    output = command("export", "kokoro:af_heart+af_bella", "-o", "mine", "--kokoro").out
    assert "ONNX Runtime agrees" in output
    assert hub.MODEL_CARD in output
    kokoro = peer("kokoro_onnx").Kokoro("mine/kokoro/model.onnx", "mine/kokoro/voices.npz")
    assert kokoro.get_voices() == ["mine"]

    whisper = Whisper("openai/whisper-base", torch.device("cpu"))
    text = "The boys chose a cheaper boat."
    seconds = []
    for speed in (0.8, 1.25):
        sound = Sound(*kokoro.create(text, "mine", speed=speed))
        assert whisper.transcribe_normalized(sound, "en", text) == whisper.normalize(text, "en")
        seconds.append(sound.seconds)
    assert seconds[0] > 1.25 * seconds[1]

    # With lt_tts's phonemes, it has lt_tts's timing.
    audio, _ = kokoro.create(tokenize(text), "mine", is_phonemes=True, trim=False, sentence_pause=0)
    assert len(audio) == len(load("mine").speak(text))


def test_a_voice_with_one_style_exports_in_both_formats(shared_traces, monkeypatch):
    network = write_tiny_kokoro("tiny")
    command("export", "tiny", "-o", "file", "--kokoro", "--onnx")
    kokoro = peer("kokoro_onnx").Kokoro("file/kokoro/model.onnx", "file/kokoro/voices.npz")
    expected_styles = network.styles.detach().expand(510, 1, 256)
    np.testing.assert_array_equal(kokoro.get_voice_style("file"), expected_styles)
    for phonemes in ("a", "a" * 510):
        audio, rate = kokoro.create(phonemes, "file", speed=2, is_phonemes=True, trim=False)
        assert rate == 24_000
        assert np.isfinite(audio).all()
        assert len(audio) >= 600 * (len(phonemes) + 2)

    voice = load("file")
    [inputs] = voice.onnx_inputs(TEXT, speed=0.5)
    [audio] = peer("onnxruntime").InferenceSession("file/model.onnx").run(None, inputs)
    assert audio.shape == (1, len(voice.speak(TEXT, speed=0.5)))
    assert find_model("file/model.onnx").path == Path("file")
    for part in ("model.onnx", "voices.npz"):
        for model in (f"file/kokoro/{part}", "kokoro:file/kokoro/voices.npz"):
            with pytest.raises(UserError, match=r"Give \S*file as the MODEL"):
                find_model(model)

    # The graph that was traced above now differs from the network, so it is not written.
    forward = KokoroGraph.forward

    def forward_louder(self, input_ids, style, speed):
        audio, durations = forward(self, input_ids, style, speed)
        return 3 * audio, durations

    monkeypatch.setattr(KokoroGraph, "forward", forward_louder)
    result = command("export", "tiny", "-o", "faulty", "--kokoro", status=2)
    assert "Nothing was written" in result.err
    assert not Path("faulty").exists()
