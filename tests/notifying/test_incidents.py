"""What a receiver hears of related alerts, and of updates."""

import json
from datetime import timedelta

import pytest

from monitor.operations.silences import incident_silence, new_silence
from tests.notifying.helpers import TYPES, courier, make_alert

DRIFT = make_alert(id="drift")
LOW = make_alert(id="low", kind="low_quality", related_to="drift")
SECOND = make_alert(id="second")
HOUR = timedelta(hours=1)


def ended(alert):
    return alert.model_copy(update={"status": "resolved"})


def update(alert, number=1):
    return alert.model_copy(update={"update": number, "summary": f"Update {number}"})


async def events(hook, alerts, remembered=(), **keys):
    """Return what PagerDuty is sent for each alert."""
    heard = []
    async with courier(hook.url, "pagerduty", **keys) as sender:
        for alert in remembered:
            sender.remember(alert)
        for alert in alerts:
            before = len(hook.alerts)
            await sender.deliver(alert)
            new = [f"{each['event_action']} {each['dedup_key']}" for each in hook.alerts[before:]]
            heard.append(" ".join(new))
    return heard


@pytest.mark.parametrize("first_to_end", [DRIFT, LOW], ids=["drift", "low"])
@pytest.mark.parametrize(("first", "second"), [(DRIFT, LOW), (LOW, DRIFT)], ids=["drift", "low"])
async def test_related_alerts_are_one_page_until_the_last_ends(hook, first, second, first_to_end):
    last = LOW if first_to_end is DRIFT else DRIFT
    heard = await events(hook, [first, second, ended(first_to_end), ended(last)])
    assert heard == [f"trigger {first.id}", "", "", f"resolve {first.id}"]


async def test_slack_gets_one_page_and_a_webhook_gets_both(hook):
    for kind, count in (("slack", 2), ("webhook", 4)):
        hook.requests.clear()
        async with courier(hook.url, kind) as sender:
            for alert in (DRIFT, LOW, ended(DRIFT), ended(LOW)):
                await sender.deliver(alert)
        assert len(hook.alerts) == count


async def test_a_receiver_of_one_kind_is_paged_under_that_alerts_id(hook):
    heard = await events(hook, [DRIFT, LOW, ended(LOW), ended(DRIFT)], kinds="low_quality")
    assert heard == ["", "trigger low", "resolve low", ""]


async def test_an_alert_whose_relative_has_ended_pages_by_itself(hook):
    heard = await events(hook, [DRIFT, ended(DRIFT), LOW, ended(LOW)])
    assert heard == ["trigger drift", "resolve drift", "trigger low", "resolve low"]


async def test_two_pages_that_are_already_open_are_both_resolved(hook):
    heard = await events(hook, [ended(DRIFT), ended(LOW)], remembered=[DRIFT, LOW])
    assert heard == ["resolve drift", "resolve low"]


async def test_one_alert_at_a_time_updates_a_page(hook):
    alerts = [DRIFT, LOW, update(DRIFT), update(LOW), ended(DRIFT), update(LOW, 2)]
    page = "trigger drift"
    assert await events(hook, alerts, updates=True) == [page, "", page, "", "", page]


@pytest.mark.parametrize(("updates", "numbers"), [(False, [0, 0]), (True, [0, 1, 2, 2])])
async def test_updates_go_once_to_those_who_ask_each_with_its_own_id(hook, updates, numbers):
    one, two = update(DRIFT), update(DRIFT, 2)
    async with courier(hook.url, updates=updates) as sender:
        for alert in (update(LOW), DRIFT, one, one, two, one, ended(two), update(DRIFT, 3)):
            await sender.deliver(alert)
    assert [json.loads(each.body)["update"] for each in hook.requests] == numbers
    assert len({each.headers["webhook-id"] for each in hook.requests}) == len(numbers)


async def test_two_incidents_of_one_kind_are_two_pages(hook):
    heard = await events(hook, [DRIFT, SECOND, LOW, ended(SECOND), ended(DRIFT), ended(LOW)])
    assert heard == ["trigger drift", "trigger second", "", "resolve second", "", "resolve drift"]


async def test_a_new_suspect_of_either_alert_reaches_the_page_once(hook):
    low = LOW.model_copy(update={"suspects": [*LOW.suspects, {"release": "r7"}]})
    heard = await events(hook, [DRIFT, LOW, update(low), update(low, 2)])
    assert heard == ["trigger drift", "", "trigger drift", ""]
    assert "release=r7" in hook.alerts[-1]["payload"]["custom_details"]["suspects"]


@pytest.mark.parametrize("named", [DRIFT, LOW], ids=["drift", "low"])
async def test_an_incidents_silence_covers_its_alerts_and_no_others(hook, named):
    alerts = [DRIFT, SECOND, ended(DRIFT), LOW, ended(LOW)]
    heard = await events(hook, alerts, silences=[incident_silence(HOUR, named)])
    assert heard == ["", "trigger second", "", "", ""]


@pytest.mark.parametrize("kinds", [None, "low_quality"])
async def test_a_kinds_silence_covers_related_alerts_whatever_the_filters(hook, kinds):
    unrelated = make_alert(id="unrelated", kind="low_quality")
    silences = [new_silence(HOUR, kind="drift")]
    heard = await events(hook, [DRIFT, LOW, unrelated], silences=silences, kinds=kinds)
    assert heard == ["", "", "trigger unrelated"]


@pytest.mark.parametrize("kind", TYPES)
async def test_every_receiver_is_told_of_an_earlier_incident_and_of_an_estimate(hook, kind):
    estimate = {"value": 410, "low": 300, "high": 540}
    impact = {"results": 100, "failed": 41, "outputs": 1000, "failed_outputs": estimate}
    async with courier(hook.url, kind, patterns={"order": r"e\d{7}"}) as sender:
        await sender.deliver(make_alert(recurs="e1234567", impact=impact))
    body = hook.requests[0].body.decode()
    assert "e1234567" in body
    assert kind == "webhook" or "an estimated 410 (300 to 540) of about 1,000" in body
