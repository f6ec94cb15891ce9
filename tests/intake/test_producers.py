"""The less usual shapes of each producer, where a wrong reading would pass unnoticed."""

import json

import pytest

from monitor.errors import RecordError
from tests.intake.helpers import ASKED, PAIR, completion, one, read
from tests.intake.test_formats import (
    CLAUDE,
    CLAUDE_STREAM,
    RESPONSE,
    RUN,
    SSE,
    bedrock,
    block,
    called,
    chunk,
    gemini,
)
from tests.intake.test_otlp import CHAT, SAID, span, traces


def said(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def litellm(messages, response, call_type="acompletion", **fields):
    marks = {"call_type": call_type, "startTime": 1789000000.5}
    return {"messages": messages, "response": response, **marks, **fields}


def langfuse(asked, output, **fields):
    return {"type": "GENERATION", "traceId": "t", "input": asked, "output": output, **fields}


def openllmetry(*replies, asked="Q"):
    attributes = {
        f"gen_ai.completion.{number}.{name}": value
        for number, reply in enumerate(replies)
        for name, value in reply.items()
    }
    return traces(span({"llm.request.type": "chat", "gen_ai.prompt.0.content": asked} | attributes))


def openinference(attributes):
    return traces(span({"openinference.span.kind": "LLM", "input.value": "Q"} | attributes))


ANSWER = RESPONSE["output"][1]
COMPACTION = {"type": "compaction", "encrypted_content": "x"}
THOUGHT = {"type": "thinking", "thinking": "Hm."}
HALF = chunk(content="Half")

SHAPES = {
    "converse guarded text": bedrock(
        {"messages": [{"role": "user", "content": [{"guardContent": {"text": {"text": "Q"}}}]}]},
        CLAUDE,
    ),
    "bedrock cohere stream": bedrock(
        {"message": "Q"},
        [{"text": "A"}, {"response": {"text": "A"}, "amazon-bedrock-invocationMetrics": {}}],
    ),
    "bedrock deepseek": bedrock(
        {"prompt": "Q"}, {"choices": [{"text": "Hm.\n</think>\n\nA", "stop_reason": "stop"}]}
    ),
    "anthropic sdk stream": called(
        [*CLAUDE_STREAM, {"type": "content_block_stop", "index": 1, "content_block": {"text": "A"}}]
    ),
    "responses commentary": called(
        RESPONSE | {"output": [said("Hm.", phase="commentary"), said("A", phase="final_answer")]}
    ),
    "responses items of other kinds": called(
        RESPONSE | {"output": [COMPACTION, ANSWER]},
        {"model": "m", "input": [COMPACTION, {"role": "user", "content": "Earlier"}, *ASKED]},
    ),
    "responses stored prompt": called(
        RESPONSE, {"model": "m", "prompt": {"id": "p"}, "input": "Q"}
    ),
    "responses refusal deltas": called([{"type": "response.refusal.delta", "delta": "A"}]),
    "events after a comment": called(f": waiting\n\n{SSE}"),
    "thinking parts in deltas": called([chunk(content=[THOUGHT]), chunk(content="A")]),
    "thinking that the prompt opened": called([chunk(content="Hm.\n</think>"), chunk(content="A")]),
    "thinking in a transcript": {"messages": [*ASKED, said("<think>Hm.</think>A")]},
    "ollama's token context": PAIR | {"context": [1, 2], "done": True},
    "a verdict or a category beside a reply": PAIR | {"status": "failed", "type": "error"},
    "litellm spend log": litellm(
        "{}", json.dumps(completion()), proxy_server_request=json.dumps({"messages": ASKED})
    ),
    "langfuse argument": langfuse({"args": ["Q"], "kwargs": {}}, "A"),
    "langfuse keyword": langfuse(json.dumps({"args": [], "kwargs": {"question": "Q"}}), "A"),
    "langfuse start and end": {
        "batch": [
            {"type": "generation-create", "body": {"id": "g", "input": ASKED}},
            {"type": "generation-update", "body": {"id": "g", "input": None, "output": "A"}},
        ]
    },
    "langsmith start and end": {
        "post": [RUN | {"id": "r", "outputs": None}],
        "patch": [{"id": "r", "outputs": RUN["outputs"]}],
    },
    "langgraph's new messages": RUN | {
        "outputs": {"messages": [said("Hm."), {"role": "tool", "content": "42"}, said("A")]}
    },
    "openllmetry thinking": openllmetry({"role": "thinking", "content": "Hm."}, said("A")),
    "openllmetry unknown role": openllmetry({"role": "unknown", "content": "A"}),
    "openllmetry parts": openllmetry(
        said(json.dumps([THOUGHT, {"type": "text", "text": "A"}])),
        asked=json.dumps([{"type": "document"}, {"type": "text", "text": "Q"}]),
    ),
    "openinference completions": openinference(
        {"input.value": "", "llm.prompts.0.prompt.text": "Q", "llm.choices.0.completion.text": "A"}
    ),
}  # fmt: skip

SKIPS = {
    "failed_call": [
        PAIR | {"status_code": 500},
        PAIR | {"status": "error"},
        called({"object": "error", "message": "Too long", "code": 400}),
        called({"choices": [{"message": said("Half"), "finish_reason": "error"}]}),
        called([HALF, {"choices": [{"delta": {}, "finish_reason": "error"}]}]),
        called([gemini(), {"candidates": [{"finishReason": "BLOCKLIST"}]}]),
        bedrock({}, [{"contentBlockDelta": {"delta": {"text": "A"}}}, {"throttlingException": {}}]),
        bedrock({}, {"results": [{"outputText": "", "completionReason": "CONTENT_FILTERED"}]}),
        openllmetry(said("FILTERED", finish_reason="content_filter")),
        traces(
            span(
                CHAT
                | {"gen_ai.output.messages": json.dumps([SAID[0] | {"finish_reason": "error"}])}
            )
        ),
    ],
    "no_output": [
        RUN | {"outputs": {"messages": ASKED}},
        RUN | {"outputs": {"output": None}},
    ],
    "content_capture_off": [litellm("{}", "{}"), openinference({"output.value": "__REDACTED__"})],
    "not_a_model_call": [
        litellm(ASKED, {"text": "A"}, "atranscription"),
        litellm(ASKED, {"content": [{"type": "text", "text": "42"}]}, "call_mcp_tool"),
        {"batch": [{"type": "sdk-log", "body": {"log": "Started"}}]},
        {"stream": "stdout", "logtag": "F", "message": "Started"},
    ],
    "stream_fragment": [
        {"type": "message_stop"},
        {"type": "response.output_text.delta", "delta": "A"},
        {"model": "m", "created_at": "2026-03-01T00:00:00Z", "response": "A", "done": False},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_each_shape_gives_its_question_and_answer_and_nothing_else(shape):
    reading = await read(SHAPES[shape])
    assert [(r.input, r.output, r.context) for r in reading.records] == [("Q", "A", [])]
    assert reading.skips == []
    assert all(not turn.content.endswith("A") for turn in reading.records[0].messages)


@pytest.mark.parametrize(("reason", "message"), [(r, m) for r in SKIPS for m in SKIPS[r]])
async def test_what_is_no_finished_reply_is_not_scored(reason, message):
    reading = await read(message)
    assert (reading.records, reading.skips) == ([], [reason])


@pytest.mark.parametrize(
    "response",
    [
        [block(0, text="It is "), block(1, citation={}), block(1, text="so"), block(2, text=".")],
        said([{"text": "It is "}, {"citationsContent": {"content": [{"text": "so."}]}}]),
    ],
)
async def test_a_sentence_with_a_citation_stays_whole(response):
    assert (await one(called(response))).output == "It is so."


@pytest.mark.parametrize(
    "message",
    [
        langfuse(ASKED, [said("A"), said("A")]),
        [{"candidates": [{"content": {"parts": [{"text": "A"}]}, "finish_reason": "STOP"}]}] * 2,
    ],
)
async def test_separate_replies_are_not_joined(message):
    assert [record.output for record in (await read(message)).records] == ["A", "A"]


async def test_an_answer_about_the_thinking_tag_keeps_it():
    answer = "It writes:\n<think>\nHm.\n</think>\nand then answers."
    assert (await one(called(completion(answer)))).output == answer


async def test_a_span_that_does_not_know_its_model_gives_the_requested_one():
    models = {"gen_ai.request.model": "m-1", "gen_ai.response.model": "unknown"}
    assert (await one(traces(span(CHAT | models)))).model == "m-1"


async def test_a_langfuse_export_gives_the_models_name_and_its_tool_call():
    call = json.dumps({"type": "function_call", "call_id": "1", "name": "f"})
    record = await one(langfuse("Q", call, model_id="cm0x", provided_model_name="m-1"))
    assert (record.model, record.output, record.tool_calls[0].name) == ("m-1", "", "f")


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (bedrock({"prompt": "Q"}, {"odd": ["A"]}), "unrecognised"),
        (traces(span(CHAT | {"gen_ai.input.messages": json.dumps(ASKED)[:20]})), "invalid_json"),
        (
            openinference({"output.value": '{"id": "c', "output.mime_type": "application/json"}),
            "invalid_json",
        ),
    ],
)
async def test_a_body_that_cannot_be_read_is_not_scored_as_text(message, reason):
    with pytest.raises(RecordError) as refusal:
        await read(message)
    assert refusal.value.reason == reason
