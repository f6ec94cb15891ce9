"""Puts a watcher's raises of the sample on the state topic, for the scorers to follow."""

import asyncio
from collections.abc import Mapping

from monitor.common.logging import log
from monitor.state.table import Table
from monitor.watching.closer_look.look import Look


async def write_looks(table: Table[Look], looks: Mapping[str, Look | None]) -> None:
    """Write each app's Look, or delete it for None."""
    await asyncio.gather(*(_write(table, app, look) for app, look in looks.items()))


async def _write(table: Table[Look], app: str, look: Look | None) -> None:
    if look is None:
        await table.delete(app)
        return
    before = table.get(app)
    if look.reason != (before.reason if before else None):
        log.info("the sample rate changes", app=app, reason=look.reason or "base")
    await table.put(app, look)
