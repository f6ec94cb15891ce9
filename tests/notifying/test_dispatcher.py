import asyncio
import socket

import pytest

from monitor.common import metrics
from monitor.common.concurrency import cancel
from monitor.notifying.courier import Courier
from tests.notifying.helpers import TYPES, courier, make_alert, receiver_of
from tests.support.basics import eventually, free_port
from tests.support.logs import capture_logs
from tests.support.receiver import Receiver


def deliveries(receiver):
    return {
        outcome: metrics.REGISTRY.get_sample_value(
            "monitor_alert_deliveries_total", {"receiver": receiver, "outcome": outcome}
        )
        for outcome in ("delivered", "failed", "refused")
    }


def heard(hook):
    return [(alert["id"], alert["status"]) for alert in hook.alerts]


@pytest.fixture
def waits(monkeypatch):
    """The courier's sleeps, which take no time."""
    asked, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: asked.append(seconds) or sleep(0))
    return asked


async def test_retries_start_at_one_second_and_double_up_to_a_minute(hook, waits):
    hook.status = lambda _: 503 if len(hook.requests) < 8 else 200
    async with courier(hook.url, name="doubling") as sender:
        await sender.deliver(make_alert())
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60]
    assert deliveries("doubling") == {"delivered": 1, "failed": 8, "refused": 0}


@pytest.mark.parametrize(("header", "wait"), [("7", 7), ("0", 1), ("soon", 1), ("999999", 600)])
async def test_retry_after_is_obeyed_within_reason(hook, waits, header, wait):
    hook.status = lambda _: 200 if hook.requests else 429
    hook.reply_headers = {"Retry-After": header}
    async with courier(hook.url, "slack") as sender:
        await sender.deliver(make_alert())
    assert waits == [wait]


@pytest.mark.parametrize(
    ("type", "status", "tries"),
    [(type, status, 2) for type in TYPES for status in (302, 429, 500)]
    + [(type, 400, 1) for type in TYPES]
    + [("webhook", 401, 2), ("webhook", 404, 2), ("webhook", 410, 1), ("slack", 404, 1)],
)
async def test_only_a_final_refusal_ends_the_tries(hook, quick_retries, type, status, tries):
    hook.status = lambda _: 202 if hook.requests else status
    hook.reply_headers = {"Location": hook.url}
    name = f"{type}-{status}"
    async with courier(hook.url, type, name=name) as sender:
        await sender.deliver(make_alert())
    assert len(hook.requests) == tries
    assert deliveries(name) == {"delivered": tries - 1, "failed": tries - 1, "refused": 2 - tries}


async def test_a_receiver_that_was_down_gets_everything_in_order(quick_retries):
    port = free_port()
    alerts = [make_alert(), make_alert(id="a-2"), make_alert(status="resolved")]
    async with courier(f"http://127.0.0.1:{port}", name="late") as sender:
        sending = asyncio.gather(*map(sender.deliver, alerts))
        await eventually(lambda: deliveries("late")["failed"] >= 2)
        with Receiver(port) as hook:
            await sending
    assert heard(hook) == [("a-1", "firing"), ("a-2", "firing"), ("a-1", "resolved")]


async def test_an_alert_cancelled_while_it_waits_is_still_due(hook):
    hook.status = 503
    async with courier(hook.url) as sender:
        sending = asyncio.create_task(sender.deliver(make_alert()))
        await eventually(lambda: hook.requests)
        await cancel(sending)
        hook.status = 200
        await sender.deliver(make_alert())
    assert heard(hook) == [("a-1", "firing")]


async def test_repeats_and_historical_alerts_page_nobody(hook):
    async with courier(hook.url) as sender:
        sender.remember(make_alert(id="before"))
        sender.remember(make_alert(id="over", status="resolved"))
        for alert in [
            make_alert(id="before"),
            make_alert(id="over"),
            make_alert(id="old", historical=True),
            make_alert(id="old", status="resolved", historical=True),
            *[make_alert(), make_alert(status="resolved")] * 2,
        ]:
            await sender.deliver(alert)
    assert heard(hook) == [("a-1", "firing"), ("a-1", "resolved")]


async def test_whoever_heard_it_fire_hears_it_resolve(hook):
    async with courier(hook.url, severities=["critical"]) as sender:
        sender.remember(make_alert(severity="critical"))
        await sender.deliver(make_alert(status="resolved", severity="info", historical=True))
    assert [(each["status"], each["severity"]) for each in hook.alerts] == [
        ("resolved", "critical")
    ]


async def test_an_alert_must_pass_every_filter(hook):
    filters = {"apps": ["support", "sales"], "kinds": "drift", "severities": ["warning"]}
    async with courier(hook.url, **filters) as sender:
        await sender.deliver(make_alert(id="app", app="search"))
        await sender.deliver(make_alert(id="kind", kind="budget"))
        await sender.deliver(make_alert(id="severity", severity="critical"))
        await sender.deliver(make_alert(id="all", app="sales"))
    assert heard(hook) == [("all", "firing")]


@pytest.mark.parametrize("type", TYPES)
async def test_the_test_alert_ignores_filters_and_is_tried_once(hook, type):
    async with Courier(receiver_of(hook.url, type, apps=["other"])) as sender:
        assert await sender.send_test() is None
        hook.status, hook.reply = 404, b"no_service"
        assert await sender.send_test() == "It answered 404 (no_service). Check its url."
    assert [b"test alert" in request.body for request in hook.requests] == [True, True]


async def test_each_way_of_failing_is_named(hook):
    async def problem(url, **keys):
        async with Courier(receiver_of(url, **keys)) as sender:
            return await sender.send_test()

    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "did not answer in time" in await problem(url, timeout_seconds=0.1)
    assert f"Can't connect to {url.removeprefix('http://')}" in await problem(url)
    assert "TLS failed" in await problem(hook.url.replace("http:", "https:"))
    both = hook.url.replace("//", "//user:hunter2@")
    assert await problem(both, headers={"Authorization": "Bearer x"}) == (
        "The request failed (ValueError). Check its url and headers."
    )


@pytest.mark.parametrize("type", TYPES)
async def test_logs_hold_no_url_and_no_logged_text(hook, quick_retries, type):
    hook.status = lambda _: 400 if hook.requests else 500
    hook.reply = b"can't take /hook/hunter2: Invents a date"
    with capture_logs() as logs:
        async with courier(hook.url + "/hunter2", type) as sender:
            await sender.deliver(make_alert())
    assert [line["log_level"] for line in logs] == ["warning", "error"]
    assert "hunter2" not in str(logs) and "Invents" not in str(logs)


async def test_pagerdutys_reason_for_a_refusal_is_shown(hook):
    hook.status, hook.reply = 400, b'{"errors": ["Length of \'routing_key\' is incorrect"]}'
    async with Courier(receiver_of(hook.url, "pagerduty")) as sender:
        assert "Length of 'routing_key' is incorrect" in await sender.send_test()
