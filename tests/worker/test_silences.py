"""Silences and joined pages, across a change of replica."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial

import pytest

from monitor.common.concurrency import cancel
from monitor.config.sections import Config
from monitor.errors import UsageError
from monitor.operations.alerts import firing_alerts_of
from monitor.operations.silences import (
    list_silences,
    silence_alerts,
    silence_incident,
    unsilence_alerts,
    unsilence_incident,
)
from monitor.worker.service import WorkerContext
from monitor.worker.watch.alert_copies import AlertCopying
from monitor.worker.watch.deliveries import Delivering
from tests.notifying.helpers import make_alert
from tests.support.basics import eventually, run_monitor
from tests.support.workers import write_config

HOUR = timedelta(hours=1)


@asynccontextmanager
async def replica(bus, hook, name="pager"):
    """Run what delivers and copies alerts, with no watcher that could end them."""
    receiver = {"type": "pagerduty", "name": name, "url": hook.url, "routing_key": "k"}
    config = Config(kafka=bus.settings, alerts={"receivers": [receiver]})
    context = WorkerContext(config, asyncio.Event())
    Delivering(context)
    (consumer,) = context.consumers
    async with context.bus, asyncio.TaskGroup() as tasks:
        following = tasks.create_task(context.state.follow())
        await context.state.caught_up.wait()
        copying = tasks.create_task(AlertCopying(context).run())
        running = tasks.create_task(consumer.run(context.stop))
        yield consumer
        context.stop.set()
        await running
        await cancel(copying, following)


async def publish(bus, *lines, **fields):
    for line in lines:
        status, name = line.split()
        await bus.publish("alerts", make_alert(id=name, status=status, **fields), "app")


async def hears(hook, *expected):
    await eventually(lambda: len(hook.alerts) >= len(expected))
    assert [f"{e['event_action']} {e['dedup_key']}" for e in hook.alerts] == list(expected)


async def test_a_silence_outlasts_a_restart_and_holds_up_nothing_else(bus, hook):
    await publish(bus, "firing before")
    async with replica(bus, hook):
        await hears(hook, "trigger before")
    await silence_alerts(bus, HOUR, app="support")
    await publish(bus, "firing lasts", "firing brief", "firing ends-unseen", "resolved brief")
    await publish(bus, "resolved before")
    await publish(bus, "firing other", app="search")
    heard = ["trigger before", "resolve before", "trigger other"]
    async with replica(bus, hook) as consumer:
        await hears(hook, *heard)
        await eventually(lambda: consumer.lag == 0)
    await publish(bus, "resolved ends-unseen")
    assert await unsilence_alerts(bus, app="search") == []
    assert len(await unsilence_alerts(bus)) == 1 and await list_silences(bus) == []
    async with replica(bus, hook):
        await hears(hook, *heard, "trigger lasts")
        await publish(bus, "resolved lasts")
        await hears(hook, *heard, "trigger lasts", "resolve lasts")


async def test_a_silence_ends_by_itself_and_a_page_stays_joined(bus, hook, apache):
    await silence_alerts(bus, timedelta(seconds=3), kind="drift")
    await publish(bus, "firing drift")
    async with replica(bus, hook):
        await hears(hook, "trigger drift")
        assert await list_silences(bus) == []
        await publish(bus, "firing low", kind="low_quality", related_to="drift")
        await publish(bus, "resolved drift", "firing next")
        await hears(hook, "trigger drift", "trigger next")
    await publish(bus, "resolved low", kind="low_quality", related_to="drift")
    async with replica(bus, hook) as consumer:
        await hears(hook, "trigger drift", "trigger next", "resolve drift")
        await eventually(lambda: consumer.lag == 0)
    assert apache.committed(f"{apache.prefix}.pager", apache.topic("alerts")) == {0: 5}


async def test_an_update_is_sent_once_whether_a_silence_held_it_or_a_restart_follows(bus, hook):
    low = {"kind": "low_quality", "related_to": "drift"}
    await publish(bus, "firing drift")
    await publish(bus, "firing low", **low)
    await publish(bus, "firing low", update=1, suspects=[{"release": "r7"}], **low)
    async with replica(bus, hook):
        await hears(hook, "trigger drift", "trigger drift")
    await silence_incident(bus, HOUR, "low")
    await publish(bus, "firing drift", update=1, suspects=[{"release": "r8"}])
    await publish(bus, "firing second")
    heard = ["trigger drift", "trigger drift", "trigger second"]
    async with replica(bus, hook):
        await hears(hook, *heard)
    assert len(await unsilence_incident(bus, "drift")) == 1
    async with replica(bus, hook):
        await hears(hook, *heard, "trigger drift")
        await publish(bus, "resolved drift")
        await publish(bus, "resolved low", **low)
        await hears(hook, *heard, "trigger drift", "resolve drift")
    assert hook.alerts[3]["payload"]["custom_details"]["suspects"] == "release=r8"


async def test_an_id_names_its_incident_for_as_long_as_any_of_it_fires(bus):
    await publish(bus, "firing ab1", "firing ab2", "firing over", "resolved over")
    await publish(bus, "firing low", kind="low_quality", related_to="ab1")
    await publish(bus, "resolved ab1")
    assert [alert.id for alert in await firing_alerts_of(bus, "ab1")] == ["low"]
    for start, words in (("ab", "Several"), ("over", "is over"), ("x", "No firing")):
        with pytest.raises(UsageError, match=words):
            await firing_alerts_of(bus, start)


@pytest.mark.parametrize("duration", [0 * HOUR, 1000 * HOUR])
async def test_a_silence_of_no_time_or_for_ever_is_refused(bus, duration):
    with pytest.raises(UsageError, match="30 days at most"):
        await silence_alerts(bus, duration)


@pytest.mark.slow
def test_the_commands(tmp_path, apache):
    write_config(tmp_path, apache, None)
    alerts = partial(run_monitor, "alerts", cwd=tmp_path)
    assert "like 90s" in alerts("silence", "--for", "soon").stderr
    assert alerts("silence", "--for", "1h30m", "--app", "a", "--kind", "drift").returncode == 0
    assert "Silenced: drift alerts of a until" in alerts("list").stderr
    assert "Leave out --app" in alerts("unsilence", "4ca5", "--app", "a").stderr
    assert "Silences ended: 1." in alerts("unsilence").stderr
