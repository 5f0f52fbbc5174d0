"""Tests for the requests that the studio refuses, and for what its page may load."""

import re
from importlib.resources import files

import pytest

from tests.folders import snapshot


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "studio.example:8010"},
        {"Host": "localhost.example"},
        {"Origin": "http://example.test"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_can_neither_read_nor_write(open_studio, headers):
    studio = open_studio()
    studio.call("GET", "state", 403, headers=headers)
    studio.call("PUT", "language", 403, json={"language": "de"}, headers=headers)
    assert not snapshot()


def test_own_page_and_links_to_it_are_allowed(open_studio):
    studio = open_studio()
    own_page = {"Origin": "http://localhost:8010", "Sec-Fetch-Site": "same-origin"}
    studio.call("PUT", "language", json={"language": "EN_GB"}, headers=own_page)
    assert studio.state["language"] == "en-gb"
    response = studio.http.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert response.status_code == 200
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_large_bodies_are_refused_before_they_are_read(open_studio):
    studio = open_studio()
    too_long = {"Content-Length": str(2 * 10**9 + 1)}
    error = studio.call("PUT", "uploads", 413, params={"name": "a.wav"}, headers=too_long)["error"]
    assert f"limit of {studio.state['limits']['upload']}" in error
    studio.call("PUT", "uploads", 411, params={"name": "a.wav"}, content=iter([b"a", b"b"]))
    studio.call("PUT", "language", 413, json={"language": "a" * 10**6})
    assert not snapshot()


def test_page_names_no_other_host_and_parses_no_text_as_html():
    for path in (files("lt_tts.studio") / "static").iterdir():
        source = path.read_text().replace('xmlns="http://www.w3.org/2000/svg"', "")
        assert not re.search(r"https?://|innerHTML|outerHTML|insertAdjacentHTML", source), path.name
