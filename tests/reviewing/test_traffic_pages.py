"""The pages and the report count all the traffic, of which hardly anything was judged."""

import time

from monitor.common.clock import DAY_SECONDS
from monitor.messages import Impact
from monitor.privacy.tombstones import Scope, Tombstones, hash_of
from monitor.reporting.period import Period
from monitor.reporting.report import incident_in_words
from monitor.reporting.stored import stored_analysis, stored_report
from monitor.reviewing.retention import drop_old
from monitor.store import incidents, tombstones
from monitor.tallying.builder import TallyBuilder
from monitor.tallying.sighter import Sighter
from monitor.tallying.sighting import Place
from tests.reviewing import results
from tests.reviewing.replica import on_sqlite
from tests.reviewing.results import at, make_alert
from tests.reviewing.stories import read, section, words_of
from tests.support.traffic import answer, failed_call
from tests.tallying.helpers import REDACTOR, sight, tally

BETA = {"app": "shop", "suspects": [{"model": "beta"}], "measured_on": {"model": "beta"}}
EXAMPLE = {
    "result_id": "",
    "record_id": "r-9",
    "trace_id": "t-9",
    "source": {"topic": "llm.outputs", "partition": 2, "offset": 77},
}


def traffic(broken):
    """Each of two models gets 10 requests a minute for 90 minutes. Beta breaks for the last 30."""
    logs = []
    for second in range(-3600, 1800, 6):
        moment = at(second / 60).timestamp()
        beta = broken if second >= 0 else answer
        logs += [(moment, answer("alpha")), (moment, beta("beta"))]
    by_minute = [logs[first : first + 20] for first in range(0, len(logs), 20)]
    return [made for minute in by_minute for made in tally(minute)]


async def test_an_outage_is_shown_from_tallies_that_count_once(replica):
    tallies = traffic(failed_call)
    for _ in range(2):
        await replica.reviewing.add_tallies(tallies)
    impact = Impact(results=300, failed=300, excess=300)
    figures = {"baseline": 0, "current": 1, "impact": impact, "examples": [EXAMPLE]}
    await replica.add(make_alert(signal="failed_call_rate", **BETA, **figures))
    overview = words_of(await read(replica, "overview?range=7d"))
    assert "Outputs seen 1,500" in overview
    assert "Share of model calls that fail 300 of 1,800 failed 17%" in overview
    assert "no context" not in overview
    page = await read(replica, "incidents/alert-1")
    assert "300 of 300 model calls failed" in words_of(page)
    assert "100% in " in section(page, "signal") and "/explore" not in section(page, "signal")
    assert "model beta 300 of 300 failed" in words_of(section(page, "culprits")).lower()
    examples = section(page, "examples")
    assert 'href="https://traces.example/t/t-9"' in examples
    assert "llm.outputs, partition 2, offset 77" in examples
    period = Period(at(-120).timestamp(), at(120).timestamp())
    report = await replica.reviewing.database.read(stored_report, period, 30)
    assert "1,500 outputs seen" in report.render(".md")
    assert "300 of 1,800 failed" in words_of(report.render(".html"))


@on_sqlite
async def test_no_more_is_judged_than_was_seen_while_the_tallies_lag(replica):
    now = at(0).timestamp()
    seen = list(sight([(now, answer()) for _ in range(3)]))
    down = results.thumb("down", app="shop", record_id="r-0")
    seen.append(Sighter(REDACTOR, ()).of_thumb(down, now, Place("feedback", 0, 0)))
    builder = TallyBuilder("shop", REDACTOR, Tombstones())
    await replica.reviewing.add_tallies(list(builder.build(seen)))
    half = {"sampling": {"probability": 0.5}}
    await replica.add(*(results.answer(n, result=half, app="shop") for n in range(5)))
    await replica.add(*(results.thumb("down", 100 + n, record_id=f"r-{n}") for n in range(2)))
    overview = words_of(await read(replica, "overview?range=7d"))
    assert "Outputs seen about 10 An estimate from the 5 that were judged." in overview
    assert "Thumbs-down about 4" in overview
    assert "Outputs not all counted" in overview
    period = Period(at(-120).timestamp(), at(120).timestamp())
    report = await replica.reviewing.database.read(stored_report, period, 30)
    assert "about 10 outputs seen (estimate), 5 judged" in report.render(".md")


@on_sqlite
async def test_latency_is_drawn_in_seconds_even_once_the_minutes_are_gone(replica):
    await replica.reviewing.add_tallies(traffic(lambda model: answer(model, slower=6)))
    figures = {"baseline": 1, "current": 6, "impact": Impact(results=300)}
    await replica.add(make_alert(signal="latency", **BETA, **figures))
    for days in (0, 8):
        later = time.time() + days * DAY_SECONDS
        while await replica.reviewing.database.write(drop_old, replica.reviewing.settings, later):
            pass
        page = await read(replica, "incidents/alert-1")
        assert "Impact 300 outputs" in words_of(page)
        assert "Typical latency on model beta" in words_of(section(page, "signal"))
        assert "300 outputs counted, judged or not" in words_of(page)
        assert "Outputs seen 1,800" in words_of(await read(replica, "overview?range=7d"))


@on_sqlite
async def test_a_forgotten_example_that_has_no_result_is_not_stored(replica):
    await replica.reviewing.database.write(tombstones.save, {hash_of(Scope.EXAMPLE, "r-9")})
    await replica.add(make_alert(signal="failed_call_rate", examples=[EXAMPLE]))
    assert "r-9" not in await read(replica, "incidents/alert-1")


@on_sqlite
async def test_a_thumbs_incident_shows_and_exports_the_answers_that_got_them(replica):
    await replica.reviewing.add_tallies(traffic(answer))
    await replica.add(*(results.answer(n, False, app="shop", input=f"Why {n}?") for n in (1, 2)))
    down = results.thumb("down", 3, app="shop", record_id=results.answer(1).record.id)
    seen = Sighter(REDACTOR, ()).of_thumb(down, at(3).timestamp(), Place("feedback", 0, 0))
    builder = TallyBuilder("shop", REDACTOR, Tombstones())
    await replica.reviewing.add_tallies(list(builder.build([seen])))
    example = EXAMPLE | {"record_id": down.record_id}
    await replica.add(down, make_alert(app="shop", signal="thumbs_down_rate", examples=[example]))
    examples = words_of(section(await read(replica, "incidents/alert-1"), "examples"))
    assert "Why 1?" in examples and "Why 2?" not in examples
    cases = await read(replica, "cases.jsonl?incident=alert-1")
    assert "Why 1?" in cases and "Why 2?" not in cases
    assert "Record r-1 got a thumbs-down" in examples
    assert "A thumbs-down: Record r-1" in await in_a_terminal(replica)


@on_sqlite
async def test_a_terminal_says_which_values_are_no_longer_seen(replica):
    await replica.reviewing.add_tallies(traffic(lambda _: failed_call("gamma")))
    await replica.add(make_alert(app="shop", signal="failed_call_rate"))
    [beta] = [line for line in (await in_a_terminal(replica)).splitlines() if "beta" in line]
    assert beta.endswith("no longer seen")


async def in_a_terminal(replica):
    database = replica.reviewing.database
    incident = await database.read(incidents.find, "alert-1")
    return incident_in_words(await database.read(stored_analysis, incident), None)
