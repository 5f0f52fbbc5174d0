"""End-to-end tests of the studio in Chromium, with the real models and a real person's voice."""

import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect
from scipy.signal import correlate

from lt_tts.audio.writing import write_audio
from tests.cli.commands import command, saved_steps
from tests.data.corpora import read_rows
from tests.preparing.readings import RATE, SENTENCES, load_samples
from tests.studio.browser import check_layout, go_to, open_page, recording, speak
from tests.studio.client import StudioProcess, ending, write_corpus

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("online")]

# Debian's pocketsphinx-testdata has these sentences from LibriVox's Sense and Sensibility.
LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")
LIBRIVOX_TEXTS = {
    "0880": "He was not an ill-disposed young man.",
    "0890": "Unless to be rather cold-hearted and rather selfish is to be ill-disposed.",
    "0930": "He might even have been made amiable himself.",
}
MARKUP = '<img src="x" onerror="throw 1"> & <b>bold</b>'


def read_librivox(number):
    assert LIBRIVOX.is_dir(), "This test needs pocketsphinx-testdata. See CONTRIBUTING.md."
    [path] = LIBRIVOX.glob(f"*-{number}.wav")
    return soundfile.read(path, dtype="float32")


def read_texts():
    return [text for _, _, text in read_rows("me")]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def hear(page, label):
    """Play one of the Listen screen's players, and return its duration."""
    audio = page.get_by_label(label)
    expect(audio).to_be_visible()
    return audio.evaluate("audio => audio.play().then(() => audio.duration)")


def test_new_user_gets_from_the_microphone_to_their_own_voice():
    first, second, third = LIBRIVOX_TEXTS
    with StudioProcess("me", "trainer.max_steps=20") as studio, open_page(studio.address) as page:
        expect(button(page, "Turn on the microphone")).to_be_visible()
        check_layout(page, "welcome")
        for screen, message in (("Review", "no clips yet"), ("Listen", "no voice yet")):
            go_to(page, screen)
            expect(page.get_by_text(message)).to_be_visible()
        go_to(page, "Train")
        expect(button(page, "Start training").first).to_be_disabled()
        check_layout(page, "train-empty")

        go_to(page, "Record")
        button(page, "Read my own text").press("Enter")
        page.get_by_label("Paste a text").fill(" ".join(LIBRIVOX_TEXTS.values()))
        check_layout(page, "own-text")
        button(page, "Use this text").press("Enter")
        expect(page.get_by_role("dialog")).to_be_hidden()

        # The stored take has exactly the samples that the microphone delivered.
        played = speak(page, *read_librivox(first))
        expect(page.locator("#take-badge")).to_have_text("Saved")
        expect(page.locator("#sentence")).to_have_text(LIBRIVOX_TEXTS[second])
        stored, _ = soundfile.read("me/wavs/studio-0001.wav", dtype="float32")
        start = correlate(played, stored, "valid").argmax()
        np.testing.assert_allclose(stored, played[start : start + len(stored)], rtol=0, atol=2**-15)
        check_layout(page, "record")

        speak(page, *read_librivox(third))
        expect(page.locator("#take-notes")).to_contain_text("text")
        expect(page.locator("#take-badge")).to_have_text("Read it again")
        samples, rate = read_librivox(second)
        with recording(page, 15 * samples, rate):
            expect(page.get_by_text("Too loud")).to_be_visible()
        expect(page.locator("#take-notes")).to_contain_text("clipped")
        check_layout(page, "record-warning")
        page.keyboard.press("k")
        expect(page.locator("#sentence")).to_have_text(LIBRIVOX_TEXTS[third])
        page.keyboard.press("ArrowLeft")
        speak(page, samples, rate)
        speak(page, *read_librivox(third))
        page.keyboard.press("p")
        expect(page.locator(".player.playing")).to_be_visible()
        page.keyboard.press("r")
        expect(button(page, "Stop")).to_be_visible()
        page.keyboard.press("Escape")
        expect(button(page, "Record")).to_be_visible()
        page.reload()
        assert read_texts() == list(LIBRIVOX_TEXTS.values())
        expect(page.locator("#amount-text")).to_contain_text("in 3 clips")

        go_to(page, "Train")
        fast_voice = page.get_by_role("group", name="Fast voice")
        button(fast_voice, "Start training").press("Enter")
        expect(button(page, "Stop")).to_be_visible()
        check_layout(page, "training")
        context = page.context
        page.close()
        assert studio.client.wait_for_job("train")["state"] == "finished", studio.client.state

        page = context.new_page()
        page.goto(f"{studio.address}#train")
        page.get_by_role("link", name="Hear it").press("Enter")
        button(page, "Compare with one of my recordings").press("Enter")
        for label in ("Your clone", "Its base voice", "Your recording"):
            assert 1 < hear(page, label) < 10
        page.get_by_label("What should it say?").fill("...")
        button(page, "Speak").press("Enter")
        expect(page.get_by_role("alert")).to_be_visible()
        page.get_by_label("What should it say?").fill("Good morning. This is my own voice.")
        button(page, "Speak").press("Enter")
        expect(page.locator("#base-caption")).to_contain_text("before it learned")

        button(page, "Export the voice").press("Enter")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download me_voice.zip").press("Enter")
        with zipfile.ZipFile(download.value.path()) as archive:
            archive.extractall()
        check_layout(page, "listen")
    assert Path("me_voice/me_voice.onnx.json").exists()
    command("speak", "me_voice", "Hello there.", "-o", "hello.wav")


