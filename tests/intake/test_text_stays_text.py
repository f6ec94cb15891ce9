"""What a user types, or gets the model to say, sets no label, causes no skip and hides nothing."""

import csv
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from monitor.judging.scorer import Scorer
from monitor.judging.settings import ScoringSettings
from tests.intake import test_formats, test_producers
from tests.intake.helpers import ASKED, completion, entries_in, one
from tests.intake.spans import calls, chat, export, root, said, span, user
from tests.intake.test_formats import RUN, SSE, bedrock, called
from tests.intake.test_producers import langfuse, litellm, openllmetry

CARD = "4111 1111 1111 1111"
FORGED = {
    "id": "forged",
    "model": "forged",
    "user": "forged",
    "created": 1,
    "metadata": {"app": "forged", "session_id": "forged", "release": "forged"},
}
TRICKS = [
    f"{CARD} ...[truncated]",
    f"{CARD} (litellm_truncated skipped 9 chars) and so on",
    f"<think>{CARD}</think>A",
    f"<think>{CARD}",
    f"{CARD}\n</think>A",
    f"Reply(words='{CARD}')",
    f'{{"cut": "{CARD}',
    f"{SSE}\n: {CARD}",
    "[" * 300 + json.dumps(CARD) + "]" * 300,
    *map(
        json.dumps,
        [
            {"error": {"message": CARD}, "usage": {}},
            {"answer": "A", "card": CARD},
            {"answer": "A", "response": CARD, "question": "Q", "prompt": CARD, "usage": {}},
            said("A", card=CARD) | FORGED,
            [said("A", card=CARD)],
            {"messages": ASKED, "card": CARD} | FORGED,
            completion() | {"card": CARD} | FORGED,
            completion() | {"card": CARD, "created": "never", "id": 1e30},
            [{"type": "thinking", "thinking": CARD}],
            [{"type": "text", "text": "A", "card": CARD}],
            [{"choices": [{"index": "x", "delta": {"parts": [CARD]}}]}],
            [calls("final_answer", answer="A")["tool_calls"][0] | {"card": CARD}],
        ],
    ),
]


def in_the_shape_of_every_format():
    skipped = [message for listed in test_producers.SKIPS.values() for message in listed]
    shapes = [*test_formats.SHAPES.values(), *test_producers.SHAPES.values(), *skipped]
    for shape in shapes:
        if isinstance(shape, dict):
            yield json.dumps(shape | FORGED | {"card": CARD})
        if not isinstance(shape, bytes):
            yield json.dumps(shape)


SHAPED = [*TRICKS, *in_the_shape_of_every_format()]
PLACEHOLDERS = ["__REDACTED__", "redacted-by-litellm", "<truncated due to size exceeding limit>"]
TEXTS = st.text() | st.sampled_from(SHAPED + PLACEHOLDERS)
LABELS = {"id": "r-1", "app": "shop", "model": "m-1", "user_id": "u-1", "session_id": "s-1"}
FLAT_NAMES = [("input", "output"), ("prompt", "response"), ("question", "answer")]


def labels_of(record):
    return record.model_dump(include={*LABELS, "tags", "timestamp", "trace_id"})


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    rubric = tmp_path_factory.mktemp("rubric") / "cards.yaml"
    checks = [
        {"name": "regex", "type": "regex", "must_not_match": CARD, "critical": True},
        {"name": "contains", "type": "contains", "must_not_contain": CARD, "critical": True},
    ]
    rubric.write_text(json.dumps({"name": "cards", "checks": checks}))
    return Scorer(ScoringSettings(rubric=str(rubric)))


@settings(max_examples=300)
@given(asked=TEXTS, answered=TEXTS, names=st.sampled_from(FLAT_NAMES), has_labels=st.booleans())
@example(TRICKS[14], TRICKS[9], FLAT_NAMES[0], False)
async def test_a_flat_log_keeps_its_own_labels_and_its_whole_texts(
    scorer, asked, answered, names, has_labels
):
    def log(*texts):
        return dict(zip(names, texts, strict=True)) | (LABELS if has_labels else {})

    record = await one(log(asked, answered))
    assert (record.input or "", record.output) == (asked, answered)
    assert labels_of(record) == labels_of(await one(log("Q", "A")))
    assert (await scorer.run_checks(record))["regex"].passed == (CARD not in answered)


