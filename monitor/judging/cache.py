"""Caches ratings, so that identical content is judged once even when copies arrive together."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from monitor.common.lru import LruCache
from monitor.errors import MonitorError

Value = TypeVar("Value")


class Cache(Generic[Value]):
    def __init__(self, size: int) -> None:
        self._known: LruCache[str, Value] = LruCache(size)
        # For each value that is being made, the other callers that wait for it.
        self._under_way: dict[str, list[asyncio.Future[Value | MonitorError | None]]] = {}

    async def get(self, key: str, make: Callable[[], Awaitable[Value]]) -> tuple[Value, bool]:
        """Return the value, and whether another caller paid. Failures are shared but not kept."""
        while key in self._under_way:
            self._under_way[key].append(waiter := asyncio.get_running_loop().create_future())
            shared = await waiter
            if isinstance(shared, MonitorError):
                raise shared.with_traceback(None)
            if shared is not None:  # None: that caller was cancelled, so another takes over.
                return shared, True
        if (known := self._known.get(key)) is not None:
            return known, True
        self._under_way[key] = []
        outcome: Value | MonitorError | None = None
        try:
            outcome = value = await make()
            self._known.put(key, value)
            return value, False
        except MonitorError as error:
            outcome = error
            raise
        finally:
            for waiter in self._under_way.pop(key):
                if not waiter.cancelled():
                    waiter.set_result(outcome)
