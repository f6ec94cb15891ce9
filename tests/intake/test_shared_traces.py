"""Real telemetry, and files in the shapes of public bug reports."""

import json
import random
from itertools import zip_longest

import pytest
import yaml

from monitor.intake.reader import Intake
from monitor.intake.runs.assemble import assemble_run
from monitor.intake.settings import IntakeSettings
from tests.intake.helpers import entries_in, records_in
from tests.support.basics import shared

SHIPPING = "Standard shipping takes 3 to 5 working days."
REFUND = "Please refund order 88123"
# Each file with the start of its input and of its output, and the tools that it calls.
RUNS = {
    "langgraph-rag-turn.bin": ("When will you ship", SHIPPING, []),
    "langgraph-retriever-error.bin": ("When will you ship", "It is roughly two weeks", []),
    "pydantic-ai-agent-run.bin": (REFUND, "I refunded $42", ["lookup_order", "refund"]),
    "pydantic-ai-structured-output.bin": (REFUND, '{"answer":"Ref', ["lookup_order", "refund"]),
    "openai-agents-run.bin": (REFUND, "I refunded $42", ["lookup_order", "refund"]),
    "langfuse-agno.json": ("What is currently", "To find out what's", ["duckduckgo_search"]),
    "langfuse-autogen.json": ("Say 'Hello World!'", "Hello World!", []),
    "langfuse-claude-agent.json": (
        "What's the",
        "Great! Here's",
        ["mcp__weather__get_weather"] * 2,
    ),
    "langfuse-google-adk.json": ("hi", "Hello Langfuse", ["say_hello"]),
    "langfuse-koog.json": ("Greet and say", "Hello my darling Bob!", ["ByeTool", "HelloTool"]),
    "langfuse-langgraph-python.json": ("Search the web", 'The search for "ex', ["Web-Search"]),
    "langfuse-openai-agents.json": ("What's the", "The weather in Tokyo is curr", ["get_weather"]),
    "langfuse-pydantic-ai-tools.json": ("programming", "Why do programmers hate nature?", None),
    "langfuse-vertex-ai.json": ("What is Langfuse?", "**Langfuse** is an", []),
    "otlp-adk.json": ("What is 15", "15 multiplied by 37 is 555.", ["calculator"]),
    "otlp-claude.json": ("Look up the weather in New York and", "New York is 89°F and", None),
    "otlp-openai-agents-genai.json": ("Look up the stock", "The current stock price of Am", None),
}


async def runs_in(name):
    return await records_in(shared(f"traces/{name}"), unit="run")


async def steps_in(*names):
    intake = Intake(IntakeSettings(unit="run"))
    files = [shared(f"traces/{name}").read_bytes() for name in names]
    return [step for data in files for step in (await intake.read(data, place="t:0:0")).steps]


@pytest.mark.parametrize("name", RUNS)
async def test_each_real_trace_gives_its_request_and_its_answer(name):
    asked, answered, tools = RUNS[name]
    (run,) = await runs_in(name)
    assert (run.input[: len(asked)], run.output[: len(answered)]) == (asked, answered)
    assert (run.unit, run.incomplete, bool(run.errors)) == ("run", False, "error" in name)
    assert tools in (None, [call.name for call in run.tool_calls])
    assert sum(turn.role == "tool" for turn in run.messages) == len(run.tool_calls)


async def test_a_real_runs_context_user_and_tags_are_found():
    (rag,) = await runs_in("langgraph-rag-turn.bin")
    assert (rag.context, rag.user_id, rag.session_id) == ([SHIPPING], "user-54", "sess-9dfcd6f6")
    assert rag.tags.keys() == {"prompt_version", "tenant", "environment", "service_version"}
    (agent,) = await runs_in("pydantic-ai-agent-run.bin")
    assert (agent.user_id, agent.tags) == ("user-7", {"prompt_version": "v3"})
    assert "declined" in agent.messages[-1].content


async def test_real_runs_that_failed_or_gave_no_words():
    (blind,) = await runs_in("langgraph-retriever-error.bin")
    assert (blind.context, [e.message for e in blind.errors]) == ([], ["vector store unreachable"])
    (crashed,) = await runs_in("langgraph-run-crashed.bin")
    assert (crashed.output, [e.message for e in crashed.errors]) == ("", ["upstream 500"])
    (acted,) = await runs_in("langfuse-vercel-aisdk.json")
    assert (acted.output, acted.errors, acted.tool_calls[-1].name) == ("", [], "getWeather")


async def test_a_run_that_the_sdk_split_is_the_same_in_any_order():
    steps = await steps_in("langgraph-split-batch-1.bin", "langgraph-split-batch-2.bin")
    run = assemble_run(steps)
    assert (run.output, run.context) == (SHIPPING, [SHIPPING])
    for seed in range(5):
        assert assemble_run(random.Random(seed).sample(steps * 2, 2 * len(steps))) == run


async def test_three_runs_over_twelve_requests_give_their_final_answers():
    outputs = sorted(run.output[:20] for run in await runs_in("otlp-three-agents.jsonl"))
    assert outputs == ["In 2024, several key", "Meta Platforms Inc.'", "Thought: We have alr"]


async def test_litellm_gives_each_call_with_its_session_and_user():
    records = await runs_in("litellm-session.jsonl")
    assert {(r.unit, r.session_id, r.user_id) for r in records} == {("call", "sess-42", "user-7")}


@pytest.mark.parametrize(
    ("name", "unit"), [("reported", "call"), ("reported", "run"), ("unseen", "run")]
)
async def test_every_reported_shape_reads_right(name, unit, tmp_path):
    cases = map(json.loads, shared(f"formats/{name}.jsonl").read_text().splitlines())
    wrong = {}
    for case in (case for case in cases if not case["name"].startswith("redact")):
        (path := tmp_path / case["file_name"]).write_text(case["content"])
        settings = yaml.safe_load(case.get("config") or "{}").get("intake", {})
        entries = await entries_in(path, **settings | {"unit": unit})
        read = [
            entry.record.model_dump(mode="json")
            | {"tool_names": [c.name for c in entry.record.tool_calls]}
            for entry in entries
            if entry.record
        ]
        found = [
            {key: record[key] for key in expected or ()}
            for record, expected in zip_longest(read, case["expect"][: len(read)])
        ]
        refused = [e for e in entries if e.problem and type(e.problem).__name__ != "Skipped"]
        if found != case["expect"] or refused or not entries:
            wrong[case["name"]] = found, [e.problem.reason for e in entries if e.problem]
    assert wrong == {}
