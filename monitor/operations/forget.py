"""Forgets a user or a session everywhere that can be reached, and says what can't."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager
from datetime import timedelta
from typing import get_args

from monitor.common.clock import utc_now
from monitor.common.text import counted
from monitor.config.sections import Config
from monitor.errors import Unreachable
from monitor.intake.reader import Intake
from monitor.kafka.bus import Bus
from monitor.kafka.retention import in_words, keeping_times
from monitor.kafka.settings import ExtraTopic, OwnTopic
from monitor.notifying.actions import UNSIGNED, Signature
from monitor.operations.actions import record
from monitor.operations.alerts import alert_history
from monitor.operations.reasons import erase_from_reasons, signed_without
from monitor.operations.topic_trail import TopicTrail
from monitor.privacy.tombstones import Scope
from monitor.privacy.trail import Quote
from monitor.reviewing.erasure import Eraser
from monitor.reviewing.forgetting import DataSubject, Forgotten
from monitor.state.erasure import renamed_themes, share
from monitor.state.tables import State
from monitor.store.database import Database

_GIVE_UP_AFTER_SECONDS = 10
_NO_DATABASE = (
    "The review database: there is none at review.database_url. If the review role runs, it"
    " deletes their rows by itself once it has read the tombstones from Kafka."
)
_COPIES = (
    "Copies outside monitor: your input topics, what exporters sent to other tools, alerts that"
    " were delivered, reports and exports, backups of the database, and the judge's provider."
)


async def forget(
    config: Config,
    database: Database | None,
    subject: DataSubject,
    dry_run: bool = False,
    signature: Signature = UNSIGNED,
) -> Forgotten:
    """Delete from the database, search the topics for more, and tell every worker what was found.

    The database comes first, so that a broker that is down can't prevent that.
    """
    job = _Job(config, database, subject, dry_run)
    await job.delete_rows()
    async with AsyncExitStack() as resources:
        with job.noting_outage():
            await resources.enter_async_context(job.bus)
            await job.search_topics()
        has_kafka = job.report.complete
        await job.finish_database()
        if has_kafka:
            with job.noting_outage():
                await job.finish_on_kafka(signature)
    job.report.not_reached.append(_COPIES)
    return job.report


class _Job:
    def __init__(
        self, config: Config, database: Database | None, subject: DataSubject, dry_run: bool
    ) -> None:
        self.bus = Bus(config.kafka, give_up_after=_GIVE_UP_AFTER_SECONDS)
        self.report = Forgotten(dry_run=dry_run)
        self._config = config
        self._subject = subject
        self._dry_run = dry_run
        self._tombstones = subject.tombstones()
        self._state = State(self.bus)
        self._eraser = Eraser(database, config.review, self._tombstones) if database else None

    async def delete_rows(self) -> None:
        if self._eraser and not self._dry_run:
            erased = await self._eraser.delete(self._subject.scope)
            self.report.deleted = erased.counts

    async def search_topics(self) -> None:
        """Add tombstones for what the topics hold. That is slow, so those so far go out first."""
        await self._state.load()
        if not self._dry_run:
            await self.bus.create_own_topics()
            await self._state.forgotten.add(self._tombstones.hashes)
        trail = TopicTrail(self.bus, self._tombstones)
        async with aclosing(Intake(self._config.intake)) as intake:
            await trail.find_logs(self._subject.id, intake)
        if self._subject.scope is Scope.USER:
            await trail.find_sessions()
        await trail.find_results()
        await trail.find_examples()
        await trail.find_quotes(await self._quotes())

    async def finish_database(self) -> None:
        """Delete what the topics led to, and what was stored in the meantime."""
        eraser = self._eraser
        report = self.report
        if not eraser:
            report.complete = False
            report.not_reached.append(_NO_DATABASE)
            return
        scope = self._subject.scope
        erased = await (eraser.count(scope) if self._dry_run else eraser.erase(scope))
        for kind, count in erased.counts.items():
            report.deleted[kind] = report.deleted.get(kind, 0) + count
        if erased.unidentified:
            report.not_reached.append(
                f"{erased.unidentified:,} stored results have no {scope} id, so some may be"
                " theirs. Retention drops those that nobody reviewed."
            )

    async def finish_on_kafka(self, signature: Signature) -> None:
        state = self._state
        self.report.deleted["themes"] = len(renamed_themes(state, self._tombstones))
        if not self._dry_run:
            await share(state, self._tombstones)
            await self._erase_from_reasons()
            await record(state, signed_without(self._subject, signature).action("forget"))
        await self._say_when_copies_go()

    async def _erase_from_reasons(self) -> None:
        if doubtful := await erase_from_reasons(self._state, self._subject):
            self.report.not_reached.append(
                f"{counted(doubtful, 'typed reason')} in which this id may be an ordinary word or"
                " number. `monitor alerts history` lists them among the others."
            )

    @contextmanager
    def noting_outage(self) -> Iterator[None]:
        try:
            yield
        except Unreachable as error:
            self.report.complete = False
            self.report.not_reached.append(
                f"Kafka, so workers and replays may not know of this yet. Run this again. {error}"
            )

    async def _quotes(self) -> list[Quote]:
        quotes = [
            Quote.of_theme(theme.name, theme.id)
            for stored in self._state.themes.values()
            for theme in stored.themes
        ]
        for alert in await alert_history(self.bus):
            quotes += Quote.all_in(alert)
        return quotes

    async def _say_when_copies_go(self) -> None:
        kafka = self._config.kafka
        own = [kafka.topic(name) for name in (*get_args(OwnTopic), *get_args(ExtraTopic))]
        times = await keeping_times(self.bus, [*kafka.input_topics, *own])
        self.report.topics = {topic: in_words(time) for topic, time in times.items()}
        own_times = {topic: times[topic] for topic in own if topic in times}
        bounded = [time for time in own_times.values() if isinstance(time, timedelta)]
        if len(bounded) == len(own_times):
            self.report.gone_by = (utc_now() + max(bounded, default=timedelta(0))).date()
            return
        unbounded = [topic for topic, time in own_times.items() if time not in bounded]
        self.report.not_reached.append(
            f"No date can be given for the last copy in {', '.join(unbounded)}. Give each a"
            " retention, and grant the DescribeConfigs ACL."
        )
