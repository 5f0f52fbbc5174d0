"""Open the sockets, and serve both protocols until the process is stopped."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import uvicorn

from lt_tts.errors import UserError
from lt_tts.serving.discovery import Announcement, announce
from lt_tts.serving.http_timeouts import TimeLimitedProtocol
from lt_tts.serving.openai_route import build_app
from lt_tts.serving.service import Service
from lt_tts.serving.wyoming_protocol import handle_connection

_SHUTDOWN_TIMEOUT_SECONDS = 5

log = logging.getLogger(__name__)


def listen(host: str, port: int, flags: str) -> socket.socket:
    """Return a listening socket. An error message tells the user to change `flags`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot listen on {host}:{port} ({reason}). Change {flags}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve(
    service: Service,
    http_socket: socket.socket,
    wyoming_socket: socket.socket | None,
    api_key: str | None,
    origins: Sequence[str],
    announcement: Announcement | None = None,
) -> None:
    """Serve until a signal arrives.

    Args:
        service: The voices and the limits.
        http_socket: The socket for OpenAI's speech API.
        wyoming_socket: The socket for the Wyoming protocol, if it is enabled.
        api_key: The key that HTTP requests must send, if there is one.
        origins: The web pages that may call the speech API from a browser.
        announcement: How the Wyoming server is announced with zeroconf, if it is.
    """
    if wyoming_socket:
        await asyncio.start_server(
            partial(handle_connection, service), sock=wyoming_socket, limit=service.max_bytes
        )
        log.info("Wyoming: tcp://%s", _format_address(wyoming_socket))
        if not _is_loopback(wyoming_socket):
            log.warning("Wyoming has no keys, so anyone who can reach its port can use the voices.")
        else:
            log.info("Only this machine can reach Wyoming. --wyoming-host 0.0.0.0 opens it.")
    if not api_key and not _is_loopback(http_socket):
        log.warning("Anyone who can reach this machine can use the voices. See --api-key.")
    protocol: Any = partial(TimeLimitedProtocol, service.timeouts)
    config = uvicorn.Config(
        build_app(service, api_key, origins, _is_loopback(http_socket)),
        http=protocol,
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    log.info("OpenAI's speech API: base_url=http://%s/v1", _format_address(http_socket))
    await _AnnouncedServer(config, announcement).serve([http_socket])


class _AnnouncedServer(uvicorn.Server):
    """Announces itself only while it serves. After that, uvicorn ends the process by a signal."""

    def __init__(self, config: uvicorn.Config, announcement: Announcement | None) -> None:
        super().__init__(config)
        self._announcement = announcement

    async def main_loop(self) -> None:
        async with AsyncExitStack() as stack:
            if self._announcement:
                await stack.enter_async_context(announce(self._announcement))
            await super().main_loop()


def _is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def _format_address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
