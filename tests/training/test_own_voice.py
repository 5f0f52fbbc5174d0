"""A voice from outside lt_tts is spoken, served and exported through its own declarations."""

import io
import re
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import openai
import pytest
import soundfile

import lt_tts
from lt_tts.audio.leveling import DEFAULT_LOUDNESS
from lt_tts.audio.writing import to_pcm16
from tests.cli.commands import ROOT, Process, command, train
from tests.voices import recognize_tones

MEL = "data.mel={n_fft:512,hop_length:128,n_mels:64}"
TEXT = "bad ace"

# A second voice, which differs in all that a network can declare: it reads backwards, produces
# audio itself, and has a whole-number control but no speed.
BACKWARDS_VOICE = """
import torch
from lt_tts.networks import Exporter, Speech, TextFrontend, Tokenizer
from my_project.voice import EvenVoice

class BackwardsTokenizer(Tokenizer):
    def tokenize(self, normalized):
        return super().tokenize(normalized)[::-1]

class BackwardsFrontend(TextFrontend):
    tokenizer_class = BackwardsTokenizer

class BackwardsVoice(EvenVoice):
    gives_audio = True
    frontend_class = BackwardsFrontend
    controls = {"samples_per_symbol": 100}
    exporters = {
        "nested-files": Exporter("", lambda network, info, name: {f"sub/{name}.txt": b"text"}),
        "escape": Exporter("", lambda *_: {"../escaped.txt": b""}),
        "clash": Exporter("", lambda *_: {"config.json": b""}),
    }

    def synthesize(self, batch, generator, samples_per_symbol):
        return Speech(audio=batch["symbols"][0].repeat_interleave(samples_per_symbol) / 64)
"""
BACKWARDS = "model.task=my_project.spec.set_up", "model.network._target_=backwards.BackwardsVoice"


def train_even_voice(project, corpus, *overrides, status=0):
    arguments = ["--config-dir", project / "conf", "model=even_voice", f"data.path={corpus}", MEL]
    return command("train", *arguments, "logger=none", *overrides, status=status)


@pytest.fixture(scope="module")
def project(tmp_path_factory, tones):
    """A copy of the example project, with a trained run of each voice."""
    folder = shutil.copytree(ROOT / "examples/own_project", tmp_path_factory.mktemp("own") / "copy")
    (folder / "backwards.py").write_text(BACKWARDS_VOICE)
    spec = (folder / "my_project/voice.py").read_text()
    spec = spec.replace("EvenVoice.frontend_class", "BackwardsFrontend")
    (folder / "my_project/spec.py").write_text(f"from backwards import BackwardsFrontend\n{spec}")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        train_even_voice(folder, tones, f"run_dir={folder}/even", "trainer.max_steps=80")
        train_even_voice(folder, tones, *BACKWARDS, f"run_dir={folder}/back", "trainer.max_steps=1")
        yield folder
    for name in list(sys.modules):
        if name.startswith(("my_project", "backwards")):
            del sys.modules[name]


def speak(model, *flags, status=0):
    arguments = [model, TEXT, "--speaker=low", "-o", "speech.wav", "--trust", *flags]
    result = command("speak", *arguments, "--loudness=off", status=status)
    return result if status else soundfile.read("speech.wav", dtype="int16")[0]


def high_frequency_share(samples):
    power = np.abs(np.fft.rfft(samples)) ** 2
    return power[len(power) // 2 :].sum() / power.sum()


def test_controls_become_flags(project):
    model = project / "even"
    plain = speak(model)
    assert recognize_tones(plain) == "badace"
    brighter = speak(model, "--brightness", "1.5")
    darker = speak(model, "--brightness=-1.5")
    assert high_frequency_share(darker) < high_frequency_share(plain)
    assert high_frequency_share(plain) < high_frequency_share(brighter)

    voice = lt_tts.load(model, trust=True)
    assert np.array_equal(brighter, to_pcm16(voice.speak(TEXT, speaker="low", brightness=1.5)))
    flags_first = ["--brightness", "1.5", "--trust", model, "--speaker=low", TEXT]
    flags_first += ["--loudness", "off"]
    command("speak", *flags_first, "-o", "again.wav")
    assert np.array_equal(brighter, soundfile.read("again.wav", dtype="int16")[0])


def test_trust_does_not_extend_to_a_voice_that_the_text_names(project):
    text = f'<voice name="{project / "back"}">{TEXT}</voice>'
    arguments = [project / "even", text, "--trust", "--dry-run"]
    assert "nor a voice that can be loaded" in command("speak", *arguments, status=2).err


def test_help_lists_the_controls_of_the_voice(project):
    help_text = command("speak", project / "even", "--trust", "--help").out
    assert re.search(r"--brightness X +raises or lowers .* \(default: 0\)", help_text)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--brightness", "4"], "brightness must be a number, from -3 to 3"),
        (["--brightness", "nan"], "brightness must be a number"),
        (["--brightnes", "1"], "no brightnes control. Leave it out. It has: speed, noise, bright"),
        (["--pitch", "2"], "no pitch control"),
        (["--speed", "fast"], "--speed takes a number"),
        (["--dryrun"], "There is no option --dryrun. Did you mean --dry-run?"),
        (["--vocodr", "run"], "Did you mean --vocoder?"),
    ],
)
def test_invalid_flags_are_explained(project, flags, message):
    assert message in speak(project / "even", *flags, status=2).err
    assert not Path("speech.wav").exists()


