"""Reads a file of logs under the audit, for `inspect`, `score` and `init --from`."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from monitor.cli.common import console
from monitor.config.sections import Config
from monitor.errors import RecordError
from monitor.intake.files.rows import Entry, Observer, read_entries
from monitor.intake.proposal.printing import advice_for
from monitor.intake.proposal.review import ReadingReview, ReviewOutcome
from monitor.intake.reader import Intake, Reading


class AuditedFile:
    def __init__(self, file: str, config: Config, observe: Observer | None = None) -> None:
        self._file = file
        self._config = config
        self._observe = observe
        self.review = ReadingReview(config.intake)
        self.verdict = ReviewOutcome(None, [], None)
        """It is known once all the entries are read."""

    async def entries(self) -> AsyncIterator[Entry]:
        async with aclosing(Intake(self._config.intake)) as intake:
            async for entry in read_entries(self._file, intake, self._note_message):
                if entry.record:
                    self.review.note_record(entry.record)
                elif entry.problem:
                    self.review.note_problem(entry.problem.reason)
                yield entry
            self.verdict = await self.review.verdict(intake.unmatched_paths())

    def _note_message(self, message: Any, outcome: Reading | RecordError) -> None:
        self.review.note_message(message, outcome)
        if self._observe:
            self._observe(message, outcome)

    def print_verdict(self) -> None:
        for warning in self.verdict.warnings:
            console().print(f"Warning: {warning}")
        if self.verdict.error:
            console().print(f"error: {self.verdict.error}")
        if self.verdict.proposal:
            present = self._config.intake.mapping
            console().print(advice_for(self.verdict.proposal, present, self._config.privacy))
