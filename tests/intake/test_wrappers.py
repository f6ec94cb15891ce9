"""The judge sees the words that the user saw, and is told of what it can't be shown."""

import json

import pytest

from monitor.errors import RecordError
from tests.intake.helpers import ASKED, PAIR, completion, one, read
from tests.intake.spans import calls, chat, export, said, user
from tests.intake.test_formats import RESPONSE, called
from tests.intake.test_producers import langfuse, litellm

WORDS = {"type": "text", "text": "Q"}


@pytest.mark.parametrize(
    ("block", "shown"),
    [
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}, "image"),
        ({"type": "input_audio", "input_audio": {"data": "AAAA"}}, "audio"),
        ({"type": "document", "source": {"type": "base64", "data": "AAAA"}}, "document"),
        ({"type": "input_file", "file_data": "AAAA"}, "file"),
        ({"type": "blob", "modality": "video", "content": "AAAA"}, "video"),
        ({"inlineData": {"mimeType": "image/png", "data": "AAAA"}}, "image"),
        ({"image": {"source": {"bytes": "AAAA"}}}, "image"),
    ],
)
async def test_an_attachment_leaves_a_placeholder_in_its_turn(block, shown):
    record = await one(called(completion(), {"messages": [user([block, WORDS])]}))
    assert (record.input, record.messages[-1].content) == ("Q", f"[{shown} not shown]\nQ")
    alone = await one(called(completion(), {"messages": [user([block])]}))
    assert alone.input == f"[{shown} not shown]"


async def test_blocks_with_no_message_around_them_are_the_users_turn():
    record = await one({"prompt": [WORDS, {"type": "image", "data": "AAAA"}], "response": "A"})
    assert (record.input, record.messages[0].content) == ("Q", "Q\n[image not shown]")


async def test_an_attached_text_is_context():
    source = {"type": "text", "data": "P"}
    turn = user([{"type": "document", "source": source, "citations": {"enabled": True}}, WORDS])
    for message in (called(completion(), {"messages": [turn]}), {"messages": [turn, said("A")]}):
        record = await one(message)
        assert (record.input, record.context) == ("Q", ["P"])


SEARCHED = [
    {"type": "server_tool_use", "name": "web_search", "input": {"query": "hours"}},
    {"type": "web_search_tool_result", "content": [{"title": "Nine", "encrypted_content": "AAAA"}]},
    {"type": "text", "text": "A"},
]
FILES = {"type": "file_search_call", "queries": ["hours"], "results": [{"text": "Nine"}]}
CODE = [{"executableCode": {"code": "hours()"}}, {"codeExecutionResult": {"output": "Nine"}}]


@pytest.mark.parametrize(
    "response",
    [
        {"type": "message", "role": "assistant", "content": SEARCHED},
        RESPONSE | {"output": [FILES, said("A")]},
        {"candidates": [{"content": {"role": "model", "parts": [*CODE, {"text": "A"}]}}]},
    ],
)
async def test_a_providers_own_tool_keeps_its_arguments_and_result(response):
    record = await one(called(response))
    assert (record.output, record.messages[-1].role) == ("A", "tool")
    assert "hours" in record.tool_calls[0].arguments
    assert "Nine" in record.messages[-1].content
    assert "AAAA" not in record.model_dump_json()


@pytest.mark.parametrize("times", [1, 2])
async def test_text_that_a_platform_encoded_is_decoded(times):
    asked, answered = "Wo?", 'Im "Café".\nBis bald'
    logged = [asked, answered]
    for _ in range(times):
        logged = [json.dumps(words) for words in logged]
    record = await one(langfuse(*logged))
    assert (record.input, record.output) == (asked, answered)


async def test_a_reply_that_langfuse_left_out_is_a_skip():
    logged = langfuse(ASKED, "<truncated due to size exceeding limit>")
    assert (await read(logged, unit="call")).skips == ["truncated"]


@pytest.mark.parametrize("output", ['"Quoted"', "The file was truncated.", "It is 3 (truncated)"])
async def test_a_products_own_words_are_left_alone(output):
    assert (await one({"input": "Q", "output": output})).output == output


async def test_a_transcript_is_judged_by_its_last_reply_but_a_request_is_not():
    turns = [*ASKED, said("A"), user("Thanks")]
    record = await one({"messages": turns, "metadata": {"arm": "b"}})
    assert (record.input, record.output, len(record.messages)) == ("Q", "A", 1)
    assert (await read({"model": "m", "messages": turns})).skips == ["no_output"]
    record = await one({"messages": [*ASKED, calls("hand_over"), {"role": "tool", "content": "R"}]})
    assert (record.tool_calls[0].name, record.messages[-1].content) == ("hand_over", "R")


async def test_two_instrumentations_give_one_record_and_two_samples_give_two():
    nested = export(chat("outer", 1, "Q", "A"), chat("inner", 1, "user: Q", "A", parent="outer"))
    beside = export(chat("framework", 1, "Q", "A"), chat("client", 1, "Q", "A"))
    for message in (nested, beside):
        reading = await read(message)
        assert (len(reading.records), reading.skips) == (1, ["repeat"])
    samples = [langfuse(ASKED, "A", id=number, name="sample") for number in "12"]
    assert len((await read(samples)).records) == 2


async def test_a_reply_under_an_unknown_name_is_read_or_else_is_not_blamed_on_the_user():
    body = export(chat("c", 1, "Q", None, more={"acme.response": completion()}))
    assert (await one(body)).output == "A"
    unknown = export(chat("c", 1, None, None, more={"acme.answer": "It is A"}))
    with pytest.raises(RecordError, match="seems to be a reply"):
        await read(unknown)


@pytest.mark.parametrize(
    ("message", "user_id"),
    [
        (PAIR | {"userId": 7}, "7"),
        (PAIR | {"user": {"id": "7"}}, "7"),
        (PAIR | {"metadata": {"user_id": "7"}}, "7"),
        (PAIR | {"user": "What I typed"}, None),
        (called(completion(), {"model": "m", "messages": ASKED, "user": "7"}), "7"),
        (litellm(ASKED, completion(), end_user="7"), "7"),
    ],
)
async def test_the_user_is_read_from_flat_logs_and_gateways(message, user_id):
    assert (await one(message)).user_id == user_id


async def test_evaluation_tools_files_give_their_cases_whatever_their_verdicts():
    row = {"prompt": {"raw": "Q"}, "provider": {"id": "m"}, "vars": {}, "error": "Expected B"}
    promptfoo = {"results": {"results": [row | {"response": {"output": "A"}}, row]}}
    reading = await read(promptfoo)
    assert ([r.output for r in reading.records], reading.skips) == (["A"], ["failed_call"])
    case = {"input": "Q", "actualOutput": "A", "expectedOutput": "B", "success": False}
    assert (await one({"testCases": [case]})).reference == "B"


async def test_tool_calls_that_are_logged_as_text_are_not_the_answer():
    listed = json.dumps(calls("find", id=7)["tool_calls"])
    for output in (listed, said(listed)):
        record = await one(langfuse(ASKED, output))
        assert (record.output, [call.name for call in record.tool_calls]) == ("", ["find"])
