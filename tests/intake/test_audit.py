"""A misreading is said aloud, and a right reading raises no doubt."""

import json

import pytest

from monitor.errors import RecordError
from monitor.intake.audit.texts import doubts_about
from monitor.intake.settings import MappingSettings
from tests.intake.helpers import ASKED, completion, entries_in, read
from tests.intake.spans import export, root
from tests.intake.test_text_stays_text import SHAPED
from tests.support.basics import ROOT, make_record
from tests.support.commands import run_here, write_lines

ASKS = "Can I rent a bike on Monday?"
SAYS = "Yes, the shop opens at ten."
PAIR = {"question": ASKS, "answer": SAYS}
WRAPPED = json.dumps({"out": SAYS, "usage": {"total_tokens": 12}})


def kinds(doubts):
    return [doubt.kind for doubt in doubts]


@pytest.mark.parametrize(
    "output",
    [
        WRAPPED,
        json.dumps({"said": SAYS, "model": "gpt-4o-mini"}),
        json.dumps({"said": SAYS, "session_id": "s1"}),
        json.dumps([SAYS]),
        str({"role": "assistant", "content": SAYS}),
        str(({"question": ASKS, "answer": SAYS}, [])),
        f"content='{SAYS}' additional_kwargs={{}}",
    ],
)
def test_a_wrapper_is_doubted_unless_the_mapping_names_it(output):
    record = make_record(output=output)
    assert kinds(doubts_about(record, MappingSettings())) == ["wrapped_output"]
    assert doubts_about(record, MappingSettings(output="answer")) == []


@pytest.mark.parametrize(
    "answer",
    [
        {"answer": SAYS, "confidence": 0.9, "sources": ["The opening hours"]},
        {"make": "Ford", "model": "Focus", "summary": "A small car for the town."},
        {"name": "Ada", "role": "engineer", "usage": "She rides it to work."},
        [SAYS, "It closes at six on most days."],
        ["refund"],
        [{"type": "refund", "reason": "The wheel came bent."}],
    ],
)
def test_a_products_own_json_is_not_doubted(answer):
    assert doubts_about(make_record(output=json.dumps(answer)), MappingSettings()) == []


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"setup": {"writer": {"model_used": "claude-haiku-4-5"}}}, ["unread_model"]),
        ({"rag_pipeline_reply_v2": "No, we are closed then."}, ["unread_reply"]),
        ({"judge_model": "gpt-4o", "embedding_model": "gemini-embedding-001"}, []),
        ({"judge_answer": "The reply is quite right.", "car": {"model": "Focus"}}, []),
    ],
)
async def test_a_field_that_was_left_unread_is_doubted(more, expected):
    assert kinds((await read(PAIR | more)).doubts) == expected


async def test_a_reply_that_is_not_understood_is_never_a_skip(tmp_path):
    path = tmp_path / "trace.bin"
    path.write_bytes(export(root(None, more={"shop.bot_reply": SAYS})))
    (entry,) = await entries_in(path, unit="run")
    assert type(entry.problem) is RecordError
    assert "shop.bot_reply" in str(entry.problem) and SAYS not in str(entry.problem)
    path.write_bytes(export(root(None, more={"http.response.body": "The service is up."})))
    (entry,) = await entries_in(path, unit="run")
    assert entry.problem.reason == "not_a_model_call"


async def test_a_step_that_would_be_judged_as_an_answer_is_refused():
    step = {"input": "Monday", "output": SAYS, "step_type": "tool"}
    with pytest.raises(RecordError, match="step of a request"):
        await read(step, unit="run")
    assert (await read(step, unit="call")).records


async def test_no_text_has_a_record_refused():
    for text in [*SHAPED, json.dumps({"step_type": "tool", "parent_id": "1", "reply": SAYS})]:
        reading = await read({"question": text, "answer": text}, unit="run")
        assert (len(reading.records), reading.problems, reading.skips) == (1, [], [])


def test_inspect_warns_of_wrappers_and_proposes_the_path_inside(tmp_path):
    done = run_here("inspect", write_lines(tmp_path, [PAIR | {"answer": WRAPPED}] * 3))
    assert done.status == 0
    assert "\nWarning: In 3 of 3 records, the output looks like" in done.stderr
    assert "    output: from_json(answer).out " in done.stderr


async def test_an_empty_reply_beside_an_error_is_a_failed_call():
    reading = await read({"question": ASKS, "answer": "", "error_message": "The quota is spent."})
    assert (reading.records, reading.skips) == ([], ["failed_call"])


async def test_a_tool_call_hides_no_unread_reply():
    row = {"question": ASKS, "tool_calls": [{"name": "hours"}]}
    assert kinds((await read(row)).doubts) == []
    told = row | {"conversation_text": f"USER: {ASKS} AGENT: {SAYS}"}
    assert kinds((await read(told)).doubts) == ["unread_reply"]


