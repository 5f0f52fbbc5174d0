"""Listening for both protocols until the process is told to stop."""

import asyncio
import ipaddress
import logging
import socket
from functools import partial

import uvicorn

from lt_tts.errors import UserError
from lt_tts.serving.openai_route import build_app
from lt_tts.serving.service import Service
from lt_tts.serving.wyoming_protocol import converse

_SECONDS_TO_FINISH = 5

log = logging.getLogger(__name__)


def listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(
            f"Cannot listen on {host}:{port} ({reason}). Change --host or {flag}."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve(
    service: Service, http: socket.socket, wyoming: socket.socket | None, api_key: str | None
) -> None:
    if wyoming:
        await asyncio.start_server(
            partial(converse, service), sock=wyoming, limit=service.max_bytes
        )
        log.info("Wyoming: tcp://%s", _address(wyoming))
    if not ipaddress.ip_address(http.getsockname()[0]).is_loopback:
        if not api_key:
            log.warning("Anyone who can reach this machine can use the voices. See --api-key.")
        elif wyoming:
            log.warning("Wyoming has no keys, so anyone who can reach its port can use the voices.")
    log.info("OpenAI's speech route: base_url=http://%s/v1", _address(http))
    config = uvicorn.Config(
        build_app(service, api_key),
        log_level="warning",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    await uvicorn.Server(config).serve([http])


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
