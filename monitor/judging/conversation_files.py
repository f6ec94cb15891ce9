"""Reads a file as conversations, for `--unit conversation`."""

import math
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import replace

from monitor.common.gather import Gatherer, GatherLimits, ItemGroup
from monitor.errors import RecordError, Skipped
from monitor.intake.files.rows import Entry
from monitor.judging.conversations import Conversation
from monitor.privacy.redaction import Redactor

# A file has an end, so only its size closes a session early.
_LIMITS = GatherLimits(math.inf, math.inf, 10_000, 16 << 20, 512 << 20)
_Turn = tuple[Conversation, Entry]


async def as_conversations(
    entries: AsyncIterable[Entry], redactor: Redactor
) -> AsyncIterator[Entry]:
    """Yield an entry for each session, under the number of its first line.

    A record with no session is a conversation by itself if its history holds an earlier reply.
    """
    sessions: Gatherer[_Turn] = Gatherer(_LIMITS)
    async for entry in entries:
        if not (record := entry.record) or record.unit == "conversation":
            yield entry
            continue
        record = redactor.redact(record)  # Before a long message is cut, which could split a key.
        if record.session_id:
            group = sessions.groups.get(key := f"{record.app}\n{record.session_id}")
            turn = group.items[0] if group else (Conversation(), _without_record(entry))
            sessions.add(key, turn, turn[0].add(record, entry.line), 0)
            while group := sessions.pop_due(0):
                yield _entry_of(group)
        elif any(turn.role == "assistant" for turn in record.messages):
            (conversation := Conversation()).add(record, entry.line)
            yield replace(entry, record=conversation.record())
        else:
            advice = "It has no session id and no history. Set intake.mapping.session_id."
            yield replace(entry, record=None, problem=Skipped("no_session", advice))
    for group in sessions.pop_all():
        yield _entry_of(group)


def _without_record(entry: Entry) -> Entry:
    return replace(entry, fields=None, record=None)


def _entry_of(group: ItemGroup[_Turn]) -> Entry:
    conversation, first = group.items[0]
    try:
        return replace(first, record=conversation.record(cut_short=group.cut_short))
    except RecordError as error:
        return replace(first, problem=error)
