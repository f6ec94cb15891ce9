"""Times out model calls, except those that stand in a queue which is still moving."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable
from time import monotonic
from typing import NamedTuple, TypeVar

T = TypeVar("T")
_REMEMBERED_CALLS = 32
# A check that comes so late shows that the process was frozen, and its calls get some more time.
_FROZEN_SECONDS = 0.5
_THAW_SECONDS = 5
_LEAST_WAIT_SECONDS = 0.02  # Each check looks at every call, so they must not come too often.


class _Running(NamedTuple):
    started: float
    seconds: float


class _Answered(NamedTuple):
    started: float
    ended: float


class Deadlines:
    """Gives each call a deadline, and extends it while the server works through earlier calls.

    A small server queues what it can't run, and most finish a request that its sender has
    abandoned. Timing such calls out would waste that work, and their retries would add to it.
    """

    def __init__(self) -> None:
        self._answered: deque[_Answered] = deque(maxlen=_REMEMBERED_CALLS)
        self._calls: dict[asyncio.Timeout, _Running] = {}
        # One timer serves all the calls, since nearly all end long before theirs would fire.
        self._timer: asyncio.TimerHandle | None = None
        self._next_check = math.inf
        self._thawing = False

    async def run(self, seconds: float, call: Awaitable[T]) -> T:
        """Raise TimeoutError once the call is overdue. A call that ends well counts as progress."""
        started = monotonic()
        async with asyncio.timeout(None) as limit:
            self._calls[limit] = _Running(started, seconds)
            self._check_by(started + seconds)
            try:
                answer = await call
            finally:
                self._calls.pop(limit, None)
        self._answered.append(_Answered(started, monotonic()))
        return answer

    def _check_by(self, deadline: float) -> None:
        if deadline < self._next_check:
            if self._timer:
                self._timer.cancel()
            self._next_check = deadline
            wait = max(deadline - monotonic(), _LEAST_WAIT_SECONDS)
            self._timer = asyncio.get_running_loop().call_later(wait, self._check)

    def _check(self) -> None:
        due = self._next_check
        self._next_check = math.inf
        now = monotonic()
        # Not twice in a row, or a loop that is always late would time nothing out.
        self._thawing = now - due > _FROZEN_SECONDS and not self._thawing
        if self._thawing:  # Answers that are paid for may be waiting to be read.
            self._check_by(now + _THAW_SECONDS)
            return
        for limit, (started, seconds) in list(self._calls.items()):
            deadline = started + seconds
            if deadline <= now:
                deadline = self._queue_moved_at(started, seconds) + seconds
            if deadline > now:
                self._check_by(deadline)
            else:
                del self._calls[limit]
                limit.reschedule(0)

    def _queue_moved_at(self, started: float, seconds: float) -> float:
        """Return when a call from ahead in the queue was last answered after a long wait.

        Calls that were sent together may arrive in any order, so those just behind count too.
        """
        ends = (
            ended
            for began, ended in self._answered
            if began < started + seconds / 4 and ended - began > seconds / 2
        )
        return max(ends, default=started)
