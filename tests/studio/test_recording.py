"""Tests for the script, for takes and for uploads."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from lt_tts.errors import UserError
from lt_tts.preparing.inventory import list_clips
from lt_tts.preparing.takes import TakeChecker
from tests.data.corpora import read_rows
from tests.folders import killed_states, snapshot
from tests.preparing.readings import RATE, SENTENCES, load_samples
from tests.studio.client import write_corpus


def read_texts():
    return {clip_id: text for clip_id, _, text in read_rows("me")}


def set_script(studio, content, name="script.txt", status=200):
    studio.upload(name, content)
    result = studio.call("PUT", "script", status, json={"file": name})
    return result or [item["text"] for item in studio.call("GET", "script")["sentences"]]


def test_take_is_trimmed_and_stored_without_loss(open_studio):
    studio = open_studio()
    assert studio.state["corpus"]["advice"].startswith("A usable clone needs 60 more seconds")
    assert studio.record(0) == {"id": "studio-0001", "problems": [], "warnings": []}
    assert read_texts() == {"studio-0001": SENTENCES[0]}
    samples, rate = soundfile.read("me/wavs/studio-0001.wav", dtype="float32")
    np.testing.assert_array_equal(samples, np.pad(load_samples(0), RATE // 5))
    assert studio.state["corpus"]["seconds"] == pytest.approx(len(samples) / rate)


def test_only_a_good_retake_replaces_a_take(open_studio):
    studio = open_studio()
    studio.record(0)
    assert studio.record(1, SENTENCES[0])["problems"] == ["Its words do not match the text."]
    assert list(read_texts()) == ["studio-0001"]
    studio.record(0)
    assert list(read_texts()) == ["studio-0003"]
    clips = studio.clips(show="left_out")
    assert clips["studio-0001"]["state"]["reason"] == "replaced by a later take"
    assert clips["studio-0002"]["state"]["heard"] == SENTENCES[1].lower()

    studio.call("POST", "takes/keep", json={"id": "studio-0002"})
    assert read_texts() == {"studio-0002": SENTENCES[0]}
    assert sorted(snapshot("me/left_out")) == ["studio-0001.wav", "studio-0003.wav"]


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (lambda samples: samples + np.random.default_rng(0).normal(0, 0.05, len(samples)), "noisy"),
        (lambda samples: 12 * samples, "clipped"),
    ],
)
def test_take_that_sounds_bad_is_left_out(open_studio, change, word):
    studio = open_studio()
    assert word in " ".join(studio.record(0, change=change)["problems"])
    assert studio.state["corpus"]["counts"] == {"all": 1, "used": 0, "problems": 0, "left_out": 1}


def test_take_is_kept_with_a_warning_if_whisper_is_unavailable(open_studio, monkeypatch):
    def fail(_checker):
        raise UserError("There is no network.")

    monkeypatch.setattr(TakeChecker, "load", fail)
    studio = open_studio()
    assert "not checked" in studio.record(0)["warnings"][0]
    assert studio.state["checker"]["error"] == "There is no network."
    assert studio.record(0, change=np.zeros_like)["problems"] == ["No speech was heard."]
    assert read_texts() == {"studio-0001": SENTENCES[0]}


def test_kill_between_any_two_writes_loses_no_take(open_studio, monkeypatch):
    studio = open_studio()
    studio.record(0)
    first_take = Path("me/wavs/studio-0001.wav").read_bytes()
    with killed_states(monkeypatch, "me") as states:
        studio.record(0)
    assert len(states) > 6
    for state in states:
        clips, problems = list_clips(state)
        assert not problems
        assert clips["studio-0001"].path.read_bytes() == first_take
        assert clips["studio-0001"].state.text == SENTENCES[0]
        assert not all(clip.state.is_left_out for clip in clips.values())


@pytest.mark.parametrize(
    "text",
    [
        "One is here. Two is\nhere too, Mr. Lee!\n\nThree is <b>last</b>.",
        "One is here.\r\nTwo is here too, Mr. Lee!\r\n- Three is <b>last</b>.\r\nOne is here.",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_own_text_is_split_into_sentences(open_studio, text, encoding):
    sentences = ["One is here.", "Two is here too, Mr. Lee!", "Three is <b>last</b>."]
    assert set_script(open_studio(), text.encode(encoding)) == sentences


def test_script_shows_what_is_recorded_and_can_be_reset(open_studio):
    studio = open_studio()
    assert set_script(studio, b"red apples\ngreen pears") == ["red apples", "green pears"]
    set_script(studio, "\n".join(SENTENCES[:2]).encode())
    studio.record(1)
    for content, message in [(b"...", "no words"), (b"caf\xe9", "UTF-8"), (b"a " * 10**6, "limit")]:
        assert message in set_script(studio, content, status=400)["error"]
    sentences = studio.call("GET", "script")["sentences"]
    assert [sentence["clip"] for sentence in sentences] == [None, "studio-0001"]
    studio.call("PUT", "script", json={})
    assert len(studio.call("GET", "script")["sentences"]) == 400


def test_bad_takes_and_uploads_get_a_message_and_change_nothing(open_studio):
    write_corpus("me", 2)
    studio = open_studio()
    error = studio.call("POST", "takes", 400, params={"text": "Hi."}, content=b"junk")["error"]
    assert "not a WAV file" in error
    studio.upload("../../notes.m4a", b"junk")
    assert Path("me/.studio/uploads/notes.m4a").exists()
    error = studio.call("POST", "jobs/prepare", 400, json={"recording": "../../notes.m4a"})["error"]
    assert "notes.m4a" in error
    assert not any(Path("me/.studio/uploads").iterdir())
    assert "language code" in studio.call("PUT", "language", 400, json={"language": "a=b"})["error"]
    assert studio.state["corpus"]["counts"]["all"] == 2
