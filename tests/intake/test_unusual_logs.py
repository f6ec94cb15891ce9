"""A log that nobody has seen before is read by the words in its names, or else is refused."""

import json

import pytest

from monitor.errors import RecordError
from tests.intake.helpers import PAIR, one, read, records_in
from tests.intake.spans import said, user

PASSAGE = "The pool is open on Sunday from nine until four."
CHAT = [user("Q1"), said("A1"), user("Q2"), said("A2")]
EXCHANGES = [{"user": "Q1", "bot": "A1"}, {"user": "Q2", "bot": "A2"}]


@pytest.mark.parametrize(
    "message",
    [
        {"user_msg": "Q", "bot_answer": "A"},
        {"Question": "Q", "Generated Response": "A", "Expected Response": "B"},
        {"userText": "Q", "assistantText": "A", "response_time": "2"},
        {"inputs.question": "Q", "outputs.answer": "A"},
        {"messages": [{"Role": "user", "Content": "Q"}, {"Role": "assistant", "Content": "A"}]},
        {"pregunta": "Q", "respuesta": "A"},
        {"human": "Q", "ai": "A", "timestamp": "2026-03-01T09:00:00+00:00Z"},
        {"user": "Q", "bot_response": "A", "timestamp": "2026-03-01_09-00-00"},
        {"user_input": "Q", "assistant": "A"},
        {"instruction": "Q", "input": "", "output": "A"},
        {"messages": [{"sender": "user", "msg": "Q"}, {"sender": "agent", "msg": "A"}]},
        {"messages": [{"isUser": True, "text": "Q"}, {"isUser": False, "text": "A"}]},
        {"user": {"text": "Q"}, "assistant": {"text": "A", "mood": "calm"}},
        {"user": "u-1", "text": "Q", "reply": "A"},
        {"query": "Q", "answer_preview": "A"},
        {"query": "Q", "agent_response": "A", "response_preview": "B", "result": "PASS"},
        {"question": "Q", "answer": "gold", "model_answer": "A"},
        {"question": "Q", "answer": "gold", "prediction": "A"},
        {"question": "Q", "prompt": "Answer this: Q", "response": "A"},
        {"user_message": "Q", "query": "SELECT 1", "response": "A"},
        {"task": "support", "prompt": "Q", "response": "A"},
        {"level": "info", "interaction": {"user_query": "Q", "final_answer": "A"}},
        {"query": "Q", "rag": {"answer": "A"}, "evaluation": {"answer": "B"}},
        {"incoming": {"question": "Q"}, "outgoing": {"reply": "A"}},
    ],
)
async def test_the_usual_words_name_the_texts_in_any_combination(message):
    record = await one(message)
    assert (record.input, record.output) == ("Q", "A")
    assert record.user_id != "Q"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ({"question": "Q", "gpt_answer": "A", "claude_answer": "B"}, "ambiguous"),
        ({"question": "Q", "answer": "A", "agent_output": "B"}, "ambiguous"),
        ({"question": "Q", "query": "other", "answer": "A"}, "ambiguous"),
        ({"draft": PAIR, "polish": PAIR | {"response": "B"}}, "ambiguous"),
        ({"query": "Q", "old": {"answer": "A"}, "new": {"answer": "B"}}, "ambiguous"),
        ({"question": "Q", "expected_answer": "A"}, "unrecognised"),
        ({"question": "Q", "judge_response": "A"}, "unrecognised"),
        ({"question": "Q", "said": "A", "calls": [PAIR]}, "unrecognised"),
        ({"q": "Q", "a": PASSAGE, "earlier": CHAT}, "unrecognised"),
        ({"user": "u-1", "response": "A"}, "unrecognised"),
        ({"query": "Q", "assistant": "helpdesk", "said": PASSAGE}, "unrecognised"),
        ({"messages": [{"role": "user", "x": "Q"}, {"role": "bot", "x": "A"}]}, "unrecognised"),
        ({"name": "run", "steps": [PAIR, PAIR]}, "unrecognised"),
    ],
)
async def test_a_log_that_could_be_read_in_two_ways_is_refused(message, reason):
    with pytest.raises(RecordError) as refusal:
        await read(message)
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    "message",
    [
        {"session_id": "s-1", "exchanges": EXCHANGES},
        {"session_id": "s-1", "export": {"chat_log": CHAT}},
        {"session_id": "s-1", "results": EXCHANGES, "failures": EXCHANGES[:1]},
        {"s-1": EXCHANGES, "s-2": []},
        {"question": ["Q1", "Q2"], "answer": ["A1", "A2"], "session_id": ["s-1", "s-1"]},
        {"sessions": {"s-1": CHAT}},
        {"s-1": {"title": "Hours", "history": CHAT}},
    ],
)
async def test_a_list_under_any_name_gives_each_answer_with_its_session(message):
    records = (await read(message)).records
    found = [(record.input, record.output, record.session_id) for record in records]
    assert found == [("Q1", "A1", "s-1"), ("Q2", "A2", "s-1")]
    assert len({record.id for record in records}) == 2


async def test_a_deep_nest_of_envelopes_is_searched_once():
    message = {"odd": "B"}
    for _ in range(50):
        message = {"data": message}
    with pytest.raises(RecordError, match="No input and output"):
        await read(message)


