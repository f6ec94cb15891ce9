"""Looks inside an object that is no record itself, for the records or the texts that it holds.

It reads only where the object leaves one way to read it.
"""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

from monitor.errors import RecordError
from monitor.intake.calls import (
    NO_USAGE,
    Item,
    Labels,
    add_labels,
    add_prompt,
    add_source,
    calls_among,
    found_under,
    respell_origins,
)
from monitor.intake.fields.details import Details, details_of
from monitor.intake.fields.names import is_input, is_output
from monitor.intake.logs import flat
from monitor.intake.parsed import ParsedLog, Read, ambiguous, unrecognised
from monitor.intake.providers.messages import read_message
from monitor.intake.providers.pairing import LinkedTurn, in_call_order
from monitor.intake.providers.requests import conversation
from monitor.intake.providers.turns import read_linked_turns, read_turns
from monitor.intake.skips import SkipReason, skipped
from monitor.intake.times import is_time_of_day, looks_like_a_date, nanoseconds
from monitor.intake.values import Fields, as_object, by_plain_name, plain_name, spellings_of
from monitor.messages import Turn

# What such a field holds went into an answer, or was made on the way to one.
_INNER_WORK = re.compile(
    "(?<![a-z])(step|span|tool|node|action|example|shot|faq|retriev|context|document|source|config"
    "|param|setting|guard|moderat|rout|intent|classif|plan|rewrit|cache|expected|reference"
    "|gold|judge)"
)
_VERDICTS = re.compile("eval|grad|scor|feedback|review|critic|valid|check|meta")
_ABOUT_THE_WHOLE = re.compile(
    "title|name|summary|description|note|comment|topic|system|persona|instruction|message|msg|agent"
)
_FEWEST_WORDS = 5
_MOST_TURNS = 40  # Each reply repeats its history, so a long one would grow quadratically.


def read(fields: Fields, read_inner: Read) -> ParsedLog | None:
    named = by_plain_name(fields)
    if any(_may_be_its_own_text(name, value) for name, value in named.items()):
        return _joined_halves(fields, read_inner)
    inner = {
        name: value
        for name, value in fields.items()
        if value and isinstance(value, dict | list) and not _is_inner_work(name)
    }
    if _is_keyed_by_id(fields):
        return _keyed(fields, read_inner)
    readings = {name: _records_in(value, read_inner) for name, value in inner.items()}
    found = {name: reading for name, reading in readings.items() if reading}
    if not found:
        return _joined_halves(fields, read_inner)
    name = _fullest(found)
    reading = found[name]
    details = details_of(named)
    if len(reading.items) > 1:
        details.usage = NO_USAGE  # It is that of them all.
    details.add_to(found_under(name, reading.items))
    respell_origins(reading.items, spellings_of(fields))
    return ParsedLog(f"{reading.format}, nested", reading.items, reading.traces)


def _fullest(found: dict[str, ParsedLog]) -> str:
    """Name the field with the most answers. The others may only repeat some, as `failures` does."""
    outputs = {name: _outputs(reading) for name, reading in found.items()}
    fullest = max(outputs, key=lambda name: len(outputs[name]))
    for name, reading in found.items():
        if name != fullest and (reading.traces or outputs[name] - outputs[fullest]):
            raise ambiguous("list of records", found)
    return fullest


def columns(fields: Fields, read_inner: Read) -> ParsedLog | None:
    """Read a table that is logged a column at a time, as pandas and `datasets` write one."""
    first_column = next(iter(fields.values()), None)
    if not isinstance(first_column, list | dict) or len(first_column) < 2:
        return None
    cells = {name: _cells(column) for name, column in fields.items()}
    if any(len(column) != len(first_column) for column in cells.values()):
        return None
    named = by_plain_name(cells)
    if named.keys() == {"input", "output"} and isinstance(first_column, list):
        return None  # These may be one exchange, whose two lists happen to be as long.
    for is_named in (is_input, is_output):
        if not any(is_named(name) and isinstance(cell[0], str) for name, cell in named.items()):
            return None
    rows = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
    found = read_inner(rows)
    return found and ParsedLog("columns", found.items, found.traces)


def _cells(column: Any) -> list[Any]:
    if isinstance(column, dict) and all(map(str.isdecimal, column)):
        return list(column.values())
    return column if isinstance(column, list) else []


def _is_inner_work(name: str) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_INNER_WORK.search(words))


def _may_be_its_own_text(name: str, value: Any) -> bool:
    """Detect a sign that the object is one exchange, so that what it lists is only its history."""
    if not isinstance(value, str):
        return False
    if is_output(name) or (is_input(name) and name != "task"):
        return True
    return value.count(" ") >= _FEWEST_WORDS and not _ABOUT_THE_WHOLE.search(name)


def _outputs(found: ParsedLog) -> set[str]:
    return {call.reply.output for call in calls_among(found.items)}


def _records_in(value: Any, read_inner: Read) -> ParsedLog | None:
    """Read an object or a list. Only a reading with a question and its answer counts."""
    if isinstance(value, list) and not isinstance(value[0], dict):
        return None
    is_chat = isinstance(value, list) and not any(map(is_output, by_plain_name(value[0])))
    replies = each_reply(value) if is_chat and read_turns(value) else None
    found = ParsedLog("turns", replies) if replies else read_inner(value)
    if found and (found.traces or any(call.prompt.input for call in calls_among(found.items))):
        return found
    return None


