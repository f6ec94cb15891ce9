"""Names each reason for which a log has nothing to score, and says what to do about it."""

from enum import StrEnum, auto

from monitor.errors import Skipped


class SkipReason(StrEnum):
    TOMBSTONE = auto()
    DELETED = auto()
    FAILED_CALL = auto()
    CANCELLED = auto()
    EMBEDDING = auto()
    NO_OUTPUT = auto()
    NO_REQUEST = auto()
    STREAM_FRAGMENT = auto()
    NOT_A_MODEL_CALL = auto()
    CONTENT_CAPTURE_OFF = auto()
    CONTENT_ELSEWHERE = auto()
    USER_FEEDBACK = auto()
    OTHER_SCORE = auto()
    TRUNCATED = auto()
    REPLY_NOT_FOUND = auto()
    REPEAT = auto()
    INCOMPLETE_RUN = auto()
    FILTERED_OUT = auto()
    NOT_SAMPLED = auto()
    TOO_OLD = auto()
    RULE = auto()


SKIP_ADVICE: dict[str, str] = {
    SkipReason.TOMBSTONE: "The message is empty, as after a delete on a compacted topic.",
    SkipReason.DELETED: "The change event removes a row or a table.",
    SkipReason.FAILED_CALL: (
        "The model call ended in an error or was blocked, so there is no reply."
    ),
    SkipReason.CANCELLED: "The client stopped the reply before its end, so it is no whole answer.",
    SkipReason.EMBEDDING: "The call made an embedding, a ranking or an image, not text.",
    SkipReason.NO_OUTPUT: (
        "The log holds no reply. If that is common, log after the call has finished."
    ),
    SkipReason.NO_REQUEST: (
        "The reply follows no turn of the user's, as a greeting does. If that is common, give all"
        " of a session's turns the same Kafka key."
    ),
    SkipReason.STREAM_FRAGMENT: (
        "This is one chunk of a stream. Log all of a reply's chunks in one message."
    ),
    SkipReason.NOT_A_MODEL_CALL: (
        "The span or log line is about something other than a model's reply."
    ),
    SkipReason.CONTENT_CAPTURE_OFF: (
        "The call was logged without its text. For OpenTelemetry, set"
        " OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and"
        " OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental in your application. Spring AI"
        " writes text only to its log: set spring.ai.chat.observations.log-prompt and"
        " .log-completion, and send the log by OTLP to an input topic."
    ),
    SkipReason.CONTENT_ELSEWHERE: (
        "The log only points to its text, as Bedrock's does for a large body. To"
        " have it judged, log the text itself."
    ),
    SkipReason.USER_FEEDBACK: (
        "This is a user's thumbs-up or thumbs-down, which the worker stores."
    ),
    SkipReason.OTHER_SCORE: "This score is not a user's thumbs-up or thumbs-down.",
    SkipReason.TRUNCATED: (
        "The logger cut the reply short, so it is not what the user saw. Raise the logger's size"
        " limit, which in OpenTelemetry is OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
    ),
    SkipReason.REPLY_NOT_FOUND: (
        "The log seems to hold a reply, in a shape that monitor can't read. Name its field under"
        " intake.mapping.output."
    ),
    SkipReason.REPEAT: (
        "Another span has the same reply, as when two instrumentations trace one call."
    ),
    SkipReason.INCOMPLETE_RUN: (
        "The run's last spans did not arrive, so its answer is unknown. If runs pause for long,"
        " raise intake.run_idle_seconds."
    ),
    SkipReason.FILTERED_OUT: "The log does not match intake.mapping.where.",
    SkipReason.NOT_SAMPLED: (
        "The record is outside the sample. Raise sampling.rate to judge more."
    ),
    SkipReason.TOO_OLD: "The record is older than sampling.max_record_age_hours.",
    SkipReason.RULE: "A rule under sampling.rules skips the record.",
}


def skipped(reason: SkipReason) -> Skipped:
    return Skipped(reason.value, SKIP_ADVICE[reason])