async def test_an_unreadable_entry_beside_readable_ones_is_reported():
    reading = await read({"r1": PAIR, "r2": {"odd": "B"}})
    assert [record.id for record in reading.records] == ["r1"]
    assert [problem.reason for problem in reading.problems] == ["unrecognised"]


@pytest.mark.parametrize("name", ["output", "generation", "bot_response"])
async def test_a_wrapper_gives_its_reply_with_its_model_and_tokens(name):
    wrapper = {"answer": "A", "model": "m", "usage": {"output_tokens": 9}}
    record = await one({"input": "Q", name: wrapper})
    assert (record.output, record.model, record.output_tokens) == ("A", "m", 9)
    assert record.logged_output is None
    record = await one({"input": "Q", name: wrapper | {"reasoning": "Hidden"}})
    assert (record.output, "Hidden" in record.logged_output) == ("A", True)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("output", {"answer": "A", "confidence": 0.9, "sources": ["faq.md"]}),
        ("output", {"steps": ["Add"], "final_answer": "4"}),
        ("output", {"make": "Fiat", "model": "Panda"}),
        ("response", {"intent": "refund", "urgent": True}),
    ],
)
async def test_an_answer_that_is_an_object_stays_whole(name, answer):
    record = await one({"input": "Q", name: answer})
    assert (json.loads(record.output), record.model, record.steps) == (answer, None, None)


@pytest.mark.parametrize(
    ("fields", "context"),
    [
        ({"search": {"chunks": [{"id": 1}]}, "rerank": {"docs": [{"text": "P"}]}}, ["P"]),
        ({"retrieval": {"chunks": [{"id": 1, "text": "P"}]}}, ["P"]),
        ({"context_used": PASSAGE}, [PASSAGE]),
        ({"sources": ["faq.md", {"title": "Hours"}]}, []),
        ({"context": {"trace_id": "t", "span_id": "s"}}, []),
    ],
)
async def test_passages_are_found_under_any_usual_word_but_pointers_are_not(fields, context):
    assert (await one(PAIR | fields)).context == context


async def test_each_field_says_where_it_came_from():
    logged = {"User Msg": "Q", "generation": {"text": "A", "model": "m"}, "Truth": "B"}
    logged["Metrics"] = {"latency_ms": 5}
    reading = await read({"turn": logged | {"request_time": "2026-03-01T09:00:00Z"}})
    (record,) = reading.records
    assert (record.reference, record.timestamp.month) == ("B", 3)
    assert reading.origins.items() >= {
        ("input", "turn.User Msg"),
        ("output", "turn.generation.text"),
        ("reference", "turn.Truth"),
        ("latency_seconds", "turn.Metrics.latency_ms"),
        ("timestamp", "turn.request_time"),
    }


async def test_a_table_that_pandas_saved_has_its_lists_and_its_gaps(tmp_path):
    (tmp_path / "x.csv").write_text(
        "question,answer,contexts,reference,session_id\n"
        "Q,nan,\"['One'\n 'Two']\",nan,NULL\n"
        "Q,A,\"[{'text': 'One'}]\",None,s\n"
        "Q,A,NaN,NULL,s\n"
    )
    records = await records_in(tmp_path / "x.csv")
    assert [(r.output, r.context, r.reference, r.session_id) for r in records] == [
        ("nan", ["One", "Two"], None, None),
        ("A", ["One"], "None", "s"),
        ("A", [], None, "s"),
    ]


async def test_each_reply_of_a_stored_chat_is_a_record_but_a_request_has_one():
    said = [("user", "Hi"), ("assistant", "Hello!"), ("user", "Open?"), ("assistant", "Yes.")]
    turns = [{"role": role, "content": words} for role, words in said]
    timed = [turn | {"timestamp": f"2026-03-01T09:00:0{n}Z"} for n, turn in enumerate(turns)]
    assert [record.output for record in (await read(timed)).records] == ["Hello!", "Yes."]
    assert [record.output for record in (await read(turns)).records] == ["Yes."]


async def test_a_reply_in_several_bubbles_is_one_answer():
    said = [("user", "Open?"), ("assistant", "Yes."), ("assistant", "Until four.")]
    log = {"messages": [{"role": role, "content": words} for role, words in said]}
    [record] = (await read(log)).records
    assert (record.input, record.output) == ("Open?", "Yes.\n\nUntil four.")


@pytest.mark.parametrize(("name", "model"), [("llm_config", "m-1"), ("judge_config", None)])
async def test_the_model_is_found_among_its_settings(name, model):
    [record] = (await read({"question": "Open?", "answer": "Yes.", name: {"model": "m-1"}})).records
    assert record.model == model


async def test_one_resource_of_an_otlp_request_reads_like_the_request():
    said_by = {"gen_ai.operation.name": "chat", "gen_ai.prompt": "Q", "gen_ai.completion": "A"}
    span = {"traceId": "1" * 32, "spanId": "2" * 16, "name": "chat", "attributes": said_by}
    assert (await one({"resource": {}, "scopeSpans": [{"spans": [span]}]})).output == "A"
