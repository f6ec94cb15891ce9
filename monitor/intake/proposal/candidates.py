"""Lists the mappings that could fit some messages, for each thing that one record could be."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any, NamedTuple

from monitor.errors import RecordError
from monitor.intake.audit.hints import Hint, hints_in
from monitor.intake.audit.leaves import field_path
from monitor.intake.mapping import Mapping
from monitor.intake.parsed import WRONG_SHAPE
from monitor.intake.proposal.columns import Column, Place, Shape, Table, is_word, opened
from monitor.intake.proposal.details import detail_columns
from monitor.intake.proposal.pairs import Pair, ranked_pairs
from monitor.intake.recogniser import Recogniser
from monitor.intake.settings import IntakeSettings
from monitor.intake.tracing.endings import Streams
from monitor.intake.values import unpacked

_DEFAULTS = IntakeSettings()
_MOST_ROWS = 300
_MOST_LISTS = 20
_DEEPEST_LIST = 4
_PAIRS_TRIED = 3
_MOST_ROLES = 6
_NOT_FRESH = Hint.ASKED | Hint.ASIDE | Hint.PASSAGES


class Choice(NamedTuple):
    path: str
    example: str = ""
    """A value that the path finds. It is logged text, and is not yet masked."""


@dataclass(frozen=True)
class Candidate:
    score: float
    choices: dict[str, Choice]
    """By the key under `intake.mapping`."""
    others: tuple[tuple[str, Choice], ...] = ()
    """The next most likely paths, each with its key."""
    is_a_fresh_reply: bool = False
    """Its output is prose that is named as no part of a request, such as an earlier turn."""

    def keeping(self, *keys: str) -> "Candidate":
        return replace(self, choices={k: v for k, v in self.choices.items() if k in keys})


def candidates_for(messages: list[Any]) -> list[Candidate]:
    """List the candidates, most likely first."""
    rows = [row for message in messages for row in _rows_of(message)][:_MOST_ROWS]
    found: list[Candidate] = []
    spans = [span for message in messages for span in _spans_in(message)]
    if spans:
        table = Table(spans[: 4 * _MOST_ROWS])
        found += _exchanges(table, ranked_pairs(table, in_one_row=False), bonus=10)
    table = Table(rows)
    found += _exchanges(table, ranked_pairs(table), bonus=0)
    found += _turns_by_role(table)
    found += _turns_by_field(table)
    for place, entries in _nested_lists(rows):
        inner = Table(entries[:_MOST_ROWS])
        bonus = min(2, 0.7 * math.log(len(entries) / len(rows))) - 0.5
        if any(hints_in(name) & (Hint.PASSAGES | Hint.ASIDE) for name in place.names[-1:]):
            bonus -= 3
        for candidate in _exchanges(inner, ranked_pairs(inner), bonus):
            choices = {"records": Choice(place.path)} | candidate.choices
            found.append(replace(candidate, choices=choices))
    return sorted(found, key=lambda candidate: -candidate.score)


def details_for(messages: list[Any]) -> dict[str, Choice]:
    """Find the other fields of logs whose texts are read already."""
    table = Table([row for message in messages for row in _rows_of(message)][:_MOST_ROWS])
    return {key: _choice(column) for key, column in detail_columns(table, []).items()}


def logs_in(messages: list[Any]) -> Iterator[Any]:
    """Yield what a mapping's paths start at: each span, or else each row."""
    for message in messages:
        yield from _spans_in(message) or _rows_of(message)


def _rows_of(message: Any) -> list[Any]:
    message = unpacked(message)
    is_batch = isinstance(message, list) and all(isinstance(row, dict) for row in message)
    return message if is_batch else [message]


def _spans_in(message: Any) -> list[Any]:
    recogniser = Recogniser(_DEFAULTS, Mapping(_DEFAULTS.mapping, None), None, Streams())
    with suppress(RecordError, RecursionError, *WRONG_SHAPE):
        found = recogniser.read(message)
        traces = found.traces if found else []
        return [span.as_logged() for traced in traces for span in traced.spans if not span.turn]
    return []


def _choice(column: Column) -> Choice:
    return Choice(column.path, str(next(iter(column.values.values()))))


def _exchanges(table: Table, pairs: list[Pair], bonus: float) -> Iterator[Candidate]:
    """Propose that each row holds an input and its output."""
    for pair in pairs[:_PAIRS_TRIED]:
        columns = {"input": pair.input, "output": pair.output}
        columns |= detail_columns(table, columns.values())
        choices = {key: _choice(column) for key, column in columns.items() if column}
        used = set(columns.values())
        inputs = dict.fromkeys(one.input for one in pairs if one.input and one.input not in used)
        outputs = dict.fromkeys(one.output for one in pairs if one.output not in used)
        others = [("input", _choice(column)) for column in islice(inputs, 1)]
        others += [("output", _choice(column)) for column in islice(outputs, 2)]
        is_fresh = pair.output.prose > 0.5 and not pair.output.hints & _NOT_FRESH
        is_in_the_input = pair.input is not None and pair.input.path in pair.output.path
        yield Candidate(
            pair.score + bonus, choices, tuple(others), is_fresh and not is_in_the_input
        )


