"""Comparisons with Piper's published voices and with its package."""

import json
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lt_tts import load
from lt_tts.artifacts.checkpoint import extract_weights
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.weights import fold_parametrizations
from lt_tts.audio import MelConfig
from lt_tts.audio.pitch import track_pitch
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.inference.loading import load_network
from lt_tts.models.vits.discriminator import VitsScaleDiscriminator
from lt_tts.models.vits.tokenizer import PiperFrontend, PiperTable, PiperTokenizer
from lt_tts.nn.aligner import hard_alignment, search_durations
from lt_tts.nn.discriminators.period import MultiPeriodDiscriminator
from lt_tts.text import espeak
from tests.cli.commands import command, metric
from tests.folders import snapshot
from tests.peers.packages import marks, peer, save_speaker_model, stirred
from tests.speech import speech
from tests.vits import adapt, train_vits

pytestmark = [*marks, pytest.mark.usefixtures("online")]

JOHN = "piper:en_US-john-medium"
TEXT = "The quick brown fox, having had lunch, jumps over the idle dog."
NO_NOISE = {"noise": 0, "duration_noise": 0}


def synthesize_with_piper(path, text, speaker=None):
    piper = peer("piper")
    settings = piper.SynthesisConfig(speaker, noise_scale=0, noise_w_scale=0, normalize_audio=False)
    [chunk] = piper.PiperVoice.load(path).synthesize(text, settings)
    return chunk.audio_float_array


def copy_demo_clips(count):
    Path("few").mkdir()
    for item in read_corpus(DEMO_CORPUS).utterances[:count]:
        Path(shutil.copy(item.audio, "few")).with_suffix(".txt").write_text(item.text)
    return "few"


@pytest.mark.parametrize("name", ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"])
def test_an_imported_voice_says_what_piper_says(name):
    assert "MODEL_CARD" in command("import", f"piper:{name}", "-o", "voice").out
    assert find_model("voice").info.imported_from == f"piper:{name}"
    expected = synthesize_with_piper(find_model(f"piper:{name}").path, TEXT)
    np.testing.assert_allclose(load("voice").speak(TEXT, **NO_NOISE), expected, atol=1e-3)


def test_the_phoneme_ids_are_pipers_on_500_sentences():
    voice = peer("piper").PiperVoice.load(find_model(JOHN).path)
    texts = [item.text.lower() for item in read_corpus(DEMO_CORPUS).utterances]
    clauses = [part.strip() for text in texts for part in re.split("[,.;:?!]", text) if " " in part]
    clauses += ["it has been so", "we are the only idea"]
    tokenizer = PiperTokenizer(language="en", phonemes=True)
    table, random = PiperTable(voice.config.phoneme_id_map), np.random.default_rng(0)
    for _ in range(500):
        text = random.choice([", ", "; ", " and "]).join(random.choice(clauses, 2))
        text = text.capitalize() + random.choice([".", "?", "!", ""])
        [phonemes] = voice.phonemize(text)
        assert table.encode(tokenizer.tokenize(text)).ids == voice.phonemes_to_ids(phonemes), text


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Die Familie ist hier, sie aßen Eier."),
        ("fr", "Il y a une amie ici; qui est là?"),
        ("es", "Y el día es hoy: sí."),
        ("ru", "Привет, мои друзья."),
    ],
)
def test_other_languages_phonemes_are_pipers(language, text):
    [expected] = peer("piper.phonemize_espeak").EspeakPhonemizer().phonemize(language, text)
    assert PiperTokenizer(language=language, phonemes=True).tokenize(text) == "".join(expected)


def test_piper_selects_the_voice_of_every_language():
    listed = Path(peer("espeakng_loader").get_data_path(), "lang").rglob("*")
    settings = "\n".join(file.read_text(errors="replace") for file in listed if file.is_file())
    codes = set(re.findall(r"^language\s+([a-z0-9-]+)\s", settings, re.MULTILINE))
    assert len(codes) > 130
    phonemizer = peer("piper.phonemize_espeak").EspeakPhonemizer()
    for code in sorted(codes | {"en-au", "nl-be", "zh-tw"}):
        name = espeak.voice_name(code)
        phonemizer.phonemize(name, "")  # raises "Failed to set voice"
        assert espeak.is_name_of(name, code), code


@pytest.mark.parametrize(
    ("language", "locale", "text"),
    [
        ("es-mx", "es_MX", "Cada cebada."),
        ("zh", "zh_CN", "爸爸在家里看书"),
    ],
)
def test_piper_speaks_with_a_voice_whose_language_is_no_voice_name(language, locale, text):
    Path("few").mkdir()
    for item in read_corpus(DEMO_CORPUS).utterances[:2]:
        Path(shutil.copy(item.audio, "few")).with_suffix(".txt").write_text(text)
    train_vits("data.path=few", f"data.text={{phonemes:true,language:{language}}}", "run_dir=run")
    command("export", "run", "-o", "me", "--piper")
    assert json.loads(Path("me/me.onnx.json").read_bytes())["language"]["code"] == locale
    expected = load("run").speak(text, **NO_NOISE)
    np.testing.assert_allclose(synthesize_with_piper("me/me.onnx", text), expected, atol=1e-3)


