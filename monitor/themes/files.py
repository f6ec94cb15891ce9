"""Learns themes from a file of Results and puts them in, for `backtest` and `report`."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from monitor.errors import require_extra
from monitor.messages import Result
from monitor.privacy.redaction import Redactor
from monitor.themes.settings import ThemeSettings

_READ_AHEAD = 5000


def with_themes(
    results: Iterable[Result], settings: ThemeSettings, redactor: Redactor
) -> Iterator[Result]:
    """Yield the results in order, each with its theme. Call it outside any event loop.

    Unless themes are enabled it changes nothing, and needs no extra. Nor does it change a file
    whose first results have themes from a worker. Raises Unreachable if the embedder is down.
    """
    if not settings.enabled:
        return iter(results)
    rest = iter(results)
    first = list(islice(rest, _READ_AHEAD))
    if not first or any(each.theme for each in first):
        return chain(first, rest)
    require_extra("themes", "numpy")
    from monitor.themes.batches import assign_themes

    return assign_themes(first, rest, settings, redactor)
