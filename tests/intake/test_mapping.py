"""A mapping is final: it reaches nested records, filters, and says which paths found nothing."""

import json

import pytest

from monitor.errors import RecordError
from monitor.intake.reader import Intake
from monitor.intake.settings import IntakeSettings
from tests.intake.helpers import ASKED, PAIR, one, read

TEXTS = {"input": "q", "output": "a"}


async def test_what_a_mapping_names_is_never_guessed():
    guessable = {"question": "other", "model": "m", "context": ["P"], "latency_ms": 5}
    mapping = TEXTS | {"model": "engine", "context": "hits", "latency_ms": "took"}
    record = await one(guessable | {"a": "A", "bot_answer": "other"}, mapping=mapping)
    assert (record.input, record.output) == (None, "A")
    assert (record.model, record.context, record.latency_seconds) == (None, [], None)


async def test_mapped_messages_get_no_other_turns():
    logged = {"chat": ASKED, "a": "A", "system": "billing"}
    record = await one(logged, mapping={"messages": "chat", "output": "a"})
    assert [turn.content for turn in record.messages] == ["Q"]


async def test_an_output_that_is_missing_is_not_replaced_by_a_guess():
    reading = await read(PAIR | {"final": None}, mapping={"output": "final"})
    assert (reading.records, reading.skips) == ([], ["no_output"])
    with pytest.raises(RecordError, match=r"final\.text"):
        await read(PAIR | {"final": {}}, mapping={"input": "prompt", "output": "final.text"})


async def test_a_mapping_gives_the_products_figures():
    mapping = TEXTS | {"latency_ms": "t", "input_tokens": "n[0]", "output_tokens": "n[1]"}
    logged = {"q": "Q", "a": "A", "t": "1500", "n": [1000, 0], "model": "gpt-4o", "did": [1, 2]}
    record = await one(logged, mapping=mapping | {"steps": "did"})
    assert (record.latency_seconds, record.output_tokens, record.steps) == (1.5, 0, 2)
    assert record.cost_usd == pytest.approx(0.0025)


@pytest.mark.parametrize("where", ["kind == 'chat'", "kind != 'test' && kind != 'ping'"])
@pytest.mark.parametrize("wrap", [list, lambda rows: {"records": rows}])
async def test_where_skips_the_other_rows_whether_or_not_they_can_be_read(where, wrap):
    rows = [PAIR | {"kind": "chat"}, PAIR | {"kind": "test"}, {"kind": "ping"}]
    reading = await read(wrap(rows), mapping={"where": where})
    assert (len(reading.records), reading.skips) == (1, ["filtered_out"] * 2)
    assert not reading.problems


async def test_where_may_test_the_envelope():
    mapping = {"where": "event == 'chat'"}
    assert (await one({"event": "chat", "data": PAIR}, mapping=mapping)).output == "A"
    assert not (await read({"event": "test", "data": PAIR}, mapping=mapping)).records


async def test_records_reaches_a_nested_list_whose_entries_share_the_messages_fields():
    logged = {"session_id": "s", "q": "Q", "run": {"tries": [{"a": "A"}, {"a": "B"}, {"x": 1}]}}
    reading = await read(logged, mapping=TEXTS | {"records": "run.tries", "where": "a"})
    found = [(record.input, record.output, record.session_id) for record in reading.records]
    assert found == [("Q", "A", "s"), ("Q", "B", "s")]
    assert reading.skips == ["filtered_out"]
    assert len({record.id for record in reading.records}) == 2


async def test_from_json_opens_a_python_literal():
    cell = "{'app.in': \"What's on?\", 'app.out': 'A', 'ok': True, 'score': nan}"
    mapping = {"input": 'from_json(cell)."app.in"', "output": 'from_json(cell)."app.out"'}
    record = await one({"cell": cell}, mapping=mapping)
    assert (record.input, record.output) == ("What's on?", "A")


async def test_a_mapped_wrapper_is_opened_but_a_mapped_string_is_text():
    wrapper = {"text": "A", "usage": {"output_tokens": 9}}
    assert (await one({"q": "Q", "a": wrapper}, mapping=TEXTS)).output == "A"
    written = json.dumps(wrapper)
    assert (await one({"q": "Q", "a": written}, mapping=TEXTS)).output == written


def test_the_paths_that_never_matched_are_reported():
    mapping = TEXTS | {"model": "engine", "app": "nowhere", "tags": {"vote": "ui.vote"}}
    intake = Intake(IntakeSettings(mapping=mapping))
    intake.read_parsed({"q": "Q", "a": "A", "engine": "m"}, place="1")
    reading = intake.read_parsed({"q": "Q", "a": "A"}, place="2")
    assert intake.unmatched_paths() == {"app": "nowhere", "tags.vote": "ui.vote"}
    assert (reading.is_mapped, reading.origins["output"]) == (True, "a")
