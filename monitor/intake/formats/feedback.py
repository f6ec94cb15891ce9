"""Reads users' thumbs-up and thumbs-down events. A log that holds an answer is never one."""

import re
from collections.abc import Iterable
from typing import Any

from monitor.errors import RecordError, Skipped
from monitor.intake.formats import texts
from monitor.intake.formats.details import DETAIL_NAMES
from monitor.intake.formats.parsed import SKIP_ADVICE, Item, ParsedLog, Read, skip
from monitor.intake.formats.spans import Span
from monitor.intake.settings import DateOrder
from monitor.intake.times import looks_like_a_date, parse_timestamp
from monitor.intake.values import (
    Fields,
    as_object,
    by_plain_name,
    dig,
    first,
    label,
    plain_name,
    plain_names,
    text,
)
from monitor.messages import Feedback, Thumb

_LONGEST_COMMENT = 4000
_LONGEST_ID = 1000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_THUMB_WORD = re.compile(
    "thumbs?(up|down)?|(up|down)?voted?|(dis)?liked?|(un)?helpful|reaction|useful"
)
_TWO_WAY_NAME = re.compile("updown|upordown|likedislike")
_NEGATIVE_NAME = re.compile("down|dislike|unhelpful|nothelpful|negative")
_OTHER_SCALE = re.compile("stars?|likert|nps|csat")
# These say what they are wherever they stand. The lesser ones count only under a telling name.
_THUMBS: dict[str, Thumb] = {
    **dict.fromkeys(plain_names("thumbs_up thumb_up upvote like liked 👍"), "up"),
    **dict.fromkeys(plain_names("thumbs_down thumb_down downvote dislike disliked 👎"), "down"),
    **dict.fromkeys(("up", "positive", "helpful"), "up"),
    **dict.fromkeys(("down", "negative", "unhelpful", "nothelpful"), "down"),
}
_YES = ("1", "+1", "true", "yes", "good", "pass")
_NO = ("0", "-1", "false", "no", "bad", "fail")
_EVENT_NAMES = plain_names(
    "event event_name event_type type kind action name key assessment_name feedback_type"
    " $ai_metric_name"
)
_VALUES = plain_names("rating user_rating label value score sentiment $ai_metric_value")
_NESTED = plain_names("properties attributes data payload feedback result metadata meta")
_RECORD_IDS = plain_names(
    "result_id record_id response_id gen_ai.response.id completion_id message_id observation_id"
    " generation_id request_id run_id span_id"
)
_COMMENTS = plain_names(
    "comment comments feedback_text feedback_comment user_comment explanation rationale reason text"
    " gen_ai.evaluation.explanation"
)
_SESSIONS = (*DETAIL_NAMES["session_id"], *plain_names("gen_ai.conversation.id $ai_session_id"))
_USERS = plain_names("user_id user.id enduser.id distinct_id user")
_LANGSMITH_IDS = {"run_id", "runId", "feedback_source"}
_NOT_USERS = re.compile("eval|annotation|model|auto_eval|evaluator|llm(_judge)?|code|builder", re.I)


class FeedbackEvent(Skipped):
    """A user's thumb. There is nothing to judge in it, so whoever can't store it counts a skip."""

    def __init__(self, fields: Fields) -> None:
        super().__init__("user_feedback", SKIP_ADVICE["user_feedback"])
        self._fields = fields

    def completed(self, place: str, order: DateOrder | None) -> Feedback:
        """Make the message. A missing id comes from `place`."""
        at = parse_timestamp(self._fields["timestamp"], order)
        return Feedback(**self._fields | {"id": self._fields["id"] or place, "timestamp": at})


