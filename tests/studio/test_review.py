"""Tests for listing and changing clips, and for how `prepare` treats those changes."""

import io
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lt_tts.preparing.inventory import list_clips
from tests.cli.commands import command
from tests.data.corpora import read_rows
from tests.folders import snapshot, unpack_release
from tests.preparing.readings import RATE, SENTENCES, load_samples, record, replace_models
from tests.studio.client import write_corpus


@pytest.fixture
def studio(open_studio, monkeypatch):
    """Open a prepared corpus of three clips, of which the second is not in the text."""
    replace_models(monkeypatch)
    record("a.wav", 0, 1, 2)
    Path("a.txt").write_text(f"{SENTENCES[0]}\n{SENTENCES[2]}")
    prepare()
    return open_studio()


def prepare(*arguments):
    return command("prepare", "a.wav", "-o", "me", *arguments)


def read_texts():
    return {clip_id: text for clip_id, _, text in read_rows("me")}


def visible_files():
    return {name: content for name, content in snapshot("me").items() if name[0] != "."}


def test_left_out_clip_can_be_heard_and_seen(studio):
    clip = studio.clips(show="left_out")["a-0002"]
    assert clip["state"]["heard"] == SENTENCES[1].lower()
    response = studio.http.get("/api/clip/audio", params={"id": "a-0002"})
    samples, _ = soundfile.read(io.BytesIO(response.content), dtype="float32")
    np.testing.assert_array_equal(np.trim_zeros(samples), np.trim_zeros(load_samples(1)))
    waveform = studio.http.get("/api/clip/waveform", params={"id": "a-0002"})
    assert waveform.headers["content-type"] == "image/svg+xml"
    studio.call("GET", "clip/audio", 404, params={"id": "../metadata.csv"})


@pytest.mark.parametrize(
    ("clip_id", "state"),
    [
        ("a-0001", {"text": "Corrected."}),
        ("a-0001", {"text": SENTENCES[0], "is_left_out": True, "reason": "rejected"}),
        ("a-0002", {"text": SENTENCES[1]}),
        ("a-0002", {"text": "=1+1", "is_left_out": True}),
    ],
)
def test_undo_restores_every_file(studio, clip_id, state):
    before = visible_files()
    result = studio.update(clip_id, **state)
    assert result["clip"]["state"].items() >= state.items()
    assert visible_files() != before
    assert asdict(list_clips(Path("me"))[0][clip_id].state) == result["clip"]["state"]
    studio.update(clip_id, **result["previous"])
    assert visible_files() == before


def test_decisions_survive_prepare_until_overwrite(studio):
    original = visible_files()
    studio.update("a-0001", text=SENTENCES[0], is_left_out=True, reason="rejected")
    studio.update("a-0002", text="Typed by the user.")
    studio.update("a-0003", text="Corrected.")
    edited = visible_files()
    for text in (Path("a.txt").read_text(), "\n".join(SENTENCES[:3])):
        Path("other.txt").write_text(text)
        prepare("--text", "other.txt")
        assert visible_files() == edited
    assert read_texts() == {"a-0002": "Typed by the user.", "a-0003": "Corrected."}
    prepare("--overwrite")
    assert visible_files() == original


def test_changes_by_other_programs_appear(studio):
    assert studio.state["corpus"]["counts"]["used"] == 2
    with Path("me/metadata.csv").open("a") as file:
        file.write("a-0002|Added by hand.\nmissing|It has no audio.\n")
    left_out = Path("me/left_out.csv")
    left_out.write_text(left_out.read_text().replace(",", ";"))
    assert studio.clips(search="BY HAND")["a-0002"]["is_used"]
    assert "'missing'" in studio.state["corpus"]["bad_rows"][0]
    Path("me/wavs/a-0001.wav").write_bytes(b"damaged")
    assert list(studio.clips(show="problems")) == ["a-0001"]


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.text("a=+'\",;|#<\\\t\n ", max_size=12))
def test_any_text_survives_rejection_and_acceptance(studio, middle):
    text = " ".join(f"{middle} word {middle}".replace("|", " ").split())
    rejected = studio.update("a-0001", text=f"{middle} word {middle}", is_left_out=True)
    assert rejected["clip"]["state"]["text"] == text
    assert list_clips(Path("me"))[0]["a-0001"].state.text == text
    studio.update("a-0001", text=text)
    assert f"a-0001|{text}\n" in Path("me/metadata.csv").read_text()
    assert read_texts()["a-0003"] == SENTENCES[2]


def test_clip_needs_a_text_to_be_used(studio):
    before = visible_files()
    assert "needs a text" in studio.update("a-0002", 400, text=" | ")["error"]
    assert visible_files() == before


def test_noisy_clip_is_used_only_once_it_is_accepted(open_studio):
    write_corpus("me", 3)
    noise = np.random.default_rng(0).normal(0, 0.05, len(load_samples(1)))
    soundfile.write("me/wavs/clip-0001.wav", load_samples(1) + noise, RATE)
    studio = open_studio()
    state = studio.wait_until(lambda state: state["corpus"]["counts"]["problems"])
    assert state["corpus"]["counts"]["used"] == 2
    assert studio.clips(show="problems")["clip-0001"]["faults"][0]["kind"] == "noise"
    assert studio.update("clip-0001", text=SENTENCES[1], is_accepted=True)["clip"]["is_used"]
    assert Path("me/accepted.txt").read_text() == "clip-0001\n"


def test_corpus_from_the_release_opens_and_can_be_edited(open_studio):
    unpack_release("prepared")
    Path("prepared").rename("me")
    texts = read_texts()
    old_rows = Path("me/left_out.csv").read_text().splitlines()[1:]
    studio = open_studio()
    assert {key: clip["state"]["text"] for key, clip in studio.clips().items()} == texts
    result = studio.update("reading-0001", text=texts["reading-0001"], is_left_out=True)
    studio.update("reading-0001", **result["previous"])
    assert read_texts() == texts
    assert Path("me/left_out.csv").read_text().splitlines()[1:] == old_rows


def test_other_folders_are_refused_unchanged():
    Path("photos").mkdir()
    Path("photos/cat.jpg").touch()
    write_corpus("speakers", 3)
    metadata = Path("speakers/metadata.csv")
    metadata.write_text(metadata.read_text().replace("|", "|ann|"))
    before = snapshot()
    assert "holds something else" in command("studio", "photos", status=2).err
    assert "rows of id|text" in command("studio", "speakers", status=2).err
    assert "KEY=VALUE" in command("studio", "my", "voice", status=2).err
    assert snapshot() == before
