"""Keeping other web pages out of the studio, and limiting the size of requests."""

import re
from collections.abc import Mapping

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port is allowed, since an SSH tunnel can change it.
_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_DEFAULT_MAX_BYTES = 100_000

_RESPONSE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; media-src 'self' blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


class Guard:
    """ASGI middleware that refuses a request before its body is read.

    Args:
        app: The application to protect.
        max_bytes: The size limit of the body, for each path that takes more than a little JSON.
    """

    def __init__(self, app: ASGIApp, max_bytes: Mapping[str, int]) -> None:
        self._app = app
        self._max_bytes = max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        if scope["type"] != "http":  # The studio has no WebSockets.
            await send({"type": "websocket.close"})
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        app = self._app
        if refusal := self._find_refusal(scope):
            status, reason = refusal
            app = JSONResponse({"error": reason}, status)
        await app(scope, receive, send_with_headers)

    def _find_refusal(self, scope: Scope) -> tuple[int, str] | None:
        """Return the status and the message with which to refuse a request, if it must be."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A web site could otherwise point its own name at this machine.
        if not _LOOPBACK_HOST.fullmatch(host):
            return 403, "The studio answers only to localhost. Open the address that it printed."

        # Browsers send no Origin for an <audio> or an <img>, but say which site asks for it.
        is_link_to_page = scope["method"] == "GET" and scope["path"] == "/"
        is_from_elsewhere = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        has_other_origin = headers.get("origin", f"http://{host}") != f"http://{host}"
        if has_other_origin or (is_from_elsewhere and not is_link_to_page):
            return 403, "Only the studio's own page may use the studio."

        # The server delivers no more than the declared length, so that is enough to check.
        if "transfer-encoding" in headers:
            return 411, "The request must have a Content-Length."
        max_bytes = self._max_bytes.get(scope["path"], _DEFAULT_MAX_BYTES)
        if int(headers.get("content-length", 0)) > max_bytes:
            return 413, f"That is over the limit of {format_size(max_bytes)}. Send less at a time."
        return None


def format_size(size: int) -> str:
    """Format a number of bytes, such as "2 GB"."""
    for unit, factor in (("GB", 10**9), ("MB", 10**6)):
        if size >= factor:
            return f"{size / factor:g} {unit}"
    return f"{size / 1000:g} kB"
