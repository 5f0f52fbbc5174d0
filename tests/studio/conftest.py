"""A studio that runs in the test's process, with fakes of the models that check takes."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from lt_tts.preparing.takes import TakeChecker, TakeResult
from lt_tts.studio.app import build_app
from lt_tts.studio.state import Studio
from tests.preparing.readings import transcribe
from tests.studio.client import Client


def check_take(_checker, sound, text):
    """Replace the check of a take that `Client.record` has padded with one second of silence."""
    hypothesis = transcribe(None, sound)
    error = None if hypothesis == text.lower() else "its words do not match the text"
    return TakeResult((0.8, sound.seconds - 0.8), hypothesis, error)


@pytest.fixture
def open_studio(monkeypatch):
    """Return a function that starts a studio on a folder, and returns a client for it."""
    monkeypatch.setattr(TakeChecker, "load", lambda _: None)
    monkeypatch.setattr(TakeChecker, "check", check_take)
    with ExitStack() as stack:

        def start(folder="me"):
            app = build_app(Studio(Path(folder), whisper=None, overrides=[]))
            return Client(stack.enter_context(TestClient(app, "http://localhost:8010")))

        yield start
