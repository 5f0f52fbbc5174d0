"""Tests for the tokens, speakers and features of a voice's corpus."""

import pickle
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

from lt_tts import UserError
from lt_tts.artifacts.info import ModelInfo
from lt_tts.audio import MelTransform
from lt_tts.data.cache.tokens import cache_tokens
from lt_tts.data.config import DataConfig
from lt_tts.data.utterance import Utterance
from lt_tts.data.voice_corpus import VoiceCorpus
from tests.data.corpora import make_clips
from tests.speech import folder_of_speech, tone, write


def prepare_corpus(rows=None, **settings):
    """Write and prepare a corpus, or prepare the existing one if `rows` is None.

    Each row is its line in the list without the id, and the length of its audio in seconds.
    """
    if rows:
        for number, (_, seconds) in enumerate(rows):
            write(Path(f"corpus/{number}.wav"), tone(200, seconds, 16_000), 16_000)
        lines = [f"{number}|{row}\n" for number, (row, _) in enumerate(rows)]
        Path("corpus/metadata.csv").write_text("".join(lines), "utf-8")
    config = DataConfig(**{"path": "corpus", "validation_size": 0} | settings)
    return VoiceCorpus(config, ModelInfo())


@pytest.mark.parametrize(
    ("text", "seconds", "message"),
    [
        ("", 1, "has no words"),
        ("...", 1, "has no words"),
        ("the end " * 9, 0.3, "far too long for its audio: 54 letters for 0.3 seconds"),
        ("the end " * 5, 0.3, "30 sounds in its transcript and only 18 frames"),
        ("the", 9, "far too short for its audio: 3 letters for 9.0 seconds"),
        ("the end " * 9, 31, "raise data.max_seconds"),
    ],
)
def test_unusable_transcripts_are_reported_and_left_out(text, seconds, message, caplog):
    rows = [("the cat", 1), (text, seconds)]
    with pytest.raises(UserError, match="1 of the 2 utterances") as caught:
        prepare_corpus(rows)
    assert message in str(caught.value)
    assert len(prepare_corpus(max_left_out=1).train) == 1
    assert "metadata.csv:2: 1 has" in caplog.text or "metadata.csv:2: 1 lasts" in caplog.text


def test_transcripts_are_required_and_can_be_beside_the_audio():
    folder = folder_of_speech(Path("corpus"), 2)
    with pytest.raises(UserError, match="has no transcripts"):
        prepare_corpus()
    (folder / "demo_01.txt").write_text("The 2 ferries\nleft.\n")
    (folder / "demo_02.lab").write_text("Would you?")
    corpus = prepare_corpus()
    assert {line.tokens for line in corpus.train} == {
        "the two ferries left.",
        "would you?",
    }


def test_numbers_are_expanded_only_in_an_english_corpus(caplog):
    corpus = prepare_corpus([("Größe 3 ist weg", 1)])
    assert corpus.train[0].tokens == "größe 3 ist weg"
    assert "The transcripts contain digits (3)" in caplog.text
    with pytest.raises(UserError, match=r"Set data\.text\.language"):
        prepare_corpus(text={"phonemes": True})
    corpus = prepare_corpus(text={"language": "EN_gb"})
    assert corpus.train[0].tokens == "größe three ist weg"


def test_long_hop_length_gets_a_warning(caplog):
    prepare_corpus([("the cat", 1)])
    prepare_corpus(mel={"sample_rate": 8000})
    assert not caplog.text
    prepare_corpus(mel={"sample_rate": 8000, "hop_length": 256})
    assert "data.mel.n_fft=512 data.mel.hop_length=128" in caplog.text


def test_symbols_and_speakers_come_only_from_the_training_split(caplog):
    rows = [("ann|the cat", 1), ("ann|the hat", 1), ("ann|the zat", 1), ("ann|a hat", 1)]
    Path("test.txt").write_text("2\n4\n")
    corpus = prepare_corpus([*rows, ("bob|the cat", 1)], test_ids="test.txt")
    assert corpus.speakers == ["ann"]
    assert "z" not in corpus.frontend.table.symbols
    assert [line.tokens for line in corpus.test] == ["the at"]
    assert "LATIN SMALL LETTER Z" in caplog.text
    assert "are not scored: 4." in caplog.text


@pytest.mark.parametrize(
    ("rows", "speakers"),
    [
        (["ann|one", "bob|two", "ann|three", "bob|four"], ["ann", "bob"]),
        (["ann|one", "bob|two", "cy|three", "bob|four"], ["ann", "bob", "cy"]),
        (["one|7", "two|8", "three|7", "four|8"], ["7", "8"]),
        (["1|one", "2|two", "1|one", "2|two"], ["default"]),
    ],
)
def test_speaker_column_is_detected_without_a_header(rows, speakers, caplog):
    corpus = prepare_corpus([(row, 1) for row in rows])
    assert corpus.speakers == speakers
    assert {"one", "two"} <= {line.tokens for line in corpus.train}
    assert ("|speaker" in caplog.text) == (len(speakers) > 1)


@pytest.mark.parametrize("mel", [None, "vocos"])
def test_features_are_cached_until_the_audio_or_settings_change(mel, caplog):
    caplog.set_level("INFO", "lt_tts")
    prepare_corpus([("the cat", 1), ("the hat", 0.77)], mel=mel)
    corpus = prepare_corpus(mel=mel, validation_size=1)
    assert caplog.text.count("Extracting") == 1
    for line in [*corpus.train, *corpus.validation]:
        values, hertz = pickle.loads(pickle.dumps(corpus.features))[line.clip]
        audio = torch.tensor(corpus.recordings.audio[line.clip])
        np.testing.assert_array_equal(values, MelTransform(corpus.recordings.mel)(audio).T)
        assert np.median(hertz) == pytest.approx(200, rel=0.01)
    write(Path("corpus/0.wav"), tone(300, 1, 16_000), 16_000)
    corpus = prepare_corpus(mel=mel)
    assert {round(np.median(corpus.features[line.clip][1]), -1) for line in corpus.train} == {
        200,
        300,
    }
    assert prepare_corpus(mel={"n_mels": 40}).features[corpus.train[0].clip][0].shape[1] == 40


def test_tokens_are_recomputed_when_a_tokenizer_subclass_is_edited(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    clips = make_clips([Utterance("a", "a.wav", "list", "abc")])
    for expression, expected in (("text.upper()", "ABC"), ("text[::-1]", "cba")):
        (tmp_path / "edited_tokenizer.py").write_text(
            "from lt_tts.text.tokenizer import Tokenizer\n"
            "class EditedTokenizer(Tokenizer):\n"
            f"    def tokenize(self, text): return {expression}\n"
        )
        tokenizer = import_module("edited_tokenizer").EditedTokenizer()
        results = [cache_tokens(clips, tokenizer, {})[clips[0]]]
        del sys.modules["edited_tokenizer"]
        assert results == [("abc", expected)]
