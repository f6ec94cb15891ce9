"""Masks personal data before the judge sees it, and keeps text out of results when asked."""

import re
from collections.abc import Callable
from typing import Any, NewType, TypeVar

from monitor.common.patterns import compile_pattern
from monitor.messages import CheckResult, Feedback, Message, Record, Result, stable_id
from monitor.privacy.personal_data import PersonalData
from monitor.privacy.quoting import Question
from monitor.privacy.settings import PrivacySettings

M = TypeVar("M", bound=Message)
# Whatever builds a prompt takes only these two, so to skip redaction is a type error.
Redacted = NewType("Redacted", Record)
RedactedText = NewType("RedactedText", str)

_IDENTIFIERS = {"id", "session_id", "trace_id", "span_id", "user_id", "retrieved_memory_ids"}
_RANDOM_ID = re.compile(r"(?:redacted-)?[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_NO_TEXT: dict[str, Any] = {
    "input": None,
    "output": "",
    "messages": [],
    "context": [],
    "reference": None,
    "tool_calls": [],
}


class Redactor:
    """Applies the privacy settings to records, and to the messages that quote them."""

    def __init__(self, settings: PrivacySettings) -> None:
        self._own = [(name, compile_pattern(text)) for name, text in settings.patterns.items()]
        self._built_in = PersonalData(settings.redact) if settings.redact else None
        self._redacts = bool(self._built_in or self._own)
        self.include_text = settings.include_text
        self.active = self._redacts or not settings.include_text
        self.keeps_dead_letter_bytes = settings.keeps_dead_letter_bytes

    def redact(self, record: Record) -> Redacted:
        """Mask every text in a record. It walks all the fields, so a new one is covered too."""
        if not self._redacts:
            return Redacted(record)
        fields = {
            name: _each_text(value, self.pseudonym if name in _IDENTIFIERS else self.mask)
            for name, value in record.model_dump(exclude={"unit"}).items()
        }
        fields["tags"] = {self.mask(name): value for name, value in fields["tags"].items()}
        return Redacted(Record.model_validate(fields | {"unit": record.unit}))

    def for_storage(self, result: Result) -> Result:
        """Make a redacted record's Result fit to publish: the judge's words may quote it."""
        if not self.active:
            return result
        changes = {
            "record": result.record if self.include_text else _without_text(result.record),
            "criteria": {name: self.scrub(c, "reasoning") for name, c in result.criteria.items()},
            "checks": self.checks_for_storage(result.checks),
            "opinions": [self.scrub(opinion, "feedback_text") for opinion in result.opinions],
        }
        return self.scrub(result.model_copy(update=changes), "feedback_text")

    def feedback_for_storage(self, feedback: Feedback) -> Feedback:
        """Scrub a user's comment. The ids change as a record's do, so they still name it."""
        ids = feedback.model_dump(include={"id", "record_id", "trace_id", "session_id", "user_id"})
        changes = _each_text(ids, self.pseudonym) | {"app": _each_text(feedback.app, self.mask)}
        return self.scrub(feedback.model_copy(update=changes), "comment")

    def question_of(self, record: Record) -> Question:
        """Return what an embedder may see of a record."""
        if self._redacts and record.input:
            record = record.model_copy(update={"input": self.mask(record.input)})
        return Question.of(record)

    def checks_for_storage(self, checks: dict[str, CheckResult]) -> dict[str, CheckResult]:
        """Scrub each check's detail."""
        return {name: self.scrub(check, "detail") for name, check in checks.items()}

    def scrub(self, message: M, field: str) -> M:
        """Mask a field that may quote a record, or empty it when `include_text` is off."""
        text = getattr(message, field)
        kept = text and (self.mask(text) if self.include_text else "")
        return message.model_copy(update={field: kept})

    def mask(self, text: str) -> RedactedText:
        """Replace each match of a pattern with the pattern's name, such as `[EMAIL]`."""
        return RedactedText(self._mask(text.encode(errors="replace").decode()))

    def _mask(self, text: str) -> str:
        for name, pattern in self._own:
            text = pattern.sub(lambda _, name=name: f"[{name.upper()}]", text)
        return self._built_in.mask(text) if text and self._built_in else text

    def pseudonym(self, identifier: str) -> str:
        """Return an id as it is stored, so that a look-up can find it.

        One that holds personal data is hashed, since a mask would merge all such ids into one.
        """
        if _RANDOM_ID.fullmatch(identifier) or self.mask(identifier) == identifier:
            return identifier
        return f"redacted-{stable_id(identifier)}"


def _without_text(record: Record) -> Record:
    errors = [error.model_copy(update={"message": ""}) for error in record.errors]
    return record.model_copy(update=_NO_TEXT | {"errors": errors})


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _each_text(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
