"""Runs from Langfuse, LangSmith, MLflow and Jaeger, whole or a part at a time."""

import json
from itertools import permutations

import pytest

from monitor.intake.runs.assemble import assemble_run
from tests.intake.helpers import ASKED, completion, one, read
from tests.intake.spans import said


def at(second):
    return f"2026-03-01T09:30:{second:02}Z"


async def steps_of(messages):
    readings = [await read(message, unit="run") for message in messages]
    assert not any(reading.records for reading in readings)
    return [step for reading in readings for step in reading.steps]


def event(kind, **body):
    return {"batch": [{"type": kind, "body": body}]}


LANGFUSE = [
    event("trace-create", id="t", input="Q", userId="u", sessionId="s", timestamp=at(0)),
    event("generation-create", id="g", traceId="t", input=ASKED, model="m", startTime=at(1)),
    event("generation-update", id="g", traceId="t", output="Draft", endTime=at(2)),
    event("trace-create", id="t", output=json.dumps("A")),
]
CHAIN = {"id": "t", "trace_id": "t"}
MODEL = {"id": "g", "trace_id": "t", "parent_run_id": "t"}
NOTES = {"metadata": {"user_id": "u", "thread_id": "s", "ls_model_name": "m"}}
LANGSMITH = [
    {"post": [CHAIN | {"run_type": "chain", "inputs": {"question": "Q"}, "start_time": at(0)}]},
    {"post": [MODEL | {"run_type": "llm", "inputs": {"messages": ASKED}, "extra": NOTES}]},
    {"patch": [MODEL | {"outputs": completion("Draft"), "end_time": at(2)}]},
    {"patch": [CHAIN | {"outputs": {"output": "A"}, "end_time": at(3)}]},
]


@pytest.mark.parametrize("messages", [LANGFUSE, LANGSMITH])
async def test_starts_and_ends_that_arrive_apart_are_merged_in_any_order(messages):
    steps = await steps_of(messages)
    assert [step.is_root for step in steps] == [False, False, False, True]
    (run,) = {assemble_run(order).model_dump_json() for order in permutations(steps)}
    expected = {"id": "t", "input": "Q", "output": "A", "model": "m", "user_id": "u"}
    assert json.loads(run).items() >= (expected | {"session_id": "s"}).items()


async def test_a_failure_that_comes_with_the_end_fails_the_run():
    end = event("generation-update", id="g", traceId="t", level="ERROR", statusMessage="Down")
    patches = {"patch": [MODEL | {"error": "Down"}, CHAIN | {"error": "Down"}]}
    for messages in ([*LANGFUSE[:2], end], [*LANGSMITH[:2], patches]):
        run = assemble_run(await steps_of(messages))
        assert (run.output, [error.message for error in run.errors]) == ("", ["Down"])


def mlflow_span(number, kind, inputs, outputs):
    attributes = {"spanType": kind, "spanInputs": inputs, "spanOutputs": outputs}
    return {
        "name": kind,
        "span_id": f"{number:016}",
        "parent_span_id": f"{1:016}" if number > 1 else None,
        "start_time_unix_nano": (1_789_000_000 + number) * 10**9,
        "attributes": {f"mlflow.{name}": json.dumps(value) for name, value in attributes.items()},
    }


DOCUMENTS = [{"page_content": "P"}]
OBSERVATIONS = [
    {"id": "r", "type": "SPAN", "startTime": at(1), "output": DOCUMENTS},
    {"id": "g", "type": "GENERATION", "startTime": at(2), "input": ASKED, "output": said("A")},
]
WHOLE = {
    "Langfuse's API": {"id": "t", "userId": "u", "output": None, "observations": OBSERVATIONS},
    "Langfuse's download": {"trace": {"id": "t", "userId": "u"}, "observations": OBSERVATIONS},
    "LangSmith": {
        "id": "t",
        "run_type": "chain",
        "inputs": {"text": "Q"},
        "outputs": {"text": "A"},
        "extra": NOTES,
        "child_runs": [{"id": "r", "run_type": "retriever", "outputs": {"documents": DOCUMENTS}}],
    },
    "MLflow": {
        "info": {"trace_id": "t", "trace_metadata": {"mlflow.trace.user": "u"}},
        "data": {
            "spans": [
                mlflow_span(1, "AGENT", {"request": {"input": ASKED}}, "A"),
                mlflow_span(2, "RETRIEVER", "q", DOCUMENTS),
            ]
        },
    },
}


