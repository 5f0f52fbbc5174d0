"""The HTTP app: OpenAI's speech API, and the routes that list the voices."""

import asyncio
import base64
import hmac
import json
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from lt_tts.errors import UserError
from lt_tts.serving.audio_stream import MEDIA_TYPES, encode_stream
from lt_tts.serving.origins import require_allowed_origin, require_private_host
from lt_tts.serving.service import RequestError, Service, Speaker

# Some clients can only ask for OpenAI's own voices. They get the default voice.
_OPENAI_VOICES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse"
_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error"}
# The voices have no audio tokens, so `usage` counts a fixed length of audio as one.
_OUTPUT_TOKENS_PER_SECOND = 20

log = logging.getLogger(__name__)


class _VoiceId(BaseModel):
    id: str


class _SpeechRequest(BaseModel):
    input: str
    model: str | None = None
    voice: str | _VoiceId | None = None
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    stream_format: Literal["audio", "sse"] = "audio"
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1.0
    # This is not in OpenAI's API. It chooses among the languages of a voice that has several.
    language: str | None = None


def build_app(
    service: Service, api_key: str | None, origins: Sequence[str], is_loopback: bool
) -> FastAPI:
    """Build the app.

    Args:
        service: The voices and the limits.
        api_key: The key that a request for speech must send, if there is one.
        origins: The web pages that may call the app from a browser.
        is_loopback: Whether the server listens only on the loopback address.
    """

    async def check_origin(request: Request) -> None:
        require_allowed_origin(request.headers.get("origin"), origins)
        if is_loopback and not api_key:
            require_private_host(request.headers.get("host"), origins)

    async def check_api_key(request: Request) -> None:
        if not api_key:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(token.encode("latin-1"), api_key.encode())
        if scheme.lower() != "bearer" or not matches:
            message = "The API key is missing or wrong. Send it as Authorization: Bearer KEY."
            raise RequestError(message, "invalid_api_key", status=401)

    app = FastAPI(openapi_url=None)
    app.add_middleware(
        CORSMiddleware, allow_origins=origins, allow_methods=["GET", "POST"], allow_headers=["*"]
    )

    @app.exception_handler(RequestError)
    async def handle_request_error(request: Request, error: RequestError) -> Response:
        log.warning("Refused a request from %s: %s", _client_address(request.scope), error)
        return _error_response(error)

    @app.exception_handler(ClientDisconnect)
    async def handle_hang_up(request: Request, _: ClientDisconnect) -> Response:
        log.info("A request from %s ended before its body did.", _client_address(request.scope))
        return Response(status_code=400)

    @app.exception_handler(HTTPException)
    async def handle_unknown_route(_: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. Speech comes from POST /v1/audio/speech."
        return _error_response(RequestError(message, "unknown_url", status=error.status_code))

    @app.exception_handler(Exception)
    async def handle_server_error(*_: object) -> Response:
        message = "The server failed. Its log says why."
        return _error_response(RequestError(message, "server_error", status=500))

    @app.get("/health")
    async def report_health() -> dict:
        return {"status": "ok"}

    # Open WebUI sends no key when it asks for these two lists.
    public = APIRouter(dependencies=[Depends(check_origin)])
    private = APIRouter(dependencies=[Depends(check_origin), Depends(check_api_key)])

    @public.get("/v1/audio/voices")
    async def list_voices() -> dict:
        return {"voices": [{"id": name, "name": name} for name in service.speakers]}

    @public.get("/v1/audio/models")
    async def list_audio_models() -> dict:
        return {"models": [{"id": name, "name": name} for name in service.voices]}

    @private.get("/v1/models")
    async def list_models() -> dict:
        models = [
            {"id": name, "object": "model", "created": 0, "owned_by": "lt_tts"}
            for name in service.voices
        ]
        return {"object": "list", "data": models}

    @private.post("/v1/audio/speech")
    async def create_speech(request: Request) -> Response:
        speech_request = await _parse_request(request, service.max_bytes)
        service.check_text_length(len(speech_request.input))
        return _AudioResponse(service, _choose_speaker(service, speech_request), speech_request)

    app.include_router(public)
    app.include_router(private)
    return app


def _client_address(scope: Scope) -> str:
    return scope["client"][0] if scope.get("client") else "an unknown address"


def _error_response(error: RequestError) -> Response:
    """Return an error in the form that OpenAI's clients parse."""
    body = {
        # The message may quote lone surrogates from the request, which UTF-8 cannot encode.
        "message": str(error).encode(errors="replace").decode(),
        "type": _ERROR_TYPES.get(error.status, "invalid_request_error"),
        "param": error.parameter,
        "code": error.code,
    }
    headers = {"Retry-After": "1"} if error.status == 429 else None
    return JSONResponse({"error": body}, error.status, headers)


async def _parse_request(request: Request, max_bytes: int) -> _SpeechRequest:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            message = f"The request is over {max_bytes:,} bytes. Send the text in parts."
            raise RequestError(message, "request_too_large", status=413)
    try:
        return _SpeechRequest.model_validate_json(body)
    except ValidationError as error:
        first_error = error.errors()[0]
        field = str(first_error["loc"][0]) if first_error["loc"] else None
        message = f"{field or 'The body'}: {first_error['msg']}."
        raise RequestError(message, "invalid_value", field) from error


def _choose_speaker(service: Service, request: _SpeechRequest) -> Speaker:
    """Choose by `voice`, or by `model` as a voice with `voice` as one of its speakers."""
    name = request.voice.id if isinstance(request.voice, _VoiceId) else request.voice or None
    qualified_name = f"{request.model}/{name}"
    if qualified_name in service.speakers:
        name = qualified_name
    is_generic = name is None or name in _OPENAI_VOICES.split()
    if is_generic and name not in service.speakers:
        name = request.model if request.model in service.speakers else None
    speaker = service.find_speaker(name)
    if len(speaker.voice.languages) < 2:
        return speaker
    try:
        return replace(speaker, voice=speaker.voice.in_language(request.language))
    except UserError as error:
        raise RequestError(str(error), "invalid_value", "language") from error


class _AudioResponse(Response):
    """Streams audio until it ends or the client disconnects.

    The response starts only with the first audio, so invalid text still gets an error status.
    """

    def __init__(self, service: Service, speaker: Speaker, request: _SpeechRequest) -> None:
        super().__init__()
        self._service = service
        self._speaker = speaker
        self._request = request
        self._sample_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def wait_for_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        with self._service.request_slot():
            tasks = [
                asyncio.create_task(self._send_audio(scope, send)),
                asyncio.create_task(wait_for_disconnect()),
            ]
            try:
                finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if tasks[0] in finished:
                    tasks[0].result()
                else:
                    log.info("%s left before the end of its audio.", _client_address(scope))
            finally:
                for task in tasks:
                    task.cancel()

    async def _send_audio(self, scope: Scope, send: Send) -> None:
        uses_events = self._request.stream_format == "sse"
        media_type = MEDIA_TYPES[self._request.response_format]
        if uses_events:
            media_type = "text/event-stream"
        all_chunks = self._service.iterate_in_worker(self._start_synthesis)
        chunks = (chunk async for chunk in all_chunks if chunk)
        chunk = await anext(chunks, None)

        headers = [(b"content-type", media_type.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while chunk is not None:
            if uses_events:
                chunk = _format_event("speech.audio.delta", audio=base64.b64encode(chunk).decode())
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            try:
                chunk = await anext(chunks, None)
            except RequestError as error:
                # The status has been sent. Leaving the body unfinished tells the client instead.
                log.warning("Stopped a request from %s: %s", _client_address(scope), error)
                return
        ending = _format_event("speech.audio.done", usage=self._usage()) if uses_events else b""
        await send({"type": "http.response.body", "body": ending})

    def _start_synthesis(self) -> Iterator[bytes]:
        def blocks() -> Iterator[np.ndarray]:
            for block in self._speaker.stream(self._request.input, self._request.speed):
                self._sample_count += len(block)
                yield block

        sample_rate = self._speaker.voice.sample_rate
        return encode_stream(self._request.response_format, blocks(), sample_rate)

    def _usage(self) -> dict[str, int]:
        input_tokens = len(self._request.input)
        seconds = self._sample_count / self._speaker.voice.sample_rate
        output_tokens = math.ceil(seconds * _OUTPUT_TOKENS_PER_SECOND)
        return {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        }


def _format_event(event_type: str, **fields: object) -> bytes:
    """Return a server-sent event."""
    return f"data: {json.dumps({'type': event_type, **fields})}\n\n".encode()