def _turns_by_role(table: Table) -> Iterator[Candidate]:
    """Propose that each row is one turn, with a field that says who speaks."""
    texts = [c for c in table.columns if c.shape is Shape.VALUE and c.prose and not c.is_encoded]
    for words in sorted(texts, key=lambda column: -column.prose * len(column.texts))[:2]:
        for role in table.columns:
            speakers = _speakers(role, words)
            if speakers is None:
                continue
            is_user, is_assistant = (f"{role.path} == '{name}'" for name in speakers)
            # The turns are scored as if each speaker's words were a column.
            rows = [{role.texts.get(row, ""): text} for row, text in words.texts.items()]
            apart = ranked_pairs(Table(rows), in_one_row=False)
            score = 2.5 + (apart[0].score if apart else 0)
            yield _turns(table, score, is_user, is_assistant, words.path, _choice(words).example)


def _speakers(role: Column, words: Column) -> tuple[str, str] | None:
    """Return the user's label and the assistant's, if rows with two labels take turns."""
    labels = [role.texts[row] for row in words.texts if row in role.texts]
    if not (1 < len(set(labels)) <= _MOST_ROLES and all(map(is_word, labels))):
        return None
    follows = Counter((one, other) for one, other in pairwise(labels) if one != other)
    [((first, second), count)] = follows.most_common(1)
    if count < len(labels) / 4:
        return None
    is_reversed = Hint.REPLY in hints_in(first) or Hint.ASKED in hints_in(second)
    return (second, first) if is_reversed else (first, second)


def _turns_by_field(table: Table) -> Iterator[Candidate]:
    """Propose that a request and its reply are separate rows, with different fields."""
    for score, asked, output in ranked_pairs(table, in_one_row=False)[: 2 * _PAIRS_TRIED]:
        if asked and asked.shape is Shape.VALUE and asked.texts.keys().isdisjoint(output.texts):
            # Each fills at most half of the rows, which has counted against it.
            words = f"{asked.path} || {output.path}"
            yield _turns(table, score + 1, asked.path, output.path, words, _choice(output).example)


def _turns(
    table: Table, score: float, is_user: str, is_assistant: str, words: str, example: str
) -> Candidate:
    """Rename a row's fields to those of a turn, which is read without further paths."""
    details = detail_columns(table, [])
    fields = {"role": f"({is_user} && 'user') || ({is_assistant} && 'assistant')", "content": words}
    for key in ("session_id", "user_id", "timestamp", "model"):
        if key in details:
            fields[key] = details[key].path
    if "session_id" not in fields:
        shared = _shared_id(table)
        fields["session_id"] = shared.path if shared else "'all'"
    turn = ", ".join(f"{name}: {path}" for name, path in fields.items())
    return Candidate(score, {"records": Choice(f"{{{turn}}}", example), "where": Choice("role")})


def _shared_id(table: Table) -> Column | None:
    """Find an id that neighbouring rows share, as the turns of one session do."""
    for column in table.columns:
        values = [str(value) for value in column.values.values()]
        is_id = not column.prose and all(any(map(str.isdigit, value)) for value in values)
        if is_id and len(values) == table.size > 1 and not column.share(lambda text: ":" in text):
            repeats = sum(one == other for one, other in pairwise(values))
            if repeats >= (table.size - 1) / 2:
                return column
    return None


def _nested_lists(rows: list[Any]) -> list[tuple[Place, list[Any]]]:
    """Find the lists of objects in the rows, and the objects that are such a list keyed by id."""
    lists: defaultdict[Place, list[Any]] = defaultdict(list)

    def search(value: Any, place: Place) -> None:
        inner = opened(value)
        if inner is not value and "[]" not in place.path:
            search(inner, place.with_path("from_json($)"))
        elif isinstance(value, list) and any(isinstance(entry, dict) for entry in value):
            listed = place.with_path("$[]")
            lists[listed] += value[:_MOST_ROWS]
            for entry in value[:_MOST_ROWS]:
                search_fields(entry, listed)
        elif _is_keyed_list(value):
            search(list(value.values()), place._replace(path=f"values({place.path or '@'})"))
        elif _is_keyed_lists(value):
            flattened = [entry for entries in value.values() for entry in entries]
            search(flattened, place._replace(path=f"values({place.path or '@'})[]"))
        else:
            search_fields(value, place)

    def search_fields(value: Any, place: Place) -> None:
        if isinstance(value, dict) and len(place.names) < _DEEPEST_LIST:
            for name, inner in islice(value.items(), _MOST_ROWS):
                search(inner, Place(field_path(place.path, name), (*place.names, name)))

    for row in rows:
        search(row, Place())
    return sorted(lists.items(), key=lambda found: -len(found[1]))[:_MOST_LISTS]


def _is_keyed_list(value: Any) -> bool:
    if not (isinstance(value, dict) and len(value) > 1):
        return False
    if not all(isinstance(entry, dict) and len(entry) > 1 for entry in value.values()):
        return False
    first, *others = (entry.keys() for entry in value.values())
    return all(len(first & names) > len(first) / 2 for names in others)


def _is_keyed_lists(value: Any) -> bool:
    if not (isinstance(value, dict) and len(value) > 1):
        return False
    return all(isinstance(entries, list) for entries in value.values())
