"""After `forget`, the user's words are nowhere, and nothing brings them back. With real workers."""

import json
import re
import time
import zlib
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote

import httpx2
import pytest
import sqlalchemy as sa

from monitor.config.sections import Config
from monitor.kafka.bus import Bus
from monitor.messages import Theme
from monitor.model.tally_format import encode
from monitor.operations.alerts import list_alerts
from monitor.operations.forget import forget
from monitor.operations.topic_results import results_on_topics
from monitor.privacy.tombstones import Scope, Tombstones
from monitor.reviewing.forgetting import DataSubject
from monitor.reviewing.settings import ReviewSettings
from monitor.state.tables import State
from monitor.tallying.builder import TallyBuilder
from monitor.tallying.sighter import Sighter
from monitor.tallying.sighting import Place
from monitor.themes.stored import StoredThemes
from tests.reviewing.replica import TOKEN, on_sqlite
from tests.reviewing.results import answer, make_alert, thumb
from tests.reviewing.test_forget import everything_in
from tests.support.basics import run_monitor, wait_for
from tests.support.scripted_judge import ScriptedJudge, default_reply
from tests.support.workers import Worker, write_config
from tests.tallying.helpers import REDACTOR

ANN = "ann@example.com"
PLANTED = re.compile("zanzibar|quixotitis", re.IGNORECASE)
HER_WORDS = "I am Zanzibar and have quixotitis."
PAGES = ("", "/overview", "/incidents", "/explore", "/reviewed", "/memories", "/disagreements")


def log(id, session, user=None, text=HER_WORDS):
    named = {"user_id": user} if user else {}
    fields = {"id": id, "app": "shop", "input": text, "output": f"BAD: {text}"}
    return json.dumps(fields | named | {"session_id": session, "trace_id": f"t-{id}"}).encode()


def quoting_reply(body):
    """A judge that repeats her words, as real ones do."""
    reply = default_reply(body)
    is_hers = PLANTED.search(body["messages"][-1]["content"])
    return reply.replace("Correct the facts.", HER_WORDS) if is_hers else reply


def state_topic(apache):
    """Every value that it still holds, the replaced ones too, with the checkpoints unpacked."""
    values = [message.value() or b"" for message in apache.messages("state")]
    for value in list(values):
        with suppress(zlib.error):
            values.append(zlib.decompress(value.partition(b":")[2]))
    return b"".join(values).decode(errors="replace")


def database(url, folder):
    engine = sa.create_engine(ReviewSettings(database_url=url).database_url.get_secret_value())
    with engine.connect() as db:
        rows = everything_in(db)
    engine.dispose()
    files = [file.read_bytes().decode(errors="replace") for file in folder.glob("monitor.db*")]
    return rows + "".join(files)


def pages_and_api(web, result_ids):
    alerts = [alert["id"] for alert in web.get("/v1/alerts").json()["alerts"]]
    paths = ["/v1/results?limit=1000", "/v1/alerts", "/metrics", "/review/session?id=s-0"]
    paths += [f"/review{page}" for page in PAGES]
    paths += ["/review/export/labelled.jsonl", "/review/explore/golden.jsonl"]
    paths += [f"{route}/{id}" for id in alerts for route in ("/v1/alerts", "/review/incidents")]
    for route in ("/v1/traces", "/review/items", "/review/results"):
        paths += [f"{route}/{quote(id)}" for id in result_ids]
    memories = web.post("/v1/memories/augment", json={"task": "I am and have", "app": "shop"})
    return memories.text + "".join(web.get(path).text for path in paths)


