"""An alert's words expire with its topic, and the alert itself does not."""

import json

from confluent_kafka import OFFSET_END, TopicPartition

from monitor.operations.alerts import alert_history, list_alerts
from monitor.operations.silences import silence_alerts, unsilence_alerts
from monitor.state.tables import State
from monitor.worker.watch import alert_copies
from tests.notifying.helpers import make_alert
from tests.support.basics import eventually, run_monitor, wait_for
from tests.support.workers import Worker, write_config
from tests.worker.test_silences import HOUR, hears, publish, replica

DAY_MS = 86_400_000


def expire_alerts(apache):
    """Delete what the topic holds, as its retention would."""
    everything = [TopicPartition(apache.topic("alerts"), 0, OFFSET_END)]
    for deletion in apache.admin.delete_records(everything).values():
        deletion.result(60)


async def copied(bus, count):
    async def has_them():
        state = State(bus)
        await state.load()
        return len(state.alert_copies) == count

    await eventually(has_them)


def test_an_alert_outlasts_its_words_and_is_paged_once_and_resolved(tmp_path, apache, hook):
    apache.create()
    topic = apache.topic("alerts")
    apache.create(topic, config={"retention.ms": str(365 * DAY_MS)})
    summary = "Fail rate rose from 10% to 21%. The failures mention lupus."
    ended = [
        make_alert(id="ended", keywords=["lupus"], summary=summary),
        make_alert(id="ended", status="resolved", summary=summary),
    ]
    apache.send([make_alert(keywords=["lupus"], summary=summary)], topic, key="support")
    receivers = [{"type": "webhook", "url": hook.url}]
    config = write_config(tmp_path, apache, None, alerts={"receivers": receivers})
    apache.send(ended, topic, key="support")
    with Worker(config, "watch") as worker:
        wait_for(lambda: len(hook.alerts) == 3)
        wait_for(lambda: apache.config_of(topic)["retention.ms"] == str(7 * DAY_MS))
        worker.stop()
    expire_alerts(apache)
    state = str([message.value() for message in apache.messages("state")])
    assert "lupus" not in state and "Invents a date" not in state

    def listed(*options):
        printed = run_monitor("alerts", "list", *options, cwd=tmp_path).stdout
        return {(each["id"], each["status"]) for each in map(json.loads, printed.splitlines())}

    assert listed("--all") == {("a-1", "firing"), ("ended", "resolved")}
    with Worker(config, "watch") as worker:
        wait_for(lambda: worker.metric("alerts_firing", kind="drift") == 1)
        assert run_monitor("alerts", "accept", "a-1", cwd=tmp_path).returncode == 0
        wait_for(lambda: len(hook.alerts) == 4)
    assert [each["status"] for each in hook.alerts if each["id"] == "a-1"] == ["firing", "resolved"]
    assert listed() == set()


async def test_what_a_receiver_is_owed_survives_the_topic(bus, hook, apache):
    await silence_alerts(bus, HOUR, app="quiet")
    await publish(bus, "firing held", app="quiet")
    await publish(bus, "firing lead", "firing told")
    await publish(bus, "firing joined", related_to="lead")
    await publish(bus, "resolved lead")
    heard = ["trigger lead", "trigger told"]
    async with replica(bus, hook) as consumer:
        await hears(hook, *heard)
        await copied(bus, 5)
        await eventually(lambda: consumer.lag == 0)
    expire_alerts(apache)
    await unsilence_alerts(bus)
    async with replica(bus, hook):
        await hears(hook, *heard, "trigger held")
        await publish(bus, "resolved joined", "resolved told")
        await hears(hook, *heard, "trigger held", "resolve lead", "resolve told")
        await copied(bus, 7)
    expire_alerts(apache)
    hook.requests.clear()
    async with replica(bus, hook, name="added"):
        await hears(hook, "trigger held")
        await publish(bus, "firing last")
        await hears(hook, "trigger held", "trigger last")


async def test_pages_that_are_known_only_from_offsets_are_not_opened_again(bus, hook, apache):
    await publish(bus, "firing open", "firing ended", "resolved ended", "firing unsent")
    apache.set_offsets({0: 3}, f"{apache.prefix}.pager", apache.topic("alerts"))
    async with replica(bus, hook):
        await publish(bus, "resolved open")
        await hears(hook, "trigger unsent", "resolve open")


async def test_the_oldest_ended_alerts_give_way_and_a_firing_one_does_not(
    bus, hook, apache, monkeypatch
):
    monkeypatch.setattr(alert_copies, "MOST_ENDED_ALERTS", 1)
    await publish(bus, "firing lasts", "firing old", "resolved old", "firing new", "resolved new")
    async with replica(bus, hook):
        await eventually(lambda: len(hook.alerts) == 5)
        await copied(bus, 3)
    expire_alerts(apache)
    assert [alert.id for alert in await alert_history(bus)] == ["lasts", "new", "new"]
    assert [alert.id for alert in await list_alerts(bus)] == ["lasts"]
