"""The Overview, Incident and Explore pages, on a simulated week with two incidents."""

import html
import json
import re
from datetime import UTC, datetime

import pytest
from playwright.async_api import async_playwright, expect

from monitor.reporting.sample_rate import sample_rate
from monitor.watching.closer_look.follower import Status
from monitor.watching.closer_look.look import Look
from tests.reviewing.replica import TOKEN, listening, on_sqlite, open_replica
from tests.reviewing.results import answer, at, make_alert, thumb
from tests.reviewing.test_desk import MARKUP, QUIET, chromium
from tests.support.basics import make_result
from tests.support.week import alerts_of, week

FLAGS = [*QUIET, "--disable-gpu", "--no-first-run"]
CLIPPED = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.innerText)"


@pytest.fixture(scope="module")
def messages():
    results, feedback = week(datetime.now(UTC), per_hour=12)
    return results, feedback, alerts_of(results)


@pytest.mark.slow
@on_sqlite
async def test_from_the_alerts_link_to_the_culprit_and_a_failing_answer_in_two_clicks(
    replica, messages
):
    results, feedback, alerts = messages
    await replica.add(*results, *feedback, *alerts)
    earlier, latest = dict.fromkeys(a.id for a in alerts if a.severity != "info")
    expect.set_options(timeout=60_000)
    async with listening(replica) as url, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium(), args=FLAGS)
        page, complaints = await browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))

        async def fits_the_phone():
            assert await page.evaluate("document.documentElement.scrollWidth") <= 390, page.url
            assert await page.locator(".groups .wide *").evaluate_all(CLIPPED) == [], page.url

        await page.goto(f"{url}/review/incidents/{latest}")
        await page.get_by_label("Token").fill(TOKEN)
        await page.keyboard.press("Enter")
        await page.wait_for_url(f"**/incidents/{latest}")
        culprits = page.locator("#culprits li b")
        await expect(culprits).to_have_text(["refund, money back", "42"])
        await fits_the_phone()
        await page.locator("#culprits a").first.click()
        await fits_the_phone()
        await page.locator("a.question").first.click()
        await expect(page.locator("#output .text")).to_contain_text("no refunds")
        await fits_the_phone()
        trace = await page.get_by_text("Open the trace").get_attribute("href")
        assert re.fullmatch(r"https://traces.example/t/[0-9a-f]{32}", trace)
        await page.get_by_text("Read the whole session").click()
        await expect(page.locator(".turn")).to_have_count(6)
        await page.goto(f"{url}/review/incidents/{earlier}")
        await expect(culprits).to_have_text(["swift-mini"])
        await page.goto(url)
        await expect(page.locator(".chart .pin")).to_have_count(2)
        await fits_the_phone()
        assert complaints == []
        await browser.close()


@pytest.mark.slow
async def test_each_count_links_to_exactly_that_many_results(replica, messages):
    results, feedback, alerts = messages
    await replica.add(*results[-500:], *feedback, *alerts)
    links = []
    for path in ("overview?range=24h", f"incidents/{alerts[-1].id}"):
        page = (await replica.api.get(f"/review/{path}")).text
        links += re.findall(
            r'href="/review/explore([^"]*)">(?:See |All )?(\d+) (?:fail|up|result|that)', page
        )
        links += re.findall(r'href="/review/explore([^"]*)">[^<]*</a>\s*<small>(\d+) failure', page)
    assert len(links) >= 8
    for query, count in links:
        found = await replica.api.get(f"/v1/results{html.unescape(query)}&limit=1000")
        assert len(found.json()["results"]) == int(count), query


@on_sqlite
async def test_logged_text_stays_text_on_every_page_and_a_selection_exports(replica):
    hostile = {"input": MARKUP, "output": MARKUP, "model": MARKUP, "tags": {MARKUP: MARKUP}}
    hostile |= {"app": MARKUP, "session_id": MARKUP, "user_id": MARKUP}
    judged = {"theme": {"id": "t", "name": MARKUP}, "cause": MARKUP, "feedback_text": MARKUP}
    results = [answer(n, n % 2 == 0, judged, **hostile) for n in range(-30, 30)]
    alert = make_alert(results[-1], app=MARKUP, summary=MARKUP, keywords=[MARKUP])
    await replica.add(*results, alert, thumb("down", record_id="r-1", comment=MARKUP))
    await replica.review("result-1", "fail")
    for path, query in [
        ("overview", {}),
        ("incidents", {}),
        ("incidents/alert-1", {}),
        ("explore", {"q": MARKUP, "model": MARKUP}),
        ("explore", {MARKUP: "x"}),
        ("results/result-1", {}),
        ("session", {"id": MARKUP}),
    ]:
        page = await replica.api.get(f"/review/{path}", params=query)
        assert page.status_code == (422 if MARKUP in query else 200)
        assert "&lt;script&gt;" in page.text, path
        assert not re.search("<script>|<img src=x", page.text), path
        assert (await replica.browser().get(f"/review/{path}")).status_code == 303
    query = {"verdict": "fail", "since": at(0).isoformat(), "until": at(4).isoformat()}
    exported = await replica.api.get("/review/explore/golden.jsonl", params=query)
    cases = [json.loads(line) for line in exported.text.splitlines()]
    assert [(c["id"], c.get("label")) for c in cases] == [("result-1", "fail"), ("result-3", None)]


@on_sqlite
async def test_pages_open_with_nothing_stored_and_for_alerts_that_are_not_about_answers(replica):
    await replica.add(make_alert(id="budget", kind="budget", app="monitor", signal="spend"))
    await replica.add(make_alert(answer(1), id="gone", status="resolved"))
    for path in ("overview", "explore", "incidents/budget", "incidents/gone"):
        assert (await replica.api.get(f"/review/{path}")).status_code == 200
    for path in ("incidents/x", "results/x", "session?id=x", "session"):
        assert (await replica.api.get(f"/review/{path}")).status_code == 404
    assert "range must be" in (await replica.api.get("/review/overview?range=1y")).text


async def test_the_overview_says_why_the_sample_is_raised(tmp_path):
    now = datetime.now(UTC)
    look = Look(at=now, until=now, reason="new_value", rate=1, slices=["model\n<b>m-4"])
    async with open_replica(
        database_url=f"sqlite:///{tmp_path}/review.db",
        sample_rate=lambda _: sample_rate(0.05, 1, Status(look, 1, None)),
    ) as replica:
        await replica.add(make_result(1))
        page = (await replica.api.get("/review/overview")).text
    assert "Judging 100% of outputs from the new model &lt;b&gt;m-4, and 5% of the rest." in page


async def test_conversations_are_shown_apart_from_the_answers_rate(replica):
    whole = answer(9, False, unit="conversation", session_id="s")
    await replica.add(answer(1, session_id="s"), answer(2, session_id="s"), whole)
    page = (await replica.api.get("/review/overview")).text
    figures = dict(re.findall(r"<h2>([\w ]+)</h2>\s*<a [^>]*><strong>([^<]*)", page))
    assert (figures["Pass rate"], figures["Conversations"]) == ("100.0%", "0.0%")
    assert "Feedback 9." in (await replica.api.get("/review/session?id=s")).text
