"""Closes the connections of slow HTTP clients, which could use up the process's files."""

import asyncio
import sys
from time import monotonic

from uvicorn.protocols.http.h11_impl import H11Protocol

TIMEOUT_SECONDS = 10  # The time to send a request or to read a reply,
_BYTES_A_SECOND = 50_000  # and a second more for each this many bytes that have come.


def _most_connections() -> int:
    """Leave three quarters of the process's files to Kafka, the judge and the database."""
    if sys.platform == "win32":
        return 128
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1024 if allowed == resource.RLIM_INFINITY else min(1024, allowed // 4)


class LimitedConnection(H11Protocol):
    """Adds a deadline for the client's part of each exchange, which uvicorn lacks."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = monotonic() + TIMEOUT_SECONDS
        self._timer = self.loop.call_later(1, self._check)
        if len(self.connections) > _most_connections():
            # The newcomer may be a health check, so the slowest client makes way for it.
            others = [each for each in self.connections if isinstance(each, LimitedConnection)]
            slowest = min(filter(_waits_for_client, others), key=lambda each: each._deadline)
            slowest._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._deadline += len(data) / _BYTES_A_SECOND
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._deadline = monotonic() + TIMEOUT_SECONDS
        super().on_response_complete()

    def _check(self) -> None:
        self._timer = self.loop.call_later(1, self._check)
        if not _waits_for_client(self):
            self._deadline = monotonic() + TIMEOUT_SECONDS
        elif monotonic() > self._deadline:
            self._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


def _waits_for_client(connection: H11Protocol) -> bool:
    request = connection.cycle
    being_answered = request and not request.more_body and not request.response_complete
    return not being_answered or connection.flow.write_paused