def test_upload_and_retraining_outlive_a_killed_server():
    audio = [np.pad(load_samples(number), RATE // 2) for number in (0, 1, 1, 2, 3, 4, 5)]
    write_audio(Path("reading.m4a"), audio, RATE)
    Path("reading.txt").write_text("\n".join(SENTENCES[:5]))
    run = Path("runs/clone-me")
    recipe = {"recipe": "clone"}

    with StudioProcess("me", "trainer.max_steps=10") as studio, open_page(studio.address) as page:
        button(page, "Upload a recording").press("Enter")
        page.locator("#upload-audio").set_input_files("reading.txt")
        button(page, "Add it").press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("reading.txt")
        check_layout(page, "upload")
        page.locator("#upload-audio").set_input_files("reading.m4a")
        page.locator("#upload-text").set_input_files("reading.txt")
        button(page, "Add it").press("Enter")
        expect(page.get_by_text("Added 6 clip(s), and left out 1.")).to_be_visible()
        assert read_texts() == [SENTENCES[number] for number in (0, 1, 1, 2, 3, 4)]
        studio.client.call("POST", "jobs/train", json=recipe)
        assert studio.client.wait_for_job("train")["state"] == "finished", studio.client.state

    with StudioProcess("me", "trainer.max_steps=100000") as studio:
        client = studio.client
        speech = {"url": "/api/voices/clone/speech", "json": {"text": "Hello there."}}
        old_voice = client.http.post(**speech).content
        client.update("reading-0001", text=SENTENCES[0].replace(",", ""))
        assert client.state["clones"][1]["is_outdated"]
        client.call("POST", "jobs/train", json=recipe)
        client.call("POST", "jobs/train", 400, json=recipe)
        state = client.wait_until(lambda s: s["jobs"]["train"].get("task", "").startswith("Train"))
        assert state["jobs"]["train"]["seconds_left"] > 0
        workers = studio.workers()
        studio.popen.kill()
        studio.popen.wait()

    with ending(workers), StudioProcess("me", "trainer.max_steps=100000") as studio:
        assert studio.client.state["jobs"]["train"]["state"] == "running"
        assert "Another studio" in command("studio", "me", "--port", "0", status=2).err
        assert studio.client.http.post(**speech).content == old_voice
        studio.popen.terminate()
        studio.finish(status=-signal.SIGTERM)
    assert saved_steps(run) == [10]
    [stopped_step] = saved_steps(run / ".retraining")[-1:]

    with StudioProcess("me", f"trainer.max_steps={stopped_step + 2}") as studio:
        assert studio.client.state["jobs"]["train"]["state"] == "stopped"
        studio.client.call("POST", "jobs/train", json=recipe)
        assert f"Resuming from step {stopped_step}" in studio.client.wait_for_job("train")["log"]
        assert not studio.client.state["clones"][1]["is_outdated"]
        assert studio.client.http.post(**speech).content != old_voice


def test_review_of_5000_clips_by_keyboard():
    write_corpus("me", 5000)
    with StudioProcess("me") as studio, open_page(studio.address) as page:
        go_to(page, "Review")
        rows = page.locator("#clips > li")
        expect(rows).to_have_count(40)
        page.keyboard.press("ArrowDown")
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Space")
        expect(rows.nth(1).locator(".playing")).to_be_visible()
        page.keyboard.press("x")
        expect(rows.nth(1)).to_contain_text("Left out")
        page.get_by_label("Text of clip-0002").fill("")
        page.keyboard.press("Enter")
        expect(rows.nth(2)).to_contain_text("not saved")
        page.get_by_label("Text of clip-0002").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Corrected clip-0002")).to_be_visible()
        assert read_texts()[:2] == [SENTENCES[0], MARKUP]
        check_layout(page, "review")

        page.reload()
        expect(page.get_by_label("Text of clip-0002")).to_have_value(MARKUP)
        page.keyboard.press("u")
        page.keyboard.press("u")
        expect(button(page, "Undo")).to_be_hidden()
        assert read_texts()[:3] == SENTENCES[:3]
        page.get_by_label("Search the texts").fill("clip-4999")
        expect(rows).to_have_count(1)


def test_take_waits_in_the_page_while_the_server_is_down():
    with StudioProcess("me") as studio, open_page(studio.address) as page:
        studio.client.upload("script.txt", f"{SENTENCES[2]}\n{MARKUP}".encode())
        studio.client.call("PUT", "script", json={"file": "script.txt"})
        # Without this class, the page records as it does in Firefox and Safari.
        page.add_init_script("delete globalThis.MediaStreamTrackProcessor")
        page.reload()
        expect(button(page, "Turn on the microphone")).to_be_visible()
        with recording(page, load_samples(2), RATE):
            studio.popen.kill()
            expect(page.locator("#connection-error")).to_be_visible()
        expect(page.locator("#take-badge")).to_have_text("Not saved")
        check_layout(page, "server-down")

        with StudioProcess("me", port=studio.port):
            button(page, "Try saving again").press("Enter")
            expect(page.locator("#take-badge")).to_have_text("Saved")
            expect(page.locator("#sentence")).to_have_text(MARKUP)
        assert read_texts() == [SENTENCES[2]]


def test_refused_microphone_is_explained():
    with StudioProcess("me") as studio, open_page(studio.address, allow_microphone=False) as page:
        button(page, "Turn on the microphone").press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Allow it")
