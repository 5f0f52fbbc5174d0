"""A real server process, used through the real OpenAI and Wyoming clients."""

import asyncio
import base64
import http.client
import io
import json
import re
import shutil
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import av
import numpy as np
import openai
import pytest
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info
from wyoming.tts import Synthesize, SynthesizeVoice

from lt_tts import load
from lt_tts.audio.writing import to_pcm16
from tests.cli.commands import Process, command

KEY = "secret"
MAX_REQUESTS = 8
LONG_TEXT = "Bad cab. " * 50_000  # Speaking this would take many minutes.


@pytest.fixture(scope="module")
def server(tmp_path_factory, vits, voices):
    home = tmp_path_factory.mktemp("served")
    models = [shutil.copytree(vits, home / "anna"), voices("conv_voice")]
    flags = f"--port 0 --wyoming-port 0 --max-requests {MAX_REQUESTS}"
    flags += f" --max-characters {len(LONG_TEXT)}"
    arguments = [sys.executable, "-m", "lt_tts", "serve", *models, *flags.split()]
    with Process(arguments, str(home / "log"), LT_TTS_API_KEY=KEY) as process:
        process.wait_until(lambda: "base_url" in process.output or process.popen.poll())
        wyoming, port = map(int, re.findall(r"//127\.0\.0\.1:(\d+)", process.output))
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=KEY, max_retries=0)
        yield SimpleNamespace(client=client, port=port, wyoming=wyoming, voice=load(models[0]))
        process.popen.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.finish(-signal.SIGTERM)


def speech(server, text="Bad cab. Ace.", client=None, **options):
    options = {"model": "tts-1", "voice": "anna/low", "input": text} | options
    return (client or server.client).audio.speech.create(**options).content


def expected_pcm(server, text, **options):
    return to_pcm16(server.voice.speak(text, speaker="low", **options)).tobytes()


@pytest.mark.parametrize("name", ["mp3", "opus", "aac", "flac", "wav", "pcm"])
def test_each_format_holds_the_speech(server, name):
    content = speech(server, response_format=name, speed=0.5)
    seconds = len(content) / 2 / 24_000
    if name != "pcm":
        with av.open(io.BytesIO(content)) as container:
            seconds = sum(frame.samples / frame.rate for frame in container.decode(audio=0))
    expected_seconds = len(expected_pcm(server, "Bad cab. Ace.", speed=0.5)) / 2 / 8000
    assert -0.002 < seconds - expected_seconds < (0.3 if name in ("mp3", "aac") else 0.03)


def test_events_carry_the_same_audio(server):
    lines = speech(server, response_format="wav", stream_format="sse").decode().split("\n\n")
    *deltas, done = (json.loads(line.removeprefix("data: ")) for line in lines[:-1])
    assert len(deltas) == 2 and done["type"] == "speech.audio.done"
    audio = b"".join(base64.b64decode(item["audio"]) for item in deltas)
    assert audio[44:] == expected_pcm(server, "Bad cab. Ace.")


def test_a_reply_is_read_as_markdown(server):
    reply, spoken_text = "[Bad](http://a.b).\n```\nCab.", "Bad.\n\n---\n\nCab."
    assert speech(server, reply, response_format="wav")[44:] == expected_pcm(server, spoken_text)
    _, *chunks, _ = send_wyoming(server, Synthesize(reply, SynthesizeVoice("anna", speaker="low")))
    assert b"".join(chunk.payload for chunk in chunks) == expected_pcm(server, spoken_text)


def test_concurrent_clients_get_the_same_audio_as_alone(server):
    texts = [f"Bad {'ce ' * count}. Dab." for count in range(MAX_REQUESTS)]
    with ThreadPoolExecutor(MAX_REQUESTS) as pool:
        received = list(pool.map(lambda text: speech(server, text, response_format="wav"), texts))
    assert [item[44:] for item in received] == [expected_pcm(server, text) for text in texts]