def scores(fields: Fields, _: Read) -> ParsedLog | None:
    """Read a Langfuse score or a LangSmith feedback. An evaluator's is skipped."""
    body = fields.get("body") if "type" in fields else None
    is_event = fields.get("type") == "score-create" or dig(body, "type") == "SCORE"
    if is_event and isinstance(body, dict):
        name = "Langfuse score"
        named = by_plain_name({"timestamp": fields.get("timestamp")} | body)
    elif "value" in fields and "name" in fields and fields.keys() & {"dataType", "data_type"}:
        name = "Langfuse score"
        named = by_plain_name(fields)
    elif (
        "key" in fields and fields.keys() & _LANGSMITH_IDS and fields.keys() & {"score", "comment"}
    ):
        name = "LangSmith feedback"
        named = by_plain_name(fields)
        named.pop("sessionid", None)  # A LangSmith "session" is a project.
    else:
        return None
    if _holds_an_exchange(named) or not named.keys().isdisjoint(texts.OUTPUT_NAMES):
        return None
    title = text(first(named, "name", "key"))
    thumb = _thumb_under(title, named.get("stringvalue"), named.get("score"), named.get("value"))
    return ParsedLog(name, _event(named, thumb) or skip("other_score"))


def flat(fields: Fields, _: Read) -> ParsedLog | None:
    """Read a product's own event. It is tried last, so whatever reads as a record stays one."""
    merged: Fields = {}
    for name, value in fields.items():
        if plain_name(name) in _NESTED:
            merged = as_object(value) | merged
    merged |= {k: v for k, v in fields.items() if not isinstance(v, dict) or k not in _NESTED}
    named = by_plain_name(merged)
    if _holds_an_exchange(named):
        return None
    if not first(named, *_RECORD_IDS, "traceid", "$aitraceid", *_SESSIONS):
        named["recordid"] = named.pop("id", None)  # With no other id, it must mean the answer.
    items = _event(named, _thumb_in(merged, named))
    return ParsedLog("user feedback", items) if items else None


def in_telemetry(spans: Iterable[Span]) -> list[Item]:
    """Find the feedback among OpenTelemetry log records, or among spans and their events."""
    items: list[Item] = []
    for span in spans:
        for name, attributes in ((span.name, span.attributes), *span.events):
            if "gen_ai.evaluation.name" in attributes or "eedback" in name or "humb" in name:
                items += _telemetry_event(span, name, as_object(span.body) | attributes)
    return items


def _telemetry_event(span: Span, name: str, attributes: Fields) -> list[Item]:
    own = {key.removeprefix("gen_ai.evaluation."): value for key, value in attributes.items()}
    own = {re.sub(r"^(user[._])?feedback\.|^score\.", "", key): value for key, value in own.items()}
    around = {"trace_id": span.trace_id, "span_id": span.span_id, "timestamp": span.start}
    own = {"app": span.resource.get("service.name")} | around | own
    named = by_plain_name(own)
    if _holds_an_exchange(named):
        return []
    if attributes.get("microsoft.gen_ai.human_evaluation.source") == "end_user":
        scale = dig(attributes.get("internal_properties"), "gen_ai.evaluation.type")
        name = "thumbs" if scale in (None, "boolean") else "likert"
    try:
        return _event(named, _thumb_in(own, named | {"event": name}))
    except RecordError as problem:
        return [problem]


def _holds_an_exchange(named: Fields) -> bool:
    return bool(first(named, *texts.INPUTS, *texts.OUTPUTS, *texts.CONVERSATIONS))


def _thumb_in(fields: Fields, named: Fields) -> Thumb | None:
    """Find the thumb in a field that is named for it, in a usual field, or in the event's name."""
    title = " ".join(filter(None, (label(named.get(name)) for name in _EVENT_NAMES)))
    if _names_another_scale(title):
        return None
    for name, value in fields.items():
        is_detail = re.search("id$|count|comment|text|enabled|message", plain_name(name))
        if not is_detail and (thumb := _thumb_under(name, value)):
            return thumb
    values = [named[name] for name in _VALUES if named.get(name) is not None]
    says_thumbs = any(map(_THUMB_WORD.fullmatch, _words(title)))
    if _plain(named.get("rating")) == "1" and _names_feedback(title) and not says_thumbs:
        raise RecordError(
            "ambiguous",
            'A rating of 1 could be a thumbs-up or one star. Send "up" and "down", or put'
            ' "thumbs" in the name of the event.',
        )
    if values:
        return _THUMBS.get(_plain(named.get("rating"))) or _thumb_under(title, *values)
    names = [_plain(named.get(name)) for name in _EVENT_NAMES]
    if _names_feedback(title):
        ends = ("thumbsup", "thumbsdown")
        names += [end for name in names for end in ends if name.endswith(end)]
        return next(filter(None, map(_THUMBS.get, names)), None)
    return next((_THUMBS[name] for name in names if name in ("👍", "👎")), None)


