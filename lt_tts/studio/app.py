"""The studio's web application: its page, its API, and how errors reach the page."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from lt_tts.errors import UserError
from lt_tts.studio.guard import Guard
from lt_tts.studio.library import MissingClip
from lt_tts.studio.routes import record, review, voice
from lt_tts.studio.state import MAX_UPLOAD_BYTES, Studio

_STATIC_FOLDER = Path(__file__).with_name("static")


def build_app(studio: Studio) -> FastAPI:
    """Return the application that serves `studio`."""

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        studio.library.start()
        yield
        await run_in_threadpool(studio.stop_jobs)
        studio.library.close()

    # FastAPI's own documentation pages would load scripts from the network.
    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.studio = studio
    app.add_middleware(
        Guard, max_bytes={"/api/uploads": MAX_UPLOAD_BYTES, "/api/takes": record.MAX_TAKE_BYTES}
    )
    for error_class in (UserError, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(error_class, _describe_error)

    @app.get("/api/state")
    def get_state() -> dict[str, Any]:
        return studio.describe()

    @app.delete("/api/jobs/{kind}")
    def stop_job(kind: Literal["prepare", "train", "export"]) -> None:
        studio.jobs[kind].stop()

    for module in (record, review, voice):
        app.include_router(module.router, prefix="/api")
    # Windows may have another type on record, with which browsers refuse to run a module.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=_STATIC_FOLDER, html=True))
    return app


def _describe_error(_request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, UserError):
        status = 404 if isinstance(error, MissingClip) else 400
        message = str(error)
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status = 400
        message = f"The request's {first['loc'][-1]} is not valid: {first['msg']}."
    elif isinstance(error, ClientDisconnect):
        status = 400
        message = "The upload was interrupted."
    else:
        status = 500
        message = f"The studio failed ({type(error).__name__}: {error}). Its terminal says more."
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)