def test_voices_are_found_by_any_of_their_names(server):
    assert [model.id for model in server.client.models.list()] == ["anna", "conv_voice"]
    assert speech(server, model="anna", voice="low") == speech(server, voice={"id": "anna/low"})
    assert speech(server, voice="alloy") == speech(server, voice="anna/high") != speech(server)
    assert speech(server, model="conv_voice", voice="nova") == speech(server, voice="conv_voice")


@pytest.mark.parametrize(
    ("options", "status", "parameter", "message"),
    [
        ({"voice": "ana"}, 400, "voice", "Did you mean anna?"),
        ({"input": "..."}, 400, "input", "nothing to say"),
        ({"input": f"{LONG_TEXT}a"}, 400, "input", "Send it in parts"),
        ({"extra_headers": {"Origin": "https://site.example"}}, 403, None, "--allow-origin"),
        ({"speed": 9}, 400, "speed", "less than or equal to 4"),
        ({"response_format": "wma"}, 400, "response_format", "'mp3'"),
        ({"extra_headers": {"Authorization": "Bearer no"}}, 401, None, "API key"),
    ],
)
def test_errors_have_openais_shape(server, options, status, parameter, message):
    with pytest.raises(openai.APIStatusError, match=re.escape(message)) as caught:
        speech(server, **options)
    assert (caught.value.status_code, caught.value.param) == (status, parameter)


def test_requests_past_the_limit_are_refused_until_a_client_hangs_up(server):
    connections = [
        http.client.HTTPConnection("127.0.0.1", server.port) for _ in range(MAX_REQUESTS)
    ]
    body = json.dumps({"input": "\n\n".join(["Bad cab."] * 5000), "speed": 0.25})
    for connection in connections:
        connection.request("POST", "/v1/audio/speech", body, {"Authorization": f"Bearer {KEY}"})
    responses = [connection.getresponse() for connection in connections]  # audio has begun
    with pytest.raises(openai.RateLimitError):
        speech(server)
    for item in (*responses, *connections):
        item.close()
    time.sleep(0.5)
    test_concurrent_clients_get_the_same_audio_as_alone(server)


def send_wyoming(server, message):
    async def events():
        async with AsyncTcpClient("127.0.0.1", server.wyoming) as client:
            await client.write_event(message.event())
            received = [await client.read_event()]
            while received[-1].type not in ("info", "audio-stop", "error"):
                received.append(await client.read_event())
            return received

    return asyncio.run(events())


def test_wyoming_lists_the_voices_and_speaks(server):
    [program] = Info.from_event(*send_wyoming(server, Describe())).tts
    assert [(v.name, len(v.speakers)) for v in program.voices] == [("anna", 2), ("conv_voice", 2)]
    start, *chunks, _ = send_wyoming(
        server, Synthesize("Bad. Cab.", SynthesizeVoice("anna", speaker="low"))
    )
    assert (start.type, start.data["rate"]) == ("audio-start", 8000)
    assert b"".join(chunk.payload for chunk in chunks) == expected_pcm(server, "Bad. Cab.")
    assert np.any(np.frombuffer(send_wyoming(server, Synthesize("Bad."))[1].payload, np.int16))
    [error] = send_wyoming(server, Synthesize("Bad.", SynthesizeVoice("ana")))
    assert "Did you mean anna?" in error.data["text"]


def test_wyoming_refuses_a_huge_event_before_reading_it(server):
    with socket.create_connection(("127.0.0.1", server.wyoming)) as connection:
        connection.sendall(b'{"type": "synthesize", "data_length": 9999999999}\n')
        assert b"request_too_large" in connection.makefile("rb").read()


def test_invalid_serve_arguments_are_explained(server, vits, trained):
    for arguments, message in [
        ([vits, "--port", server.port], "Change --host or --port"),
        ([vits, vits, "--port", 0], "Two voices would be called run"),
        ([trained, "--port", 0], "a voice is needed"),
        ([vits, "--api-key", ""], "is empty"),
    ]:
        assert message in command("serve", *arguments, status=2).err
