"""Who may use the server. The app is called in this process, and no socket is opened."""

from contextlib import nullcontext

import pytest
from starlette.testclient import TestClient

from lt_tts import load
from lt_tts.serving.openai_route import build_app
from lt_tts.serving.origins import parse_origin
from lt_tts.serving.service import Service
from tests.cli.commands import command

BODY = '{"input": "Bad.", "response_format": "wav"}'


@pytest.fixture(scope="module")
def client(voices):
    service = Service({"anna": load(voices("conv_voice"))}, 100, 4)

    def build(*origins, key=None):
        app = build_app(service, key, list(map(parse_origin, origins)), is_loopback=True)
        return TestClient(app, base_url="http://127.0.0.1:8000")

    return build


@pytest.mark.parametrize("origin", ["https://site.example", "null", "http://localhost:3001"])
def test_a_foreign_page_is_refused(client, origin):
    headers = {"Origin": origin, "Content-Type": "text/plain"}
    for test_client in (client(), client("http://localhost:3000")):
        response = test_client.post("/v1/audio/speech", content=BODY, headers=headers)
        assert (response.status_code, response.json()["error"]["code"]) == (
            403,
            "origin_not_allowed",
        )
        assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("allowed", ["HTTPS://Site.example:443/", "*"])
def test_an_allowed_page_passes_its_preflight_and_gets_audio(client, allowed):
    test_client, page = client(allowed, key="k"), {"Origin": "https://site.example"}
    preflight = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert test_client.options("/v1/audio/speech", headers=page | preflight).status_code == 200
    assert test_client.post("/v1/audio/speech", content=BODY, headers=page).status_code == 401
    response = test_client.post(
        "/v1/audio/speech", content=BODY, headers=page | {"Authorization": "Bearer k"}
    )
    assert response.content.startswith(b"RIFF")
    assert response.headers["access-control-allow-origin"] in (page["Origin"], "*")


def test_a_public_name_is_answered_only_when_it_is_allowed_or_there_is_a_key(client):
    def status(test_client, host):
        return test_client.get(
            "/v1/models", headers={"Host": host, "Authorization": "Bearer k"}
        ).status_code

    for host in ("localhost:8000", "[::1]:8000", "127.0.0.1", "host.docker.internal:8000"):
        assert status(client(), host) == 200
    clients = client(), client("https://site.example"), client(key="k")
    assert [status(test_client, "site.example:8000") for test_client in clients] == [403, 200, 200]


@pytest.mark.parametrize(
    ("flags", "wyoming_host"),
    [
        ("", "lan"),
        ("--api-key k", "127.0.0.1"),
        ("--api-key k --wyoming-host other", "other"),
    ],
)
def test_with_a_key_wyoming_stays_on_the_loopback_address(flags, wyoming_host, voices, monkeypatch):
    addresses = []

    async def record(_, http, wyoming, *__):
        addresses.extend([http, wyoming])

    monkeypatch.delenv("LT_TTS_API_KEY", raising=False)
    monkeypatch.setattr("lt_tts.serving.server.listen", lambda host, *_: nullcontext(host))
    monkeypatch.setattr("lt_tts.serving.server.serve", record)
    command("serve", voices("conv_voice"), "--host", "lan", "--wyoming-port", 0, *flags.split())
    assert addresses == ["lan", wyoming_host]


@pytest.mark.parametrize("flag", ["--host", "--wyoming-host"])
def test_an_empty_host_does_not_open_every_address(flag, monkeypatch):
    monkeypatch.setattr("lt_tts.serving.server.listen", lambda *_: pytest.fail("it listened"))
    assert "host is empty" in command("serve", "any", flag, "", status=2).err


@pytest.mark.parametrize(
    "origin", ["localhost:3000", "http://a.example/chat", "http://", "http://["]
)
def test_a_mistyped_origin_is_explained(origin):
    assert "is not an origin" in command("serve", "any", "--allow-origin", origin, status=2).err