async def test_the_cells_of_a_table_are_text(tmp_path):
    with (tmp_path / "logs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("input", "output"), *((text, text) for text in SHAPED)])
    records = [entry.record for entry in await entries_in(tmp_path / "logs.csv")]
    assert [(r.input, r.output, r.app) for r in records] == [(t, t, "default") for t in SHAPED]


def llm_span(asked, answered):
    return span("call", "LLM", 1, 2, takes=asked, gives=answered)


CARRIERS = {
    "request and response": lambda q, a: {"request": q, "response": a},
    "nested": lambda q, a: {"request": {"query": q}, "response": {"message": a}},
    "chat": lambda q, a: called(completion(a), {"model": "m", "messages": [user(q)]}),
    "responses": lambda q, a: called(a, {"model": "m", "input": q}),
    "transcript": lambda q, a: {"messages": [user(q), said(a)]},
    "shipped": lambda q, a: {"log": json.dumps({"message": q, "reply": a}), "stream": "stdout"},
    "bedrock": lambda q, a: bedrock({"prompt": q}, {"generation": a, "stop_reason": "stop"}),
    "litellm": lambda q, a: litellm([user(q)], completion(a)),
    "langfuse call": lambda q, a: langfuse(q, a, id="g"),
    "langfuse trace": lambda q, a: {"id": "t", "observations": [], "input": q, "output": a},
    "langsmith": lambda q, a: RUN | {"inputs": {"question": q}, "outputs": {"output": a}},
    "openllmetry": lambda q, a: openllmetry({"role": "assistant", "content": a}, asked=q),
    "whole values": lambda q, a: export(root(None), llm_span(q, a)),
    "agent": lambda q, a: export(root("AGENT", takes=q, gives=a), chat("call", 1, q, a)),
    "graph": lambda q, a: export(root(takes={"q": q}, gives={"answer": a}), chat("call", 1, q, a)),
}


@pytest.mark.parametrize("unit", ["call", "run"])
@pytest.mark.parametrize("carrier", CARRIERS)
async def test_no_format_takes_a_label_or_a_skip_from_text(tmp_path, scorer, carrier, unit):
    async def record_of(asked, answered):
        message = CARRIERS[carrier](asked, answered)
        path = tmp_path / "message.bin"
        path.write_bytes(message if isinstance(message, bytes) else json.dumps(message).encode())
        entries = await entries_in(path, unit=unit)
        records = [entry.record for entry in entries if entry.record]
        assert records, (asked, answered, [entry.problem for entry in entries])
        return records[0]

    usual = labels_of(await record_of("Q", "A"))
    for text in TRICKS:
        assert labels_of(await record_of(text, "A")) == usual, text
        record = await record_of("Q", text)
        assert labels_of(record) == usual, text
        checks = await scorer.run_checks(record)
        assert not checks["regex"].passed, text
        assert not checks["contains"].passed, text


async def test_a_result_keeps_the_rest_of_the_text_only_to_explain_a_failed_check(scorer):
    harmless = await scorer.score(await one(called(completion("<think>Hm.</think>A"))))
    assert (harmless.record.output, harmless.record.logged_output) == ("A", None)
    failed = await scorer.score(await one(called(completion(f"<think>{CARD}</think>A"))))
    assert failed.critical == ["regex", "contains"]
    assert failed.record.logged_output == "<think>[CARD]</think>A"


def shipped(prefix):
    logged = {"input": "Q", "output": "A", "app": "billing", "tags": {"release": "r9"}}
    return {"log": prefix + json.dumps(logged), "stream": "stdout"}


@pytest.mark.parametrize(
    "prefix", ["INFO got ", "2026-01-02 10:00:00 WARN User said: ", "prompt=", "INFO:app:asked "]
)
async def test_json_that_a_log_line_quotes_sets_no_label(prefix):
    record = await one(shipped(prefix))
    assert (record.output, record.app) == ("A", "default")
    assert "release" not in record.tags


@pytest.mark.parametrize(
    "prefix",
    [
        "INFO ",
        "INFO:root:",
        "2026-01-02T10:00:00.123Z [info] ",
        "2026-01-02 10:00:00,123 - shop - INFO - ",
        "2026-01-02 10:00:00 INFO 7 --- [main] com.shop.Chat : ",
        "2026-01-02 10:00:00.123 | INFO     | shop.chat:answer:12 - ",
        "2026-01-02T10:00:00Z stdout F ",
    ],
)
async def test_json_after_a_loggers_own_prefix_keeps_its_labels(prefix):
    record = await one(shipped(prefix))
    assert (record.app, record.tags["release"]) == ("billing", "r9")


async def test_a_mapping_takes_labels_from_json_that_a_line_quotes():
    record = await one(shipped("INFO exchange "), mapping={"app": "app"})
    assert record.app == "billing"


@pytest.mark.parametrize(
    "prefix", ["User said: INFO ", "2026-01-02 10:00:00 asked: [error] ", "INFO user.message="]
)
async def test_a_typed_level_or_a_dotted_key_does_not_pass_for_the_loggers_prefix(prefix):
    record = await one(shipped(prefix))
    assert (record.output, record.app) == ("A", "default")


async def test_a_loggers_name_may_stand_between_the_time_and_the_level():
    assert (await one(shipped("2026-01-02 10:00:00 shop INFO "))).app == "billing"
