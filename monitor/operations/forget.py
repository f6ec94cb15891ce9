"""Forgets a user or a session everywhere that can be reached, and says what can't."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from typing import get_args

from sqlalchemy import Connection

from monitor.config.sections import Config
from monitor.errors import Unreachable
from monitor.kafka.bus import Bus
from monitor.kafka.retention import retention_of
from monitor.kafka.settings import ExtraTopic, OwnTopic
from monitor.operations.topic_results import results_on_topics
from monitor.reviewing.forgetting import Erased, Forgotten, Subject, erase
from monitor.reviewing.indexing import index_all
from monitor.reviewing.settings import ReviewSettings
from monitor.state.forgotten import Checkpoints, announce
from monitor.state.tables import State
from monitor.store import search, tombstones
from monitor.store.database import Database
from monitor.store.selection import Selection

# A watcher may not have saved its latest quotes yet, so it is told of this many newest results too.
_NEWEST = 1000
_COPIES = (
    "Copies outside monitor: what exporters sent to other tools, alerts that were delivered,"
    " reports and exports, backups of the database, and the judge's provider."
)


async def forget(
    config: Config,
    database: Database | None,
    connecting: AbstractAsyncContextManager[Bus],
    subject: Subject,
    dry_run: bool = False,
) -> Forgotten:
    """Delete from the database first, so that a broker that is down can't prevent that."""
    erased = await erase_from(config.review, database, subject, dry_run) if database else Erased()
    report = Forgotten(dry_run=dry_run, deleted=dict(erased.counts), complete=bool(database))
    if not database:
        report.not_reached.append(
            "The review database: there is none at review.database_url. If the review role runs,"
            " run this again with its config."
        )
    elif erased.unidentified:
        report.not_reached.append(
            f"{erased.unidentified:,} stored results have no {subject.scope} id, so some may be"
            " theirs. Retention drops those that nobody reviewed."
        )
    report.not_reached.append(_COPIES)
    try:
        async with connecting as bus:
            ids = erased.result_ids if database else await _on_topics(bus, subject)
            report.deleted["checkpoints"] = await _clear_checkpoints(bus, database, ids, dry_run)
            own = [config.kafka.topic(name) for name in get_args(OwnTopic) + get_args(ExtraTopic)]
            report.topics.update(await retention_of(bus, [*config.kafka.input_topics, *own]))
    except Unreachable as error:
        report.complete = False
        report.not_reached.append(f"The checkpoints, which are in Kafka. Run this again. {error}")
    return report


async def erase_from(
    settings: ReviewSettings, database: Database, subject: Subject, dry_run: bool
) -> Erased:
    """Delete from the database, and on SQLite from its index and its log too."""
    await index_all(database, settings)
    erased = await database.write(erase, subject, dry_run)
    if not dry_run:
        await index_all(database, settings)
        first = True
        while await database.write(search.merge_index, first):
            first = False
        await database.empty_log()
    return erased


async def _on_topics(bus: Bus, subject: Subject) -> list[str]:
    theirs = Selection(ids={f"{subject.scope}_id": list(subject.ids)})
    return [result.id async for result in results_on_topics(bus) if theirs.has_ids(result)]


async def _clear_checkpoints(
    bus: Bus, database: Database | None, result_ids: list[str], dry_run: bool
) -> int:
    if bus.settings.topic("state") not in await bus.topics():
        return 0
    checkpoints = await Checkpoints.read(state := State(bus))
    quoted = checkpoints.quoted()
    theirs = quoted.intersection(result_ids)
    if database:  # An earlier try may have deleted the results, and then not have reached Kafka.
        theirs |= await database.read(_with_tombstones, quoted)
    changed = await checkpoints.clear(theirs, dry_run)
    if not dry_run:
        await announce(state, theirs.union(result_ids[-_NEWEST:]))
    return changed


def _with_tombstones(db: Connection, result_ids: Collection[str]) -> set[str]:
    hashes = {tombstones.hash_of("item", id): id for id in result_ids}
    return {hashes[each] for each in tombstones.present(db, hashes)}