def stored_chat(messages: list[Any]) -> ParsedLog | None:
    """Read a list of turns that each have a time, as no request's do. Each reply is a record."""
    if not all(map(_time_of, messages)):
        return None
    replies = each_reply(messages)
    return ParsedLog("turns", replies) if replies else None


def each_reply(messages: list[Any]) -> list[Item]:
    """Make a call of each reply in a stored chat, with the turns before it."""
    items: list[Item] = []
    system: list[Turn] = []
    history: deque[LinkedTurn] = deque(maxlen=_MOST_TURNS)
    for message in reversed(messages) if _is_newest_first(messages) else messages:
        for linked in read_linked_turns([message]) or []:
            turn = linked.turn
            if turn.role == "assistant" and turn.content and not turn.tool_calls and history:
                reply = [read_message(turn.model_dump())]
                add_prompt(reply, conversation([*system, *in_call_order(history)]))
                _details_of_turn(message).add_to(reply)
                items += add_source(reply, message)
            if turn.role == "system":
                system = [turn]
            else:
                history.append(linked)
    return items


def _details_of_turn(message: Any) -> Details:
    details = details_of(by_plain_name(as_object(message)))
    if is_time_of_day(details.labels.timestamp):  # As a chat window shows it beside each turn
        details.labels.timestamp = None
    return details


def _time_of(message: Any) -> Any:
    return details_of(by_plain_name(as_object(message))).labels.timestamp


def _is_newest_first(messages: list[Any]) -> bool:
    """Detect a chat that runs backwards, as a database lists one, from its ends and their times."""
    if _roles_in(messages[-1:]) != ["user"] or _roles_in(messages[:1]) != ["assistant"]:
        return False
    try:
        return nanoseconds(_time_of(messages[0])) > nanoseconds(_time_of(messages[-1])) > 0
    except RecordError:
        return False  # Each record reports its own time.


def _roles_in(messages: list[Any]) -> list[str]:
    return [turn.role for turn in read_turns(messages) or []]


def _is_keyed_by_id(fields: Fields) -> bool:
    """Detect an object of sessions or records, whose names are their ids."""
    kinds = {type(value) for value in fields.values()}
    if kinds not in ({list}, {dict}):
        return False
    if len(fields) > 1 and kinds == {list} and all(read_turns(one[:2]) for one in fields.values()):
        return True
    numbered = sum(bool(re.search(r"[\d@]", name)) for name in fields)
    return numbered * 2 > len(fields)


def _keyed(fields: Fields, read_inner: Read) -> ParsedLog | None:
    found = ParsedLog("records by id", [])
    for key, value in fields.items():
        try:
            inner = _records_in(value, read_inner) if value else None
        except RecordError as problem:
            found.items.append(problem)
            continue
        if inner is None:
            found.items.append(_why_no_record(value))
            continue
        is_session = isinstance(value, list) or len(inner.items) > 1
        if not looks_like_a_date(key):
            add_labels(inner.items, Labels(session_id=key) if is_session else Labels(id=key))
        found.items.extend(found_under("*", inner.items))
        found.traces.extend(inner.traces)
    return found if found.traces or calls_among(found.items) else None


def _why_no_record(value: Any) -> RecordError:
    """Account for an entry beside those that were read, so that none is lost in silence."""
    is_empty = not value or [] in as_object(value).values()
    return skipped(SkipReason.NO_OUTPUT) if is_empty or read_turns(value) else unrecognised(value)


def _joined_halves(fields: Fields, read_inner: Read) -> ParsedLog | None:
    """Read a log whose input, output or both are each inside an object of their own."""
    own = by_plain_name(fields)
    lifted: Fields = {}
    origins: dict[str, str] = {}
    for side, is_named in (("input", is_input), ("output", is_output)):
        if any(map(is_named, own)):
            continue
        holders = _holders(fields, is_named)
        if len(holders) > 1:
            raise ambiguous(side, holders)
        for holder in holders:
            texts = {k: v for k, v in fields[holder].items() if is_named(plain_name(k))}
            # The reply's object also says how it was made, as by which model.
            notes = {k: v for k, v in fields[holder].items() if not is_input(plain_name(k))}
            lifted |= notes if side == "output" else texts
            origins[side] = f"{holder}.{next(iter(texts))}"
    found = flat.read(lifted | fields, read_inner) if lifted else None
    if found is None or not calls_among(found.items):
        return None
    for call in calls_among(found.items):
        call.logged = fields
        call.origins |= origins
    return found


def _holders(fields: Fields, is_named: Callable[[str], bool]) -> list[str]:
    """List the objects among these fields that hold a text with such a name."""
    return [
        name
        for name, value in fields.items()
        if isinstance(value, dict)
        and not (_is_inner_work(name) or _VERDICTS.search(name.lower()))
        and any(isinstance(words, str) and is_named(plain_name(k)) for k, words in value.items())
    ]