def _thumb_under(name: str, *values: Any) -> Thumb | None:
    """Read the first of these values that is a thumb, given what its field or event is called."""
    plain = [_plain(value) for value in values]
    if not _names_feedback(name):
        literal = (value for value in plain if value.startswith(("thumb", "👍", "👎")))
        return next(filter(None, map(_THUMBS.get, literal)), None)
    if said := next(filter(None, map(_THUMBS.get, plain)), None):
        return said
    if _names_another_scale(name) or any(
        value.isdecimal() and int(value[:9]) > 1 for value in plain
    ):
        return None
    value = next((value for value in plain if value in _YES or value in _NO), None)
    joined = "".join(_words(name))
    if _NEGATIVE_NAME.search(joined) and not _TWO_WAY_NAME.search(joined):
        return "down" if value in _YES or value == "-1" else None  # "Not disliked" is no praise.
    return None if value is None else "up" if value in _YES else "down"


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[:200])]


def _names_feedback(name: str) -> bool:
    words = _words(name)
    by_user = "user" in words and "score" in words
    return by_user or any(w.endswith("feedback") or _THUMB_WORD.fullmatch(w) for w in words)


def _names_another_scale(name: str) -> bool:
    return any(map(_OTHER_SCALE.fullmatch, _words(name)))


def _plain(value: Any) -> str:
    """Normalise a value, so that 1.0 matches "1", and an emoji matches whatever its skin tone."""
    if not isinstance(value, str | int | float):
        return ""
    written = str(value).strip().lower().removesuffix(".0")
    if written.startswith(("👍", "👎")):
        return written[0]
    return written if written == "-1" else plain_name(written[:40])


def _event(named: Fields, thumb: Thumb | None) -> list[Item]:
    """Make the event, if it has a thumb, comes from a user, and names what it is about."""

    def one_of(*names: str) -> str | None:
        return next(filter(None, (label(named.get(name)) for name in names)), None)

    sources = (
        *(named.get(name) for name in ("source", "annotatorkind")),
        named.get("microsoft.genai.humanevaluation.source"),
        dig(named.get("feedbacksource"), "type"),
        dig(named.get("source"), "source_type"),
    )
    if thumb is None or any(_NOT_USERS.fullmatch(text(source)) for source in sources):
        return []
    about = {
        "record_id": one_of(*_RECORD_IDS),
        "trace_id": one_of("traceid", "$aitraceid"),
        "session_id": one_of(*_SESSIONS),
    }
    if not any(about.values()):
        return []
    times = (named.get(name) for name in (*DETAIL_NAMES["timestamp"], *DETAIL_NAMES["time"]))
    comment = one_of(*_COMMENTS) or ""
    if not comment and " " in (said := one_of("feedback") or "") and _plain(said) not in _THUMBS:
        comment = said
    details = {
        "id": one_of("feedbackid", "id", "eventid"),
        "rating": thumb,
        "app": one_of(*DETAIL_NAMES["app"]),
        "user_id": one_of(*_USERS),
        "comment": comment,
        "timestamp": named.get("modifiedat") or next(filter(looks_like_a_date, times), None),
    }
    lengths = {"comment": _LONGEST_COMMENT}
    fields = {
        name: value[: lengths.get(name, _LONGEST_ID)] if isinstance(value, str) else value
        for name, value in (about | details).items()
    }
    return [FeedbackEvent(fields)]
