"""OpenAI's speech route, and lists of the voices."""

import asyncio
import base64
import hmac
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Depends, FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from lt_tts.serving.formats import MEDIA_TYPES, encoded
from lt_tts.serving.origins import require_allowed_origin, require_private_host
from lt_tts.serving.service import PATIENCE_SECONDS, Refusal, Service, Speaker

# Programs that offer only these get the first voice.
_OPENAI_VOICES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse"


class _VoiceId(BaseModel):
    id: str


class _Speech(BaseModel):
    input: str
    model: str | None = None
    voice: str | _VoiceId | None = None
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    stream_format: Literal["audio", "sse"] = "audio"
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1.0


def build_app(
    service: Service, api_key: str | None, origins: Sequence[str], is_loopback: bool
) -> FastAPI:
    """`origins` are the web pages that may call it. `is_loopback` describes where it listens."""

    async def require_allowed_page(request: Request) -> None:
        require_allowed_origin(request.headers.get("origin"), origins)
        if is_loopback and not api_key:
            require_private_host(request.headers.get("host"), origins)

    async def require_key(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.encode("latin-1"), (api_key or "").encode())
        if api_key and not (scheme.lower() == "bearer" and is_right):
            message = "The API key is missing or wrong. Send it as Authorization: Bearer KEY."
            raise Refusal(message, "invalid_api_key", status=401)

    app = FastAPI(
        openapi_url=None, dependencies=[Depends(require_allowed_page), Depends(require_key)]
    )
    app.add_middleware(
        CORSMiddleware, allow_origins=origins, allow_methods=["GET", "POST"], allow_headers=["*"]
    )

    @app.exception_handler(Refusal)
    async def refuse(_: Request, error: Refusal) -> Response:
        return _error(error)

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. Speech comes from POST /v1/audio/speech."
        return _error(Refusal(message, "unknown_url", status=error.status_code))

    @app.exception_handler(Exception)
    async def failure(*_: object) -> Response:
        return _error(Refusal("The server failed. Its log says why.", "server_error", status=500))

    @app.get("/v1/models")
    async def models() -> dict:
        entry = {"object": "model", "created": 0, "owned_by": "lt_tts"}
        return {"object": "list", "data": [{"id": name, **entry} for name in service.voices]}

    @app.get("/v1/audio/voices")
    async def voices() -> dict:
        return {"voices": list(service.speakers)}

    @app.post("/v1/audio/speech")
    async def speech(request: Request) -> Response:
        asked = await _parsed(request, service.max_bytes)
        service.require_short(asked.input)
        return _AudioResponse(service, _speaker(service, asked), asked)

    return app


def _error(error: Refusal) -> Response:
    kinds = {429: "rate_limit_error", 500: "server_error"}
    body = {"message": str(error).encode(errors="replace").decode()}
    body["type"] = kinds.get(error.status, "invalid_request_error")
    details = {"param": error.parameter, "code": error.code}
    headers = {"Retry-After": "1"} if error.status == 429 else None
    return JSONResponse({"error": body | details}, error.status, headers)


async def _parsed(request: Request, most_bytes: int) -> _Speech:
    body = bytearray()
    async for chunk in request.stream():
        if len(body := body + chunk) > most_bytes:
            message = f"The request is over {most_bytes:,} bytes. Send the text in parts."
            raise Refusal(message, "request_too_large", status=413)
    try:
        return _Speech.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        field = str(first["loc"][0]) if first["loc"] else None
        raise Refusal(f"{field or 'The body'}: {first['msg']}.", "invalid_value", field) from error


def _speaker(service: Service, asked: _Speech) -> Speaker:
    """`model` may name a voice, and `voice` then one of its speakers."""
    name = asked.voice.id if isinstance(asked.voice, _VoiceId) else asked.voice or None
    if (within := f"{asked.model}/{name}") in service.speakers:
        return service.speaker(within)
    if name not in service.speakers and name in (None, *_OPENAI_VOICES.split()):
        name = asked.model if asked.model in service.speakers else None
    return service.speaker(name)


class _AudioResponse(Response):
    """It begins once the first sentence is made, so that a bad text still gets an error."""

    def __init__(self, service: Service, speaker: Speaker, asked: _Speech) -> None:
        super().__init__()
        self._service, self._speaker, self._asked = service, speaker, asked

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hung_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        with self._service.admitted():
            tasks = [asyncio.create_task(each) for each in (self._send(send), hung_up())]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                with suppress(TimeoutError, ConnectionError):
                    done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()

    async def _send(self, send: Send) -> None:
        is_events = self._asked.stream_format == "sse"
        kind = "text/event-stream" if is_events else MEDIA_TYPES[self._asked.response_format]
        pieces: AsyncIterator[bytes] = self._service.in_turns(self._audio)
        piece: bytes | None = await anext(pieces)
        headers = [(b"content-type", kind.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while piece is not None:
            if is_events:
                piece = _event("speech.audio.delta", audio=base64.b64encode(piece).decode())
            message = {"type": "http.response.body", "body": piece, "more_body": True}
            await asyncio.wait_for(send(message), PATIENCE_SECONDS)
            piece = await anext(pieces, None)
        last = _event("speech.audio.done") if is_events else b""
        await send({"type": "http.response.body", "body": last})

    def _audio(self) -> Iterator[bytes]:
        voice, asked = self._speaker.voice, self._asked
        blocks = self._speaker.stream(asked.input, asked.speed)
        return encoded(asked.response_format, blocks, voice.sample_rate)


def _event(kind: str, **fields: str) -> bytes:
    return f"data: {json.dumps({'type': kind, **fields})}\n\n".encode()