def test_no_word_of_a_forgotten_user_is_left_or_comes_back(apache, database_url, tmp_path):
    def monitor(*arguments):
        done = run_monitor(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def stored():
        return web.get("/v1/results?limit=1000").json()["results"]

    def configure(**more):
        review = {"database_url": database_url}
        sections = {"http": {"token": TOKEN}, "review": review} | more
        return write_config(tmp_path, apache, judge.url, **sections)

    hers = [log(f"a-{n}", f"s-{n // 2}", ANN if n % 2 else None) for n in range(20)]
    others = [log(f"b-{n}", f"o-{n}", f"u-{n}", f"Where is parcel {n}?") for n in range(40)]
    vote = json.dumps({"trace_id": "t-a-0", "vote": -1, "comment": HER_WORDS}).encode()
    as_it_once_was = make_alert(
        id="old", app="shop", status="resolved", keywords=["quixotitis"], summary='"quixotitis"'
    )
    apache.create()
    apache.send([*others[:20], *hers, *others[20:], vote])
    with ScriptedJudge(quoting_reply) as judge:
        with (
            Worker(configure(), "score", "watch", "review") as worker,
            httpx2.Client(base_url=worker.url, headers={"Authorization": f"Bearer {TOKEN}"}) as web,
        ):
            apache.send([as_it_once_was.model_dump_json().encode()], apache.topic("alerts"))
            wait_for(lambda: len(stored()) == 60 and web.get("/v1/alerts/old").is_success)
            wait_for(lambda: web.get("/v1/results?feedback=down").json()["results"])
            wait_for(lambda: web.get("/v1/alerts?status=firing").json()["alerts"])
            ids = [each["id"] for each in stored() if each["record"]["id"] in ("a-0", "a-19")]
            web.post(f"/v1/traces/{ids[0]}/review", json={"result": "pass"}).raise_for_status()
            assert PLANTED.search(pages_and_api(web, ids))

            report = json.loads(monitor("forget", "--user", ANN, "--json"))
            assert report["deleted"]["results"] == 20
            today = datetime.now(UTC).date()
            assert today < date.fromisoformat(report["gone_by"]) < today + timedelta(days=35)
            assert not PLANTED.search(database(database_url, tmp_path))
            assert not PLANTED.search(pages_and_api(web, ids))
            assert not PLANTED.search(monitor("alerts", "list", "--all"))
            refused = web.post("/v1/judge", content=hers[-1])
            assert refused.status_code == 410 and not PLANTED.search(refused.text)

            # She begins a new session, and signs in only after its first turn is stored.
            apache.send([log("c-0", "new"), log("c-1", "s-0")])
            wait_for(lambda: len(stored()) == 41)
            apache.send([b'[%b, {"colour": "red"}]' % log("c-2", "new", ANN)])
            wait_for(lambda: len(stored()) == 40)
            wait_for(lambda: not PLANTED.search(database(database_url, tmp_path)))
            worker.stop()

        judge.calls.clear()
        published = len(apache.messages("results")), len(apache.messages("feedback"))
        nowhere = {"database_url": f"sqlite:///{tmp_path}/none.db"}
        config = configure(privacy={"redact": True}, review=nowhere)
        apache.set_offsets({0: 0})
        with Worker(config, "score") as worker:
            wait_for(lambda: apache.committed() == {0: 64})
            assert worker.metric("skipped_total", reason="forgotten") == 23
        replayed = monitor("replay", "--since", "1h", "--again")
        assert replayed.count("Where is parcel") >= 40
        assert not PLANTED.search(replayed + monitor("results") + str(judge.calls))
    assert not PLANTED.search(str(apache.read("results")[published[0] :]))
    assert len(apache.messages("feedback")) == published[1]
    letters = [letter.value() for letter in apache.messages("dead-letters")]
    assert letters and not PLANTED.search(str(letters))
    assert not PLANTED.search(state_topic(apache))
    assert ANN not in state_topic(apache)


async def test_with_no_database_the_topics_give_her_sessions_results_and_words(apache):
    config = Config.model_validate({"kafka": apache.settings})
    theme = Theme(id="t1", name="quixotitis")
    stored = StoredThemes(version=1, themes=[theme], centres=b"", sample_size=1, numbered=1)
    sampled = answer(1, False, session_id="s", input=HER_WORDS)
    apache.create()
    apache.send([log("not-sampled", "s", ANN)])
    async with Bus(config.kafka) as bus:
        await bus.create_own_topics()
        await State(bus).themes.put("scope/support", stored)
        for result in (sampled, answer(2, result={"theme": theme})):
            await bus.publish("results", result, "support")
        await bus.publish("alerts", make_alert(sampled, keywords=["zanzibar"]), "support")

        planned = await forget(config, None, DataSubject(Scope.USER, ANN), dry_run=True)
        assert len([result async for result in results_on_topics(bus)]) == 2
        report = await forget(config, None, DataSubject(Scope.USER, ANN))
        assert not report.complete
        assert report.deleted == planned.deleted == {"themes": 1}

        [other] = [result async for result in results_on_topics(bus)]
        [alert] = await list_alerts(bus)
        state = State(bus)
        await state.load()
    assert (other.id, alert.examples, alert.keywords) == ("result-2", [], [])
    assert state.themes["scope/support"].themes == [other.theme] != [theme]


@on_sqlite
@pytest.mark.parametrize("subject", [DataSubject(Scope.USER, ANN), DataSubject(Scope.SESSION, "s")])
async def test_thumbs_that_name_only_her_unjudged_answers_go(apache, replica, subject):
    config = Config.model_validate({"kafka": apache.settings})
    named = [{"record_id": "hers"}, {"trace_id": "t-hers"}, {"record_id": "his"}]
    thumbs = [
        thumb("down", number, app="shop", comment=f"Comment {number}.", **ids)
        for number, ids in enumerate(named)
    ]
    sighter = Sighter(REDACTOR, ())
    seen = [sighter.of_thumb(each, time.time(), Place("logs", 0, 0)) for each in thumbs]
    examples = [{"result_id": "", "record_id": each.ids.record} for each in seen]
    apache.create()
    apache.send([log("hers", "s", ANN), log("his", "other", "bob")])
    await replica.add(*thumbs, make_alert(signal="thumbs_down_rate", examples=examples))
    async with Bus(config.kafka) as bus:
        await bus.create_own_topics()
    builder = TallyBuilder("shop", REDACTOR, Tombstones())
    tallies = [tally for each in seen for tally in builder.build([each])]
    apache.send(map(encode, tallies), apache.topic("tallies"))

    report = await forget(config, replica.reviewing.database, subject)

    assert report.deleted["feedback"] == 2
    left = await replica.reviewing.database.read(everything_in)
    assert re.findall(r"Comment \d", left) == ["Comment 2"]
    alert = (await replica.api.get("/v1/alerts/alert-1")).json()
    assert [each["record_id"] for each in alert["examples"]] == ["his"]
