"""Close HTTP connections that have stalled. uvicorn only limits the wait between requests."""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from lt_tts.serving.service import Timeouts


class TimeLimitedProtocol(H11Protocol):
    """Drops a client that takes too long to send a request, or that stops reading the response.

    Args:
        timeouts: The limits.
        **arguments: What uvicorn passes to its protocol.
    """

    def __init__(self, timeouts: Timeouts, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeouts = timeouts
        self._receive_timer: asyncio.TimerHandle | None = None
        self._send_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._expect_request()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._send_timer = self.loop.call_later(self._timeouts.stream, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._send_timer)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        _cancel(self._receive_timer)
        _cancel(self._send_timer)

    def _expect_request(self) -> None:
        # Arriving bytes do not restart the timer, so a trickle cannot keep a connection open.
        _cancel(self._receive_timer)
        self._receive_timer = self.loop.call_later(
            self._timeouts.request, self._close_if_incomplete
        )

    def _close_if_incomplete(self) -> None:
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            self.transport.close()


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
