"""Keeps the database's tombstones and the state topic's the same, and applies the new ones.

Either side may learn of one first: `forget` may have reached only one of them, and a scorer finds
the sessions that a forgotten user begins later.
"""

from monitor.privacy.tombstones import Tombstones
from monitor.reviewing.erasure import Eraser
from monitor.reviewing.settings import ReviewSettings
from monitor.state.erasure import share
from monitor.state.tables import State
from monitor.store import tombstones as stored_tombstones
from monitor.store.database import Database


class TombstoneSync:
    def __init__(self, state: State, database: Database, settings: ReviewSettings) -> None:
        self._state = state
        self._database = database
        self._settings = settings
        self._applied = 0  # Both sets only grow, so their sizes tell of any change.
        self._has_copied = False

    async def run(self) -> None:
        known = self._state.forgotten.tombstones
        stored = await self._database.read(stored_tombstones.count)
        if stored == len(known) == self._applied:
            return
        tombstones = Tombstones(known.hashes)
        await Eraser(self._database, self._settings, tombstones).catch_up()
        await share(self._state, tombstones)
        self._applied = len(tombstones)

    async def before_storing(self) -> None:
        """Give a new or restored database the tombstones first, so that it stores no such row."""
        known = self._state.forgotten.tombstones
        if not self._has_copied:
            await self._database.free_space_by(stored_tombstones.save, sorted(known.hashes))
            self._has_copied = True
