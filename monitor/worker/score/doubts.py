"""Counts and logs the audit's doubts about how live input is read."""

from collections.abc import Iterable

from cachetools import TTLCache

from monitor.common import metrics
from monitor.common.clock import HOUR_SECONDS
from monitor.common.logging import log
from monitor.intake.audit.doubts import Doubt, DoubtKind, unmatched
from monitor.intake.audit.texts import doubts_about
from monitor.intake.reader import Intake, Reading
from monitor.intake.settings import MappingSettings
from monitor.messages import Record

_MESSAGES_A_LOOK = 100  # A path may well match nothing in a few messages.


class DoubtCounter:
    def __init__(self, intake: Intake, mapping: MappingSettings) -> None:
        self._intake = intake
        self._mapping = mapping
        self._messages = 0
        self._logged: TTLCache[DoubtKind, bool] = TTLCache(len(DoubtKind), HOUR_SECONDS)

    def note_reading(self, reading: Reading) -> None:
        self._count(reading.doubts)
        self._messages += 1
        if self._messages % _MESSAGES_A_LOOK == 0:
            self._count(unmatched(self._intake.unmatched_paths()))

    def note_record(self, record: Record) -> None:
        self._count(doubts_about(record, self._mapping))

    def _count(self, doubts: Iterable[Doubt]) -> None:
        for doubt in doubts:
            metrics.reading_doubts.labels(doubt.kind.value).inc()
            if doubt.kind not in self._logged:
                self._logged[doubt.kind] = True
                log.warning("a log may be misread; run `monitor check`", doubt=doubt.kind.value)
