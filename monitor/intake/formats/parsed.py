"""Defines what a format returns: partial records, skips and errors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from monitor.common.text import one_line
from monitor.errors import RecordError, Skipped
from monitor.intake.formats.spans import Span

PartialRecord = dict[str, Any]
"""The fields of a Record that are known so far, with the timestamp as it was logged.

`logged` holds the object that it came from, which the config's mapping is applied to.
`tool_turns` holds calls and results that follow the prompt, as those of a provider's own tools do.
"""
Item = PartialRecord | RecordError

# Formats assume that a message with their mark has their shape. These show that it has not.
WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError)
TOO_LARGE_TO_LOG = "<truncated due to size exceeding limit>"
"""What Langfuse logs in place of a large text. A mark within a text could be the model's own."""

SKIP_ADVICE = {
    "tombstone": "The message is empty, as after a delete on a compacted topic.",
    "deleted": "The change event removes a row or a table.",
    "failed_call": "The model call ended in an error or was blocked, so there is no reply.",
    "embedding": "The call made an embedding or an image, not text.",
    "no_output": "The log holds no reply. If that is common, log after the call has finished.",
    "stream_fragment": "This is one chunk of a stream. Log all of a reply's chunks in one message.",
    "not_a_model_call": "The span or log line is about something other than a model's reply.",
    "content_capture_off": (
        "The call was logged without its text. For OpenTelemetry, set"
        " OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and"
        " OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental in your application."
    ),
    "content_elsewhere": "The log only points to its text, as Bedrock's does for a large body. To"
    " have it judged, log the text itself.",
    "user_feedback": "This is a user's thumbs-up or thumbs-down, which the worker stores.",
    "other_score": "This score is not a user's thumbs-up or thumbs-down.",
    "truncated": (
        "The logger cut the reply short, so it is not what the user saw. Raise the logger's size"
        " limit, which in OpenTelemetry is OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
    ),
    "reply_not_found": (
        "The log seems to hold a reply, in a shape that monitor can't read yet. Nothing is wrong"
        " with your logging. Please report the shape, with a sample."
    ),
    "repeat": "Another span has the same reply, as when two instrumentations trace one call.",
    "incomplete_run": (
        "The run's last spans did not arrive, so its answer is unknown. If runs pause for long,"
        " raise intake.run_idle_seconds."
    ),
    "not_sampled": "The record is outside the sample. Raise sampling.rate to judge more.",
    "too_old": "The record is older than sampling.max_record_age_hours.",
    "rule": "A rule under sampling.rules skips the record.",
}


@dataclass(frozen=True)
class ParsedLog:
    format: str
    items: list[Item]
    traces: "list[Traced]" = field(default_factory=list)
    """Under `unit: run`, the spans that are left to be joined."""

    def inside(self, envelope: str, **known: Any) -> "ParsedLog":
        """Return the log as read from an envelope, with the fields that the envelope knows."""
        return ParsedLog(f"{self.format} in {envelope}", filled(self.items, **known), self.traces)


@dataclass
class Traced:
    """Holds the spans that a tracing format found in a message."""

    format: str
    spans: list[Span]
    is_whole: bool = False
    """They are all the spans of their trace, so there is nothing to wait for."""
    others: list[Item] = field(default_factory=list)
    """What the message holds beside its spans."""


Read = Callable[[Any], ParsedLog | None]
"""Reads a value in any format, for envelopes. None when it is not understood.

Give it JSON that is in a string or in bytes as it is, so that the limits on a message apply.
"""


def skipped(reason: str) -> Skipped:
    return Skipped(reason, SKIP_ADVICE[reason])


def skip(reason: str) -> list[Item]:
    return [skipped(reason)]


def filled(items: list[Item], *, overrule: bool = False, **known: Any) -> list[Item]:
    """Add what the surrounding log knows to each partial record. A shared id is numbered."""
    known = {name: value for name, value in known.items() if value not in (None, "", [], {})}
    partials = [item for item in items if isinstance(item, dict)]
    for index, partial in enumerate(partials):
        for name, value in known.items():
            if name == "tags":
                own = partial.get(name, {})
                partial[name] = own | value if overrule else value | own
            elif overrule or partial.get(name) in (None, []):
                partial[name] = f"{value}:{index}" if name == "id" and index else value
    return items


def fields_of(value: Any) -> str:
    if not isinstance(value, dict):
        return f"It is a {'list' if isinstance(value, list) else 'bare value'} with no fields."
    names = [one_line(name, 40) for name in list(value)[:30]]
    return f"Its fields: {', '.join(names) or 'none'}{', …' if len(value) > 30 else ''}."


def unrecognised(value: Any) -> RecordError:
    return RecordError(
        "unrecognised",
        f"No input and output were found. {fields_of(value)} Name them `input` and `output`,"
        " or say where they are under intake.mapping.",
    )


def ambiguous(what: str, candidates: Iterable[str]) -> RecordError:
    names = " or ".join(one_line(name, 40) for name in list(candidates)[:5])
    return RecordError(
        "ambiguous", f"The {what} could be {names}, which differ. Choose one under intake.mapping."
    )
