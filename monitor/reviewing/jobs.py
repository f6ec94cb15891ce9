"""Runs the review role's background jobs, which must outlast any outage of the database."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from monitor.common.concurrency import within
from monitor.common.logging import log
from monitor.common.retry import Backoff, retry
from monitor.errors import Unreachable

_LONGEST_REST_SECONDS = 30

Job = Callable[[], Awaitable[None]]


async def outlasting_outages(job: Job) -> None:
    """Repeat a job until the database answers."""
    await retry(job, Unreachable, Backoff(1, 5), _report_once)


async def repeat(
    job: Job, *, seconds: float, sooner: asyncio.Event | None = None, rest: float = 0
) -> None:
    """Run a job every `seconds`, or on `sooner`, with a pause of `rest` times its length."""
    sooner = sooner or asyncio.Event()
    while True:
        sooner.clear()
        started = time.monotonic()
        await retry(job, Exception, Backoff(1, 30), _report_once)  # The desk must stay up.
        await asyncio.sleep(min(_LONGEST_REST_SECONDS, rest * (time.monotonic() - started)))
        with suppress(TimeoutError):
            await within(seconds, sooner.wait())


def _report_once(error: Exception, failures: int) -> None:
    if failures > 1:
        return
    if isinstance(error, Unreachable):
        log.error("the review role is waiting", problem=str(error))
    else:
        log.exception("a background job of the review role failed, and will be tried again")
