import pytest

from monitor.errors import RecordError
from monitor.privacy.redaction import Redactor
from monitor.privacy.settings import PrivacySettings
from tests.intake.helpers import PAIR, completion, read
from tests.support.basics import make_record

TRACE = "5b8efff798038103d269b633813fc60c"
T = {"trace_id": TRACE}


def pairs(attributes):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
    return [{"key": k, "value": {kinds[type(v)]: v}} for k, v in attributes.items()]


def otlp_log(event, attributes):
    log = {"eventName": event, "traceId": TRACE, "attributes": pairs(attributes)}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]}


def otlp_span_event(event, attributes):
    span = {"name": "POST /rate", "traceId": TRACE, "spanId": "eee19b7ec3c1b174"}
    span["events"] = [{"name": event, "attributes": pairs(attributes)}]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def evaluation(name, value, **more):
    attributes = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value}
    return otlp_log("gen_ai.evaluation.result", attributes | more)


def langfuse(name, value, **more):
    body = {"id": "s-1", "traceId": TRACE, "name": name, "value": value} | more
    return {"id": "e-1", "type": "score-create", "timestamp": "2026-03-01T09:30:00Z", "body": body}


def langsmith(key, score, source="api"):
    ids = {"id": "f-1", "run_id": "run-1", "trace_id": TRACE, "session_id": "a-project"}
    return ids | {"key": key, "score": score, "feedback_source": {"type": source}}


END_USER = {"microsoft.gen_ai.human_evaluation.source": "end_user"}
THUMBS = [
    ("down", T | {"feedback": "thumbs_down"}),
    ("up", T | {"rating": "up"}),
    ("down", T | {"rating": "👎🏽"}),
    ("down", T | {"thumbs_up": False}),
    ("down", T | {"thumbsDown": True}),
    ("up", T | {"was_helpful": "yes"}),
    ("down", T | {"vote": -1}),
    ("down", T | {"event": "thumbs_down"}),
    ("up", T | {"event": "chat.message.thumbs_up"}),
    ("up", T | {"type": "feedback", "value": 1}),
    ("down", T | {"type": "user_feedback", "score": 0.0}),
    ("down", T | {"type": "feedback", "rating": -1}),
    ("up", T | {"event": "thumbs", "rating": 1}),
    ("down", T | {"feedback": {"rating": "negative"}}),
    ("down", {"type": "track", "event": "Answer Feedback", "properties": T | {"value": "bad"}}),
    ("up", {"specversion": "1.0", "id": "c", "data": T | {"feedback": "like"}}),
    ("down", {"data": T | {"feedback": "dislike"}}),
    ("down", langfuse("user-feedback", 0)),
    ("up", {"batch": [langfuse("user-thumbs", 1, dataType="BOOLEAN")]}),
    ("down", langfuse("quality", "thumbs-down", dataType="CATEGORICAL")),
    ("up", langfuse("user_feedback", 1)["body"]),
    ("up", langfuse("thumbs_up_down", 1, dataType="NUMERIC", source="API")["body"]),
    ("down", langsmith("user_feedback", 0)),
    ("up", langsmith("user_score", True)),
    ("down", evaluation("user_feedback", 0.0)),
    ("up", evaluation("task_completion", 1.0, **END_USER)),
    ("down", otlp_log("gen_ai.evaluation.user_feedback", {"gen_ai.evaluation.score": -1})),
    ("down", otlp_span_event("user_feedback", {"feedback.rating": "down"})),
]


@pytest.mark.parametrize(("rating", "event"), THUMBS)
async def test_a_thumb_is_read_with_its_trace(rating, event):
    reading = await read(event)
    [feedback] = reading.feedback
    assert (feedback.rating, feedback.trace_id, feedback.session_id) == (rating, TRACE, None)
    assert (reading.records, reading.problems) == ([], [])


async def test_the_details_of_an_event_are_kept():
    event = {"messageId": 7, "conversationId": "s", "userId": "u", "thumbs": "down", "app": "shop"}
    [found] = (await read(event | {"comment": "Wrong.", "ts": 1772357400})).feedback
    assert found.model_dump(mode="json", exclude_defaults=True) == {
        "id": "t:0:7:0",
        "rating": "down",
        "comment": "Wrong.",
        "app": "shop",
        "record_id": "7",
        "session_id": "s",
        "user_id": "u",
        "timestamp": "2026-03-01T09:30:00Z",
    }


@pytest.mark.parametrize(
    "log",
    [
        PAIR | T | {"feedback": "thumbs_down"},
        PAIR | T | {"event": "feedback", "rating": 1},
        PAIR | {"key": "user_feedback", "run_id": "r", "score": 0},
        completion() | T | {"feedback": "thumbs_up"},
        T | {"feedback": "thumbs_up", "record": PAIR},
    ],
)
async def test_a_log_that_holds_an_answer_stays_a_record(log):
    reading = await read(log)
    assert ([record.output for record in reading.records], reading.feedback) == (["A"], [])


@pytest.mark.parametrize(
    "score",
    [
        langfuse("hallucination", 1),
        langfuse("helpfulness", 0),
        langfuse("user-feedback", 4),
        langfuse("user-feedback-stars", 1),
        langfuse("helpful", 0, source="EVAL"),
        langsmith("correctness", 0),
        langsmith("helpful", 0, source="model"),
        evaluation("Relevance", 1.0),
        evaluation(
            "ease", 1.0, internal_properties='{"gen_ai.evaluation.type":"ordinal"}', **END_USER
        ),
    ],
)
async def test_other_scores_are_skipped(score):
    reading = await read(score)
    assert (reading.records, reading.feedback, len(reading.skips)) == ([], [], 1)


@pytest.mark.parametrize(
    "event",
    [
        {"feedback": "thumbs_down"},
        T | {"status": "down"},
        T | {"score": 1},
        T | {"rating": 1},
        T | {"event": "feedback", "rating": 1},
        T | {"event": "feedback", "rating": 4},
        T | {"event": "feedback_form_opened"},
        T | {"feedback_enabled": True, "like_count": 1},
        T | {"thumbs_down": False},
        T | {"prompt": "Q", "bot_said": "A long answer", "feedback": "thumbs_up"},
    ],
)
async def test_what_is_not_surely_a_thumb_is_a_dead_letter(event):
    with pytest.raises(RecordError):
        await read(event)


async def test_redacted_feedback_still_names_its_session_and_can_lose_its_comment():
    event = {"session_id": "ann@example.com", "thumbs": "down", "comment": "Mail ann@example.com"}
    [feedback] = (await read(event | {"user_id": "ann@example.com"})).feedback
    redactor = Redactor(PrivacySettings(redact=True))
    stored = redactor.feedback_for_storage(feedback)
    assert (
        stored.session_id == redactor.redact(make_record(session_id="ann@example.com")).session_id
    )
    assert (stored.comment, "ann@" in stored.model_dump_json()) == ("Mail [EMAIL]", False)
    assert (
        Redactor(PrivacySettings(include_text=False)).feedback_for_storage(feedback).comment == ""
    )
