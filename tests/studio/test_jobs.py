"""Tests for how the studio reports a job that fails, is stopped, or is killed."""

from pathlib import Path

import psutil
import pytest

from tests.studio.client import write_corpus

pytestmark = pytest.mark.slow

FAST_VOICE = {"recipe": "clone"}


def find_worker():
    """Return the newest worker. The one before it may still be exiting."""
    return max(psutil.Process().children(), key=psutil.Process.create_time)


def test_job_reports_how_it_ended(open_studio, monkeypatch):
    studio = open_studio()
    assert "Record some" in studio.call("POST", "jobs/train", 400, json=FAST_VOICE)["error"]
    assert "Train it first" in studio.call("POST", "jobs/export", 400, json=FAST_VOICE)["error"]
    write_corpus("me", 3)
    monkeypatch.setenv("HF_HUB_CACHE", str(Path("empty").absolute()))

    studio.call("POST", "jobs/train", json=FAST_VOICE)
    studio.call("DELETE", "jobs/train")
    assert studio.wait_for_job("train")["state"] == "stopped"

    studio.call("POST", "jobs/train", json=FAST_VOICE)
    find_worker().kill()
    assert "ended from outside" in studio.wait_for_job("train")["message"]

    studio.call("POST", "jobs/train", json=FAST_VOICE)
    job = studio.wait_for_job("train")
    assert job["state"] == "failed"
    assert "piper" in job["message"]
    assert "Traceback" not in job["log"]
