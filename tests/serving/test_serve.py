"""A real server process, used through the real OpenAI and Wyoming clients.

The tests that are named after an application make the requests that its source code makes.
"""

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
import httpx
import numpy as np
import openai
import pytest
import soundfile
import soxr
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from lt_tts import load
from lt_tts.audio.leveling import DEFAULT_LOUDNESS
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
        yield SimpleNamespace(
            client=client,
            port=port,
            url=f"http://127.0.0.1:{port}",
            wyoming=wyoming,
            voice=load(models[0]),
            process=process,
        )
        process.popen.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.finish(-signal.SIGTERM)


def speech(server, text="Bad cab. Ace.", client=None, **options):
    options = {"model": "tts-1", "voice": "anna/low", "input": text} | options
    return (client or server.client).audio.speech.create(**options).content


def expected_pcm(server, text, **controls):
    pieces = server.voice.stream_sentences(text, "low", 0, False, controls, DEFAULT_LOUDNESS, True)
    return b"".join(to_pcm16(audio).tobytes() for audio, _ in pieces)


def decode(content):
    """Return the samples of compressed audio, and their duration in seconds."""
    with av.open(io.BytesIO(content)) as container:
        frames = list(container.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return samples, len(samples) / frames[0].rate


def wait_for_log(server, text):
    server.process.wait_until(lambda: text in server.process.output)


@pytest.mark.parametrize("name", ["mp3", "opus", "aac", "flac", "wav", "pcm"])
def test_each_format_holds_the_speech(server, name):
    content = speech(server, response_format=name, speed=0.5)
    seconds = len(content) / 2 / 24_000
    if name != "pcm":
        _, seconds = decode(content)
    expected_seconds = len(expected_pcm(server, "Bad cab. Ace.", speed=0.5)) / 2 / 8000
    assert -0.002 < seconds - expected_seconds < (0.3 if name in ("mp3", "aac") else 0.03)


@pytest.mark.parametrize("name", ["flac", "wav"])
def test_soundfile_reads_the_lossless_formats(server, name):
    samples, _ = soundfile.read(io.BytesIO(speech(server, response_format=name)), dtype="int16")
    assert samples.tobytes() == expected_pcm(server, "Bad cab. Ace.")


def test_pcm_has_no_seams_between_pieces(server):
    whole = np.frombuffer(expected_pcm(server, "Bad cab. Ace."), np.int16).astype(np.float32)
    received = np.frombuffer(speech(server, response_format="pcm"), np.int16)
    # The reference was rounded to 16 bits before it was resampled, and the response after.
    np.testing.assert_allclose(received, soxr.resample(whole, 8000, 24_000), atol=2)


def test_events_carry_the_same_audio(server):
    lines = speech(server, response_format="wav", stream_format="sse").decode().split("\n\n")
    *deltas, done = (json.loads(line.removeprefix("data: ")) for line in lines[:-1])
    assert len(deltas) >= 2 and done["type"] == "speech.audio.done"
    audio = b"".join(base64.b64decode(item["audio"]) for item in deltas)
    assert audio[44:] == expected_pcm(server, "Bad cab. Ace.")
    usage = done["usage"]
    assert usage["input_tokens"] == len("Bad cab. Ace.")
    assert 0 <= usage["output_tokens"] - len(audio[44:]) / 2 / 8000 * 20 < 1
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]


def test_open_webui_lists_without_a_key_and_speaks_with_one(server):
    models = httpx.get(f"{server.url}/v1/audio/models").json()["models"]
    assert [model["id"] for model in models] == ["anna", "conv_voice"]
    voices = httpx.get(f"{server.url}/v1/audio/voices").json()["voices"]
    names = {voice["id"]: voice["name"] for voice in voices}
    assert list(names.values())[:4] == ["anna", "anna/high", "anna/low", "conv_voice"]
    for voice in names:
        body = {"input": "Bad.", "voice": voice, "model": "tts-1"}
        response = httpx.post(
            f"{server.url}/v1/audio/speech", json=body, headers={"Authorization": f"Bearer {KEY}"}
        )
        assert response.headers["content-type"] == "audio/mpeg"
        assert decode(response.content)[0].any()
    assert httpx.post(f"{server.url}/v1/audio/speech", json=body).status_code == 401


@pytest.mark.parametrize(
    "fields", [{"model": "tts-1", "voice": "anna/low"}, {"model": "anna/low", "backend": "piper"}]
)
def test_librechat_gets_mp3_for_every_fragment_of_a_reply(server, fields):
    """The fields are those of its OpenAI and LocalAI providers. Any error would end the reply."""
    for fragment in ["Bad cab.", "...", " \U0001f600", "\n\n---\n", "\n", "```\n", "Ace."]:
        response = httpx.post(
            f"{server.url}/v1/audio/speech",
            json={"input": fragment, **fields},
            headers={"Authorization": f"Bearer {KEY}"},
        )
        samples, seconds = decode(response.raise_for_status().content)
        if any(map(str.isalpha, fragment)):
            assert samples.any()
        else:
            assert not samples.any() and 0.25 <= seconds < 0.55


