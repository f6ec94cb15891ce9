"""Fixed records, judged afresh on a schedule: when their scores move, the judge has."""

import asyncio
from datetime import timedelta
from pathlib import Path

from monitor.common.clock import utc_now
from monitor.common.logging import log
from monitor.errors import RecordError, UsageError
from monitor.intake.files.rows import read_entries
from monitor.intake.reader import Intake
from monitor.judging.scorer import Scorer
from monitor.messages import Record
from monitor.pipeline.publisher import ResultPublisher
from monitor.state.rows import Mark
from monitor.state.tables import State


async def read_canaries(file: Path, intake: Intake) -> list[Record]:
    records = []
    async for entry in read_entries(str(file), intake):
        if entry.record is None:
            raise UsageError(f"canaries.file: {file}, line {entry.line}: {entry.problem}")
        records.append(entry.record.model_copy(update={"timestamp": None}))
    return records


def canaries_are_due(state: State, every: timedelta) -> bool:
    """The last round's time is in the state topic, so restarts and replicas add no rounds."""
    last = state.schedule.get("canaries")
    return last is None or utc_now() - last.at >= every


async def judge_canaries(
    records: list[Record], scorer: Scorer, publisher: ResultPublisher, state: State
) -> None:
    async def judge(record: Record) -> None:
        try:
            await publisher.publish(await scorer.score(record, origin="canary"))
        except RecordError as error:
            log.warning("a canary was not scored", reason=error.reason)

    await state.read_through(await state.schedule.put("canaries", Mark(at=utc_now())))
    await asyncio.gather(*map(judge, records))
