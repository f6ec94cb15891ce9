"""Names the cause of failure that grew, and a theme whose share of the traffic surged."""

import math
from collections import Counter
from typing import NamedTuple

from monitor.explain.questions import Asked
from monitor.model.signals import FAIL
from monitor.model.slices import Slice

_MIN_CAUSED = 3  # The fewest failures with one cause that are worth a sentence.
_GROWTH_ERRORS = 2.5  # With fewer standard errors, some cause or other grows by chance.
_MIN_EARLIER = 10  # With fewer results before the change, nothing is said to have grown.
# A surge is by this factor, so many standard errors, and so large a share of the traffic.
_SURGE_FACTOR = 2
_SURGE_ERRORS = 4
_SURGE_POINTS = 0.03


class _Surge(NamedTuple):
    growth: float
    theme: Slice
    usual: float
    share: float


def grown_cause(before: list[Asked], during: list[Asked]) -> str | None:
    """Name the cause whose share of all results rose most, with the counts behind that share."""
    then = Counter(row.cause for row in before if row.cause)
    now = Counter(row.cause for row in during if row.cause)
    if not now:
        return None
    has_past = len(before) >= _MIN_EARLIER

    def growth(cause: str) -> float:
        usual = then[cause] / len(before) if has_past else 0
        return now[cause] / len(during) - usual

    cause = max(now, key=growth)
    if now[cause] < _MIN_CAUSED:
        return None
    if not has_past:
        failures = sum(1 for row in during if row.failure)
        return f'The commonest cause is "{cause}": {now[cause]:,} of {failures:,} failures.'
    error = _error_of_growth(then[cause] + now[cause], len(before), len(during))
    if growth(cause) < _GROWTH_ERRORS * error:
        return None
    return (
        f'The cause that grew most is "{cause}": {now[cause]:,} of {len(during):,} results,'
        f" against {then[cause]:,} of {len(before):,} before."
    )


def surged_theme(before: list[Asked], during: list[Asked]) -> str | None:
    """Name the theme whose share of the traffic grew most, if that is far beyond chance."""
    then = _themes(before)
    now = _themes(during)
    surges = []
    for theme in now.keys() & then.keys():  # A theme that is only just learnt has no usual share.
        first = next(place for place, row in enumerate(before) if theme in row.slices)
        earlier = len(before) - first
        usual = then[theme] / earlier
        share = now[theme] / now.total()
        error = _error_of_growth(then[theme] + now[theme], earlier, now.total())
        if share - usual >= max((_SURGE_FACTOR - 1) * usual, _SURGE_ERRORS * error, _SURGE_POINTS):
            surges.append(_Surge(share - usual, theme, usual, share))
    if not surges:
        return None
    surge = max(surges)
    return (
        f"The {surge.theme.title} surged from {FAIL.in_words(surge.usual)}"
        f" to {FAIL.in_words(surge.share)} of the traffic,"
        " so it may be the questions that changed rather than the answers."
    )


def _error_of_growth(count: int, before: int, during: int) -> float:
    """Return the standard error of the change in a share, given its count over both periods."""
    pooled = count / (before + during)
    return math.sqrt(pooled * (1 / before + 1 / during))


def _themes(rows: list[Asked]) -> Counter[Slice]:
    return Counter(where for row in rows for where in row.slices if where.is_theme)
