"""Sorts logs into the requests that they are steps of, and names each step by its label.

A request's first step holds what the user asked and its last holds the answer, however alike the
fields of the steps between them look.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Any, NamedTuple

from monitor.intake.audit.leaves import field_path
from monitor.intake.audit.steps import layout_of, names_a_step
from monitor.intake.spans import Span
from monitor.intake.values import Fields

_MOST_FIELDS = 100
_MOST_WORDS = 8
_MOST_LABELS = 60
_LEAST_STEPS = 1.5  # For each request, on average.
# Either is safe to quote in a path.
_WORD = re.compile(r"(?:[^\W\d]|[.:-]){1,40}")
_LABEL = re.compile(r"[\w .:/-]{1,60}")


class Order(NamedTuple):
    """Says how far a step is from each end of its request, from 0 to 1."""

    after_start: float = 0
    before_end: float = 0


class Step(NamedTuple):
    logged: Fields
    order: Order


Request = list[Step]


def in_order(rows: list[Fields]) -> Request:
    """Make a request of rows that were logged as they happened. A root is around the others."""
    last = max(1, len(rows) - 1)
    parents = [_parent_of(row) for row in rows]
    has_a_root = sum(not parent for parent in parents) == 1
    steps = []
    for index, row in enumerate(rows):
        if has_a_root and not parents[index]:
            steps.append(Step(row, Order()))
        else:
            steps.append(Step(row, Order(index / last, 1 - index / last)))
    return steps


def by_trace(spans: Iterable[Span]) -> list[Request]:
    traces: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        traces[span.trace_id].append(span)
    return [_timed(trace) for trace in traces.values()]


def by_request_id(rows: list[Fields]) -> list[Request]:
    """Group the rows by their request's id, if they have one and share it."""
    groups: defaultdict[str, list[Fields]] = defaultdict(list)
    for row in rows:
        name = layout_of(row).request
        if name and row[name]:
            groups[str(row[name])].append(row)
    if sum(map(len, groups.values())) < _LEAST_STEPS * len(groups):
        return []
    return [in_order(group) for group in groups.values()]


def by_cycle(rows: list[Fields], label: str | None) -> list[Request]:
    """Begin a request wherever the first of the usual kinds of row comes again."""
    kinds = [label_in(row, label) if label else tuple(row) for row in rows]
    counts = Counter(kinds)
    if len(counts) < 2:
        return []
    usual = median(counts.values())
    opening = next(kind for kind in kinds if counts[kind] >= usual / 2)
    groups: list[list[Fields]] = []
    for row, kind in zip(rows, kinds, strict=True):
        if kind == opening or not groups:
            groups.append([])
        groups[-1].append(row)
    return [in_order(group) for group in groups]


def labelling_fields(rows: list[Fields]) -> list[str]:
    """List the fields, such as `event` or `role`, that say what each row is. The best is first."""
    names = Counter(name for row in rows for name in list(row)[:_MOST_FIELDS])
    found = []
    for name, count in names.items():
        if count <= len(rows) / 2:
            continue
        labels = [label_in(row, name) for row in rows if name in row]
        kinds = set(labels) - {None}
        if len(kinds) < 2 or labels.count(None) > len(labels) / 2:
            continue
        if len(kinds) <= (_MOST_LABELS if names_a_step(name) else _MOST_WORDS):
            found.append(name)
    return sorted(found, key=lambda name: not names_a_step(name))


def label_in(row: Fields, name: str) -> str | None:
    value: Any = row.get(name)
    pattern = _LABEL if names_a_step(name) else _WORD
    return value if isinstance(value, str) and pattern.fullmatch(value) else None


def label_test(name: str, label: str) -> str:
    return f"{field_path('', name)} == '{label}'"


def _parent_of(row: Fields) -> Any:
    name = layout_of(row).parent
    return row[name] if name else None


def _timed(spans: list[Span]) -> Request:
    last = max(1, len(spans) - 1)
    spans = sorted(spans, key=lambda span: (bool(span.parent_id), span.start))
    by_end = sorted(spans, key=lambda span: (not span.parent_id, span.end))
    before_end = {id(span): (len(spans) - 1 - index) / last for index, span in enumerate(by_end)}
    return [
        Step(span.as_logged(), Order(index / last, before_end[id(span)]))
        for index, span in enumerate(spans)
    ]
