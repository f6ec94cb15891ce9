"""Finds the same case in two files."""

import re
from collections import defaultdict, deque
from collections.abc import AsyncIterable, Hashable, Sequence

from monitor.errors import RecordError
from monitor.improving.cases import Case, LineError
from monitor.messages import Record

_PLACE = re.compile(r"(?:stdin|.+\.\w+):\d+(?:#\d+)?(?::\d+)?")


def _own_id(record: Record) -> str | None:
    """Return the record's id, unless it is only a line number, which an inserted line shifts."""
    return None if record.input and _PLACE.fullmatch(record.id) else record.id


def _by_everything(record: Record) -> Hashable | None:
    return record.app, record.id, record.input


def _by_app_and_id(record: Record) -> Hashable | None:
    return (record.app, record.id) if _own_id(record) else None


def _by_input_and_context(record: Record) -> Hashable | None:
    return None if _own_id(record) else (record.input, *record.context)


def _by_input(record: Record) -> Hashable | None:
    return None if _own_id(record) else record.input


_KEYS = (_by_everything, _by_app_and_id, _own_id, _by_input_and_context, _by_input)


def match(ours: Sequence[Record], theirs: Sequence[Record]) -> dict[int, int]:
    """Map our indexes to theirs: by app and id, then by id, then by input where there is no id."""
    partners: dict[int, int] = {}
    for key_of in _KEYS:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        taken = set(partners.values())
        for index, record in enumerate(theirs):
            key = key_of(record)
            if key and index not in taken:
                waiting[key].append(index)
        for index, record in enumerate(ours):
            found = waiting.get(key_of(record))
            if found and index not in partners:
                partners[index] = found.popleft()
    return partners


async def unique_cases(
    file: str, items: AsyncIterable[Case | LineError]
) -> tuple[list[Case], list[LineError]]:
    """Collect the cases and the bad lines. A repeat counts once; a reused id is a bad line."""
    cases: dict[tuple[str, str], Case] = {}
    bad_lines = []
    async for item in items:
        if isinstance(item, LineError):
            bad_lines.append(item)
            continue
        first = cases.setdefault((item.record.app, item.record.id), item)
        if first.record != item.record:
            cause = f"Line {first.line} has the same id. Give each case its own."
            bad_lines.append(LineError(file, item.line, RecordError("duplicate", cause)))
    return list(cases.values()), bad_lines
