"""Decides which answer a thumb is about. It is plain logic, with no query.

The most exact id that leads to an answer wins: the record's, then the trace's, then the session's.
Within a session, that is the last answer that the user could have seen.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

ANY_TIME = 1e12
"""The reach of a thumb that any answer in its session might still take."""


class Answer(NamedTuple):
    """What a thumb can name of an answer. The fields are columns of `results`."""

    item_id: str
    app: str
    at: float
    is_live: bool
    record_id: str | None
    span_id: str | None
    trace_id: str | None
    session_id: str | None

    @property
    def own_ids(self) -> set[str]:
        return {id for id in (self.item_id, self.record_id, self.span_id) if id}


class Target(NamedTuple):
    """What a thumb names, and when it was given. The fields are columns of `feedback`."""

    app: str | None
    at: float
    record_id: str | None
    trace_id: str | None
    session_id: str | None

    def best_of(self, answers: Iterable[Answer]) -> Answer | None:
        named = (each for each in answers if self._names_record(each) or self._names_group(each))
        return max(named, key=self._fit, default=None)

    def is_settled_by(self, answer: Answer) -> bool:
        """Say whether only an answer that is nearer in time could take the thumb from this one."""
        return answer.is_live and self.app in (None, answer.app)

    def _names_record(self, answer: Answer) -> bool:
        if not self.record_id or self.record_id not in answer.own_ids:
            return False
        # A record's id may be a mere counter, so the thumb's other ids must not contradict it.
        same_trace = _agree(self.trace_id, answer.trace_id)
        return same_trace and _agree(self.session_id, answer.session_id)

    def _names_group(self, answer: Answer) -> bool:
        if self.trace_id:
            return self.trace_id == answer.trace_id
        return bool(self.session_id) and self.session_id == answer.session_id

    def _fit(self, answer: Answer) -> tuple[bool, bool, bool, float, str]:
        is_exact = self._names_record(answer)
        goes_by_time = not (is_exact or self.trace_id)
        is_unseen = goes_by_time and answer.at > self.at
        nearness = -answer.at if is_unseen else answer.at
        return is_exact, answer.app == self.app, answer.is_live, nearness, answer.item_id


def _agree(one: str | None, other: str | None) -> bool:
    return not one or not other or one == other


class NewAnswers:
    """A batch of answers, in which the few that could suit a thumb are found without a scan."""

    def __init__(self, answers: Iterable[Answer]) -> None:
        self.by_own_id: defaultdict[str, list[Answer]] = defaultdict(list)
        self.by_trace: defaultdict[str, _Timelines] = defaultdict(_Timelines)
        self.by_session: defaultdict[str, _Timelines] = defaultdict(_Timelines)
        for answer in sorted(answers, key=lambda each: (each.at, each.item_id)):
            for id in answer.own_ids:
                self.by_own_id[id].append(answer)
            if answer.trace_id:
                self.by_trace[answer.trace_id].append(answer)
            if answer.session_id:
                self.by_session[answer.session_id].append(answer)

    def candidates_for(self, target: Target) -> Iterator[Answer]:
        yield from self.by_own_id.get(target.record_id or "", ())
        if target.trace_id and target.trace_id in self.by_trace:
            yield from self.by_trace[target.trace_id].around(ANY_TIME)
        elif target.session_id and target.session_id in self.by_session:
            yield from self.by_session[target.session_id].around(target.at)


class _Timelines:
    """The answers of one trace or session, oldest first, apart by app and by origin."""

    def __init__(self) -> None:
        self._lines: defaultdict[tuple[str, bool], list[Answer]] = defaultdict(list)

    def append(self, answer: Answer) -> None:
        self._lines[answer.app, answer.is_live].append(answer)

    def around(self, moment: float) -> Iterator[Answer]:
        """Yield each line's last answer up to this moment, and its first after it."""
        for line in self._lines.values():
            after = bisect_right(line, moment, key=lambda answer: answer.at)
            yield from line[max(0, after - 1) : after + 1]
