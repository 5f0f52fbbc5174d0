"""Tests of the names, voice files and errors of Kokoro's models, without its weights."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser

from lt_tts import load
from lt_tts.artifacts.models import find_model
from lt_tts.errors import UserError
from lt_tts.models.kokoro import hub, importer
from tests.cli.commands import command
from tests.kokoro_files import write_tiny_kokoro

pytestmark = pytest.mark.usefixtures("offline")

HEART, EMMA = np.random.default_rng(0).normal(size=(2, 510, 256)).astype("float32")


@pytest.fixture
def cached_voices():
    """Fill the Hub's cache with voices, and return the folder of that snapshot."""
    repository = Path("hub", f"models--{hub.REPOSITORY.replace('/', '--')}")
    snapshot = repository / "snapshots" / ("0" * 40)
    for folder in (repository / "refs", snapshot / "voices", snapshot / "onnx"):
        folder.mkdir(parents=True)
    (repository / "refs/main").write_text(snapshot.name)
    for name, styles in {"af_heart": HEART, "bf_emma": EMMA, "jf_alpha": EMMA}.items():
        styles.tofile(snapshot / f"voices/{name}.bin")
    return snapshot


@pytest.fixture
def weight_paths(cached_voices, monkeypatch):
    """Skip reading the large file of weights, and return the paths that were asked for."""
    (cached_voices / "onnx/model.onnx").touch()
    paths = []
    monkeypatch.setattr(importer, "read_weights", lambda path: paths.append(path) or {})
    return paths


def read_styles(model):
    return find_model(model).checkpoint["state_dict"]["generator.styles"].numpy()


def test_a_published_voice_comes_from_the_cache_without_a_network(weight_paths):
    model = find_model("kokoro:bf_emma")
    assert weight_paths[0].name == "model.onnx"
    assert model.info.text["language"] == "en-gb"
    assert model.info.imported_from == "kokoro:bf_emma"
    assert model.info.licence_at == hub.MODEL_CARD
    np.testing.assert_array_equal(read_styles("kokoro:bf_emma"), EMMA)


@pytest.mark.parametrize(
    ("blend", "share", "name", "language"),
    [
        ("af_heart+bf_emma", 0.5, "af_heart+bf_emma", "en-us"),
        ("bf_emma+af_heart:3", 0.75, "bf_emma:0.25+af_heart:0.75", "en-gb"),
        ("af_heart:0.2+bf_emma:.8@fr", 0.2, "af_heart:0.2+bf_emma:0.8@fr", "fr-fr"),
        ("jf_alpha@phonemes", 0, "jf_alpha@phonemes", None),
    ],
)
@pytest.mark.usefixtures("weight_paths")
def test_a_blend_is_a_weighted_mean(blend, share, name, language):
    model = f"kokoro:{blend}"
    np.testing.assert_allclose(read_styles(model), share * HEART + (1 - share) * EMMA, atol=1e-6)
    assert find_model(model).name == name
    assert find_model(model).info.text["language"] == language
    [override] = OverridesParser.create().parse_overrides([f"init_from={model}"])
    assert override.value() == model


@pytest.mark.usefixtures("weight_paths")
def test_each_kind_of_voice_file_is_read():
    folder = Path("me@home+work")
    folder.mkdir()
    HEART.tofile(folder / "a.bin")
    torch.save(torch.tensor(HEART)[:, None], folder / "a.pt")
    np.save(folder / "a.npy", HEART.astype("float64"))
    np.savez(folder / "a.npz", only=HEART)
    with (folder / "voices-v1.0.bin").open("wb") as file:
        np.savez(file, af_heart=HEART[:, None], bf_emma=EMMA[:, None])
    for name in ("a.bin", "a.pt", "a.npy", "a.npz", "voices-v1.0.bin/af_heart"):
        np.testing.assert_array_equal(read_styles(f"kokoro:{folder}/{name}"), HEART)
    np.testing.assert_array_equal(read_styles(folder / "a.bin"), HEART)

    np.save("one.npy", EMMA[0])
    assert find_model("kokoro:one.npy").info.networks["generator"]["style_rows"] == 1
    blend = f"kokoro:one.npy+{folder}/a.pt:3@it"
    np.testing.assert_allclose(read_styles(blend), (EMMA[0] + 3 * HEART) / 4, atol=1e-6)
    assert find_model(blend).info.imported_from == "kokoro:one:0.25+a:0.75@it"
    with pytest.raises(UserError, match=r"holds 2 voices\. Name one"):
        find_model(f"kokoro:{folder}/voices-v1.0.bin")