def test_exporters_become_flags(project):
    command("export", project / "even", "-o", "out", "--trust", "--spectra")
    with np.load("out/spectra.npz") as archive:
        assert archive["spectra"].shape == (len(archive["symbols"]), 64)
    assert np.array_equal(speak("out"), speak(project / "even"))

    for _ in range(2):
        command("export", project / "back", "-o", "mine", "--trust", "--nested-files")
    assert Path("mine/sub/mine.txt").read_text() == "text"


@pytest.mark.parametrize(
    ("model", "flag", "message"),
    [
        ("even", "--spectrum", "Did you mean --spectra?"),
        ("even", "--piper", "EvenVoice cannot be exported with --piper. It is for Vits"),
        ("back", "--escape", "outside the output folder"),
        ("back", "--clash", "would both write config.json"),
    ],
)
def test_invalid_export_writes_nothing(project, model, flag, message):
    assert message in command("export", project / model, "-o", "out", "--trust", flag, status=2).err
    assert not Path("out").exists()
    assert not Path("escaped.txt").exists()


@pytest.mark.peers
def test_onnx_graph_has_the_controls_as_inputs(project):
    import onnxruntime

    command("export", project / "even", "-o", "out", "--trust", "--onnx")
    voice = lt_tts.load("out", trust=True)
    session = onnxruntime.InferenceSession("out/model.onnx")

    def predict_mel(**controls):
        [inputs] = voice.onnx_inputs(TEXT, speaker="low", noise=0, **controls)
        return session.run(None, inputs)[0][0]

    assert predict_mel(speed=2).shape[1] == predict_mel().shape[1] // 2
    tilt = predict_mel(brightness=2) - predict_mel()
    np.testing.assert_allclose(tilt.T - np.linspace(0, 2, 64), 0, atol=1e-5)


def test_declared_tokenizer_is_used_at_inference(project):
    voice = lt_tts.load(project / "back", trust=True)
    samples = speak(project / "back", "--samples-per-symbol", "10")
    ids = np.round(samples[::10] / 32768 * 64).astype(int)
    assert "".join(voice.frontend.table.symbols[index] for index in ids[1:-1]) == TEXT[::-1]


def test_declared_tokenizer_is_used_in_training(project, tones):
    def first_training_tokens(*overrides):
        arguments = ["--config-dir", f"{project}/conf", "model=even_voice", f"data.path={tones}"]
        return lt_tts.build(*arguments, MEL, *overrides).data.train[0]["symbols"][1:-1].tolist()

    assert first_training_tokens(*BACKWARDS) == first_training_tokens()[::-1]


def test_spec_that_ignores_the_declared_tokenizer_is_refused(project, tones):
    error = train_even_voice(project, tones, BACKWARDS[1], status=2).err
    assert "reads text with BackwardsFrontend" in error


@pytest.mark.slow
def test_server_gives_its_vocoder_only_to_the_voice_that_needs_one(project, tones):
    generator = "model.generator.upsample_factors=[8,4,4]"
    train(f"data.path={tones}", MEL, generator, "run_dir=vocoder", "trainer.max_steps=1")
    models = [project / "even", project / "back"]
    flags = ["--trust", "--vocoder", "vocoder", "--port", "0"]
    arguments = [sys.executable, "-m", "lt_tts", "serve", *models, *flags]
    with Process(arguments, "server.log", PYTHONPATH=f"{ROOT}:{project}") as server:
        server.wait_until(lambda: "base_url" in server.output or server.popen.poll())
        base_url = re.search(r"base_url=(\S+)", server.output)[1]
        client = openai.OpenAI(base_url=base_url, api_key="unused", max_retries=0)
        for name, vocoder in (("even", "vocoder"), ("back", None)):
            response = client.audio.speech.create(
                model=name, voice="low", input=TEXT, response_format="wav"
            )
            served, _ = soundfile.read(io.BytesIO(response.content), dtype="int16")
            voice = lt_tts.load(project / name, vocoder=vocoder, trust=True)
            pieces = voice.stream_sentences(TEXT, "low", 0, True, {}, DEFAULT_LOUDNESS, True)
            expected = np.concatenate([audio for audio, _ in pieces])
            assert np.array_equal(served, to_pcm16(expected))
        server.popen.send_signal(signal.SIGTERM)
        assert "Traceback" not in server.finish(-signal.SIGTERM)
