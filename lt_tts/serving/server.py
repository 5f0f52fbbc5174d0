"""Listening for both protocols until the process is told to stop."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import Sequence
from functools import partial

import uvicorn

from lt_tts.errors import UserError
from lt_tts.serving.openai_route import build_app
from lt_tts.serving.service import Service
from lt_tts.serving.wyoming_protocol import converse

_SECONDS_TO_FINISH = 5

log = logging.getLogger(__name__)


def listen(host: str, port: int, flags: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot listen on {host}:{port} ({reason}). Change {flags}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve(
    service: Service,
    http: socket.socket,
    wyoming: socket.socket | None,
    api_key: str | None,
    origins: Sequence[str],
) -> None:
    if wyoming:
        await asyncio.start_server(
            partial(converse, service), sock=wyoming, limit=service.max_bytes
        )
        log.info("Wyoming: tcp://%s", _address(wyoming))
        if not _is_loopback(wyoming):
            log.warning("Wyoming has no keys, so anyone who can reach its port can use the voices.")
        elif not _is_loopback(http):
            log.info("Only this machine can reach Wyoming. --wyoming-host opens it to others.")
    if not api_key and not _is_loopback(http):
        log.warning("Anyone who can reach this machine can use the voices. See --api-key.")
    log.info("OpenAI's speech route: base_url=http://%s/v1", _address(http))
    config = uvicorn.Config(
        build_app(service, api_key, origins, _is_loopback(http)),
        log_level="warning",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    await uvicorn.Server(config).serve([http])


def _is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