def test_piper_speaks_with_a_voice_of_several_speakers_and_characters(vits, shared_traces):
    command("export", vits, "-o", "tones", "--piper")
    expected = load("tones/tones.onnx").speak("Bad cab", speaker="low", **NO_NOISE)
    np.testing.assert_allclose(
        synthesize_with_piper("tones/tones.onnx", "Bad cab", 1), expected, atol=1e-3
    )
    before = snapshot("tones")
    command("export", vits, "-o", "tones")
    assert snapshot("tones") == before


def test_a_clone_takes_the_speakers_pitch_is_scored_and_speaks_in_piper():
    save_speaker_model("speakers")
    copy_demo_clips(6)
    scores = "scores.whisper=openai/whisper-tiny", "scores.speaker_model=speakers"
    out = adapt("data.path=few", "run_dir=run", "checkpoint.monitor=val/quality", *scores).out
    assert "Starting from piper:en_US-ljspeech-medium" in out
    assert 4 < metric("run", "val/quality")[4] < 9 and metric("run", "val/recorded_quality")[4] > 5

    def median_pitch(samples):
        track = track_pitch(samples, MelConfig(), len(samples) // 256)
        return np.median(track[track > 0])

    expected = load("run").speak(TEXT, **NO_NOISE)
    assert median_pitch(expected) == pytest.approx(
        median_pitch(np.concatenate([*map(speech, range(6))])), rel=0.15
    )
    command("export", "run", "-o", "me", "--piper")
    np.testing.assert_allclose(synthesize_with_piper("me/me.onnx", TEXT), expected, atol=1e-3)
    assert json.loads(Path("me/me.onnx.json").read_bytes())["language"]["code"] == "en_US"
    flags = (
        "--whisper",
        "openai/whisper-tiny",
        "--speaker-model",
        "speakers",
        "--limit",
        "2",
        "--json",
    )
    report = json.loads(command("evaluate", "me", "--data", "few", *flags).out)
    for item in (report["models"][0], report["recordings"]):
        assert item["scores"]["wer"] < 0.5 and item["scores"]["quality"] > 4
        assert -1 <= item["scores"]["likeness"] <= 1.001


@pytest.mark.parametrize(("language", "locale"), [("en-us", "en_US"), ("en-gb", "en_GB")])
def test_the_language_chooses_the_base_which_keeps_its_phonemes(language, locale):
    adapt(f"data.path={copy_demo_clips(2)}", f"data.text.language={language}", "run_dir=run")
    info = find_model("run").info
    assert info.imported_from.startswith(f"piper:{locale}")
    piper = peer("piper").PiperVoice.load(find_model(info.imported_from).path)
    tokenizer = PiperFrontend.from_header(info.text).tokenizer
    assert [list(tokenizer.tokenize(TEXT))] == piper.phonemize(TEXT)


def test_adaptation_refuses_a_base_of_another_language():
    err = adapt(f"init_from={JOHN}", "data.text.language=de", status=2).err
    assert "speaks en, and adaptation cannot teach it de" in err


def test_a_published_voice_can_be_trained_further():
    settings = "model=vits_finetune", f"init_from={JOHN}", "data.mel={}", "data.text.phonemes=null"
    scores = "scores.names=[wer]", "scores.whisper=openai/whisper-tiny", "scores.count=1"
    train_vits(*settings, *scores, "data.batch_size=1", "run_dir=run")
    assert metric("run", "val/wer")[2] < 0.4 and metric("run", "val/recorded_wer")[2] < 0.4
    np.testing.assert_allclose(*(load(m).speak(TEXT, **NO_NOISE) for m in ("run", JOHN)), atol=0.02)


class RunsCodeWhenUnpickled:
    def __reduce__(self):
        return shutil.copy, ("config.json", "code_was_run")


def test_a_training_checkpoint_is_read_whole_without_running_its_code():
    sizes = {"inter_channels": 16, "hidden_channels": 16, "filter_channels": 32, "n_layers": 2}
    sizes |= {"upsample_initial_channel": 16, "num_speakers": 2, "gin_channels": 8}
    model = peer("piper.train.vits.lightning").VitsModel(**sizes, mos_metric=None)
    stirred(model.model_g)
    for name, values in model.model_g.named_parameters():
        if name.endswith(("post.weight", "proj.weight")):
            values.data.add_(0.05 * torch.randn_like(values))
    settings = {**model.hparams, "dataset_dir": Path("/data"), "trap": RunsCodeWhenUnpickled()}
    torch.save({"state_dict": model.state_dict(), "hyper_parameters": settings}, "epoch=1.ckpt")
    config = json.loads(Path(f"{find_model(JOHN).path}.json").read_bytes())
    Path("config.json").write_text(json.dumps(config | {"num_speakers": 2}))
    command("import", "epoch=1.ckpt", "-o", "voice")
    assert not Path("code_was_run").exists()
    voice = load("voice")
    ids = torch.tensor(voice.onnx_inputs(TEXT, speaker="1")[0]["symbols"])
    with torch.no_grad():
        inputs = ids, torch.tensor([ids.shape[1]]), torch.tensor([1])
        expected = model.model_g.infer(*inputs, noise_scale=0, noise_scale_w=0)[0].flatten()
    np.testing.assert_allclose(voice.speak(TEXT, speaker="1", **NO_NOISE), expected, atol=1e-4)

    # The parts that only training uses: the posterior, the durations' cost and the discriminators.
    network, piper_network = load_network(find_model(voice.path), trust=False), model.model_g
    spectrum, speaker = torch.rand(1, 513, 12), piper_network.emb_g.weight[1][None, :, None]
    _, mean, log_std, mask = piper_network.enc_q(spectrum, torch.tensor([12]), speaker)
    actual = network.posterior(spectrum.mT, mask.mT, speaker.mT)
    torch.testing.assert_close(actual.mT, torch.cat([mean, log_std], dim=1), atol=1e-4, rtol=0)
    text, frames, noise = (
        torch.randn(1, 16, 12),
        torch.randint(1, 9, (1, 12)),
        torch.randn(1, 2, 12),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "randn", lambda *shape, **_: noise if shape[1] == 2 else noise.mT)
        expected = piper_network.dp(text, mask, frames[:, None].float(), speaker)
        actual = network.durations(text.mT, mask.mT, speaker.mT, frames).sum(dim=1)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4)

    # A whole training pass. Piper uses our alignment search, on its own scores.
    def maximum_path(scores, _):
        durations = search_durations(scores, torch.ones(1, 5).long(), torch.tensor([40]))
        return hard_alignment(durations[0])[None]

    batch = {"symbols": ids[:, :5], "timing": torch.ones(1, 5).long(), "frames": torch.tensor([40])}
    spectrum, batch["speaker"] = torch.rand(1, 513, 40), torch.tensor([1])
    with pytest.MonkeyPatch.context() as patch:
        search = SimpleNamespace(maximum_path=maximum_path)
        patch.setitem(sys.modules, "piper.train.vits.monotonic_align", search)
        patch.setattr(torch, "randn_like", torch.ones_like)
        inputs = batch["symbols"], torch.tensor([5]), spectrum, batch["frames"], batch["speaker"]
        audio, _, path, start, _, mask, (_, z, mean, log_std, _, posterior_log_std) = piper_network(
            *inputs
        )
        output = network(batch, spectrum.mT, start[:, None] + torch.arange(32))
    assert output.durations.tolist() == path.sum(dim=2)[0].tolist()
    kl = peer("piper.train.vits.losses").kl_loss(z, posterior_log_std, mean, log_std, mask)
    torch.testing.assert_close(
        [output.kl.mean(), output.audio], [kl, audio[0]], atol=1e-4, rtol=1e-4
    )

    weights = extract_weights(find_model("epoch=1.ckpt").checkpoint, "discriminator", False)
    discriminators = {"scale": VitsScaleDiscriminator(), "period": MultiPeriodDiscriminator()}
    fold_parametrizations(torch.nn.ModuleDict(discriminators)).load_state_dict(weights)
    audio = torch.randn(1, 2310)
    scores = [
        item[-1].flatten()
        for discriminator in discriminators.values()
        for item in discriminator(audio)
    ]
    expected = [item.flatten() for item in model.model_d(audio[None], audio[None])[0]]
    torch.testing.assert_close(scores, expected, atol=1e-4, rtol=0)


def test_files_that_are_not_a_whole_voice_are_refused():
    onnx, source = peer("onnx"), find_model(JOHN).path
    content, config = source.read_bytes(), json.loads(Path(f"{source}.json").read_bytes())
    other = onnx.ModelProto()
    other.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(3), "w"))
    for graph, settings, message in [
        (content, None, "needs its config"),
        (content[: len(content) // 2], config, "cut short"),
        (b"version https://git-lfs.github.com/spec/v1", config, "git lfs pull"),
        (b"", config, "cut short"),
        (other.SerializeToString(), config, "not a VITS voice"),
        (content, {"audio": {}}, "has no 'phoneme_id_map'"),
        (content, config | {"num_speakers": 3}, "other symbols or speakers"),
        (content, config | {"phoneme_type": "pinyin"}, "without remapping"),
    ]:
        Path("v.onnx").write_bytes(graph)
        if settings:
            Path("v.onnx.json").write_text(json.dumps(settings))
        assert message in command("import", "v.onnx", "-o", "out", status=2).err
    err = command("import", "piper:en_US-jon-medium", "-o", "out", status=2).err
    assert "Did you mean en_US-john-medium?" in err and not Path("out").exists()