def test_health_needs_no_key(server):
    assert httpx.get(f"{server.url}/health").json() == {"status": "ok"}


def test_ssml_chooses_among_the_served_voices_and_loads_no_other(server, vits):
    text = '<voice name="anna/low">Bad cab.</voice>'
    received = speech(server, text, voice="conv_voice", response_format="wav")
    assert received[44:] == expected_pcm(server, "Bad cab.")
    with pytest.raises(openai.BadRequestError, match="There is no voice"):
        speech(server, f'Ace. <voice name="{vits}">Bad.</voice>')


def test_a_hang_up_in_the_body_is_one_line_of_the_log(server):
    head = f"POST /v1/audio/speech HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {KEY}\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}Content-Length: 99\r\n\r\n{{".encode())
    wait_for_log(server, "ended before its body did")
    assert "Traceback" not in server.process.output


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
        ({"input": 'Bad <break time="soon"/>'}, 400, "input", "soon"),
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
    assert [(voice.name, len(voice.speakers or ())) for voice in program.voices][:4] == [
        ("anna", 2),
        ("anna/high", 0),
        ("anna/low", 0),
        ("conv_voice", 2),
    ]
    assert program.supports_synthesize_streaming
    start, *chunks, _ = send_wyoming(
        server, Synthesize("Bad. Cab.", SynthesizeVoice("anna", speaker="low"))
    )
    assert (start.type, start.data["rate"]) == ("audio-start", 8000)
    assert b"".join(chunk.payload for chunk in chunks) == expected_pcm(server, "Bad. Cab.")
    assert np.any(np.frombuffer(send_wyoming(server, Synthesize("Bad."))[1].payload, np.int16))
    [error] = send_wyoming(server, Synthesize("Bad.", SynthesizeVoice("ana")))
    assert "Did you mean anna?" in error.data["text"]
    wait_for_log(server, "Refused a Wyoming request from 127.0.0.1: There is no voice 'ana'")


async def read_until(client, last_type):
    events = []
    while not events or events[-1].type not in (last_type, "error"):
        events.append(await asyncio.wait_for(client.read_event(), 60))
    return events


def stream_as_home_assistant(server, chunks, later_chunks=()):
    """Return the events for a streamed text. `later_chunks` wait for the first audio."""
    voice = SynthesizeVoice("anna/low")

    async def exchange():
        async with AsyncTcpClient("127.0.0.1", server.wyoming) as client:
            await client.write_event(SynthesizeStart(voice).event())
            for chunk in chunks:
                await client.write_event(SynthesizeChunk(chunk).event())
            events = await read_until(client, "audio-chunk") if later_chunks else []
            for chunk in later_chunks:
                await client.write_event(SynthesizeChunk(chunk).event())
            await client.write_event(Synthesize("".join([*chunks, *later_chunks]), voice).event())
            await client.write_event(SynthesizeStop().event())
            return events + await read_until(client, "synthesize-stopped")

    return asyncio.run(exchange())


@pytest.mark.parametrize(
    "chunks", [["Bad c", "ab. "], pytest.param(["Bad cab."], marks=pytest.mark.slow)]
)
def test_home_assistant_hears_a_sentence_before_it_sends_the_next(server, chunks):
    start, *audio, stop, stopped = stream_as_home_assistant(server, chunks, ["A", "ce."])
    assert (start.type, stop.type) == ("audio-start", "audio-stop")
    assert stopped.type == "synthesize-stopped"
    pause = bytes(2 * 1600)
    expected = expected_pcm(server, "Bad cab.") + pause + expected_pcm(server, "Ace.")
    assert b"".join(chunk.payload for chunk in audio) == expected


@pytest.mark.parametrize("text", ["...", "\U0001f600", "---", ""])
def test_wyoming_answers_a_text_without_words_with_silence(server, text):
    whole = send_wyoming(server, Synthesize(text))
    *streamed, _ = stream_as_home_assistant(server, [text])
    for start, chunk, stop in (whole, streamed):
        assert (start.type, chunk.payload, stop.type) == ("audio-start", bytes(4000), "audio-stop")


@pytest.mark.parametrize(
    "line",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"[1]",
        b'{"type": "synthesize", "data": 1}',
        b'{"type": "synthesize", "data": {"text": 1}}',
        b'{"type": "synthesize", "data": {"text": "a", "voice": {"name": []}}}',
        b'{"type": "synthesize-chunk", "data": {"text": "a"}}',
        b'{"type": "synthesize-start"}\n{"type": "synthesize-start"}',
    ],
)
def test_wyoming_explains_a_malformed_event(server, line):
    with socket.create_connection(("127.0.0.1", server.wyoming)) as connection:
        connection.sendall(line + b"\n")
        assert b"invalid_value" in connection.makefile("rb").read()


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
        ([vits, "--loudness", "3"], "--loudness"),
        ([vits, "--zeroconf"], "--zeroconf needs --wyoming-port"),
        ([vits, "--port", 0, "--wyoming-port", 0, "--zeroconf", "a.b"], "not a service name"),
    ]:
        assert message in command("serve", *arguments, status=2).err
