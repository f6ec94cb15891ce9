"""Tells an outage of the model from a bad record, by whether a later call succeeds."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import Any

from monitor.common import metrics
from monitor.common.concurrency import cancel, within
from monitor.common.logging import log
from monitor.errors import BudgetSpent, MonitorError, Unreachable
from monitor.llm import retry_policy
from monitor.llm.failures import NEEDS_A_PERSON, CallFailure
from monitor.llm.limiter import Limiter

_down: set["Health"] = set()


class Health:
    """Tracks whether one model is up, from ordinary calls or, when there are none, from probes."""

    def __init__(
        self,
        limiter: Limiter,
        probe: Callable[[], Coroutine[Any, Any, object]],
        explain: Callable[[CallFailure], str],
        give_up_after: float | None,
    ) -> None:
        self._limiter = limiter
        self._probe = probe
        self._explain = explain
        self._give_up_after = give_up_after
        self.down_since: datetime | None = None
        self.problem: str | None = None
        self.latency: float | None = None
        self._trouble_since: float | None = None
        self._last_success = 0.0
        self._failed_probes = 0
        self._waiting: list[tuple[float, asyncio.Future[bool]]] = []
        self._settled = asyncio.Event()
        self._prober: asyncio.Task[None] | None = None
        self._probes: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        await cancel(*filter(None, [self._prober]), *self._probes)
        self._set_down(down=False)

    def succeeded(self, started: float) -> None:
        now = self._last_success = monotonic()
        self.latency = 0.9 * (self.latency or now - started) + 0.1 * (now - started)
        self._trouble_since = None
        self._failed_probes = 0
        self._limiter.succeeded(now - started)
        if self.down_since:
            log.info("the model answers again")
            self._wake(now, others_work=False)
            self._set_down(down=False)
        if self._waiting:
            self._wake(started, others_work=True)
        if not self._waiting:
            self._settled.set()

    def troubled_for(self, started: float) -> float:
        """Note a failed call, and say for how many seconds nothing has succeeded."""
        if self._trouble_since is None:
            self._trouble_since = max(started, self._last_success)
        return monotonic() - self._trouble_since

    def others_work(self, started: float) -> asyncio.Future[bool]:
        """Return a future: True once a later call succeeds, or False if an outage came first."""
        self.troubled_for(started)
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((monotonic(), answer))
        self._settled.clear()
        if not self._prober or self._prober.done():
            self._prober = asyncio.create_task(self._keep_probing())
        return answer

    def give_up_on_long_wait(self, failure: CallFailure) -> Unreachable | None:
        """Fail all waiting calls and return the error, if Retry-After asks for too long a wait."""
        wait = failure.retry_after or 0
        if retry_policy.is_worth_waiting(wait, self._give_up_after):
            return None
        asked = CallFailure(failure.kind, said=f"asked to wait {wait:.0f} s")
        self._give_up(error := Unreachable(self._explain(asked)))
        return error

    def _wake(self, failed_before: float, *, others_work: bool) -> None:
        for failed_at, answer in self._waiting:
            if failed_at <= failed_before and not answer.done():
                answer.set_result(others_work)
        self._waiting = [entry for entry in self._waiting if entry[0] > failed_before]

    async def _keep_probing(self) -> None:
        """Probe while anyone waits. No await may follow the last check, or a newcomer is missed."""
        while self._waiting:
            with contextlib.suppress(TimeoutError):
                await within(self._interval(), self._settled.wait())
            if not self._waiting:
                break
            # A hanging probe is left to run, and doesn't hold up the next.
            self._probes.add(probe := asyncio.create_task(self._probe_once()))
            probe.add_done_callback(self._probes.discard)
            deadline = retry_policy.probe_deadline(self.latency) + max(0, self._limiter.delay())
            await asyncio.wait([probe], timeout=deadline)
            if not probe.done() and monotonic() - self._last_success > deadline:
                self._probe_failed(CallFailure("timeout"))
        for probe in self._probes:
            probe.cancel()

    def _interval(self) -> float:
        if self._failed_probes and self._trouble_since is not None:
            lasted = monotonic() - self._trouble_since
            return retry_policy.probe_gap(lasted, down=bool(self.down_since))
        return retry_policy.first_probe_gap(self.latency, self._limiter.in_flight)

    async def _probe_once(self) -> None:
        try:
            await self._probe()
        except CallFailure as failure:
            if not self.give_up_on_long_wait(failure):
                self._limiter.pause(failure.retry_after or 0)
                self._probe_failed(failure)
        except BudgetSpent as spent:
            self._give_up(spent)

    def _probe_failed(self, failure: CallFailure) -> None:
        self._failed_probes += 1
        lasted = self.troubled_for(monotonic())
        problem = self._explain(failure)
        giving_up = retry_policy.gives_up(failure.kind, lasted, self._give_up_after)
        if retry_policy.is_outage(failure.kind, self._failed_probes):
            if not self.down_since and not (giving_up and failure.kind in NEEDS_A_PERSON):
                log.warning("the model is down; waiting for it", problem=problem)
            self._set_down(down=True)
            self.down_since = self.down_since or datetime.now(UTC) - timedelta(seconds=lasted)
            self.problem = problem
            self._limiter.stop_calls()
        if giving_up:
            self._give_up(Unreachable(problem))

    def _give_up(self, error: MonitorError) -> None:
        for _, answer in self._waiting:
            if not answer.done():
                answer.set_exception(error)
        self._waiting = []
        self._limiter.fail_waiters(error)

    def _set_down(self, *, down: bool) -> None:
        (_down.add if down else _down.discard)(self)
        metrics.judge_up.set(not _down)
        if not down:
            self.down_since = self.problem = None
