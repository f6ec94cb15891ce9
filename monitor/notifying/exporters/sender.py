"""Sends results to one exporter, for as long as it takes."""

import asyncio
from collections.abc import Iterable
from typing import Self

from cachetools import LRUCache

from monitor.common import metrics
from monitor.common.logging import log
from monitor.common.retry import Backoff, retry
from monitor.messages import Result
from monitor.notifying.exporters.base import Evaluation, Exporter
from monitor.notifying.post import Post
from monitor.notifying.sending import DeliveryFailure, open_session, send
from monitor.privacy.outbound import OutboundMask

BACKOFF = Backoff(1, 60)
_BATCH = 100
_REQUESTS_AT_ONCE = 8
_REMEMBERED = 10_000


class ScoreSender:
    """An async context manager, which all the partitions of one exporter share."""

    def __init__(self, exporter: Exporter, mask: OutboundMask) -> None:
        self._exporter = exporter
        self._mask = mask
        self._sent: LRUCache[str, bool] = LRUCache(_REMEMBERED)
        self._turns = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._counts = {
            outcome: metrics.exported_scores.labels(exporter.name, outcome)
            for outcome in ("sent", "failed", "refused", "no_target")
        }

    async def __aenter__(self) -> Self:
        self._session = open_session(self._exporter.timeout_seconds)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def export(self, results: Iterable[Result]) -> None:
        """Return once each score has been taken, or refused for good."""
        fresh = {result.id: result for result in results if result.id not in self._sent}
        scores = []
        for result in fresh.values():
            scores += self._exporter.evaluations_of(result, self._mask)
        for start in range(0, len(scores), _BATCH):
            await self._export_batch(scores[start : start + _BATCH])
        self._sent.update(dict.fromkeys(fresh, True))

    async def _export_batch(self, scores: list[Evaluation]) -> None:
        posts = list(self._exporter.build(scores))
        with_a_target = sum(count for _, count in posts)
        self._counts["no_target"].inc(len(scores) - with_a_target)
        async with asyncio.TaskGroup() as requests:
            for post, count in posts:
                requests.create_task(self._deliver(post, count))

    async def _deliver(self, post: Post, count: int) -> None:
        about = log.bind(exporter=self._exporter.name, scores=count)

        async def try_once() -> None:
            failure = await send(self._session, post)
            if failure and not failure.final:
                raise failure
            if failure:
                about.error("the exporter's server refused scores", problem=str(failure))
            self._counts["refused" if failure else "sent"].inc(count)

        def report(failure: DeliveryFailure, _: int) -> float | None:
            about.warning("scores not exported yet", problem=str(failure))
            self._counts["failed"].inc(count)
            return failure.retry_after

        async with self._turns:  # Held through the waits, so that an outage draws few requests.
            await retry(try_once, DeliveryFailure, BACKOFF, report)
