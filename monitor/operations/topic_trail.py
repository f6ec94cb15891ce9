"""Follows a forgotten user or session through the Kafka topics, and adds tombstones as it goes.

The database holds only a sample, and only what the review role has got to. The topics also name the
sessions and answers that were never judged, and the results that only a watcher has seen.
"""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from monitor.errors import RecordError
from monitor.intake.reader import Intake, Reading
from monitor.intake.runs.steps import unpack
from monitor.kafka.bus import Bus
from monitor.kafka.reader import KafkaMessage, open_reader, place_of
from monitor.messages import Record, Result
from monitor.model.signals import THUMBS_DOWN
from monitor.operations.topic_results import all_results_on_topics
from monitor.operations.topic_tallies import tallies_on_topic
from monitor.privacy.pseudonyms import is_hashed
from monitor.privacy.tombstones import Scope, Tombstones, user_of
from monitor.privacy.trail import Quote, Speakers, mark_crowded_sessions
from monitor.store.terms import words_in

_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9]+")


@dataclass(frozen=True)
class _Turn:
    """A Result in one of their sessions, without its text."""

    result_id: str
    record: Record
    words: set[str]

    @classmethod
    def of(cls, result: Result) -> "_Turn":
        ids = result.record.model_dump(include={"id", "unit", "session_id", "trace_id"})
        record = Record(input=None, output="", user_id=user_of(result.record), **ids)
        return cls(result.id, record, words_in(result.record.input or ""))


class _Mention(NamedTuple):
    """Whom a log names, and the ids of the answer that they got, if it holds one."""

    user: str | None
    session: str | None
    record_ids: tuple[str | None, ...] = ()
    trace_id: str | None = None


class TopicTrail:
    def __init__(self, bus: Bus, tombstones: Tombstones) -> None:
        self._bus = bus
        self._tombstones = tombstones
        self._their_words: set[str] = set()

    async def find_logs(self, id: str, intake: Intake) -> None:
        """Find the sessions and the answers of the logs that name a user or a session."""
        tombstones = self._tombstones
        async for message in self._logs_that_may_name(id):
            try:
                reading = await intake.read(
                    message.value, place=place_of(message), headers=message.headers
                )
            except RecordError:
                continue  # No replay can read it either.
            for user, session, record_ids, trace_id in _mentions_in(reading):
                self._add_session(user, session)
                if tombstones.has(Scope.USER, user) or tombstones.has(Scope.SESSION, session):
                    tombstones.add_answer(record_ids, trace_id)

    async def find_sessions(self) -> None:
        """Find the sessions in which a user's results are, since those may outlast the logs."""
        async for result in all_results_on_topics(self._bus):
            self._add_session(user_of(result.record), result.record.session_id)

    async def find_results(self) -> None:
        """Find their results, and note the words of their questions."""
        tombstones = self._tombstones
        turns = [
            _Turn.of(result)
            async for result in all_results_on_topics(self._bus)
            if tombstones.covers(result)
            or tombstones.has(Scope.THEIR_SESSION, result.record.session_id)
        ]
        records = (turn.record for turn in turns)
        mark_crowded_sessions(
            tombstones,
            ((one.session_id, one.user_id) for one in records if one.session_id and one.user_id),
        )
        for turn in turns:
            if tombstones.covers(turn.record):
                tombstones.add_result(turn.result_id, turn.record)
                self._their_words |= turn.words

    async def find_examples(self) -> None:
        """Find their unjudged records and their thumbs, which an alert may have as examples."""
        tombstones = self._tombstones
        async for tally in tallies_on_topic(self._bus):
            for specimen in tally.specimens:
                is_their_thumb = specimen.signal == THUMBS_DOWN and tombstones.has_answer(
                    specimen.record_id, specimen.trace_id
                )
                if is_their_thumb or tombstones.covers_turn(specimen.user_id, specimen.session_id):
                    tombstones.add(Scope.EXAMPLE, specimen.record_id)

    async def find_quotes(self, quotes: Iterable[Quote]) -> None:
        """Add a tombstone for each quoted word of theirs that too few other people have used."""
        by_words: defaultdict[frozenset[str], list[Quote]] = defaultdict(list)
        for quote in quotes:
            for phrase in quote.phrases:
                words = frozenset(words_in(phrase))
                if words and words <= self._their_words:
                    by_words[words].append(quote)
        for words in await self._rare_among(by_words):
            for quote in by_words[words]:
                self._tombstones.add(quote.scope, *quote.ids)

    def _add_session(self, user: str | None, session: str | None) -> None:
        if self._tombstones.has(Scope.USER, user):
            self._tombstones.add(Scope.THEIR_SESSION, session)

    async def _logs_that_may_name(self, id: str) -> AsyncIterator[KafkaMessage]:
        """Skip the plain JSON that lacks the id, since reading every log is far slower."""
        pieces = [] if is_hashed(id) else _NEVER_ESCAPED.findall(id)
        wanted = [piece.encode() for piece in pieces]
        existing = await self._bus.topics()
        for topic in self._bus.settings.input_topics:
            if topic not in existing:
                continue
            async with open_reader(self._bus, topic) as reader:
                async for message in reader.read():
                    value = message.value or b""
                    is_plain = value.startswith((b"{", b"["))
                    if not is_plain or all(piece in value for piece in wanted):
                        yield message

    async def _rare_among(self, phrases: Iterable[frozenset[str]]) -> list[frozenset[str]]:
        """Return the phrases that fewer than a crowd of other people asked with."""
        rare = {words: Speakers() for words in phrases}
        if not rare:
            return []
        async for result in all_results_on_topics(self._bus):
            if not rare or self._tombstones.covers(result):
                continue
            record = result.record
            asked = words_in(record.input or "")
            for words in [each for each in rare if each <= asked]:
                rare[words].add(user_of(record), record.session_id, result.id)
                if rare[words].is_crowd:
                    del rare[words]
        return list(rare)


def _mentions_in(reading: Reading) -> Iterator[_Mention]:
    """Yield each user and session that a message pairs, on one span or on two of a trace."""
    for record in (*reading.records, *reading.failed_calls):
        own_ids = (record.id, record.span_id)
        yield _Mention(user_of(record), record.session_id, own_ids, record.trace_id)
    for event in reading.feedback:
        yield _Mention(event.user_id, event.session_id)
    traces: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for step in reading.steps:
        traces[step.trace_id] |= unpack([step])[0].labels.known()
    for trace_id, labels in traces.items():
        # A run's record has its trace's id.
        yield _Mention(labels.get("user_id"), labels.get("session_id"), (trace_id,), trace_id)