@pytest.mark.parametrize("weights", ["clone/onnx/model.onnx", "clone/kokoro.pth"])
def test_a_name_is_looked_up_beside_local_weights(weights, weight_paths):
    for folder in ("clone/onnx", "clone/voices"):
        Path(folder).mkdir(parents=True)
    Path(weights).touch()
    EMMA.tofile("clone/voices/af_heart.bin")
    np.testing.assert_array_equal(read_styles(f"kokoro:af_heart@{weights}@es"), EMMA)
    assert weight_paths == [Path(weights)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("af_haert", "Did you mean af_heart"),
        ("Michael", "Did you mean am_michael"),
        ("af_heart,af_sky", r"kokoro:af_heart\+af_sky"),
        ("", "lacks the name of a voice"),
        ("af_heart+", "lacks the name of a voice"),
        ("af_heart:-1+bf_emma", "must be a number above 0"),
        ("af_heart:nan", "must be a number above 0"),
        ("af_heart@de", "cannot read the language 'de'"),
        ("af_heart@es@it", "more than one language"),
        ("af_heart@a.zip", "neither a language nor"),
        ("af_heart@gone.onnx", "no file of weights at gone.onnx"),
        ("jf_alpha", "cannot read Japanese"),
        ("gone.bin", "no voice at gone.bin"),
        ("am_adam", r"voices/am_adam\.bin did not come from .* Check the network"),
        ("af_heart", r"onnx/model\.onnx did not come from .* Check the network"),
    ],
)
@pytest.mark.usefixtures("cached_voices")
def test_a_mistake_in_a_name_is_found_before_the_weights_are_needed(name, message):
    with pytest.raises(UserError, match=message):
        find_model(f"kokoro:{name}")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.bin", lambda path: HEART[:400].tofile(path), "its shape is"),
        ("a.bin", lambda path: path.write_text("version https://git-lfs"), "cut short"),
        ("a.bin", lambda path: (HEART * np.nan).tofile(path), "NaN"),
        ("a.bin", lambda path: (HEART * 0).tofile(path), "zeros"),
        ("a.npy", lambda path: np.save(path, HEART.T), "its shape is"),
        ("a.npy", lambda path: np.save(path, np.array([{}])), "other data"),
        ("a.pt", lambda path: torch.save(Path("code"), path), "other data"),
        ("a.pt", lambda path: torch.save({"generator": {}}, path), "other data"),
        ("a.npz", lambda path: path.write_bytes(b"PK\x03\x04"), "cut short"),
        ("a.onnx", Path.touch, "Give weights after a voice"),
    ],
)
def test_a_wrong_voice_file_is_refused(name, write, message):
    write(Path(name))
    with pytest.raises(UserError, match=f"{name} is not a Kokoro voice.*{message}"):
        find_model(f"kokoro:{name}")


def write_graph(path, name, dtype):
    import onnx

    names = (name, "text_encoder.embedding.weight")
    tensors = [onnx.numpy_helper.from_array(np.ones(2, dtype), each) for each in names]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], tensors)), path)


BERT = "encoder.bert.albert_layer.weight"


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.onnx", Path.touch, "cut short"),
        ("a.onnx", lambda path: path.write_text("version https://git-lfs"), "cut short"),
        ("a.onnx", lambda path: write_graph(path, BERT, "float16"), "half precision"),
        ("a.onnx", lambda path: write_graph(path, BERT, "uint8"), "quantized"),
        ("a.onnx", lambda path: write_graph(path, "dec.conv_pre", "float32"), "A Piper voice"),
        ("a.pth", Path.touch, "cut short"),
        ("a.pth", lambda path: torch.save(Path("code"), path), "could run code"),
        (
            "a.pth",
            lambda path: torch.save({"bert_encoder": {"bias": torch.ones(3)}}, path),
            r"does not fit Kokoro v1\.0",
        ),
    ],
)
@pytest.mark.usefixtures("cached_voices")
def test_a_wrong_file_of_weights_is_refused(name, write, message):
    write(Path(name))
    with pytest.raises(UserError, match=f"{name} .*{message}"):
        find_model(f"kokoro:af_heart@{name}")


def test_kokoros_onnx_file_is_not_taken_for_a_piper_voice():
    write_graph("model.onnx", BERT, "float32")
    result = command("speak", "model.onnx", "Hello.", "-o", "a.wav", status=2)
    assert "kokoro:af_heart@model.onnx" in result.err


def test_voices_share_only_the_weights_that_are_equal():
    write_tiny_kokoro("tiny")
    first = load("tiny")
    second = load("tiny")
    second._synthesizer.network.styles.mul_(2)
    expected = second.speak("Hi.")
    second.share_weights(first)
    pairs = zip(
        first._synthesizer.network.named_parameters(),
        second._synthesizer.network.parameters(),
        strict=True,
    )
    unshared = [name for (name, one), other in pairs if one.data_ptr() != other.data_ptr()]
    assert unshared == ["styles"]
    np.testing.assert_array_equal(second.speak("Hi."), expected)
