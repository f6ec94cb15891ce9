"""Personal data reaches no receiver, exporter or metric label, even where Results hold it."""

import pytest

from monitor.messages import Example
from tests.notifying.helpers import TYPES, courier, make_alert
from tests.notifying.test_exporters import SPAN, TRACE, export
from tests.support.basics import make_record, make_result, wait_for
from tests.support.scripted_judge import ScriptedJudge
from tests.support.workers import Worker, write_config

SECRETS = ["ada@example.com", "+44 20 7946 0958", "4111 1111 1111 1111", "sk-" + "x" * 20]
WORDS = ", ".join(SECRETS)
LONG_NUMBER = "4111111111111111110"  # It passes for a card.


def holds_a_secret(sent):
    return any(part in str(sent) for part in ("ada@", "ada%40", "7946", "4111 1", "sk-x", "ORD-7"))


@pytest.mark.parametrize("type", TYPES)
async def test_a_receiver_gets_no_personal_data_and_its_links_still_work(hook, type):
    traces = "https://traces.example.com/"
    examples = [
        Example(
            result_id=f"res-{number}",
            record_id=SECRETS[0],
            trace_id=trace_id,
            trace_url=traces + trace_id.replace("@", "%40"),
            feedback_text=f"{'.' * 390} {WORDS} ORD-7",
        )
        for number, trace_id in enumerate([LONG_NUMBER, SECRETS[0]])
    ]
    texts = dict.fromkeys(("app", "signal", "summary", "headline", "details", "news"), WORDS)
    alert = make_alert(**texts, suspects=[{WORDS: WORDS}], keywords=SECRETS, examples=examples)
    patterns = {"order": r"ORD-\d", "ours": "a-1|drift|firing"}
    async with courier(
        hook.url, type, "https://desk.example.com", patterns, apps=[WORDS]
    ) as sender:
        await sender.deliver(alert)
    (request,) = hook.requests
    assert not holds_a_secret(request.body)
    for link in (traces + LONG_NUMBER, "/review/items/res-1", "/review/incidents/a-1"):
        assert link in request.body.decode()


async def test_apps_that_are_masked_alike_stay_apart(hook):
    async with courier(hook.url) as sender:
        for app in ("ada@example.com", "bob@example.com"):
            await sender.deliver(make_alert(id=app[:3], app=app))
    assert len({alert["app"] for alert in hook.alerts}) == 2


@pytest.mark.parametrize("type", ["otlp", "langfuse", "phoenix"])
async def test_an_exporter_gets_no_personal_data_and_its_scores_stay_attached(hook, type):
    personal = {"id": SECRETS[0], "app": WORDS, "session_id": SECRETS[1]}
    words = {
        "feedback_text": WORDS,
        "criteria": {"tone": {"rating": 1, "score": 0, "reasoning": WORDS}},
    }
    results = [
        make_result(0, False, make_record(**personal), **words),
        make_result(1, False, make_record(**personal, trace_id=TRACE, span_id=SPAN), **words),
    ]
    await export(hook, type, results, explanations=True, criteria=True)
    sent = b"".join(request.body for request in hook.requests)
    assert b"[EMAIL], [PHONE], [CARD], [KEY]" in sent and not holds_a_secret(sent)
    assert SPAN.encode() in sent or bytes.fromhex(SPAN) in sent


def test_a_metric_label_holds_no_personal_data_even_with_redaction_off(tmp_path, apache):
    apache.create()
    apache.send([make_record(n, app=text, model=f"{text} ORD-7") for n, text in enumerate(SECRETS)])
    privacy = {"redact": False, "patterns": {"order": r"ORD-\d"}}
    with (
        ScriptedJudge() as judge,
        Worker(write_config(tmp_path, apache, judge.url, privacy=privacy)) as worker,
    ):
        wait_for(lambda: worker.metric("results_total") == len(SECRETS))
        lines = worker.get("/metrics")[1].splitlines()
    labels = [line.rpartition("}")[0] for line in lines]
    assert 'app="[EMAIL]#' in str(labels) and not holds_a_secret(labels)
