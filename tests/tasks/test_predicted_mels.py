"""Training a vocoder on a voice's predicted mels, with `data.mels_from`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import lt_tts
from lt_tts.audio import MelTransform
from lt_tts.data.datamodules import collate
from tests.cli.commands import command, load_weights, metric
from tests.cli.test_configs import compose_config, plan_config
from tests.vocoders import tiny_vocoder, train_vocoder
from tests.voices import HOP, tiny_voice, tone_corpus, train_voice


def build_crops(*overrides):
    """Return a tiny Vocos's training crops, with their whole utterances."""
    data = plan_config(compose_config(*tiny_vocoder("vocos", *overrides))[0]).setup.data
    return data._make_evaluation_dataset(data.train.recordings.split.train)


def test_crops_hold_the_voices_mels_of_their_samples(voices, tones):
    voice = voices("conv_voice")
    crops = build_crops(f"data.path={tones}", f"data.mels_from={voice}")
    data = plan_config(
        compose_config(*tiny_voice("conv_voice", f"data.path={tones}"))[0]
    ).setup.data
    examples = {example["id"]: example for example in data.examples(data._corpus.train)}
    network = lt_tts.load(voice)._synthesizer.network
    transform = MelTransform(crops.recordings.mel)
    assert crops.recordings.mel == lt_tts.load(voice).mel_config
    for index, clip in enumerate(crops.clips):
        crop = crops[index]
        assert crop["id"] == clip.utterance.id
        expected = network(collate([examples[crop["id"]]])).mel[0].T
        recording = crops.recordings.audio[clip]
        [first] = [
            frame
            for frame in range(len(recording) // HOP)
            if np.array_equal(recording[frame * HOP :][:2048], crop["audio"])
        ]
        torch.testing.assert_close(crop["mel"], expected[:, first : first + 16], atol=1e-3, rtol=0)
        torch.testing.assert_close(crop["whole_mel"], expected[:, :32], atol=1e-3, rtol=0)
        assert 0.05 < (crop["mel"] - transform.without_padding(crop["context"])).abs().mean() < 1.2


@pytest.mark.slow
def test_fine_tuned_vocoder_learns_pairs_with_the_voice_and_resumes(voices, tones):
    voice = voices("conv_voice")
    corpus = f"data.path={tones}"
    mel = "data.mel={n_fft:512,hop_length:128,n_mels:64,log:log10}"
    learning_rate = "model.generator_optimizer.lr=0.01"
    train_vocoder("vocos", corpus, mel, learning_rate, "trainer.max_steps=30")
    tuning = (corpus, "init_from=runs/vocos-tones", f"data.mels_from={voice}", learning_rate)
    often = ("trainer.max_steps=30", "trainer.val_check_interval=1", "samples.count=1")
    train_vocoder("vocos", *tuning, *often, "samples.every_n_steps=30")
    folder = "runs/vocos-tones-for-conv_voice"
    scores = metric(folder, "val/mel_l1")
    assert scores[30] < scores[1] < 2 * metric("runs/vocos-tones", "val/mel_l1")[30]
    command("speak", voice, "bad", "--speaker", "low", "--vocoder", folder, "-o", "bad.wav")
    for steps in (11, 30):
        train_vocoder("vocos", *tuning, "run_dir=stopped", f"trainer.max_steps={steps}")
    torch.testing.assert_close(load_weights("stopped"), load_weights(folder), rtol=0, atol=0)


def test_resume_needs_the_same_voice_and_prediction_is_seeded(tones):
    corpus = f"data.path={tones}"
    train_voice("tacotron2", corpus, "run_dir=voice")
    first = build_crops(corpus, "data.mels_from=voice", "data.cache_dir=a")
    second = build_crops(corpus, "data.mels_from=voice", "data.cache_dir=b")
    assert first[5]["whole_mel"].equal(second[5]["whole_mel"])
    train_vocoder("vocos", corpus, "run_dir=run", "data.mels_from=voice")
    shutil.move("voice", "moved")
    train_vocoder("vocos", corpus, "run_dir=run", "data.mels_from=moved", "trainer.max_steps=3")
    train_voice("tacotron2", corpus, "run_dir=moved", "trainer.max_steps=9")
    for changed in (["data.mels_from=moved"], ["data.mel={n_fft:512,hop_length:128,n_mels:64}"]):
        err = train_vocoder("vocos", corpus, "run_dir=run", *changed, status=2).err
        assert "the voice in data.mels_from" in err


def test_generator_that_matches_its_input_mels_gets_a_warning(voices, tones):
    arguments = (f"data.path={tones}", f"data.mels_from={voices('conv_voice')}")
    assert "will gain little" in train_vocoder("refined_vocos", *arguments).err


def test_utterances_that_the_voice_cannot_read_are_named(voices):
    rows = (tone_corpus(Path("more")) / "metadata.csv").read_text().splitlines()
    rows[1] += "z"
    rows[2] = rows[2].replace("|low|", "|stranger|")
    Path("more/metadata.csv").write_text("\n".join(rows))
    err = train_vocoder("vocos", "data.path=more", f"data.mels_from={voices('conv_voice')}").err
    assert "u0 holds symbols that the voice never saw" in err
    assert "u1 has a speaker whom the voice lacks" in err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.mels_from={vocoder}"], "is not a voice"),
        (["init_from={voice}"], "name it in data.mels_from"),
        (["data.mels_from={voice}", "init_from={vocoder}"], "hop_length: 128 in the voice, 256 in"),
    ],
)
def test_incompatible_models_are_refused(overrides, message, voices, vocoders, tones):
    paths = {"voice": voices("conv_voice"), "vocoder": vocoders("vocos")}
    arguments = [override.format(**paths) for override in overrides]
    assert message in train_vocoder("vocos", f"data.path={tones}", *arguments, status=2).err
