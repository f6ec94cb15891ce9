"""Reads a file as conversations, for `--unit conversation`."""

import math
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import replace
from typing import NamedTuple

from monitor.common.gather import Gatherer, GatherLimits, ItemGroup
from monitor.errors import RecordError, Skipped
from monitor.intake.files.rows import Entry
from monitor.judging.conversations import Conversation
from monitor.privacy.redaction import Redactor

# A file has an end, so only its size closes a session early.
_LIMITS = GatherLimits(math.inf, math.inf, 10_000, 16 << 20, 512 << 20)


class _Session(NamedTuple):
    conversation: Conversation
    first: Entry


async def as_conversations(
    entries: AsyncIterable[Entry], redactor: Redactor
) -> AsyncIterator[Entry]:
    """Yield an entry for each session, under the number of its first line.

    A record with no session is a conversation by itself if its history holds an earlier reply.
    """
    sessions: Gatherer[_Session] = Gatherer(_LIMITS)
    async for entry in entries:
        if not entry.record or entry.record.unit == "conversation":
            yield entry
            continue
        # Before a long message is cut, which could split a key.
        record = redactor.redact(entry.record)
        if record.session_id:
            key = f"{record.app}\n{record.session_id}"
            group = sessions.groups.get(key)
            session = group.items[0] if group else _Session(Conversation(), _without_record(entry))
            size = session.conversation.add(record, entry.line)
            sessions.add(key, session, size, 0)
            while group := sessions.pop_due(0):
                yield _entry_of(group)
        elif any(turn.role == "assistant" for turn in record.messages):
            conversation = Conversation()
            conversation.add(record, entry.line)
            yield replace(entry, record=conversation.record())
        else:
            advice = "It has no session id and no history. Set intake.mapping.session_id."
            yield replace(entry, record=None, problem=Skipped("no_session", advice))
    for group in sessions.pop_all():
        yield _entry_of(group)


def _without_record(entry: Entry) -> Entry:
    return replace(entry, fields=None, record=None)


def _entry_of(group: ItemGroup[_Session]) -> Entry:
    conversation, first = group.items[0]
    try:
        return replace(first, record=conversation.record(cut_short=group.cut_short))
    except RecordError as error:
        return replace(first, problem=error)
