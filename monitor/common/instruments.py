"""Counters and histograms for prometheus_client's registry that are cheap to update.

The library's own check their arguments and take a lock at every step, which came to 6% of a
record's CPU. Ours are updated only from the event loop, and need neither.
"""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Generic, TypeVar

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

Series = TypeVar("Series")


class Count:
    def __init__(self) -> None:
        self.total = 0.0

    def inc(self, amount: float = 1) -> None:
        self.total += amount


class Buckets:
    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self._bounds, value)] += 1
        self.sum += value


class Instrument(Collector, Generic[Series]):
    """Holds one series for each mix of label values. With no labels, that one exists at once."""

    def __init__(self, name: str, meaning: str, label_names: Sequence[str]) -> None:
        self._name = name
        self._meaning = meaning
        self._label_names = label_names
        self._series: dict[tuple[str, ...], Series] = {}
        if not label_names:
            self.labels()

    def labels(self, *values: str) -> Series:
        if (series := self._series.get(values)) is None:
            if len(values) != len(self._label_names):
                raise ValueError(f"{self._name} has the labels {self._label_names}")
            series = self._series[values] = self._new_series()
        return series

    def remove_by_labels(self, wanted: Mapping[str, str]) -> None:
        places = [(self._label_names.index(name), value) for name, value in wanted.items()]
        for values in list(self._series):
            if all(values[place] == value for place, value in places):
                del self._series[values]

    @abstractmethod
    def _new_series(self) -> Series: ...


class Counter(Instrument[Count]):
    def inc(self, amount: float = 1) -> None:
        self.labels().inc(amount)

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily(self._name, self._meaning, labels=self._label_names)
        for values, count in list(self._series.items()):
            family.add_metric(values, count.total)
        yield family

    def _new_series(self) -> Count:
        return Count()


class Histogram(Instrument[Buckets]):
    def __init__(
        self, name: str, meaning: str, label_names: Sequence[str], bounds: Sequence[float]
    ) -> None:
        self._bounds = bounds
        super().__init__(name, meaning, label_names)

    def observe(self, value: float) -> None:
        self.labels().observe(value)

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._meaning, labels=self._label_names)
        names = [*map(floatToGoString, self._bounds), "+Inf"]
        for values, buckets in list(self._series.items()):
            running = list(zip(names, accumulate(buckets.counts), strict=True))
            family.add_metric(values, running, buckets.sum)
        yield family

    def _new_series(self) -> Buckets:
        return Buckets(self._bounds)
