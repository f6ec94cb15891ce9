"""Tells the team when a bound on memory or size has cost something."""

import math
import time

from monitor.common import metrics
from monitor.common.logging import log

_LOG_EVERY_SECONDS = 600
_logged_at: dict[str, float] = {}


def limit_reached(limit: str, effect: str) -> None:
    """Count it, and log it now and then. `limit` is a fixed name, and `effect` a fixed sentence."""
    metrics.limits_reached.labels(limit).inc()
    now = time.monotonic()
    if now - _logged_at.get(limit, -math.inf) >= _LOG_EVERY_SECONDS:
        _logged_at[limit] = now
        log.warning("a limit was reached", limit=limit, effect=effect)
