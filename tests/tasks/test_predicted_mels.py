import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import lt_tts
from lt_tts.audio import MelTransform
from lt_tts.data.batching.utterances import collate
from tests.cli.commands import command, metric, weights_in
from tests.cli.test_configs import composed, planned
from tests.vocoders import tiny_vocoder, train_vocoder
from tests.voices import HOP, tiny_voice, tone_corpus, train_voice


def crops_of(*overrides):
    data = planned(composed(*tiny_vocoder("vocos", *overrides))[0]).setup.data
    return data._whole(data.train.recordings.split.train)


def test_crops_hold_the_voices_own_mels_of_their_samples(voices, tones):
    voice = voices("conv_voice")
    crops = crops_of(f"data.path={tones}", f"data.mels_from={voice}")
    data = planned(composed(*tiny_voice("conv_voice", f"data.path={tones}"))[0]).setup.data
    examples = {each["id"]: each for each in data.examples(data._corpus.train)}
    network, transform = lt_tts.load(voice)._network, MelTransform(crops.recordings.mel)
    assert crops.recordings.mel == lt_tts.load(voice).mel_config
    for crop in (crops[index] for index in range(len(crops))):
        expected = network(collate([examples[crop["id"]]])).mel[0].T
        recording = crops.recordings.audio[
            next(c for c in crops.clips if c.utterance.id == crop["id"])
        ]
        frames = range(len(recording) // HOP)
        [first] = [f for f in frames if np.array_equal(recording[f * HOP :][:2048], crop["audio"])]
        torch.testing.assert_close(crop["mel"], expected[:, first : first + 16], atol=1e-3, rtol=0)
        torch.testing.assert_close(crop["whole_mel"], expected[:, :32], atol=1e-3, rtol=0)
        assert 0.05 < (crop["mel"] - transform.without_padding(crop["context"])).abs().mean() < 1.2


def test_fine_tuning_learns_pairs_and_resumes(voices, tones):
    voice, corpus = voices("conv_voice"), f"data.path={tones}"
    own = (
        "data.mel={n_fft:512,hop_length:128,n_mels:64,log:log10}",
        "model.generator_optimizer.lr=0.01",
    )
    train_vocoder("vocos", corpus, *own, "trainer.max_steps=30")
    tuning = (corpus, "init_from=runs/vocos-tones", f"data.mels_from={voice}", own[1])
    often = ("trainer.max_steps=30", "trainer.val_check_interval=1", "samples.count=1")
    train_vocoder("vocos", *tuning, *often, "samples.every_n_steps=30")
    folder = "runs/vocos-tones-for-conv_voice"
    scores = metric(folder, "val/mel_l1")
    assert scores[30] < scores[1] < 2 * metric("runs/vocos-tones", "val/mel_l1")[30]
    command("speak", voice, "bad", "--speaker", "low", "--vocoder", folder, "-o", "bad.wav")
    for steps in (11, 30):
        train_vocoder("vocos", *tuning, "run_dir=stopped", f"trainer.max_steps={steps}")
    torch.testing.assert_close(weights_in("stopped"), weights_in(folder), rtol=0, atol=0)


def test_a_run_keeps_its_voice_and_tacotrons_dropout_is_seeded(tones):
    corpus = f"data.path={tones}"
    train_voice("tacotron2", corpus, "run_dir=voice")
    one, other = (crops_of(corpus, "data.mels_from=voice", f"data.cache_dir={c}") for c in "ab")
    assert one[5]["whole_mel"].equal(other[5]["whole_mel"])
    train_vocoder("vocos", corpus, "run_dir=run", "data.mels_from=voice")
    shutil.move("voice", "moved")
    train_vocoder("vocos", corpus, "run_dir=run", "data.mels_from=moved", "trainer.max_steps=3")
    train_voice("tacotron2", corpus, "run_dir=moved", "trainer.max_steps=9")
    for changed in (["data.mels_from=moved"], ["data.mel={n_fft:512,hop_length:128,n_mels:64}"]):
        err = train_vocoder("vocos", corpus, "run_dir=run", *changed, status=2).err
        assert "the voice in data.mels_from" in err


def test_a_generator_that_is_held_to_its_mels_is_warned_of(voices, tones):
    given = (f"data.path={tones}", f"data.mels_from={voices('conv_voice')}")
    assert "will gain little" in train_vocoder("refined_vocos", *given).err


def test_what_the_voice_cannot_read_is_named(voices):
    rows = (tone_corpus(Path("more")) / "metadata.csv").read_text().splitlines()
    rows[1], rows[2] = rows[1] + "z", rows[2].replace("|low|", "|stranger|")
    Path("more/metadata.csv").write_text("\n".join(rows))
    err = train_vocoder("vocos", "data.path=more", f"data.mels_from={voices('conv_voice')}").err
    assert "u0 holds symbols that the voice never saw" in err
    assert "u1 has a speaker whom the voice lacks" in err


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        (["data.mels_from={vocoder}"], "is not a voice"),
        (["init_from={voice}"], "name it in data.mels_from"),
        (["data.mels_from={voice}", "init_from={vocoder}"], "hop_length: 128 in the voice, 256 in"),
    ],
)
def test_models_that_do_not_go_together(overrides, complaint, voices, vocoders, tones):
    given = [o.format(voice=voices("conv_voice"), vocoder=vocoders("vocos")) for o in overrides]
    assert complaint in train_vocoder("vocos", f"data.path={tones}", *given, status=2).err
