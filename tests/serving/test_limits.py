"""Clients that stall or send too much. The server runs in this process, with short limits."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, suppress
from unittest.mock import Mock

import numpy as np
import pytest

from lt_tts.serving.server import listen, serve
from lt_tts.serving.service import Service, Timeouts

POST = b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\n"
BODY = b'{"input": "a", "response_format": "wav"}'
START = b'{"type": "synthesize-start"}\n'


def endless_speech(*_, **__):
    while True:
        yield np.zeros(100_000, np.float32), None


@asynccontextmanager
async def running_server():
    """Serve a voice that never ends, to one request at a time. Yield the service and the ports."""
    voice = Mock(
        speakers=["a"], languages=["en"], sample_rate=8000, stream_sentences=endless_speech
    )
    service = Service({"anna": voice}, max_characters=10, max_requests=1)
    service.timeouts = Timeouts(request=0.1, stream=0.1)
    with listen("127.0.0.1", 0, "") as http, listen("127.0.0.1", 0, "") as wyoming:
        task = asyncio.create_task(serve(service, http, wyoming, None, []))
        try:
            yield service, {"http": http.getsockname()[1], "wyoming": wyoming.getsockname()[1]}
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


async def send_and_wait_for_the_end(port, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(data)
    response = b""
    with suppress(ConnectionResetError):
        response = await asyncio.wait_for(reader.read(), 20)
    writer.close()
    return response


def test_idle_and_half_sent_connections_are_closed():
    openings = [
        ("http", b""),
        ("http", POST),
        ("http", POST + b"Content-Length: 99\r\n\r\n{"),
        ("http", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n" + POST),
        ("wyoming", b""),
        ("wyoming", b'{"type": "synth'),
        ("wyoming", b'{"type": "synthesize", "data_length": 99}\n{'),
        ("wyoming", START),
    ]

    async def exchange():
        async with running_server() as (_, ports):
            return await asyncio.gather(
                *(send_and_wait_for_the_end(ports[name], data) for name, data in openings)
            )

    responses = asyncio.run(exchange())
    assert responses.pop(3).startswith(b"HTTP/1.1 200")
    assert set(responses) == {b""}


@pytest.mark.parametrize(
    ("protocol", "data"),
    [
        ("http", POST + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)),
        ("wyoming", b'{"type": "synthesize", "data": {"text": "a"}}\n'),
    ],
    ids=["http", "wyoming"],
)
def test_a_client_that_stops_reading_loses_its_place(protocol, data):
    async def exchange():
        async with running_server() as (service, ports), asyncio.timeout(20):
            with socket.create_connection(("127.0.0.1", ports[protocol])) as connection:
                connection.sendall(data)
                for expected in (1, 0):
                    while service._active_requests != expected:
                        await asyncio.sleep(0.01)
                return connection.recv(20)

    assert asyncio.run(exchange()).startswith((b"HTTP/1.1 200", b'{"type": "audio-sta'))


def test_the_chunks_of_a_streamed_text_count_toward_one_limit():
    chunk = json.dumps({"type": "synthesize-chunk", "data": {"text": "abcd"}}).encode() + b"\n"

    async def exchange():
        async with running_server() as (_, ports):
            return await send_and_wait_for_the_end(ports["wyoming"], START + 3 * chunk)

    assert b"The text has 12 characters, and the limit is 10" in asyncio.run(exchange())
