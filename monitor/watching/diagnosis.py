"""Says what broke: an incident's keywords, the cause that grew, a theme that surged, examples.

It works from each app's latest questions. Those are held in memory only, so no checkpoint holds a
question, and after a restart it has only the results since.
"""

import math
import sys
from collections import Counter, deque
from collections.abc import Callable
from heapq import nlargest
from typing import NamedTuple

from monitor.common.lru import LruCache
from monitor.common.text import one_line
from monitor.common.words import terms_of
from monitor.messages import Alert, Result
from monitor.privacy.quoting import Question
from monitor.watching import signals
from monitor.watching.attribution import EXAMPLES, Change
from monitor.watching.keywords import Keywords, find_keywords
from monitor.watching.signals import FAIL, STYLE, Excerpt, Observation
from monitor.watching.slices import WHOLE

_ROWS_IN_ALL = 10_000
_MAX_ROWS = 3000
_MIN_ROWS = 150
_MAX_APPS = 64
# A change may be dated too late, to a streak of failures, or too early, which dilutes its words.
_MIN_COMPARED = 50
_LATEST = 80
_MIN_CAUSED = 3
_MIN_EARLIER = 10
_PRIOR_USES = 8
_TELLING_WORDS = 3
_SURGE_FACTOR = 2
_SURGE_ERRORS = 4
_SURGE_POINTS = 0.03


class _Row(NamedTuple):
    at: float
    question: Question
    slices: list[str]
    failure: Excerpt | None
    cause: str | None


class RecentQuestions:
    """Holds the latest results of one app."""

    def __init__(self, *, reads_text: bool) -> None:
        self.rows: deque[_Row] = deque()
        self.limit = _MAX_ROWS
        self._reads_text = reads_text

    def add(self, result: Result, seen: Observation) -> None:
        question = Question.of(result.record) if self._reads_text else Question("", 0)
        failure = signals.excerpt_of(result) if seen.values[FAIL] else None
        cause = sys.intern(one_line(result.cause, 64)) if failure and result.cause else None
        self.rows.append(_Row(seen.at, question, seen.slices, failure, cause))
        if len(self.rows) > self.limit:
            self.rows.popleft()

    def describe(self, alert: Alert, change: Change, suspects: list[str]) -> Alert:
        """Add what the latest questions say about a quality alert."""
        if change.signal in STYLE:
            return alert
        # One theme has too few questions to compare with each other.
        where = WHOLE if signals.is_theme(change.where) else change.where
        rows = [row for row in self.rows if where == WHOLE or where in row.slices]
        before = [row for row in rows if row.at < change.since]
        during = [row for row in rows if row.at >= change.since]
        has_theme = any(map(signals.is_theme, suspects))
        earlier = [row.question for row in before if row.failure and alert.kind == "drift"]
        keywords = _keywords(rows[-max(len(during), _MIN_COMPARED) :], earlier)
        if not (keywords or has_theme) and len(during) > 1.5 * _LATEST:
            keywords = _keywords(rows[-_LATEST:], earlier)
        sentences = [
            _surge(before, during),
            keywords and keywords.sentence,
            _cause(before, during, change.where),
        ]
        words = keywords.words if keywords else []
        update: dict[str, object] = {
            "summary": " ".join(filter(None, [alert.summary, *sentences])),
            "keywords": words,
        }
        if words or has_theme:
            typical = _typical(during, suspects)
            update["examples"] = [each.as_example() for each in typical] or alert.examples
        return alert.model_copy(update=update)


