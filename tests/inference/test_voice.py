"""Each voice learns a corpus of tones, and is checked by the tones in the audio that it makes."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import librosa
import numpy as np
import pytest
import soundfile
import torch

from lt_tts import UserError, load
from lt_tts.artifacts.models import find_model
from tests.cli.commands import command, metric, train
from tests.voices import HOP, NETWORKS, PITCHES, RATE, count_frames, recognize_tones, train_voice

UNSEEN_TEXT = "ecbad cdeb"


def median_pitch(samples):
    return np.median(librosa.yin(samples, fmin=80, fmax=420, sr=RATE, frame_length=512))


def train_vocoder_on(tones, name, *overrides):
    mel = f"data.mel={{n_fft:512,hop_length:{HOP},n_mels:64}}"
    factors = "model.generator.upsample_factors=[8,4,4]"
    train(f"data.path={tones}", f"run_dir={name}", mel, factors, "trainer.max_steps=1", *overrides)
    return name


@pytest.mark.parametrize("model", NETWORKS)
def test_model_learns_to_say_its_training_texts(voices, tones, model, caplog):
    losses = list(metric(voices(model), "train/mel").values())
    assert losses[-1] < 0.5 * losses[0]
    voice = load(voices(model))
    rows = [line.split("|") for line in (tones / "metadata.csv").read_text().splitlines()[1:]]
    rows = [row for row in rows if " " in row[2] and not any(f"{c} {c}" in row[2] for c in "abcde")]
    is_correct = [
        recognize_tones(voice.speak(text, speaker=speaker)) == text.replace(" ", "")
        for _, speaker, text in rows
    ]
    assert np.mean(is_correct) > 0.8
    assert "did not stop" not in caplog.text


@pytest.mark.parametrize("model", ["fastspeech", "fastspeech2", "conv_voice"])
def test_new_text_is_read_at_the_learned_pace(voices, model):
    audio = load(voices(model)).speak(UNSEEN_TEXT, speaker="low")
    assert recognize_tones(audio) == UNSEEN_TEXT.replace(" ", "")
    assert len(audio) / HOP == pytest.approx(sum(map(count_frames, f" {UNSEEN_TEXT} ")), rel=0.15)


@pytest.mark.parametrize("model", NETWORKS)
@pytest.mark.parametrize("speed", [0.5, 1.5])
def test_speed_scales_the_length(voices, model, speed):
    voice = load(voices(model))
    lengths = [len(voice.speak("abc de", speaker="low", speed=s)) for s in (1, speed)]
    assert lengths[0] / lengths[1] == pytest.approx(speed, rel=0.04)


def test_the_speaker_and_the_pitch_factor_set_the_pitch(voices):
    voice = load(voices("conv_voice"))
    assert voice.speakers == ["high", "low"]
    for name, expected in PITCHES.items():
        assert median_pitch(voice.speak(UNSEEN_TEXT, speaker=name)) == pytest.approx(
            expected, rel=0.12
        )
    plain, higher = (voice.speak(UNSEEN_TEXT, speaker="high", pitch=p) for p in (1, 1.25))
    assert median_pitch(higher) / median_pitch(plain) == pytest.approx(1.25, rel=0.04)
    assert len(higher) == len(plain)


def test_fastspeech2_is_given_the_pitch_times_the_factor(voices):
    voice, inputs = load(voices("fastspeech2")), []
    pitch = voice._synthesizer.network.prosody["pitch"]
    pitch.embedding.register_forward_pre_hook(lambda _, x: inputs.append(pitch.scale.undo(x[0])))
    audio = [voice.speak(UNSEEN_TEXT, speaker="low", pitch=factor) for factor in (1, 1.5)]
    torch.testing.assert_close(inputs[1] - inputs[0], torch.full_like(inputs[0], math.log(1.5)))
    assert not np.allclose(*audio)


def test_stream_synthesizes_sentences_lazily(voices):
    voice, outputs = load(voices("conv_voice")), []
    voice._synthesizer.network.encoder.register_forward_hook(lambda *_: outputs.append(1))
    text = "Abc. Ed ba.\n\nCe"
    stream = voice.stream(text, speaker="low")
    first = next(stream)
    assert len(outputs) == 1
    pieces = [first, *stream]
    assert [recognize_tones(piece) for piece in pieces] == ["abc", "edba", "ce"]
    np.testing.assert_array_equal(np.concatenate(pieces), voice.speak(text, speaker="low"))
    with pytest.raises(UserError, match="nothing to say"):
        voice.stream("...", speaker="low")


def test_the_seed_alone_decides_the_audio(voices):
    voice, before = load(voices("tacotron2")), torch.get_rng_state()
    one, same, other = (voice.speak("abc de", speaker="low", seed=s) for s in (1, 1, 2))
    assert one.dtype == np.float32
    assert np.array_equal(one, same)
    assert not np.array_equal(one, other)
    assert torch.equal(before, torch.get_rng_state())


def test_tacotron_that_never_stops_is_cut_off_with_a_warning(voices, caplog):
    voice = load(voices("tacotron2"))
    voice._synthesizer.network.stop.bias.fill_(-1e4)
    for text in ("ab", "abc de abc de"):
        seconds = len(voice.speak(text, speaker="low")) / RATE
        assert seconds == pytest.approx(1 + 0.2 * (len(text) + 2), abs=0.05)
        assert f"Reading {text!r}, the voice did not stop by itself" in caplog.text


def test_tacotron_does_not_stop_before_it_nears_the_end_of_the_text(voices):
    voice = load(voices("tacotron2"))
    voice._synthesizer.network.stop.bias.fill_(1e4)
    assert recognize_tones(voice.speak("abcd ebad", speaker="low")).startswith("abcde")


def test_validation_shows_spectrograms_alignments_and_the_users_sentences(voices):
    assert list(metric(voices("tacotron2"), "val/alignment").values())[-1] > 0.8
    for model in NETWORKS:
        (folder,) = (voices(model) / "samples").iterdir()
        kinds = sorted(path.name.rpartition("_")[2] for path in folder.glob("u*"))
        assert kinds == ["alignment.png", "generated.wav", "real.wav", "spectrogram.png"]
    (path,) = (voices("conv_voice") / "samples").glob("*/sentence_1_generated.wav")
    assert recognize_tones(soundfile.read(path)[0]) == "badcab"


def test_a_tacotron_teaches_its_durations_to_a_fastspeech(voices, tones):
    teacher = f"data.durations={voices('tacotron2')}"
    arguments = f"data.path={tones}", teacher, "run_dir=run", "trainer.max_steps=150"
    assert "Reading the durations of 40 clips" in train_voice("fastspeech", *arguments).out
    assert recognize_tones(load("run").speak(UNSEEN_TEXT, speaker="low")) == UNSEEN_TEXT.replace(
        " ", ""
    )
    assert "Reading the durations" not in train_voice("fastspeech", *arguments).out


def test_a_vocoder_gives_a_long_sentence_in_pieces_that_join_to_the_whole(voices, tones):
    voice = load(voices("conv_voice"), vocoder=train_vocoder_on(tones, "vocoder"))
    [sentence] = voice.read("abcde edcba abcde", "low")
    controls = voice.controls | {"speed": 0.25}
    [whole] = voice._synthesizer.synthesize(sentence, 0, controls, 0, in_pieces=False)
    pieces = list(voice._synthesizer.synthesize(sentence, 0, controls, 0, in_pieces=True))
    assert len(pieces) > 2
    assert max(map(len, pieces)) <= 128 * HOP
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-5)


def test_log_base_and_standardizing_are_converted_exactly(voices, tones):
    other = train_vocoder_on(tones, "other", "data.mel.log=log10", "data.mel.standardize=true")
    vocoder, inputs, outputs = load(other), [], []
    vocoder._generator.register_forward_pre_hook(lambda _, x: inputs.append(x[0][0]))
    voice = load(voices("conv_voice"), vocoder=vocoder)
    synthesize = voice._synthesizer.network.synthesize

    def record_speech(*args, **kwargs):
        outputs.append(synthesize(*args, **kwargs))
        return outputs[-1]

    voice._synthesizer.network.synthesize = record_speech
    assert len(voice.speak("abc", speaker="low")) == HOP * len(outputs[0].mel)
    statistics = {k: torch.tensor(v) for k, v in find_model(other).header["mel_statistics"].items()}
    expected = (outputs[0].mel.exp().log10() - statistics["mean"]) / statistics["std"]
    torch.testing.assert_close(inputs[0].T, expected, atol=1e-4, rtol=1e-4)


def test_vocoder_with_other_mel_settings_is_refused(voices, tones):
    train_vocoder_on(
        tones, "other", "data.mel.f_max=3000", "data.mel.centered=true", "data.mel.log=log10"
    )
    with pytest.raises(UserError) as caught:
        load(voices("conv_voice"), vocoder="other")
    assert "f_max: 4000 in the voice, 3000 in the vocoder" in str(caught.value)
    assert "data.mel.f_max=4000 data.mel.centered=False" in str(caught.value)
    assert "log" not in str(caught.value).replace(str(Path.cwd()), "")


def test_default_voice_and_vocoder_of_one_corpus_are_compatible(tones):
    train(
        f"data.path={tones}", "run_dir=vocoder", "trainer.max_steps=1", "data.mel.standardize=true"
    )
    train_voice("conv_voice", f"data.path={tones}", "run_dir=voice", "data.mel={}")
    command("speak", "voice", "abc", "--speaker=low", "--vocoder=vocoder", "-o", "out.wav")
    assert soundfile.info("out.wav").samplerate == RATE
    for model, vocoder in (("vocoder", "vocoder"), ("voice", "voice")):
        result = command("speak", model, "abc", "--vocoder", vocoder, "-o", "x.wav", status=2)
        assert f"is a {model}, and a" in result.err
    assert "lt-tts speak" in command("vocode", "voice", "out.wav", "-o", "x", status=2).err


def test_a_checkpoint_speaks_alone_without_the_training_libraries(voices):
    shutil.copy(find_model(voices("conv_voice")).path, "alone.ckpt")
    script = (
        "import sys; from lt_tts.cli.main import main;"
        "assert main('speak alone.ckpt - --speaker high -o out.wav'.split()) == 0;"
        "assert not {'lightning', 'hydra', 'wandb', 'numba', 'torch._dynamo'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=b"bead", check=True)
    assert recognize_tones(soundfile.read("out.wav")[0]) == "bead"


def test_list_gives_a_file_per_row_and_skips_bad_rows(voices):
    Path("list.txt").write_text("id|speaker|text\none|low|abc\nnone|low|?\nin/two.wav|high|ed\n")
    result = command("speak", voices("conv_voice"), "--file", "list.txt", "-o", "out", status=2)
    assert "list.txt:3: There is nothing to say" in result.err
    audio = {p.as_posix(): soundfile.read(p)[0] for p in Path("out").rglob("*.wav")}
    assert {name: recognize_tones(a) for name, a in audio.items()} == {
        "out/one.wav": "abc",
        "out/in/two.wav": "ed",
    }
    assert median_pitch(audio["out/in/two.wav"]) > 1.6 * median_pitch(audio["out/one.wav"])


def test_a_link_does_not_lead_out_of_the_output_folder():
    Path("out").mkdir()
    Path("out/link").symlink_to(Path.cwd())
    Path("list.txt").write_text("link/b|ab")
    result = command("speak", "unread", "--file", "list.txt", "-o", "out", status=2)
    assert "no name inside" in result.err


@pytest.mark.parametrize(
    ("recording", "listing", "row", "output"),
    [
        ("c/wavs/a.wav", "c/metadata.csv", "a|ab", "c/wavs"),
        ("c/a.wav", "c/list.txt", "a.wav|ab", "c"),
        ("c/wavs/a.wav", "c/list.txt", "wavs/a.wav|ab", "c"),
        ("c/a.wav", "c/metadata.tsv", "a\tab", "c"),
        ("c/monday/a.wav", "c/list.txt", "a|ab", "c/monday"),
    ],
)
def test_recordings_are_not_overwritten(recording, listing, row, output):
    Path(recording).parent.mkdir(parents=True)
    soundfile.write(recording, np.ones(100) / 2, RATE)
    original = Path(recording).read_bytes()
    Path(listing).write_text(row)
    for arguments in (["--file", listing, "-o", output], ["ab", "-o", recording]):
        assert "--overwrite" in command("speak", "unread", *arguments, status=2).err
    assert Path(recording).read_bytes() == original


def test_own_output_is_replaced_and_other_audio_needs_overwrite(voices):
    speak = ["speak", voices("conv_voice"), "--speaker", "low", "-o", "a.wav"]
    soundfile.write("a.wav", np.ones(100) / 2, RATE)
    command(*speak, "ab", "--overwrite")
    short = soundfile.info("a.wav").frames
    command(*speak, UNSEEN_TEXT)
    assert soundfile.info("a.wav").frames > short > 100


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a|ab\n../b|ab", "list.txt:2: the id '../b' is no name inside"),
        ("/b|ab", "no name inside"),
        ("C:\\b|ab", "no name inside"),
        ("in\\..\\..\\b|ab", "no name inside"),
        ("x" * 300 + "|ab", "no name inside"),
        ("id,text\na,ab\nA,cd", "was used at list.txt:2"),
        ("a|ab\na.wav|cd", "was used at list.txt:1"),
        ("Well, no.\nYes; and you?", "list.txt:1: the row has no |"),
        ("just words", "list.txt:1: the row has no |"),
        ("\n", "has no rows"),
    ],
)
def test_a_bad_list_is_refused_before_anything_is_written(rows, message):
    Path("list.txt").write_text(rows)
    assert message in command("speak", "unread", "--file", "list.txt", "-o", "out", status=2).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("conv_voice", ["abc"], "several speakers. Choose one with --speaker"),
        ("conv_voice", ["abc", "--speaker=hihg"], "Did you mean high?"),
        ("conv_voice", ["xyz", "--speaker=low"], "LATIN SMALL LETTER X"),
        ("conv_voice", ["", "--speaker=low"], "nothing to say"),
        ("conv_voice", ["abc", "--speed=0"], "speed must be a number, from 0.25 to 4"),
        ("conv_voice", ["abc", "--pitch=nan"], "from 0.5 to 2"),
        ("conv_voice", [], "either the text"),
        ("conv_voice", ["abc", "-o", "out.txt"], "must name a .wav file"),
        ("fastspeech", ["abc", "--pitch=1.2"], "has no pitch control"),
        ("tacotron2", ["abc", "--pitch=1.2"], "has no pitch control"),
    ],
)
def test_invalid_speak_arguments_are_explained(voices, model, arguments, message):
    assert message in command("speak", voices(model), "-o", "out.wav", *arguments, status=2).err
    assert not list(Path().glob("out*"))
