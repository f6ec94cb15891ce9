"""What the Record of a run holds, whatever the framework left in its spans."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import RecordError, Skipped
from monitor.intake.providers.failures import TOO_LARGE_TO_LOG
from monitor.intake.runs.assemble import assemble_run
from tests.intake.helpers import PAIR, one, read
from tests.intake.spans import calls, chat, export, rag_run, root, said, span, span_id, user
from tests.intake.test_otlp import pairs

REWRITE = chat("rewrite", 1, "Rewrite as a query: Q", "query")
SEARCH = span("search", "RETRIEVER", 3, 4, gives={"documents": [{"page_content": "P"}]})
ANSWER = chat("answer", 5, "Q", "A")
CHAT_ROOT = {"takes": {"messages": [user("Q")]}}


async def run_of(*spans, incomplete=False, **settings):
    reading = await read(export(*spans), unit="run", **settings)
    assert reading.records == []
    return assemble_run(reading.steps, incomplete)


ANSWERED = {
    "a root with no text": [root(None), REWRITE, SEARCH, ANSWER],
    "a root that never came": [REWRITE, SEARCH, ANSWER],
    "words that the product edited": [root(takes="Q", gives="A"), chat("draft", 1, "Say Q", "B")],
    "a graph's state": [root(takes={"query": "Q"}, gives={"docs": ["P"], "answer": "A"}), REWRITE],
    "a state with names of its own, and a grader": [
        root(takes={"topic": "Q"}, gives={"query": "query", "draft": "A"}),
        *(REWRITE, ANSWER, chat("grade", 7, "Grade A", '{"good": true}')),
    ],
    "a receipt": [root(takes={"args": ["Q"], "kwargs": {}}, gives={"sent": True}), ANSWER],
    "a stream": [root(gives="<generator object reply at 0x7f00>"), ANSWER],
    "a printed object": [root(takes="Ask(text='Q')", gives="Reply(output='A', n=1)"), ANSWER],
    "a guardrail after the answer": [
        *(root(None), ANSWER, span("guard", "GUARDRAIL", 7, 9)),
        chat("verdict", 7, "Is A safe?", "yes", parent="guard"),
    ],
    "a tool that asks a model after the answer": [
        *(root(None), ANSWER, span("remember", "TOOL", 7, 9)),
        chat("summary", 7, "Sum up", "S", parent="remember"),
    ],
    "two instrumentations, one with no text": [
        *(root(None), chat("outer", 5, None, None)),
        chat("inner", 5, "Q", "A", parent="outer"),
    ],
    "an answer given through a tool": [root(None), chat("c", 1, "Q", calls("final_answer", a="A"))],
    "an agent alone": [root("AGENT", takes="Q", gives="A")],
    "parents in a circle": [
        span("a", "CHAIN", 0, 9, parent="b"),
        span("b", "CHAIN", 0, 9, parent="a"),
        chat("c", 1, "Q", "A", parent="a"),
    ],
}


@pytest.mark.parametrize("shape", ANSWERED)
async def test_the_users_request_and_the_final_answer_are_found(shape):
    run = await run_of(*ANSWERED[shape])
    assert (run.input, run.output, run.errors, run.incomplete) == ("Q", "A", [], False)
    assert (run.unit, run.app, run.id, run.trace_id) == ("run", "shop", *["0" * 31 + "1"] * 2)


@pytest.mark.parametrize(
    "spans",
    [
        [
            root(gives={"answer": "A", "sure": True}),
            chat("c", 1, "Q", '{"answer":"A","sure":true}'),
        ],
        [root(None), chat("c", 1, "Q", calls("final_result", answer="A", sure=True))],
        [root(gives={"structured_response": {"answer": "A", "sure": True}}), ANSWER],
    ],
)
async def test_a_structured_answer_stays_whole(spans):
    run = await run_of(*spans)
    assert (json.loads(run.output), run.tool_calls) == ({"answer": "A", "sure": True}, [])


async def test_tool_calls_come_in_order_with_their_names_results_and_errors():
    hosted = [calls("search", q="x"), {"role": "tool", "content": "hit"}]
    run = await run_of(
        root(None),
        span("pay", "TOOL", 4, 5, takes={"sum": 3}, error="Declined"),
        span("find", "TOOL", 2, 3, takes={"id": 7}, gives={"content": [{"text": "found"}]}),
        chat("answer", 6, [user("Q"), *hosted, calls("find", id=7)], "A"),
    )
    assert [call.name for call in run.tool_calls] == ["search", "find", "pay"]
    assert [(turn.name, turn.content) for turn in run.messages if turn.role == "tool"] == [
        ("search", "hit"),
        ("find", "found"),
        ("pay", "Error: Declined"),
    ]
    assert (run.output, [(e.step, e.message) for e in run.errors]) == ("A", [("pay", "Declined")])


async def test_labels_come_from_any_span_and_the_root_wins():
    inner = {"user.id": "inner", "session.id": "s", "metadata": {"tier": "free", "arm": "b"}}
    outer = {"metadata": {"user_id": "u", "tier": "paid", "langgraph_step": 1}}
    answer = chat("answer", 5, "Q", "A", more=inner | {"gen_ai.prompt.version": "7"})
    run = await run_of(root(more=outer), SEARCH, answer)
    assert (run.user_id, run.session_id, run.model, run.context) == ("u", "s", "m-1", ["P"])
    assert run.tags == {"tier": "paid", "arm": "b", "prompt_version": "7"}
    assert run.span_id == span_id("answer").hex()


TRACEBACK = "ValueError('Down')Traceback (most recent call last):\n  File x\nValueError: Down"
UNANSWERED = {
    "a crash after the query": [
        *(root(error=TRACEBACK, **CHAT_ROOT), REWRITE),
        span("step", "CHAIN", 3, 4, error=TRACEBACK),
    ],
    "a crash that the server hid": [
        root(None, takes="Q"),
        REWRITE,
        span("step", "TOOL", 3, 4, error="Down"),
    ],
    "a failed last call": [root(None), REWRITE, chat("step", 5, "Q", None, error="Down")],
    "a crash before any call": [
        root(error="", **CHAT_ROOT),
        span("step", None, 1, 2, error="Down"),
    ],
}


@pytest.mark.parametrize("shape", UNANSWERED)
async def test_a_run_that_failed_has_no_output_and_names_the_step_once(shape):
    run = await run_of(*UNANSWERED[shape])
    assert (run.input, run.output, run.is_unanswered) == ("Q", "", True)
    assert [(error.step, error.message) for error in run.errors] == [("step", "Down")]


@pytest.mark.parametrize(
    "harmless",
    [
        span("http", None, 5, 5, parent="answer", error="429"),
        span("http", None, 1, 2, error="", more={"http.status_code": "404"}),
        span("ask", "CHAIN", 7, 8, error="GraphInterrupt(())"),
    ],
)
async def test_a_retry_a_miss_and_a_pause_are_no_failures(harmless):
    assert (await run_of(root(None), ANSWER, harmless)).errors == []


async def test_an_empty_reply_is_no_answer_but_a_last_tool_call_is_one():
    assert (await run_of(root(None), chat("c", 1, "Q", said("")))).is_unanswered
    run = await run_of(root(None), chat("c", 1, "Q", calls("open_map")))
    assert (run.output, run.tool_calls[0].name, run.is_unanswered) == ("", "open_map", False)


GAPS = [
    ("not_a_model_call", [root(None, error="500"), span("db", None, 1, 2)]),
    ("not_a_model_call", [root(takes="Q", gives={"documents": ["P"]}), SEARCH]),
    ("incomplete_run", [REWRITE, SEARCH]),
    ("incomplete_run", [chat("c", 1, "Q", calls("find"))]),
    ("incomplete_run", [REWRITE, chat("step", 5, "Q", None, error="Down")]),
    (
        "incomplete_run",
        [span("a", "CHAIN", 0, 9, error="Down"), chat("c", 1, "Q", "q", parent="a")],
    ),
    ("reply_not_found", [root("AGENT", takes="Q", gives="<generator object run at 0x1f>")]),
    ("content_capture_off", [root(None), chat("c", 1, None, None)]),
    ("content_capture_off", [root(None, error="Down"), chat("c", 1, None, None, error="Down")]),
    (
        "content_elsewhere",
        [root(None), chat("c", 1, None, None, more={"gen_ai.output.messages_ref": "s3://a"})],
    ),
    ("truncated", [root(None), REWRITE, chat("c", 5, "Q", None, gives=TOO_LARGE_TO_LOG)]),
    ("truncated", [root(None), chat("c", 5, "Q", None, more={"gen_ai.output.messages": '[{"ro'})]),
    ("reply_not_found", [root(None), chat("c", 1, None, None, more={"acme.reply": "It is A"})]),
    ("reply_not_found", [root(None), chat("c", 1, "Q", None, more={"acme.output": "It is A"})]),
]


@pytest.mark.parametrize(("reason", "spans"), GAPS)
async def test_a_gap_in_the_trace_is_never_a_failure_of_the_product(reason, spans):
    with pytest.raises(RecordError) as raised:
        await run_of(*spans)
    assert raised.value.reason == reason
    assert isinstance(raised.value, Skipped) == (reason != "reply_not_found")


async def test_a_run_that_a_limit_closed_is_incomplete_or_skipped():
    assert (await run_of(ANSWER, incomplete=True)).incomplete
    with pytest.raises(Skipped, match="did not arrive"):
        await run_of(*UNANSWERED["a failed last call"], incomplete=True)


async def test_order_and_repeats_make_no_difference():
    steps = (await read(export(*rag_run("Words. ")), unit="run")).steps
    assert [step.is_root for step in steps] == [False] * 6 + [True]
    expected = assemble_run(steps)

    @given(st.permutations(steps), st.lists(st.sampled_from(steps)))
    def check(shuffled, repeated):
        assert assemble_run(repeated + shuffled) == expected

    check()


async def test_a_log_that_is_one_answer_passes_straight_through():
    assert await one(PAIR, unit="run") == await one(PAIR)


async def test_a_mapping_reaches_any_span_of_a_run_and_its_prompt():
    mapping = {"tags": {"vote": 'attributes."app.vote"'}, "context_pattern": "<doc>(.*?)</doc>"}
    prompt = [{"role": "system", "content": "<doc>P</doc>"}, user("Q")]
    spans = root(None, more={"app.vote": "down"}), chat("c", 1, prompt, "A")
    run = await run_of(*spans, mapping=mapping)
    assert (run.tags, run.context) == ({"vote": "down"}, ["P"])


async def test_text_that_came_as_log_records_joins_its_span():
    ids = {"traceId": "0" * 31 + "1", "spanId": span_id("c").hex()}
    events = {"gen_ai.user.message": {"content": "Q"}, "gen_ai.choice": {"message": "A"}}
    steps = (await read(export(root(None), chat("c", 1, None, None)), unit="run")).steps
    for number, (name, body) in enumerate(events.items(), 1):
        log = {"eventName": name, "body": {"kvlistValue": {"values": pairs(body)}}}
        log |= ids | {"timeUnixNano": 1_789_000_001 * 10**9 + number}
        message = {"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]}
        (step,) = (await read(message, unit="run")).steps
        assert not step.is_root
        steps.insert(0, step)
    run = assemble_run(steps)
    assert (run.input, run.output, run.model) == ("Q", "A", "m-1")