class QuestionsByApp:
    """Shares a fixed amount of memory among the apps that had results last."""

    def __init__(self, *, reads_text: bool) -> None:
        self._reads_text = reads_text
        self._apps: LruCache[str, RecentQuestions] = LruCache(_MAX_APPS)

    def of(self, app: str) -> RecentQuestions:
        if not (found := self._apps.get(app)):
            self._apps.put(app, found := RecentQuestions(reads_text=self._reads_text))
            limit = max(_MIN_ROWS, min(_MAX_ROWS, _ROWS_IN_ALL // len(self._apps.entries)))
            for each in self._apps.entries.values():
                each.limit = limit
                while len(each.rows) > limit:
                    each.rows.popleft()
        return found

    def remove(self, is_forgotten: Callable[[str], bool]) -> None:
        """Drop the failures with these result ids. Only a failure's words can reach an alert."""
        for each in self._apps.entries.values():
            each.rows = deque(
                row
                for row in each.rows
                if not (row.failure and is_forgotten(row.failure.result_id))
            )


def _keywords(rows: list[_Row], failed_earlier: list[Question]) -> Keywords | None:
    asked = [(row.question, bool(row.failure)) for row in rows if row.question.text]
    return find_keywords(asked, failed_earlier)


def _cause(before: list[_Row], during: list[_Row], where: str) -> str | None:
    """Name the cause whose share of all results rose most."""
    before, during = (
        [row for row in rows if where == WHOLE or where in row.slices] for rows in (before, during)
    )
    then, now = (Counter(row.cause for row in rows if row.cause) for rows in (before, during))
    if not now:
        return None
    known = len(before) >= _MIN_EARLIER
    cause = max(now, key=lambda c: now[c] / len(during) - (then[c] / len(before) if known else 0))
    if now[cause] < _MIN_CAUSED:
        return None
    failed_then, failed_now = (sum(bool(r.failure) for r in rows) for rows in (before, during))
    counts = f'"{cause}": {now[cause]:,} of {failed_now:,} failures'
    if not known:
        return f"The commonest cause is {counts}."
    if now[cause] * len(before) <= then[cause] * len(during):
        return None
    return (
        f"The cause that grew most is {counts}, against {then[cause]:,} of {failed_then:,} before."
    )


def _surge(before: list[_Row], during: list[_Row]) -> str | None:
    """Name the theme whose share of the traffic grew most, if that is far beyond chance."""
    then, now = (
        Counter(key for row in rows for key in row.slices if signals.is_theme(key))
        for rows in (before, during)
    )
    surges = []
    for key in now.keys() & then.keys():  # A theme that is only just learnt has no usual share.
        first = next(at for at, row in enumerate(before) if key in row.slices)
        usual = then[key] / (len(before) - first)
        share = now[key] / now.total()
        pooled = (then[key] + now[key]) / (len(before) - first + now.total())
        error = math.sqrt(pooled * (1 / (len(before) - first) + 1 / now.total()))
        if share - usual >= max((_SURGE_FACTOR - 1) * usual, _SURGE_ERRORS * error, _SURGE_POINTS):
            surges.append((share - usual, key, usual, share))
    if not surges:
        return None
    _, key, usual, share = max(surges)
    old, new = (signals.in_words(FAIL, value) for value in (usual, share))
    return (
        f"The {signals.slice_title(key)} surged from {old} to {new} of the traffic,"
        " so it may be the questions that changed rather than the answers."
    )


def _typical(rows: list[_Row], suspects: list[str]) -> list[Excerpt]:
    """Choose the failures in the suspects whose words fail most often elsewhere, newest first."""
    worded = [(row, terms_of(row.question.text)) for row in reversed(rows)]
    failures = [(row, terms) for row, terms in worded if row.failure]
    uses = Counter(term for _, terms in worded for term in terms)
    fails = Counter(term for _, terms in failures for term in terms)
    rate = len(failures) / max(1, len(rows))

    def fit(entry: tuple[_Row, set[str]]) -> tuple[int, float]:
        row, terms = entry
        # How far each word's other questions fail above the rate, shrunk if they are few.
        excess = ((fails[t] - 1 - rate * (uses[t] - 1)) / (uses[t] + _PRIOR_USES) for t in terms)
        return sum(key in row.slices for key in suspects), sum(nlargest(_TELLING_WORDS, excess))

    return [row.failure for row, _ in nlargest(EXAMPLES, failures, key=fit) if row.failure]
