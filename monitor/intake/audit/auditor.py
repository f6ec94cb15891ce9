"""Audits what the reader makes of each message."""

from typing import Any

from monitor.errors import RecordError
from monitor.intake.audit.doubts import Doubt
from monitor.intake.audit.fields import unread_fields
from monitor.intake.audit.replies import reply_like_field, reply_not_found
from monitor.intake.audit.steps import StepFinder
from monitor.intake.audit.transcripts import TranscriptWatch
from monitor.intake.calls import Call
from monitor.intake.settings import IntakeSettings
from monitor.intake.skips import SkipReason
from monitor.messages import Record


class Auditor:
    def __init__(self, settings: IntakeSettings) -> None:
        mapping = settings.mapping
        self._wants_steps = settings.unit == "call" or mapping.where is not None
        self._names_output = mapping.output is not None
        self._steps = StepFinder()
        self._transcripts = TranscriptWatch()
        self._unexplained = {SkipReason.NO_OUTPUT}
        if settings.unit == "run":  # Or else a chain's output is left out on purpose.
            self._unexplained.add(SkipReason.NOT_A_MODEL_CALL)

    def review(self, call: Call, record: Record) -> list[Doubt]:
        """List the doubts that a record's log raises, or raise if the record is an inner step."""
        logged = call.logged
        if call.is_mapped or not isinstance(logged, dict):
            return []
        doubts = unread_fields(logged, record, call.origins.get("output", ""))
        doubts += self._transcripts.doubts(call, record)
        if self._wants_steps:
            return doubts
        refusal = self._steps.refusal(logged)
        if refusal:
            raise refusal
        doubt = self._steps.doubt(logged, record.output)
        return [*doubts, doubt] if doubt else doubts

    def take_false_skips(self, skips: list[SkipReason], message: Any) -> list[RecordError]:
        """Remove the skips that hide a reply, and return an error for them.

        `message` is None if more than skips came from it.
        """
        false = {SkipReason.REPLY_NOT_FOUND}
        path = None
        if self._unexplained.issuperset(skips) and not self._names_output:
            path = reply_like_field(message)
        if path:
            false |= self._unexplained
        if false.isdisjoint(skips):
            return []
        skips[:] = [skip for skip in skips if skip not in false]
        return [reply_not_found(path)]
