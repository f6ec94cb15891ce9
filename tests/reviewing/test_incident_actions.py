"""Silencing and accepting on the web pages, over a real Kafka."""

import asyncio
import re
from datetime import timedelta

import pytest
from playwright.async_api import expect

from monitor.common.concurrency import cancel
from monitor.config.sections import Config
from monitor.operations.silences import list_silences, silence_alerts
from monitor.store import incidents
from monitor.worker.review import actions
from monitor.worker.service import WorkerContext
from monitor.worker.watch.alert_copies import AlertCopying
from tests.notifying.helpers import make_alert
from tests.reviewing.replica import listening, open_replica
from tests.reviewing.test_desk_in_a_browser import click, signed_in
from tests.support.basics import eventually

DRIFT = make_alert(id="drift")
LOW = make_alert(id="low", kind="low_quality", related_to="drift")
OTHER = make_alert(id="other")


class Site:
    def __init__(self, context, replica):
        self.bus = context.bus
        self.state = context.state
        self.replica = replica

    async def publish(self, *alerts, **changes):
        for alert in alerts:
            message = alert.model_copy(update=changes)
            await self.bus.publish("alerts", message, message.app)
            await self.replica.reviewing.database.write(incidents.save, message)
        await eventually(lambda: f"{message.id}/{message.status}" in self.state.alert_copies)

    async def open(self, path):
        return Tab(self.browser, await self.browser.get(f"/review{path}"))


class Tab:
    """It stays as it was loaded, and a press gives the page that follows."""

    def __init__(self, browser, response):
        self._browser = browser
        self.status = response.status_code
        self.path = response.url.path
        self.text = response.text

    @property
    def silences(self):
        return re.findall(r"Silenced: .*?<bdi>(.*?) until", self.text)

    async def press(self, action, **fields):
        forms = re.findall(r'<form[^>]*action="([^"]*)"(.*?)</form>', self.text, re.DOTALL)
        address, form = next(each for each in forms if f'value="{action}"' in each[1])
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
        data = hidden | fields | {"action": action}
        return Tab(self._browser, await self._browser.post(address, data=data))


@pytest.fixture
async def site(apache, tmp_path):
    context = WorkerContext(Config(kafka=apache.settings), asyncio.Event())
    database_url = f"sqlite:///{tmp_path}/monitor.db"
    kafka_actions = actions.KafkaActions(context, None)
    async with context.bus, open_replica(actions=kafka_actions, database_url=database_url) as ours:
        await context.bus.create_own_topics()
        following = asyncio.create_task(context.state.follow())
        await context.state.caught_up.wait()
        copying = asyncio.create_task(AlertCopying(context).run())
        site = Site(context, ours)
        site.browser = (await ours.reviewer()).browser
        await site.publish(DRIFT, OTHER)
        yield site
        await cancel(copying, following)


async def test_a_silence_shows_wherever_it_matters_and_ends_with_its_incident(site):
    async def shown():
        paths = ("/overview", "/incidents", *(f"/incidents/{each.id}" for each in (LOW, OTHER)))
        return [(await site.open(path)).silences for path in paths]

    await (await site.open("/incidents/drift")).press("silence", minutes="120")
    await site.publish(LOW)
    own = ["incident drift of support"]
    assert await shown() == [own, own, own, []]
    await site.publish(DRIFT, status="resolved")
    assert (await site.open("/incidents/drift")).silences == own

    await silence_alerts(site.bus, timedelta(days=1), kind="drift")
    await site.state.catch_up()
    await site.publish(LOW, status="resolved")
    wide = ["drift alerts"]
    assert await shown() == [wide, wide, [], wide]
    after = await (await site.open("/overview")).press("unsilence")
    assert (after.path, after.silences) == ("/review/overview", [])
    assert await list_silences(site.bus) == []


async def test_a_stale_tab_changes_nothing_and_says_so(site):
    async def refused(tab, action, words, **fields):
        before = await list_silences(site.bus)
        answer = await tab.press(action, **fields)
        assert answer.status in (409, 422) and words in answer.text
        assert await list_silences(site.bus) == before

    unsilenced = await site.open("/incidents/drift")
    silenced = await unsilenced.press("silence", minutes="120")
    listed = await site.open("/incidents")
    for minutes in ("30", "1440"):
        await refused(unsilenced, "silence", "No silence was set. Someone has", minutes=minutes)
    await refused(silenced, "silence", "already silenced for longer", minutes="30")
    await refused(silenced, "silence", "No silence was set. Choose", minutes="7")
    assert (await silenced.press("silence", minutes="480")).status == 200
    for tab in (silenced, listed):
        await refused(tab, "unsilence", "No silence was ended. It has ended or been changed")
    await site.publish(DRIFT, status="resolved")
    await refused(unsilenced, "silence", "No silence was set. That incident is over", minutes="30")
    await refused(unsilenced, "accept", "Nothing was accepted. That incident is over")
    assert not site.state.accepted


async def test_an_action_that_kafka_does_not_answer_says_what_is_known(site, monkeypatch):
    async def never(*_, **__):
        await asyncio.Event().wait()

    tab = await site.open("/incidents/drift")
    monkeypatch.setattr(site.bus, "topics", never)
    monkeypatch.setattr(actions, "_GIVE_UP_SECONDS", 0.05)
    answer = await tab.press("silence", minutes="30")
    assert answer.status == 503 and "No silence was set. Kafka did not answer" in answer.text
    monkeypatch.undo()
    assert await list_silences(site.bus) == []

    async def times_out(*_):
        raise TimeoutError

    monkeypatch.setattr(site.state.silences, "put", times_out)
    answer = await tab.press("silence", minutes="30")
    assert "may or may not take effect" in answer.text and "No silence" not in answer.text


@pytest.mark.slow
async def test_the_buttons_work_in_a_browser_and_accept_takes_the_related_alert(site):
    await site.publish(LOW)
    async with listening(site.replica) as url, signed_in(url, "/incidents/low") as page:
        errors = []
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: dialog.accept())
        await click(page, "Silence")
        await expect(page.get_by_role("status")).to_contain_text("Silenced: incident drift")
        await click(page, "End the silence")
        await click(page, "Accept as normal")
        await expect(page.get_by_role("status")).to_contain_text("Accepted")
    assert errors == []
    assert set(site.state.accepted) == {"drift", "low"}
