"""Waits out an outage of Kafka, the database, a receiver or the Schema Registry.

Model calls are paid for, so they have a policy of their own: see `monitor.llm.retry_policy`.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import NamedTuple, TypeVar

Answer = TypeVar("Answer")
Error = TypeVar("Error", bound=Exception)


class Backoff(NamedTuple):
    """Exponential backoff: the wait doubles after each failure, up to the longest."""

    first_seconds: float
    longest_seconds: float


async def retry(
    call: Callable[[], Awaitable[Answer]],
    on: type[Error] | tuple[type[Error], ...],
    backoff: Backoff,
    report: Callable[[Error, int], float | None],
    give_up_after: float | None = None,
) -> Answer:
    """Repeat `call` until it works, or raise its error once `give_up_after` seconds have passed.

    `report` gets each error and the number of failures so far. It may return the least time to
    wait, as a Retry-After header asks.
    """
    began = time.monotonic()
    wait = backoff.first_seconds
    failures = 0
    while True:
        try:
            return await call()
        except on as error:
            if give_up_after is not None and time.monotonic() - began >= give_up_after:
                raise
            failures += 1
            asked = report(error, failures)
        await asyncio.sleep(max(wait, asked or 0))
        wait = min(2 * wait, backoff.longest_seconds)


def retry_after_seconds(headers: Mapping[str, str], longest: float) -> float | None:
    """Read Retry-After, as seconds or as a date, or OpenAI's more exact retry-after-ms."""
    seconds = -1.0
    text = headers.get("retry-after", "")
    with contextlib.suppress(ValueError, OverflowError):
        seconds = parsedate_to_datetime(text).timestamp() - time.time()
    with contextlib.suppress(ValueError):
        seconds = float(text)
    with contextlib.suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    return min(seconds, longest) if seconds > 0 else None
