"""Driving the studio's page in headless Chromium, with a file as the microphone."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr
from playwright.sync_api import expect, sync_playwright

#: The rate of Chromium's fake microphone.
MICROPHONE_RATE = 44_100
PHONE = {"width": 360, "height": 740}

_BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
_TIMEOUT_MILLISECONDS = 300_000
_LEAD_SECONDS = 1.5

# This resolves once the level meter has shown speech, and then two seconds of silence.
_WAIT_FOR_END_OF_SPEECH = """async () => {
  const meter = document.querySelector("[role=meter]");
  let lastSound = Infinity;
  while (performance.now() - lastSound < 2000) {
    if (meter.ariaValueNow > -50) lastSound = performance.now();
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}"""


@contextmanager
def open_page(address, allow_microphone=True):
    """Yield the studio's page. Fail if it has an error, or requests anything from elsewhere."""
    executable = next(filter(None, map(shutil.which, _BROWSER_NAMES)), None)
    assert executable, "These tests need Chromium. See CONTRIBUTING.md."
    permission = "" if allow_microphone else "=deny"
    arguments = [
        f"--use-fake-ui-for-media-stream{permission}",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={Path('microphone.wav').absolute()}%noloop",
        # The browser itself must not reach any other machine.
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
    ]
    expect.set_options(timeout=_TIMEOUT_MILLISECONDS)
    errors = []
    requests = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=arguments)
        context = browser.new_context(viewport={"width": 1000, "height": 780})
        context.set_default_timeout(_TIMEOUT_MILLISECONDS)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto(address)
        yield page
        browser.close()
    assert not errors
    assert all(url.startswith((address, "blob:", "data:")) for url in requests), requests


def go_to(page, screen):
    page.get_by_role("navigation").get_by_role("link", name=screen).press("Enter")
    expect(page.get_by_role("heading", name=screen, exact=True)).to_be_attached()


def _load_microphone(samples, rate):
    """Make the fake microphone play `samples` when it is next opened, and return what it plays."""
    samples = soxr.resample(samples, rate, MICROPHONE_RATE).clip(-1, 1)
    samples = np.pad(samples, round(_LEAD_SECONDS * MICROPHONE_RATE))
    soundfile.write("microphone.wav", samples, MICROPHONE_RATE, "PCM_16")
    return soundfile.read("microphone.wav", dtype="float32")[0]


@contextmanager
def recording(page, samples, rate):
    """Record `samples` as a take, with the keyboard. Yield what the microphone plays."""
    played = _load_microphone(samples, rate)
    # Chromium plays the file from its start each time that the page opens the microphone.
    if page.get_by_role("button", name="Turn on the microphone").is_visible():
        page.get_by_role("button", name="Turn on the microphone").press("Enter")
    else:
        go_to(page, "Train")
        go_to(page, "Record")
    expect(page.locator("#record-button")).to_be_focused()
    page.keyboard.press("Space")
    expect(page.locator("#record-button")).to_have_text("Stop")
    page.evaluate(_WAIT_FOR_END_OF_SPEECH)
    yield played
    page.keyboard.press("Space")
    expect(page.locator("#record-button")).to_have_text("Record")


def speak(page, samples, rate):
    """Record `samples` as a take, and return what the microphone played."""
    with recording(page, samples, rate) as played:
        return played


def check_layout(page, name):
    """Check that the screen fits a phone, and save pictures if `TEST_SCREENSHOTS` is a folder."""
    desktop = page.viewport_size
    for suffix, size in (("phone", PHONE), ("desktop", desktop)):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
        if folder := os.environ.get("TEST_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{suffix}.png"))
