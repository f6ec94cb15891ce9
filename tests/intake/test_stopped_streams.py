"""A reply that the client stopped is a skip, and never an answer or a failure."""

import pytest

from monitor.judging.scorer import Scorer
from monitor.judging.settings import ScoringSettings
from tests.intake.helpers import entries_in
from tests.intake.spans import chat, export, root, said, span
from tests.support import stream_apps
from tests.support.scripted_judge import ScriptedJudge


async def outcomes(tmp_path, traces, unit="run"):
    path = tmp_path / "spans.bin"
    path.write_bytes(b"".join(export(*spans, trace=n + 1) for n, spans in enumerate(traces)))
    entries = await entries_in(path, unit=unit)
    found = [entry.record.output if entry.record else entry.problem.reason for entry in entries]
    return [outcome for outcome in found if outcome != "not_a_model_call"]


def opentelemetry(words, reason):
    more = {"gen_ai.request.stream": "true", "gen_ai.response.finish_reasons": [reason or "error"]}
    return chat("c", 1, "Q", said(words, finish_reason=reason or "error"), more=more)


def openinference(words, reason):
    body = {"choices": [{"index": 0, "message": said(words), "finish_reason": reason}]}
    more = {"llm.invocation_parameters": {"stream": True}, "output.mime_type": "application/json"}
    return span("c", "LLM", 1, 2, takes="Q", gives=body, more=more)


def openllmetry(words, reason):
    more = {"llm.is_streaming": "true", "gen_ai.system": "openai"}
    more |= {"gen_ai.completion.0.content": words, "gen_ai.completion.0.finish_reason": reason}
    return chat("c", 1, "Q", None, more=more)


def logfire(words, reason):
    more = {"logfire.msg_template": "streaming response from m", "gen_ai.response.id": "r"}
    return chat("c", 1, "Q", said(words, finish_reason=reason), more=more)


def unknown(words, reason):
    more = {"gen_ai.request.stream": "true"}
    return chat("c", 1, "Q", said(words, finish_reason=reason), more=more)


KNOWN = [opentelemetry, openinference, openllmetry, logfire]


@pytest.mark.parametrize("unit", ["run", "call"])
@pytest.mark.parametrize("library", KNOWN)
async def test_a_stream_with_no_finish_reason_is_cancelled(tmp_path, library, unit):
    assert await outcomes(tmp_path, [[root(None), library("We", None)]], unit) == ["cancelled"]
    assert await outcomes(tmp_path, [[root(None), library("A", "stop")]], unit) == ["A"]


@pytest.mark.parametrize("unit", ["run", "call"])
@pytest.mark.parametrize("library", KNOWN)
async def test_a_server_that_never_gives_a_finish_reason_is_judged(tmp_path, library, unit):
    assert await outcomes(tmp_path, [[root(None), library("A", None)]] * 20, unit) == ["A"] * 20


async def test_an_unknown_library_is_trusted_until_it_shows_a_finish_reason(tmp_path):
    stopped = [root(None), unknown("We", None)]
    assert await outcomes(tmp_path, [stopped]) == ["We"]
    finished = [root(None), unknown("A", "stop")]
    assert await outcomes(tmp_path, [stopped, finished]) == ["cancelled", "A"]


CANCELLED_CALL = chat("c", 1, "Q", None, error="", more={"error.type": "asyncio.CancelledError"})


@pytest.mark.parametrize(
    ("spans", "outcome"),
    [
        ([root(None), CANCELLED_CALL], "cancelled"),
        ([root(takes="Q", error="GeneratorExit()"), chat("c", 1, "Q", "query")], "cancelled"),
        ([root(takes="Q", gives="We"), opentelemetry("We ", None)], "cancelled"),
        ([root(takes="Q", gives="Sorry, try later."), CANCELLED_CALL], "Sorry, try later."),
        ([root(takes="Q", error="TimeoutError"), CANCELLED_CALL], ""),
        ([root(None), chat("c", 1, "Q", None, error="AbortError", more={"error.type": "500"})], ""),
    ],
)
async def test_a_stop_is_told_from_a_timeout_and_from_a_fallback(tmp_path, spans, outcome):
    assert await outcomes(tmp_path, [spans]) == [outcome]


@pytest.mark.slow
@pytest.mark.parametrize("library", stream_apps.LIBRARIES)
async def test_stopping_a_third_of_real_streams_does_not_move_the_fail_rate(tmp_path, library):
    with ScriptedJudge(stream_apps.streaming_model) as model:
        (tmp_path / "spans.bin").write_bytes(stream_apps.traced_streams(library, model.url, 36))
    rubric = tmp_path / "whole.yaml"
    rubric.write_text("name: whole\nchecks: [{name: ends, type: contains, must_contain: nine.}]")
    scorer = Scorer(ScoringSettings(rubric=str(rubric)))
    for unit in ("run", "call"):
        entries = await entries_in(tmp_path / "spans.bin", unit=unit)
        records = [entry.record for entry in entries if entry.record]
        assert sorted(record.input for record in records) == sorted(
            f"Question {number}?" for number in range(36) if not stream_apps.is_stopped(number)
        )
        for record in records:
            assert (await scorer.run_checks(record))["ends"].passed
            assert not (record.errors or record.incomplete)
        reasons = [entry.problem.reason for entry in entries if entry.problem]
        assert reasons.count("cancelled") == 12