async def test_a_reply_inside_a_step_of_an_unknown_kind_is_never_a_skip():
    spans = [
        {"id": "1", "name": "desk", "output": {"words": SAYS}},
        {"id": "2", "name": "look", "parent_id": "1"},
    ]
    with pytest.raises(RecordError, match="There seems to be a reply"):
        await read({"trace_id": "t", "spans": spans}, unit="run")


@pytest.mark.parametrize("name", ["stage", "action", "agent_name"])
def test_rows_of_one_request_with_different_steps_are_doubted(tmp_path, name):
    rows = [PAIR | {"request_id": "r1", name: stage} for stage in ("rewrite", "write")]
    assert "may be its inner steps" in run_here("inspect", write_lines(tmp_path, rows)).stderr


def test_one_user_who_pastes_a_response_raises_no_warning(tmp_path):
    rows = [PAIR] * 9 + [PAIR | {"question": json.dumps(completion(SAYS))}]
    for path in (write_lines(tmp_path, rows), ROOT / "examples/logs.jsonl"):
        done = run_here("inspect", path)
        assert (done.status, "Warning" in done.stderr) == (0, False)


def test_a_stored_conversation_is_doubted_but_a_growing_one_is_not(tmp_path):
    turns = [
        {"role": role, "content": f"{words} {number}"}
        for number in range(4)
        for role, words in (("user", ASKS), ("assistant", SAYS))
    ]
    growing = [{"turns": turns[:end]} for end in (2, 4, 6, 8)]
    assert "Warning" not in run_here("inspect", write_lines(tmp_path, growing)).stderr
    stored = write_lines(tmp_path, [{"turns": turns}])
    doubted = run_here("inspect", stored).stderr
    assert "name the list of turns under intake.mapping.records" in doubted
    assert doubted.endswith("    records: turns\n")
    config = tmp_path / "monitor.yaml"
    config.write_text("intake: {mapping: {records: turns}}")
    done = run_here("inspect", stored, "-c", config)
    assert "Records: 4 " in done.stderr and "Warning" not in done.stderr


def test_a_path_that_matched_nothing_is_a_warning(tmp_path):
    config = tmp_path / "monitor.yaml"
    config.write_text("intake: {mapping: {context: hits}}")
    done = run_here("inspect", write_lines(tmp_path, [PAIR]), "-c", config)
    assert "Warning: intake.mapping.context (hits) matched nothing" in done.stderr


def test_a_mapping_for_a_second_app_does_not_replace_the_firsts(tmp_path):
    config = tmp_path / "monitor.yaml"
    config.write_text("intake: {mapping: {input: chat.said, output: chat.replied}}")
    logs = write_lines(tmp_path, [{"t": {"in": ASKS, "out": SAYS}}])
    assert "`OLD || NEW`" in run_here("inspect", logs, "-c", config).stderr
    assert "||" not in run_here("inspect", logs).stderr


def test_requests_alone_are_skipped_without_a_doubt(tmp_path):
    turns = [*ASKED, {"role": "assistant", "content": SAYS}, {"role": "user", "content": ASKS}]
    done = run_here("inspect", write_lines(tmp_path, [{"model": "m", "messages": turns}]))
    assert (done.status, "mapping" in done.stderr) == (0, False)


def test_explain_says_where_fields_came_from_and_what_was_left(tmp_path):
    row = PAIR | {"desk": {"remark": "Write to ada@example.com about it"}}
    done = run_here("inspect", write_lines(tmp_path, [row]), "--explain")
    read_part, unread = done.stderr.split("Left unread:\n")
    assert ["output", "answer"] in [line.split() for line in read_part.splitlines()]
    assert unread == "  desk.remark  # Write to [EMAIL] about it\n"


@pytest.mark.parametrize("holder", ["turn", "payload", "Last_Turn"])
def test_explain_spells_the_fields_around_a_nested_record_as_they_were_logged(tmp_path, holder):
    row = {"Session_Id": "s1", holder: PAIR}
    done = run_here("inspect", write_lines(tmp_path, [row]), "--explain")
    lines = [line.split() for line in done.stderr.splitlines()]
    assert ["session_id", "Session_Id"] in lines
    assert ["output", f"{holder}.answer"] in lines


def test_explain_names_the_mapped_one_of_two_fields_with_the_same_words(tmp_path):
    config = tmp_path / "monitor.yaml"
    config.write_text("intake: {mapping: {records: '{role: who, content: said, session_id: n}'}}")
    turns = [("user", ASKS), ("assistant", SAYS)]
    rows = [{"n": "1", "who": who, "copy": words, "said": words} for who, words in turns]
    done = run_here("inspect", write_lines(tmp_path, rows), "-c", config, "--explain")
    assert ["output", "said"] in [line.split() for line in done.stderr.splitlines()]