@pytest.mark.parametrize("platform", WHOLE)
async def test_a_message_with_a_whole_trace_waits_for_nothing(platform):
    reading = await read(WHOLE[platform], unit="run")
    (run,) = reading.records
    assert (run.id, run.input, run.output, run.context, run.user_id) == ("t", "Q", "A", ["P"], "u")
    assert reading.steps == []


TEXTS = {"gen_ai.input.messages": json.dumps(ASKED), "gen_ai.output": "A"}
CALL = {"gen_ai.operation.name": "call_llm"} | TEXTS
EXPORTS = {
    "Jaeger": {
        "traceID": "ab",
        "processes": {"p": {"serviceName": "shop"}},
        "spans": [
            {"traceID": "ab", "spanID": "1", "processID": "p"}
            | {"tags": [{"key": key, "value": value} for key, value in CALL.items()]}
        ],
    },
    "the SDK's own ids": {
        "name": "call",
        "context": {"trace_id": 171, "span_id": 1},
        "attributes": CALL,
        "resource": {"attributes": {"service.name": "shop"}},
    },
    "Phoenix's nested attributes": {
        "name": "call",
        "context.trace_id": "ab",
        "context.span_id": "1",
        "span_kind": "LLM",
        "attributes.llm": {"input_messages": [{"message": ASKED[0]}]},
        "attributes.llm.output_messages": [{"message.role": "assistant", "message.content": "A"}],
        "resource": {"service.name": "shop"},
    },
}


@pytest.mark.parametrize("shape", EXPORTS)
async def test_spans_with_no_envelope_read_as_calls_and_as_runs(shape):
    for record in (await one(EXPORTS[shape]), assemble_run(await steps_of([EXPORTS[shape]]))):
        assert (record.app, record.input, record.output) == ("shop", "Q", "A")
        assert record.trace_id.endswith("ab")


async def test_a_trace_with_no_steps_is_one_answer_even_if_it_is_structured():
    trace = {"id": "t", "input": "Q", "output": {"label": "spam"}, "observations": []}
    assert (await one(trace, unit="run")).output == '{"label":"spam"}'


async def test_a_langfuse_table_keeps_its_meaning_under_a_respelled_header():
    row = {"ID": "g", "Trace Id": "t", "Type": "GENERATION ", "Input": "Q", "Output": '"A"'}
    for record in (await one(row), assemble_run(await steps_of([row]))):
        assert (record.trace_id, record.input, record.output) == ("t", "Q", "A")


@pytest.mark.parametrize("spell", [str.upper, str.lower, str.title])
async def test_a_langfuse_type_or_level_may_be_in_any_case(spell):
    row = {"id": "g", "traceId": "t", "type": spell("generation"), "input": "Q", "output": '"A"'}
    for message in (row, event("observation-create", **row)):
        for record in (await one(message), assemble_run(await steps_of([message]))):
            assert (record.span_id, record.output) == ("g", "A")
    tool = row | {"type": spell("tool"), "parentObservationId": None}
    assert (await read(tool)).skips == ["not_a_model_call"]
    assert (await read(row | {"level": spell("error")})).skips == ["failed_call"]


@pytest.mark.parametrize("kind", ["agent", "event", "generation"])
async def test_a_products_own_log_may_have_a_type_that_langfuse_has(kind):
    log = {"type": kind, "trace_id": "t", "start_time": at(0), "prompt": "Q", "response": "A"}
    assert (await one(log)).output == (await one(log, unit="run")).output == "A"


TRACE = {"id": "t", "input": "Q", "output": "A", "observations": []}


async def test_a_mapping_applies_to_a_run_that_names_no_app():
    record = await one(TRACE, unit="run", default_app="shop", mapping={"tags": {"from": "id"}})
    assert (record.app, record.tags, record.output) == ("shop", {"from": "t"}, "A")


@pytest.mark.parametrize("unit", ["call", "run"])
@pytest.mark.parametrize(("order", "month"), [("day_first", 2), ("month_first", 1)])
@pytest.mark.parametrize(
    ("field", "mapping"),
    [("timestamp", {}), ("when", {"timestamp": "when"})],
    ids=["own", "mapped"],
)
async def test_the_date_order_applies_to_traces(unit, order, month, field, mapping):
    trace = TRACE | {field: "01/02/2026 10:00"}
    record = await one(trace, unit=unit, date_order=order, mapping=mapping)
    assert record.timestamp.month == month
